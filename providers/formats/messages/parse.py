"""Parses a client's Messages request into the neutral form."""

from collections.abc import Sequence
from typing import Any, cast

from providers.errors import UntranslatableException
from providers.formats.conversation import refuse, take, unsupported
from providers.formats.messages import reply
from providers.formats.unread import unread
from providers.neutral import signed_reasoning
from providers.neutral.types import (
    Conversation,
    Format,
    Media,
    Part,
    Text,
    Thought,
    Tool,
    ToolCall,
    ToolResult,
)
from providers.wire import Json, dumps, text

_TOOL_KEYS = ("type", "name", "description", "input_schema", "input_examples", "strict", "cache_control")
_INNER_BLOCKS = {  # what a block of each type can hold
    "tool_result": ("text", "image", "document", "search_result"),
    "document": ("text", "image"),
    "search_result": ("text",),
}


def parse_request(body: Json) -> Conversation:
    refuse(body, ("container", "mcp_servers"))
    config, choice = body.pop("output_config", {}), body.pop("tool_choice", {"type": "auto"})
    shape = config.get("format") or body.pop("output_format", None)
    tools, messages = body.pop("tools", ()), body.pop("messages")
    conversation = Conversation(
        tools=[_tool(tool) for tool in tools],
        tool_choice="required" if choice["type"] in ("any", "tool") else "none" if choice["type"] == "none" else "auto",
        forced_tool=choice.get("name"),
        parallel_tools=not choice.get("disable_parallel_tool_use"),
        format=Format(shape["schema"], strict=True) if shape else None,
        max_tokens=body.pop("max_tokens", None),
        stop=body.pop("stop_sequences", []),
        sampling=take(body, "temperature", "top_p", "top_k"),
    )
    if thinking := body.pop("thinking", None):
        thinks = thinking["type"] in ("enabled", "adaptive")
        conversation.effort = (config.get("effort") or "medium") if thinks else "none"
        conversation.thinking_budget = thinking.get("budget_tokens")
    elif config.get("effort"):
        conversation.ignored.append("output_config.effort")
    left_out: set[str] = set()
    conversation.add("system", _content(body.pop("system", []), left_out))
    for message in messages:
        conversation.add(message["role"], _content(message["content"], left_out))
    conversation.ignored += sorted(left_out)
    conversation.ignored += unread("output_config", [config], ("format", "effort"))
    conversation.ignored += unread("tools", tools, _TOOL_KEYS)
    conversation.ignored += unread("messages", messages, ("role", "content"))
    return conversation


def _content(content: Any, left_out: set[str]) -> list[Part]:
    """`left_out` gathers the names of settings that have no neutral form."""
    if isinstance(content, str):
        return [Text(content)]
    return [part for block in content for part in _block(block, left_out)]


def _inner_content(holder: str, content: Any, left_out: set[str]) -> list[Text | Media]:
    if not isinstance(content, str):
        for block in content:
            if block["type"] not in _INNER_BLOCKS[holder]:
                raise unsupported(f"in a {holder}, a content block", block["type"])
    return cast(list[Text | Media], _content(content, left_out))


def _block(block: Json, left_out: set[str]) -> Sequence[Part]:
    kind = block["type"]
    if block.get("citations") not in (None, [], {"enabled": False}):
        left_out.add("citations")
    if kind == "text":
        return [Text(text(block["text"]), block.get("cache_control"))]
    if kind == "tool_result":
        return [_tool_result(block, left_out)]
    if block.get("cache_control"):
        left_out.add(f"{kind}.cache_control")
    if kind == "tool_use":
        return [ToolCall(text(block["id"]), text(block["name"]), dumps(block["input"]).decode())]
    if kind in reply.THINKING:
        return [
            Thought(text(block.get("thinking", ""))),
            signed_reasoning.read("messages", reply.block_signature(block), block),
        ]
    if kind == "search_result":
        return [Text(f"{block['title']} ({block['source']})"), *_inner_content(kind, block["content"], left_out)]
    if kind not in ("image", "document"):
        raise unsupported("a content block", kind)
    if block.get("transformations"):
        left_out.add("image.transformations")
    context = [Text(text(block["context"]))] if block.get("context") else []
    return [*context, *_attachment(block, left_out)]


def _tool_result(block: Json, left_out: set[str]) -> ToolResult:
    status = block.get("status")
    if status not in (None, "completed", "failed"):
        raise UntranslatableException("the result of a tool call that has not ended cannot be translated")
    return ToolResult(
        text(block["tool_use_id"]),
        _inner_content("tool_result", block.get("content") or [], left_out),
        is_error=bool(block.get("is_error")) or status == "failed",
        cache=block.get("cache_control"),
    )


def _attachment(block: Json, left_out: set[str]) -> list[Text | Media]:
    kind, source, name = block["type"], block["source"], text(block.get("title") or "")
    if source["type"] == "base64":
        return [Media(kind, text(source["media_type"]), text(source["data"]), name=name)]
    if source["type"] == "url":
        return [Media(kind, url=text(source["url"]), name=name)]
    if kind == "document" and source["type"] in ("text", "content"):
        return [Text(name), *_inner_content(kind, source.get("data") or source["content"], left_out)]
    raise unsupported("a source", source["type"])


def _tool(tool: Json) -> Tool:
    if tool.get("type") not in (None, "custom"):
        raise unsupported("a tool", tool["type"])
    description = tool.get("description")
    if examples := tool.get("input_examples"):
        description = f"{description or ''}\n\nExamples of input: {dumps(examples).decode()}".lstrip()
    strict, cache = bool(tool.get("strict")), tool.get("cache_control")
    return Tool(text(tool["name"]), description, tool.get("input_schema") or {}, strict, cache)
