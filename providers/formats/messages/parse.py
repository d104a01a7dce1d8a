"""Parses a client's Messages request into the neutral form."""

from collections.abc import Sequence
from typing import cast

from providers.errors import UntranslatableException
from providers.formats.conversation import refuse, take, unsupported
from providers.formats.messages import reply
from providers.formats.unread import unread
from providers.formats.web_search import force_web_search, is_web_search, read_web_search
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
from providers.wire import Json, dumps
from providers.wire.checked import (
    MalformedError,
    array_of,
    numbers,
    objects,
    optional,
    optional_integer,
    required,
    required_objects,
)

_SAMPLING = ("temperature", "top_p", "top_k")
_FIELDS = (
    *_SAMPLING,
    "system",
    "messages",
    "tools",
    "tool_choice",
    "output_config",
    "thinking",
    "max_tokens",
    "stop_sequences",
)
_TOOL_KEYS = ("type", "name", "description", "input_schema", "input_examples", "strict", "cache_control")
_INNER_BLOCKS = {  # what a block of each type can hold
    "tool_result": ("text", "image", "document", "search_result"),
    "document": ("text", "image"),
    "search_result": ("text",),
}


def parse_request(body: Json) -> Conversation:
    """Take from `body` each field that is understood, and leave the rest."""
    refuse(body, ("container", "mcp_servers"))
    fields = take(body, *_FIELDS)
    output_config = optional(fields, "output_config", dict) or {}
    declared = objects(fields, "tools")
    tools = [tool for tool in declared if not is_web_search(tool)]
    messages = required_objects(fields, "messages")
    conversation = Conversation(
        tools=[_tool(tool) for tool in tools],
        format=_format(output_config, body),
        max_tokens=optional_integer(fields, "max_tokens"),
        stop=array_of(fields.get("stop_sequences"), str, "stop_sequences"),
        sampling=numbers(fields, *_SAMPLING),
    )
    for tool in filter(is_web_search, declared):
        read_web_search(conversation, tool)
    if "tool_choice" in fields:
        _choose_tools(conversation, required(fields, "tool_choice", dict))
    _set_effort(conversation, optional(fields, "thinking", dict), optional(output_config, "effort", str))

    left_out: set[str] = set()
    conversation.add("system", _content(fields, "system", left_out) if "system" in fields else [])
    for message in messages:
        conversation.add(required(message, "role", str), _content(message, "content", left_out))
    conversation.ignored += sorted(left_out)
    conversation.ignored += unread("output_config", [output_config], ("format", "effort"))
    conversation.ignored += unread("tools", tools, _TOOL_KEYS)
    conversation.ignored += unread("messages", messages, ("role", "content"))
    return conversation


def _format(output_config: Json, body: Json) -> Format | None:
    """`output_format` is the older spelling. Beside the newer one it stays in `body`, to be reported as dropped."""
    given = optional(output_config, "format", dict) or optional(take(body, "output_format"), "output_format", dict)
    return Format(required(given, "schema", dict), strict=True) if given else None


def _choose_tools(conversation: Conversation, choice: Json) -> None:
    kind = required(choice, "type", str)
    if conversation.web_search and choice.get("name") == "web_search":
        force_web_search(conversation)
        return
    if kind in ("any", "tool"):
        conversation.tool_choice = "required"
    elif kind == "none":
        conversation.tool_choice = "none"
    conversation.forced_tool = optional(choice, "name", str)
    conversation.parallel_tools = not choice.get("disable_parallel_tool_use")


def _set_effort(conversation: Conversation, thinking: Json | None, effort: str | None) -> None:
    if not thinking:
        if effort:
            conversation.ignored.append("output_config.effort")
        return
    if required(thinking, "type", str) in ("enabled", "adaptive"):
        conversation.effort = effort or "medium"
    else:
        conversation.effort = "none"
    conversation.thinking_budget = optional_integer(thinking, "budget_tokens")


def _content(holder: Json, name: str, left_out: set[str]) -> list[Part]:
    """`left_out` gathers the names of settings that have no neutral form."""
    content = holder.get(name)
    if isinstance(content, str):
        return [Text(content)]
    return [part for block in required_objects(holder, name) for part in _block(block, left_out)]


def _inner_content(outer_type: str, holder: Json, name: str, left_out: set[str]) -> list[Text | Media]:
    if not isinstance(holder.get(name), str):
        for block in required_objects(holder, name):
            kind = required(block, "type", str)
            if kind not in _INNER_BLOCKS[outer_type]:
                raise unsupported(f"in a {outer_type}, a content block", kind)
    return cast(list[Text | Media], _content(holder, name, left_out))


def _block(block: Json, left_out: set[str]) -> Sequence[Part]:
    kind = required(block, "type", str)
    if block.get("citations") not in (None, [], {"enabled": False}):
        left_out.add("citations")
    if kind == "text":
        return [Text(required(block, "text", str), optional(block, "cache_control", dict))]
    if kind == "tool_result":
        return [_tool_result(block, left_out)]
    if block.get("cache_control"):
        left_out.add(f"{kind}.cache_control")
    if kind == "tool_use":
        return [_tool_call(block)]
    if kind in reply.THINKING:
        thought = Thought(optional(block, "thinking", str) or "")
        return [thought, signed_reasoning.read("messages", reply.block_signature(block), block)]
    if kind == "search_result":
        heading = Text(f"{required(block, 'title', str)} ({required(block, 'source', str)})")
        return [heading, *_inner_content(kind, block, "content", left_out)]
    if kind not in ("image", "document"):
        raise unsupported("a content block", kind)
    if block.get("transformations"):
        left_out.add("image.transformations")
    context = optional(block, "context", str)
    attachment = _attachment(block, left_out)
    return [Text(context), *attachment] if context else attachment


def _tool_call(block: Json) -> ToolCall:
    if "input" not in block:
        raise MalformedError("'input' is missing")
    return ToolCall(required(block, "id", str), required(block, "name", str), dumps(block["input"]).decode())


def _tool_result(block: Json, left_out: set[str]) -> ToolResult:
    status = block.get("status")
    if status not in (None, "completed", "failed"):
        raise UntranslatableException("the result of a tool call that has not ended cannot be translated")
    return ToolResult(
        required(block, "tool_use_id", str),
        _inner_content("tool_result", block, "content", left_out) if block.get("content") else [],
        is_error=bool(block.get("is_error")) or status == "failed",
        cache=optional(block, "cache_control", dict),
    )


def _attachment(block: Json, left_out: set[str]) -> list[Text | Media]:
    kind = block["type"]
    name = optional(block, "title", str) or ""
    source = required(block, "source", dict)
    source_type = required(source, "type", str)
    if source_type == "base64":
        return [Media(kind, mime=required(source, "media_type", str), data=required(source, "data", str), name=name)]
    if source_type == "url":
        return [Media(kind, url=required(source, "url", str), name=name)]
    if kind == "document" and source_type in ("text", "content"):
        return [Text(name), *_inner_content(kind, source, "data" if source.get("data") else "content", left_out)]
    raise unsupported("a source", source_type)


def _tool(tool: Json) -> Tool:
    if tool.get("type") not in (None, "custom"):
        raise unsupported("a tool", tool["type"])
    description = optional(tool, "description", str)
    if tool.get("input_examples"):
        examples = dumps(tool["input_examples"]).decode()
        description = f"{description or ''}\n\nExamples of input: {examples}".lstrip()
    return Tool(
        name=required(tool, "name", str),
        description=description,
        schema=optional(tool, "input_schema", dict) or {},
        strict=bool(tool.get("strict")),
        cache=optional(tool, "cache_control", dict),
    )
