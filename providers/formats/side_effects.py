"""Knows the requests that cannot be sent twice for free: they act at the provider, or generate media."""

from enum import Enum, auto
from typing import Any

import msgspec

from providers.wire import Json, field

# A stored `prompt` brings tools that the request does not show.
_STATEFUL_FIELDS = frozenset({"background", "conversation", "container", "mcp_servers", "prompt"})
_MEDIA = ("audio", "image")


class Effect(Enum):
    NONE = auto()
    COSTLY = auto()  # never hedged, but sent again after a failure
    ACTS = auto()  # sent again only when it surely did not run


class _Part(msgspec.Struct, gc=False):
    """A tool, or an input item. Either can declare further tools."""

    type: Any = None
    server_url: Any = None
    connector_id: Any = None
    container: Any = None
    environment: Any = None
    tools: "list[_Part | str] | None" = None


_outline = msgspec.json.Decoder(list[_Part | str] | _Part | str | None).decode


def effect_of(fields: Json) -> Effect:
    if any(field(fields, name) for name in _STATEFUL_FIELDS.intersection(fields)):
        return Effect.ACTS
    try:
        tools = _tools(_parts(fields.get("tools")))
        items = _parts(fields.get("input")) if "messages" not in fields else []
    except msgspec.MsgspecError:
        return Effect.NONE  # every provider refuses such a list
    tools += [tool for item in items if item.tools and item.type != "mcp_list_tools" for tool in _tools(item.tools)]
    if any(map(_acts, tools)) or any(item.type == "mcp_approval_response" for item in items):
        return Effect.ACTS
    modalities = field(fields, "modalities")
    wants_media = isinstance(modalities, list) and any(str(kind).lower() in _MEDIA for kind in modalities)
    return Effect.COSTLY if wants_media or any(tool.type == "image_generation" for tool in tools) else Effect.NONE


def _parts(value: object) -> list[_Part]:
    parts = _outline(value) if isinstance(value, msgspec.Raw) else None
    return [part for part in parts if isinstance(part, _Part)] if isinstance(parts, list) else []


def _tools(declared: "list[_Part] | list[_Part | str]") -> list[_Part]:
    """With those inside a namespace."""
    return [tool for one in declared if isinstance(one, _Part) for tool in (one, *_tools(one.tools or []))]


def _acts(tool: _Part) -> bool:
    """The provider calls a server for it, or runs it in a container that lasts or that has a network."""
    if tool.server_url or tool.connector_id or str(tool.type).startswith(("mcp", "connector")):
        return True
    return isinstance(tool.container, str) or any(
        "container_id" in sandbox or sandbox.get("network_policy") not in (None, {"type": "disabled"})
        for sandbox in (tool.container, tool.environment)
        if isinstance(sandbox, dict)
    )
