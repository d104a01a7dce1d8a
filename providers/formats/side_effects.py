"""Knows the requests that must not be made twice at once: they act or store at the provider, or generate media."""

from typing import Any

import msgspec

from providers.wire import Json, field

_STATEFUL_FIELDS = frozenset({"background", "conversation", "container", "mcp_servers"})
_ACTING_TOOLS = ("mcp", "image_generation")
_MEDIA = ("audio", "image")


class _Tool(msgspec.Struct):
    type: Any = None
    container: Any = None
    environment: Any = None


_outline = msgspec.json.Decoder(list[_Tool]).decode


def acts_at_provider(fields: Json) -> bool:
    for name in _STATEFUL_FIELDS.intersection(fields):
        if field(fields, name):
            return True
    modalities = field(fields, "modalities")
    if isinstance(modalities, list) and any(str(kind).lower() in _MEDIA for kind in modalities):
        return True
    if not isinstance(fields.get("tools"), msgspec.Raw):
        return False
    try:
        return any(map(_acts, _outline(fields["tools"])))
    except msgspec.MsgspecError:
        return False


def _acts(tool: _Tool) -> bool:
    """A container that is named by its id keeps what the model does in it."""
    names_container = isinstance(tool.container, str) or (
        isinstance(tool.environment, dict) and "container_id" in tool.environment
    )
    return names_container or str(tool.type).startswith(_ACTING_TOOLS)
