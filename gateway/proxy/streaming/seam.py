"""Joins a backup's text to what the client has already seen. A state machine over text alone."""

import re
import unicodedata
from itertools import takewhile

from providers.formats.finish import is_json

RESTART_CHARACTERS = 32  # this much of the answer's opening, said again, is a restart
LONGEST_PREAMBLE = 256  # of white space, dots and quotes

_ANCHOR = re.compile(r"(?:\S+\s+){0,3}\S+\Z")
_PREAMBLE = re.compile(r'\s*(?:(?:\.\.\.|…|")\s*)?')
_SENTENCE_END = re.compile(r"[.!?:]\s+|\n+|[。！？]")  # noqa: RUF001
_FULL_STOP = re.compile(r"[.!?…。！？؟।][\"'”’»」』)\]*_]*\Z")  # noqa: RUF001
_LIST_NUMBER = re.compile(r"[\s#*]*\d+\.\**")


def has_ended(text: str) -> bool:
    """Whether an answer could well end here: after a sentence, an emoji, a block of code or a JSON value."""
    text = text.strip()
    last_line = text.rpartition("\n")[2]
    if text.count("```") % 2 or _LIST_NUMBER.fullmatch(last_line):
        return False
    if text.startswith(("{", "[")) and is_json(text):
        return True
    ends_in_emoji = unicodedata.category(text.rstrip("\ufe0f")[-1:] or " ") == "So"
    return ends_in_emoji or last_line.endswith("```") or bool(_FULL_STOP.search(last_line[-16:]))


def instruction(said: str) -> str:
    """A chat model rarely begins with a space. Having it repeat a few words shows exactly where its text joins."""
    return (
        "Your last message was cut off. Write the rest of it, with no comment and without starting over."
        f" Begin with its last words, exactly these, and carry straight on: {_anchor(said)}"
    )


def _anchor(said: str) -> str:
    found = _ANCHOR.search(said.rstrip()[-60:])
    return found[0] if found else ""


class Seam:
    """Holds the backup's first text back only while it could still be a repeat."""

    def __init__(self, said: str, *, prefilled: bool) -> None:
        self._said = said.strip()
        self._gap = said[len(said.rstrip()) :]
        self._indent = said[: len(said) - len(said.lstrip())]
        self._prefilled = prefilled
        self._held: list[str] | None = [] if self._said else None
        self._repeat_end: int | None = None  # where in the earlier text the held text has got to

    @property
    def holds_text(self) -> bool:
        return bool(self._held)

    def feed(self, text: str) -> str:
        if self._held is None:
            return self._without_gap(text) if self._gap else text
        self._held.append(text)
        if self._repeat_end is not None and self._said.startswith(text, self._repeat_end):
            self._repeat_end += len(text)
            return ""
        held = "".join(self._held)
        if self._prefilled:
            if not (self._indent + self._said).startswith(held):
                return self.flush()
            self._repeat_end = len(held) - len(self._indent) if len(held) >= len(self._indent) else None
            return ""
        if len(held) < LONGEST_PREAMBLE and not held.strip().strip('.…"'):
            return ""
        for core in self._readings(held):
            if core and (found := self._said.find(core)) >= 0:
                self._repeat_end = found + len(core)
                return ""
        return self.flush()

    def flush(self) -> str:
        held, self._held = "".join(self._held or ()), None
        if not held:
            return ""
        return self._after_prefill(held) if self._prefilled else self._after_instruction(held)

    def _after_prefill(self, held: str) -> str:
        """The model writes only what comes next, so a repeated line is meant. But some servers echo the prefill."""
        if held.startswith(self._indent):
            core = held.removeprefix(self._indent)
            common = _common_length(self._said, core)
            if common == len(self._said) and self._is_repeat(self._said, spaced=False):
                return self._without_gap(core[common:])
            if RESTART_CHARACTERS <= common < len(self._said):
                return self._after_restart(core, common)
        return self._without_gap(held)

    def _after_instruction(self, held: str) -> str:
        anchor = _anchor(self._said)
        # Where the words that were asked for recur, as in a matrix, a longer overlap would swallow new lines.
        is_whole_words = self._said.removesuffix(anchor)[-1:].isspace()
        for core in dict.fromkeys((held.lstrip(), *self._readings(held))):
            if is_whole_words and core.startswith(anchor):
                return self._without_gap(core[len(anchor) :])
            overlap, common = _overlap(self._said, core), _common_length(self._said, core)
            if overlap and self._is_repeat(core[:overlap], spaced=held[0].isspace()):
                return self._without_gap(core[overlap:])
            if common >= RESTART_CHARACTERS:
                return self._after_restart(core, common)
        spaced, self._gap = self._spaced(held), ""
        return spaced

    def _readings(self, held: str) -> tuple[str, ...]:
        """A model that is told to begin with some words often gives the first a capital."""
        core = _without_preamble(held)
        return core, core[:1].lower() + core[1:]

    def _is_repeat(self, text: str, *, spaced: bool) -> bool:
        """Short overlaps and repetitive text come about by chance: "had had", "ha ha ha", "====", "1, 1, 1"."""
        before, words = self._said[: -len(text)], text.split()
        if not before and len(text) >= RESTART_CHARACTERS:
            return True
        if not any(letter.isalnum() for letter in text) or (len(words) > 1 and len(set(words)) == 1):
            return False
        if before.rstrip().endswith(text):
            return False
        if not before and not spaced:
            return len(text) > 2 or text.isalpha()
        if len(text.encode()) >= 8:
            return True
        return not before[-1:].isalnum() and len(text) >= (5 if spaced or self._gap else 3)

    def _after_restart(self, core: str, common: int) -> str:
        """It began again and then took another course: keep its text from the sentence where they part."""
        if common >= len(core.rstrip()):
            return ""
        start = max((found.end() for found in _SENTENCE_END.finditer(core[:common])), default=0)
        return self._without_gap(f"\n\n{core[start:]}")

    def _without_gap(self, text: str) -> str:
        """The backup went on from the last visible character, so it writes the white space after it again."""
        same = 1 if self._gap.endswith("\n") and re.match(r" \S", text) else _common_length(self._gap, text)
        self._gap = self._gap[same:] if same == len(text) else ""
        return text[same:]

    def _spaced(self, text: str) -> str:
        if self._gap == " " and re.match(r" \S", text):
            return text[1:]
        in_code = self._said.count("`") % 2
        lacks_space = re.fullmatch(r"[a-z](?:[,!?][A-Za-z]|\.[A-Z])|[A-Za-z][a-z][A-Z]", self._said[-2:] + text[0])
        return f" {text}" if lacks_space and not (self._gap or in_code) else text


def _without_preamble(text: str) -> str:
    return _PREAMBLE.sub("", text, count=1)


def _common_length(one: str, other: str) -> int:
    return sum(1 for _ in takewhile(bool, map(str.__eq__, one, other)))


def _overlap(before: str, after: str) -> int:
    """The length of the longest end of `before` that `after` starts with, in linear time."""
    size = min(len(before), len(after))
    joined = [*after[:size], "", *before[len(before) - size :]]
    borders = [0] * len(joined)
    for index in range(1, len(joined)):
        length = borders[index - 1]
        while length and joined[index] != joined[length]:
            length = borders[length - 1]
        borders[index] = length + (joined[index] == joined[length])
    return borders[-1]
