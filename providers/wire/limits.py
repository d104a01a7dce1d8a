"""Limits on the shape of a client's JSON, checked on its bytes before anything is built from them.

Work on a request grows with its count of values more than with its size, and one event loop serves every client.
A parser's own limit on nesting differs from one Python to the next, so it is never the one that is reached.
"""

from array import array
from itertools import accumulate
from typing import Any

from providers.wire.checked import MalformedError

MAX_DEPTH = 256
MAX_CONTAINERS = 250_000  # objects and arrays; a million tokens in messages of 20 take 150,000
MAX_VALUES = 2_500_000  # 2,048 inputs to embed, of 1,024 tokens each, take 2,100,000
MAX_NAMES = 500_000  # of fields, at any depth; the history above takes 200,000
MAX_STRINGS = 1_250_000  # field names too; each costs several times what a number does
MAX_LONG_DIGITS = 500_000  # in numbers of 100 digits or more, which take quadratic time to convert
MAX_FIELDS = 1000  # at the top of a request

UNCOUNTED_BYTES = 2 * MAX_CONTAINERS  # no JSON of this size can pass a limit on counts

_BYTES_PER_OBJECT = 400
_WINDOW_BYTES = 2**18
_LONG_NUMBER = b"0" * 100
_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))
_DEPTH_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")  # as signed bytes, 1 and -1


class LimitError(MalformedError):
    """Its text completes a sentence that begins with what was checked."""


def shallow_json(levels: int) -> Any:
    """The type of any JSON of at most so many levels. Decoding as this type proves the depth with no further pass.

    The type doubles in size with each level, so it serves only for the few levels that are usual.
    """
    scalar = str | int | float | bool | None
    if not levels:
        return scalar
    inner = shallow_json(levels - 1)
    return scalar | list[inner] | dict[str, inner]  # type: ignore[valid-type]


def parsed_bytes(text: bytes) -> int:
    """Roughly the memory that the text's objects take once parsed. A brace in a string counts too."""
    return _BYTES_PER_OBJECT * min(text.count(b"{"), MAX_CONTAINERS)


def check_json(*texts: bytes) -> None:
    """Raise LimitError if a text is nested too deeply, or if together they hold too much. They need not be valid."""
    must_count = sum(map(len, texts)) > UNCOUNTED_BYTES
    tally = _Tally()
    for text in texts:
        if must_count or (len(text) > MAX_DEPTH and text.count(b"[") + text.count(b"{") > MAX_DEPTH):
            tally.add(text)


class _Tally:
    """Reads a window at a time, so that it needs little memory and stops soon after a limit is passed."""

    def __init__(self) -> None:
        self._containers = 0
        self._values = 0
        self._quotes = 0
        self._names = 0
        self._long_digits = 0

    def add(self, text: bytes) -> None:
        depth = 0
        in_string = False
        open_escape = b""
        for start in range(0, len(text), _WINDOW_BYTES):
            window = open_escape + text[start : start + _WINDOW_BYTES]
            if b"\\" in window:
                # A replacement of the same length takes one pass, where a deletion takes two.
                window = window.replace(b"\\\\", b"__").replace(b'\\"', b"__")
            open_escape = b"\\" if window.endswith(b"\\") else b""
            between_quotes = window.split(b'"')
            outside_strings = b"".join(between_quotes[int(in_string) :: 2])
            quotes = len(between_quotes) - 1
            in_string ^= quotes % 2 == 1

            steps = outside_strings.translate(_DEPTH_STEPS, _NOT_BRACKETS)
            opened = steps.count(1)
            if max(accumulate(array("b", steps), initial=depth)) > MAX_DEPTH:
                raise LimitError(f"is nested more than {MAX_DEPTH} levels deep")
            depth += 2 * opened - len(steps)
            self._count(opened, opened + outside_strings.count(b","), quotes)  # a value follows each comma and bracket
            self._count_names(outside_strings)
            self._count_long_digits(outside_strings)
            if depth < 0:
                return  # not JSON, and no parser reads on from here

    def _count(self, containers: int, values: int, quotes: int) -> None:
        self._quotes += quotes
        self._containers += containers
        self._values += values
        if self._containers > MAX_CONTAINERS:
            raise LimitError(f"holds more than {MAX_CONTAINERS:,} objects and arrays")
        if self._values > MAX_VALUES:
            raise LimitError(f"holds more than {MAX_VALUES:,} values")
        if self._quotes > 2 * MAX_STRINGS:
            raise LimitError(f"holds more than {MAX_STRINGS:,} strings")

    def _count_names(self, outside_strings: bytes) -> None:
        self._names += outside_strings.count(b":")
        if self._names > MAX_NAMES:
            raise LimitError(f"holds more than {MAX_NAMES:,} fields in all")

    def _count_long_digits(self, outside_strings: bytes) -> None:
        self._long_digits += len(_LONG_NUMBER) * outside_strings.translate(_DIGITS_AS_ZEROS).count(_LONG_NUMBER)
        if self._long_digits > MAX_LONG_DIGITS:
            raise LimitError(f"holds more than {MAX_LONG_DIGITS:,} digits in very long numbers")
