"""Leaves out of a client's Messages request what only Anthropic's own API takes."""

from collections.abc import Mapping

from providers.draft import Draft
from providers.wire import Json, as_list, dig, field

# A cloud refuses a request over one beta flag that it doesn't know, so only these kinds go to it.
_CLOUD_BETAS = (
    "advanced-tool-use-",
    "compact-",
    "computer-use-",
    "context-1m-",
    "context-management-",
    "fine-grained-tool-streaming-",
    "interleaved-thinking-",
    "tool-search-tool-",
)
_ANTHROPIC_ONLY_FIELDS = ("service_tier", "speed")
_HOSTED_TOOLS = ("web_search_", "web_fetch_", "code_execution_")


def fit_to_cloud(draft: Draft, headers: Mapping[str, str]) -> dict[str, str]:
    """Drop the fields that a cloud refuses, and return the headers for it."""
    draft.drop(*_ANTHROPIC_ONLY_FIELDS)
    renamed = draft.destination.provider.vendor.renamed_betas
    asked = [renamed.get(flag, flag) for flag in headers.get("anthropic-beta", "").replace(",", " ").split()]
    kept = [flag for flag in asked if flag.startswith(_CLOUD_BETAS)]
    if kept != asked:
        draft.dropped.append("anthropic-beta")
    version = {"anthropic-version": headers["anthropic-version"]}
    return version | {"anthropic-beta": ",".join(kept)} if kept else version


def needs_hosted_tools(fields: Json) -> bool:
    tools = field(fields, "tools")
    kinds = [str(dig(tool, "type")) for tool in as_list(tools)]
    return any(kind.startswith(_HOSTED_TOOLS) for kind in kinds) or bool(field(fields, "mcp_servers"))
