"""Splits a client's request into its fields, within the limits, in one pass over the text of its history.

Reading a long history is a third of what the gateway spends on it, so the pass that finds its end also checks it.
"""

import re
from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw

from providers.wire import Json, limits, split_fields

_VALUE_ENDED = re.compile(r"trailing characters \(byte (\d+)\)")
_STAND_IN = b'"\\u0000history"'

_decode_shallow = msgspec.json.Decoder(limits.shallow_json(8)).decode


def split_request(body: bytes, history_field: str) -> Json:
    """Raises LimitError, or what the parser does."""
    if len(body) <= limits.UNCOUNTED_BYTES and (fields := split_around(body, history_field, _decode_shallow)):
        return fields
    limits.check_json(body)
    return split_fields(body)


def split_around(body: bytes, history_field: str, decode_history: Callable[[memoryview], Any]) -> Json | None:
    """Return the fields if `decode_history`, which must bound the depth, accepts the history; None on any doubt."""
    found = re.search(rb'"%b"\s*+:\s*+(?=\[)' % history_field.encode(), body)
    if not found:
        return None
    if len(body) > limits.UNCOUNTED_BYTES:
        limits.check_json(body)
    start, view = found.end(), memoryview(body)
    length = _length_of_value(view[start:], decode_history)
    if length is None:
        return None
    rest = b"".join((view[:start], _STAND_IN, view[start + length :]))
    limits.check_json(rest)
    fields: Json = split_fields(rest)
    if bytes(fields.get(history_field, b"")) != _STAND_IN or rest.count(_STAND_IN) > 1:
        return None  # it was a key of that name somewhere inside
    return fields | {history_field: Raw(view[start : start + length])}


def _length_of_value(text: memoryview, decode: Callable[[memoryview], Any]) -> int | None:
    """The decoder takes the rest of the body for an error, and so tells where a value that it accepts ends."""
    try:
        decode(text)
    except msgspec.DecodeError as error:
        if type(error) is msgspec.DecodeError and (ended := _VALUE_ENDED.search(str(error))):
            return int(ended[1]) - 1
    return None
