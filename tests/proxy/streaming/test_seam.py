"""The backup's text joins what the client has seen with nothing doubled and nothing lost."""

import itertools
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.proxy.streaming.seam import Seam
from tests.rig.wire import pieces

OPENING = "The lighthouse stood on the northern rock. It"
PROSE = f"{OPENING} was built in 1841, and burned oil.\n\n- Keepers came by boat\n    and left in spring."
CODE = "def area(r):\n    if r < 0:\n        raise ValueError(r)\n\n    return 3.14 * r * r\n"
ROW = "\n    [0, 1, 1, 0],"
CJK = "灯台は北の岩の上に立っていた。それは一八四一年に建てられ、油を燃やした。守り人は船で来て、春に去った。"


def joined(said, chunks, prefilled):
    seam = Seam(said, prefilled=prefilled)
    return said + "".join(map(seam.feed, chunks)) + seam.flush()


CASES = {
    "overlap": ("We sailed to the old", "to the old harbour.", False, "We sailed to the old harbour."),
    "dots": ("We sailed to the old", "...to the old harbour.", False, "We sailed to the old harbour."),
    "mid_word": ("We saw the light", "saw the lighthouse.", False, "We saw the lighthouse."),
    "mid_word_prefill": ("We saw the light", "house.", True, "We saw the lighthouse."),
    "space_on_both_sides": ("We sailed ", " north.", True, "We sailed north."),
    "space_on_neither": ("We sailed.", "Then night fell.", False, "We sailed. Then night fell."),
    "new_sentence_after_a_word": ("In India. It", "Long ago", False, "In India. It Long ago"),
    "repeat_with_a_capital": (
        "Round the Earth, and it",
        "The Earth, and it's far",
        False,
        "Round the Earth, and it's far",
    ),
    "paragraph": ("One.\n\n", "\n\nTwo.", True, "One.\n\nTwo."),
    "indentation": ("if x:\n  ", "\n    y()", True, "if x:\n    y()"),
    "no_space_in_code": ("Call `os.", "Path`", False, "Call `os.Path`"),
    "cjk": ("灯台は北の岩", "北の岩の上に", False, "灯台は北の岩の上に"),
    "only_a_repeat": (OPENING, OPENING, False, OPENING),
    "had_had": ("She said he had", " had enough.", True, "She said he had had enough."),
    "laughter": ("He went ha ha ha", " ha ha ha!", True, "He went ha ha ha ha ha ha!"),
    "rule": ("Title\n========", "========", True, "Title\n================"),
    "numbers": ("[1, 1, 1,", " 1, 1, 1]", True, "[1, 1, 1, 1, 1, 1]"),
    "chorus": ("Sing: let it be, let it be,", " let it be, oh", True, "Sing: let it be, let it be, let it be, oh"),
    "matrix_row": (f"grid = [{ROW}", f"{ROW}\n]", True, f"grid = [{ROW}{ROW}\n]"),
    "rows_alone": (f"{ROW}{ROW}"[1:], ROW * 3, True, (ROW * 5)[1:]),
    "row_after_its_newline": (f"grid = [{ROW}\n", f"{ROW}\n]", True, f"grid = [{ROW}{ROW}\n]"),
    "repeated_verse": (
        "Verse\nWe will rock you",
        "\nWe will rock you",
        True,
        "Verse\nWe will rock you\nWe will rock you",
    ),
    "instructed_matrix": (f"grid = [{ROW}{ROW}", f"{ROW.strip()}{ROW}\n]", False, f"grid = [{ROW * 3}\n]"),
    "other_course": (
        f"{OPENING} was",
        "The lighthouse stood on the northern rock. Gulls came.",
        False,
        f"{OPENING} was\n\nGulls came.",
    ),
}


@pytest.mark.parametrize(("said", "more", "prefilled", "whole"), CASES.values(), ids=CASES)
@pytest.mark.parametrize("split", [lambda text: [text], pieces, list], ids=["whole", "words", "letters"])
def test_seam(said, more, prefilled, whole, split):
    assert joined(said, split(more), prefilled) == whole


@pytest.mark.parametrize("text", [PROSE, CODE, CJK], ids=["prose", "code", "cjk"])
@pytest.mark.parametrize("backup", ["prefill", "repeats", "restarts"])
@settings(max_examples=15)
@given(cuts=st.sets(st.integers(1, 100), max_size=30))
def test_faithful_backup_gives_the_exact_text_from_any_position_in_any_chunks(text, backup, cuts):
    for at in range(3, len(text)):
        said = text[:at].rstrip()
        repeated = {"prefill": "", "repeats": "".join(pieces(said)[-4:]).lstrip(), "restarts": said}[backup]
        more = repeated + text[len(said) :]
        chunks = [more[start:end] for start, end in itertools.pairwise([0, *sorted(cuts), len(more)])]
        assert joined(text[:at], filter(None, chunks), backup == "prefill") == text, at


@pytest.mark.parametrize("word", ["word{} ", "a"], ids=["varied", "uniform"])
def test_work_grows_in_step_with_the_text(word):
    def lines_run(size):
        said, count = "".join(map(word.format, range(size))), itertools.count()

        def trace(*_):
            next(count)
            return trace

        previous = sys.gettrace()
        sys.settrace(trace)
        try:
            assert joined(said, f"{said}!", False) == f"{said}!"
        finally:
            sys.settrace(previous)
        return next(count)

    assert lines_run(2000) < 6 * lines_run(500)
