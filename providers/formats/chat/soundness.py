"""Learns that a chat request's history needs no repair, without walking it in Python."""

from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from msgspec import Meta, Struct

from providers.wire import Json
from providers.wire.limits import shallow_json
from providers.wire.splitting import split_around

if TYPE_CHECKING:
    _Shallow = Any
else:
    _Shallow = shallow_json(4)


# Unknown fields are forbidden because the decoder would skip them, at any depth.
class _SoundCall(Struct, gc=False, forbid_unknown_fields=True):
    id: Annotated[str, Meta(min_length=1, max_length=40)]
    type: str | None = None
    index: int | None = None
    function: _Shallow = None
    custom: _Shallow = None
    extra_content: None = None


class _SoundMessage(Struct, gc=False, forbid_unknown_fields=True):
    """It holds no signed reasoning, no empty list of calls, and no tool-call id that a provider would refuse."""

    role: str | None = None
    content: _Shallow = None
    name: str | None = None
    tool_call_id: str | None = None
    tool_calls: Annotated[list[_SoundCall], Meta(min_length=1)] | None = None
    refusal: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None
    annotations: _Shallow = None
    audio: _Shallow = None
    cache_control: _Shallow = None
    function_call: _Shallow = None
    reasoning_details: None = None
    extra_content: None = None


_decode_sound = msgspec.json.Decoder(list[_SoundMessage]).decode


def split_if_sound(body: bytes) -> Json | None:
    """Return None on any doubt, which leaves the body to be read the long way."""
    return split_around(body, "messages", _decode_sound)
