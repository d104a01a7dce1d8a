"""Parses a client's Responses request into the neutral form."""

from contextlib import suppress

from providers.errors import UntranslatableException
from providers.formats.cache_marks import mark_end, read_mark
from providers.formats.chat.parse import choose_tools, read_audio, read_file, read_format
from providers.formats.conversation import refuse, take, unsupported
from providers.formats.past_steps import in_words, is_reasoning
from providers.formats.responses import client_tools, reply
from providers.formats.web_search import is_web_search, read_web_search
from providers.neutral import signed_reasoning
from providers.neutral.types import Conversation, Media, Part, Text, Thought, Tool, ToolCall, ToolResult
from providers.wire import MALFORMED_ERRORS, Json, as_list, dig, dumps
from providers.wire.checked import (
    array_of,
    numbers,
    objects,
    optional,
    optional_integer,
    required,
    required_objects,
)

_SAMPLING = ("temperature", "top_p")
_FIELDS = (
    *_SAMPLING,
    "instructions",
    "input",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "text",
    "reasoning",
    "max_output_tokens",
)
_TOOL_SEARCH = "tool_search"  # the function that stands for a search which the client runs
_ITEMS_WITH_TOOLS = ("additional_tools", "tool_search_output")
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def parse_request(body: Json) -> Conversation:
    """Take from `body` each field that is understood, and leave the rest."""
    refuse(body, ("previous_response_id", "conversation", "prompt", "background", "top_logprobs", "moderation"))
    if "message.output_text.logprobs" in array_of(body.pop("include", None), str, "include"):
        raise UntranslatableException("logprobs cannot be translated for this provider")
    take(body, "store", "metadata")  # the reply says what became of these
    fields = take(body, *_FIELDS)
    text_settings = optional(fields, "text", dict) or {}
    tools = _offered_tools(fields)
    conversation = Conversation(
        tools=[_tool(tool) for tool in tools if not _is_hosted(tool)],
        hosted_tools=["code_execution"] if any(map(_is_empty_sandbox, tools)) else [],
        parallel_tools=bool(fields.get("parallel_tool_calls", True)),
        format=read_format(optional(text_settings, "format", dict) or {}, None),
        max_tokens=optional_integer(fields, "max_output_tokens"),
        sampling=numbers(fields, *_SAMPLING),
        effort=optional(optional(fields, "reasoning", dict) or {}, "effort", str),
    )
    for tool in filter(is_web_search, tools):
        read_web_search(conversation, tool)
    if any(map(_is_hosted_tool_search, tools)):  # deferred tools are sent whole, so none needs finding
        conversation.ignored.append("tools.tool_search")
    choose_tools(conversation, fields.get("tool_choice", "auto"))
    if "instructions" in fields:
        conversation.add("system", _content(fields, "instructions"))
    for item in _input_items(fields):
        _add_item(conversation, item)
        mark_end(conversation, read_mark(item))
    mark_end(conversation, read_mark(take(body, "cache_control")))
    return conversation


def _offered_tools(fields: Json) -> list[Json]:
    """A request can also declare tools among its input items, as Codex does. The last of one name counts."""
    declared = list(objects(fields, "tools"))
    for item in _input_items(fields):
        if item.get("type") in _ITEMS_WITH_TOOLS:
            declared += required_objects(item, "tools")
    return list(_by_name(declared).values())


def named_tools(tools: object, items: object) -> dict[str, Json]:
    """The tools that an answer may call. A provider has taken the request, so a malformed one is only skipped."""
    declared = list(as_list(tools))
    for item in as_list(items):
        if dig(item, "type") in _ITEMS_WITH_TOOLS:
            declared += as_list(item.get("tools"))
    by_name: dict[str, Json] = {}
    for given in declared:
        with suppress(*MALFORMED_ERRORS):
            by_name |= _by_name(array_of([given], dict, "tools"))
    return {name: tool for name, tool in by_name.items() if "name" in tool}


def _by_name(declared: list[Json]) -> dict[str, Json]:
    by_name = {}
    for given in _without_namespaces(declared):
        tool = given | {"type": given.get("type") or "function"}
        if tool["type"] == "tool_search" and tool.get("execution") == "client":
            tool["name"] = _TOOL_SEARCH
        elif client_tools.is_client_tool(tool):
            tool |= client_tools.function_fields(tool)
        by_name[reply.full_name(tool) if "name" in tool else required(tool, "type", str)] = tool
    return by_name


def _is_hosted(tool: Json) -> bool:
    """Whether it is one of the provider's own tools that another provider can stand in for."""
    return is_web_search(tool) or _is_hosted_tool_search(tool) or _is_empty_sandbox(tool)


def _is_empty_sandbox(tool: Json) -> bool:
    """A container that exists already, or has files or settings of its own, has no equal elsewhere."""
    container = tool.get("container")
    is_new = isinstance(container, dict) and not any(value for key, value in container.items() if key != "type")
    return tool["type"] == "code_interpreter" and is_new


def _is_hosted_tool_search(tool: Json) -> bool:
    return tool["type"] == "tool_search" and tool.get("execution") != "client"


