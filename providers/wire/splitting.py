"""Splits a client's request into its fields, within the limits.

Counting the brackets of a long history costs more than decoding it as a type whose depth is bounded.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw

from providers.wire import Json, dumps, limits, split_fields

_decode_shallow = msgspec.json.Decoder(limits.shallow_json(8)).decode


def split_request(body: bytes, history_field: str) -> Json:
    """Raises LimitError, or what the parser does."""
    if len(body) <= limits.UNCOUNTED_BYTES:
        fields = split_around(body, history_field, _decode_shallow)
        if fields:
            return fields
    _check_unparsed(body)
    return split_fields(body)


def split_around(body: bytes, history_field: str, decode_history: Callable[[Raw], Any]) -> Json | None:
    """Return the fields if `decode_history` accepts the history, and None on any doubt.

    It must skip no value and bound the depth, as the history gets no other check.
    """
    if len(body) > limits.UNCOUNTED_BYTES:
        limits.check_json(body)
    try:
        fields: Json = split_fields(body)
        if history_field not in fields:
            return None
        decode_history(fields[history_field])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return None
    _check_unparsed(dumps(fields | {history_field: None}))
    return fields


def _check_unparsed(text: bytes) -> None:
    """Skipping over a value checks neither its encoding nor its depth."""
    if not text.isascii():
        text.decode()
    if len(text) > limits.MAX_DEPTH:
        limits.check_json(text)
