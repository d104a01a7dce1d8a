"""The event decoder gives the same events however the bytes arrive."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.errors import InvalidResponseException
from providers.http.sse import SseDecoder

LINES = st.lists(st.text('a{}": é世\u2028', max_size=6).map(lambda inner: f"<{inner}>"), min_size=1, max_size=3)
EVENTS = st.lists(st.tuples(st.sampled_from(["", "error", "message_stop"]), LINES), max_size=4)
CUTS = st.lists(st.integers(0, 200), max_size=12)


def decode(*pieces, **options):
    decoder = SseDecoder(**options)
    return [event for piece in pieces for event in decoder.feed(piece)]


def meaning(events):
    return [(name.decode(), data.decode()) for name, data, _ in events]


def split(raw, cuts):
    return [raw[start:end] for start, end in pairwise([0, *sorted(cuts), len(raw) + 200])]


@given(
    EVENTS, st.sampled_from(["\n", "\r\n", "\r"]), st.sampled_from(["", ": hi\n", ": hi\n\n", "id: 7\n", "\n"]), CUTS
)
def test_events_survive_any_split_line_ending_and_noise(events, newline, noise, cuts):
    text = "".join(
        noise + (f"event: {name}\n" if name else "") + "".join(f"data: {line}\n" for line in lines) + "\n"
        for name, lines in events
    )
    decoded = decode(*split(text.replace("\n", newline).encode(), cuts))
    assert meaning(decoded) == [(name, "\n".join(lines)) for name, lines in events]
    assert meaning(decode(*(raw for _, _, raw in decoded))) == meaning(decoded)


@given(st.lists(st.sampled_from([b"data: {", b"data:", b"event: e", b":", b"x", b" ", b"\xff", b"\n", b"\r"])), CUTS)
def test_even_garbage_decodes_the_same_however_it_is_split(tokens, cuts):
    raw = b"".join(tokens) + b"\n\n"
    pieces = split(raw, [cut % len(raw) for cut in cuts])
    assert [(name, data.strip()) for name, data, _ in decode(*pieces)] == [
        (name, data.strip()) for name, data, _ in decode(raw)
    ]


@pytest.mark.parametrize(
    ("raw", "expected"),
    [
        (b"data:{}\n\n", ["{}"]),
        (b"\xef\xbb\xbfdata: {}\n\n", ["{}"]),
        (b"data:\n\nretry: 100\n\n: OPENROUTER PROCESSING\n\n", []),
        (b"data: {}\n", []),
        (b'error: {"code":500}\n\n', ['{"error": {"code":500}}']),
        (b'{\n "error": 1\n}\n\n', ['{\n "error": 1\n}']),
    ],
    ids=["no-space", "byte-order-mark", "keep-alives", "unfinished", "error-field", "bare-json"],
)
def test_vendors_departures_from_the_usual_framing(raw, expected):
    assert [data for _, data in meaning(decode(raw))] == expected


@pytest.mark.parametrize("pieces", [[b"data: " + b"x" * 100 + b"\n\n"], [b"x" * 10] * 11], ids=["whole", "endless"])
def test_event_over_the_limit_is_refused(pieces):
    with pytest.raises(InvalidResponseException):
        decode(*pieces, limit=100)


def test_limit_is_for_one_event_not_for_a_packet():
    assert len(decode(b"data: {}\n\n" * 50, limit=100)) == 50
