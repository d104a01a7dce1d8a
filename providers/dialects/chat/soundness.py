"""Splits a chat request into its fields and learns that its history needs no repair, in one pass over the text.

Reading a long history is a third of what the gateway spends on it, so it is not read twice.
"""

import re
from typing import Annotated

import msgspec
from msgspec import Meta, Raw, Struct

from providers.wire import Json, split_fields

_HISTORY = re.compile(rb'"messages"\s*:\s*(?=\[)')
_VALUE_ENDED = re.compile(r"trailing characters \(byte (\d+)\)")
_STAND_IN = b'"\\u0000history"'


class _SoundCall(Struct, gc=False):
    id: Annotated[str, Meta(min_length=1, max_length=40)]
    extra_content: None = None


class _SoundMessage(Struct, gc=False):
    """It holds no signed reasoning, and no tool-call id that a provider would refuse."""

    tool_calls: list[_SoundCall] | None = None
    reasoning_details: None = None
    extra_content: None = None


_check = msgspec.json.Decoder(list[_SoundMessage]).decode


def split_if_sound(body: bytes) -> Json | None:
    """Return None on any doubt, which leaves the body to be read the long way."""
    if not (found := _HISTORY.search(body)):
        return None
    start, view = found.end(), memoryview(body)
    try:
        _check(view[start:])
    except msgspec.DecodeError as error:
        # The decoder takes the rest of the body for an error, and so tells where a sound history ends.
        if type(error) is msgspec.DecodeError and (ended := _VALUE_ENDED.search(str(error))):
            end = start + int(ended[1]) - 1
            fields: Json = split_fields(b"".join((view[:start], _STAND_IN, view[end:])))
            if bytes(fields.get("messages", b"")) == _STAND_IN:  # and not a key of that name somewhere inside
                return fields | {"messages": Raw(view[start:end])}
    return None