def _without_namespaces(tools: list[Json]) -> list[Json]:
    flat = []
    for tool in tools:
        if tool.get("type") == "namespace":
            flat += _members(tool)
        else:
            flat.append(tool)
    return flat


def _members(namespace: Json) -> list[Json]:
    """The first of them carries the namespace's description, so that it is sent once."""
    name = required(namespace, "name", str)
    members = [member | {"namespace": name} for member in required_objects(namespace, "tools")]
    about = optional(namespace, "description", str)
    if members and about:
        own = optional(members[0], "description", str) or ""
        members[0]["description"] = f"{own}\n\nAbout all the `{name}` tools: {about}".lstrip()
    return members


def _input_items(fields: Json) -> list[Json]:
    if isinstance(fields.get("input"), str):
        return [{"role": "user", "content": fields["input"]}]
    return required_objects(fields, "input")


def _add_item(conversation: Conversation, item: Json) -> None:
    kind = optional(item, "type", str) or "message"
    if kind == "message":
        conversation.add(required(item, "role", str), _content(item, "content"))
    elif kind == "function_call":
        conversation.add("assistant", [_tool_call(item, required(item, "arguments", str))])
    elif kind == "custom_tool_call":
        conversation.add("assistant", [_tool_call(item, reply.custom_arguments(item))])
    elif kind in ("function_call_output", "custom_tool_call_output"):
        conversation.add("user", [ToolResult(required(item, "call_id", str), _content(item, "output"))])
    elif kind in client_tools.CALL_TYPES:
        conversation.add("assistant", [client_tools.read_call(item)])
    elif kind in client_tools.OUTPUT_TYPES:
        conversation.add("user", [client_tools.read_output(item)])
    elif kind == "reasoning":
        conversation.add("assistant", _reasoning(item))
    elif kind == "image_generation_call" and item.get("result"):
        mime = f"image/{optional(item, 'output_format', str) or 'png'}"
        conversation.add("assistant", [Media("image", mime=mime, data=required(item, "result", str))])
    elif kind == "tool_search_call" and item.get("execution") == "client":
        arguments = dumps(item.get("arguments") or {}).decode()
        conversation.add("assistant", [ToolCall(required(item, "call_id", str), _TOOL_SEARCH, arguments)])
    elif kind == "tool_search_output":
        conversation.add(_author(item), [_found_tools(item)])
    elif kind != "additional_tools" and not is_reasoning(kind):
        conversation.add(_author(item), in_words(item))


def _found_tools(item: Json) -> Part:
    """Only their names, as the definitions are sent with the other tools."""
    names = [reply.full_name(tool) for tool in _without_namespaces(item["tools"]) if "name" in tool]
    found = Text(f"Tools found: {', '.join(names) or 'none'}")
    return ToolResult(required(item, "call_id", str), [found]) if item.get("execution") == "client" else found


def _author(step: Json) -> str:
    """What the client sent back is on the user's side. What the provider ran is part of the assistant's turn."""
    is_from_client = step["type"].endswith(("_output", "_response")) and step.get("execution") != "server"
    return "user" if is_from_client else "assistant"


def _tool_call(item: Json, arguments: str) -> ToolCall:
    return ToolCall(required(item, "call_id", str), reply.full_name(item), arguments)


def _reasoning(item: Json) -> list[Part]:
    pieces = objects(item, "content") or objects(item, "summary")
    thought = Thought("".join(required(piece, "text", str) for piece in pieces))
    signature = optional(item, "encrypted_content", str) or ""
    return [thought, signed_reasoning.read("responses", signature, item)]


def _content(holder: Json, name: str) -> list[Text | Media]:
    content = holder.get(name)
    if isinstance(content, str):
        return [Text(content)]
    return [_part(part) for part in required_objects(holder, name) if not is_reasoning(required(part, "type", str))]


def _part(part: Json) -> Text | Media:
    kind = required(part, "type", str)
    if kind in ("input_text", "output_text", "text"):
        return Text(required(part, "text", str), read_mark(part))
    if kind == "refusal":
        return Text(required(part, "refusal", str))
    if kind == "input_image" and part.get("image_url"):
        detail = part["detail"] if part.get("detail") in ("low", "high") else None
        return Media.from_url("image", required(part, "image_url", str), detail=detail)
    if kind in ("input_file", "input_image"):
        return read_file(part)
    if kind == "input_audio":
        return read_audio(part)
    raise unsupported("a content part", kind)


def _tool(tool: Json) -> Tool:
    kind = required(tool, "type", str)
    if kind == "custom":
        return _free_text_tool(tool)
    if kind not in ("function", "tool_search") and not client_tools.is_client_tool(tool):
        raise unsupported("a tool", kind)
    return Tool(
        name=reply.full_name(tool),
        description=optional(tool, "description", str),
        schema=optional(tool, "parameters", dict) or {},
        strict=bool(tool.get("strict")),
        cache=read_mark(tool),
    )


def _free_text_tool(tool: Json) -> Tool:
    """It becomes a function of one string, with its grammar in the description."""
    description = optional(tool, "description", str) or ""
    grammar = dig(tool, "format", "definition")
    if grammar:
        description += f"\n\n`input` must follow this grammar:\n{grammar}"
    return Tool(name=reply.full_name(tool), description=description, schema=_FREE_TEXT)
