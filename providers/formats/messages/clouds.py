"""What a Messages request can ask of Anthropic's own API, and not of Claude at a cloud."""

from collections.abc import Iterator

from providers.destination import Destination
from providers.draft import Draft
from providers.errors import UntranslatableException
from providers.formats.messages.directives import messages_if_any
from providers.wire import Json, as_list, dig, field

_ANTHROPIC_ONLY_FIELDS = ("service_tier", "speed", "inference_geo")


def fit_to_cloud(draft: Draft) -> None:
    draft.drop(*_ANTHROPIC_ONLY_FIELDS)
    if not draft.destination.provider.vendor.takes_only_inline_media:
        return
    for message in messages_if_any(draft.fields, "url", "file_id"):
        for kind in _source_types(message.get("content")):
            if kind in ("url", "file"):
                raise UntranslatableException(f"Claude at this cloud takes no source of type '{kind}'")


def needs_missing_tool(fields: Json, destination: Destination) -> bool:
    vendor = destination.provider.vendor
    if not vendor.missing_anthropic_tools:
        return False
    kinds = [str(dig(tool, "type")) for tool in as_list(field(fields, "tools"))]
    kinds += [kind for name, kind in (("mcp_servers", "mcp"), ("container", "code_execution")) if field(fields, name)]
    return any(kind.startswith(vendor.missing_anthropic_tools) for kind in kinds)


def _source_types(content: object) -> Iterator[object]:
    for block in as_list(content):
        yield dig(block, "source", "type")
        yield from _source_types(dig(block, "content") or dig(block, "source", "content"))
