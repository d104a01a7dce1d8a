"""Parses a client's Messages request into the neutral form."""

from collections.abc import Sequence
from typing import cast

from providers.errors import UntranslatableException
from providers.formats.cache_marks import mark_end, read_mark
from providers.formats.conversation import refuse, take, unsupported
from providers.formats.messages import directives, reply
from providers.formats.messages.client_tools import as_function
from providers.formats.past_steps import in_words, is_reasoning
from providers.formats.unread import unread
from providers.formats.web_search import force_web_search, is_web_search, read_web_search
from providers.neutral import signed_reasoning
from providers.neutral.types import (
    Conversation,
    Format,
    HostedTool,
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
    "cache_control",
)
_TOOL_KEYS = ("type", "name", "description", "input_schema", "input_examples", "strict", "cache_control")
_INNER_BLOCKS = {  # what a block of each type can hold
    "tool_result": ("text", "image", "document", "search_result"),
    "document": ("text", "image"),
    "search_result": ("text",),
}


def parse_request(body: Json) -> Conversation:
    """Take from `body` each field that is understood, and leave the rest."""
    refuse(body, ("container", "mcp_servers", "thread"))
    fields = take(body, *_FIELDS)
    directives.apply_efforts(fields)
    directives.apply_expiry(fields)
    directives.apply_tool_changes(fields)
    output_config = optional(fields, "output_config", dict) or {}
    declared = objects(fields, "tools")
    hosted = [tool for tool in declared if _hosted_tool(tool)]
    tools = [
        as_function(tool)
        for tool in declared
        if not (is_web_search(tool) or _is_tool_search(tool) or _hosted_tool(tool))
    ]
    messages = required_objects(fields, "messages")
    conversation = Conversation(
        tools=[_tool(tool) for tool in tools],
        hosted_tools=sorted(set(filter(None, map(_hosted_tool, hosted)))),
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
    if any(map(_is_tool_search, declared)):  # deferred tools are sent whole, so none needs finding
        left_out.add("tools.tool_search")
    if "system" in fields:
        _add_blocks(conversation, "system", _blocks(fields, "system"), left_out)
    for message in messages:
        _add_blocks(conversation, required(message, "role", str), _blocks(message, "content"), left_out)
    mark_end(conversation, read_mark(fields))
    conversation.ignored += sorted(left_out)
    conversation.ignored += unread("output_config", [output_config], ("format", "effort"))
    conversation.ignored += unread("tools", tools, _TOOL_KEYS) + unread("tools", hosted, ("type", "name"))
    conversation.ignored += unread("messages", messages, ("role", "content"))
    return conversation


def _is_tool_search(tool: Json) -> bool:
    return str(tool.get("type")).startswith("tool_search")


def _hosted_tool(tool: Json) -> HostedTool | None:
    """A fetch that must keep to certain domains has no equal elsewhere."""
    kind = str(tool.get("type"))
    if kind.startswith("web_fetch_") and not (tool.get("allowed_domains") or tool.get("blocked_domains")):
        return "web_fetch"
    return "code_execution" if kind.startswith("code_execution_") else None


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
    if str(conversation.forced_tool).startswith("tool_search_tool"):
        raise UntranslatableException("a forced tool search cannot be translated for this provider")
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


def _blocks(holder: Json, name: str) -> list[Json]:
    if isinstance(holder.get(name), str):
        return [{"type": "text", "text": holder[name]}]
    return required_objects(holder, name)


def _add_blocks(conversation: Conversation, role: str, blocks: list[Json], left_out: set[str]) -> None:
    """`left_out` gathers the names of settings that have no neutral form."""
    if not blocks:
        conversation.add(role, [])  # an empty message is still a turn
    for block in blocks:
        conversation.add(role, _block(block, left_out))
        mark_end(conversation, read_mark(block))


def _inner_content(outer_type: str, holder: Json, name: str, left_out: set[str]) -> list[Text | Media]:
    if isinstance(holder.get(name), str):
        return [Text(holder[name])]
    parts: list[Part] = []
    for block in required_objects(holder, name):
        kind = required(block, "type", str)
        if kind in _INNER_BLOCKS[outer_type]:
            parts += _block(block, left_out)
        elif outer_type == "tool_result" and kind not in ("tool_use", "tool_result"):
            parts += in_words(block)
        else:
            raise unsupported(f"in a {outer_type}, a content block", kind)
    return cast(list[Text | Media], parts)


def _block(block: Json, left_out: set[str]) -> Sequence[Part]:
    kind = required(block, "type", str)
    if "citations" in block and block["citations"] not in (None, [], {"enabled": False}):
        left_out.add("citations")
    if kind == "text":
        return [Text(required(block, "text", str), read_mark(block))]
    if kind == "tool_result":
        return [_tool_result(block, left_out)]
    if kind == "tool_use":
        return [_tool_call(block)]
    if kind in reply.THINKING:
        thought = Thought(optional(block, "thinking", str) or "")
        return [thought, signed_reasoning.read("messages", reply.block_signature(block), block)]
    if kind == "search_result":
        heading = Text(f"{required(block, 'title', str)} ({required(block, 'source', str)})")
        return [heading, *_inner_content(kind, block, "content", left_out)]
    if kind not in ("image", "document"):
        return [] if is_reasoning(kind) else in_words(block)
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
