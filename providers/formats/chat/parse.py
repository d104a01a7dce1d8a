"""Parses a client's chat completions request into the neutral form."""

from collections.abc import Sequence
from typing import Any

from providers.errors import UntranslatableException
from providers.formats.cache_marks import mark_end, read_mark
from providers.formats.chat import fitting, reply
from providers.formats.conversation import refuse, take, unsupported
from providers.formats.past_steps import in_words, is_reasoning
from providers.formats.unread import unread
from providers.formats.web_search import force_web_search, is_web_search, read_web_search
from providers.neutral import signed_reasoning
from providers.neutral.types import Conversation, Format, Media, Part, Text, Thought, Tool, ToolCall, ToolResult
from providers.wire import Json, field
from providers.wire.checked import (
    array_of,
    numbers,
    objects,
    optional,
    optional_integer,
    required,
    required_objects,
)

_SAMPLING = ("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty")
_FIELDS = (
    *_SAMPLING,
    "messages",
    "tools",
    "tool_choice",
    "parallel_tool_calls",
    "response_format",
    "max_tokens",
    "max_completion_tokens",
    "stop",
    "reasoning_effort",
    "web_search_options",
    "functions",
    "function_call",
    "cache_control",
)
_MESSAGE_KEYS = (
    "role",
    "content",
    "name",
    "refusal",
    "tool_calls",
    "tool_call_id",
    "is_error",
    "reasoning_details",
    "function_call",
)
_PART_TYPES = ("text", "refusal", "image_url", "file", "document_url", "file_url", "input_audio")
_PDF_IN_BASE_64 = "JVBERi"  # how %PDF- begins
_FUNCTION_KEYS = ("name", "description", "parameters", "strict", "cache_control")


def parse_request(body: Json) -> Conversation:
    """Take from `body` each field that is understood, and leave the rest."""
    fields = take(body, *_FIELDS)
    _refuse_untranslatable(body)
    legacy_tools = [{"function": function} for function in objects(fields, "functions")]
    tools = objects(fields, "tools") + legacy_tools
    messages = required_objects(fields, "messages")
    cap_field = "max_completion_tokens" if "max_completion_tokens" in fields else "max_tokens"
    stop = fields.get("stop")
    conversation = Conversation(
        tools=[_tool(tool) for tool in tools if not is_web_search(tool)],
        parallel_tools=bool(fields.get("parallel_tool_calls", True)) and not uses_legacy_functions(fields),
        format=read_format(optional(fields, "response_format", dict) or {}, "json_schema"),
        max_tokens=optional_integer(fields, cap_field),
        stop=[stop] if isinstance(stop, str) else array_of(stop, str, "stop"),
        sampling=numbers(fields, *_SAMPLING),
        effort=optional(fields, "reasoning_effort", str),
    )
    for tool in filter(is_web_search, tools):
        read_web_search(conversation, tool)
    if "web_search_options" in fields:  # even an empty object makes the model search
        read_web_search(conversation, required(fields, "web_search_options", dict), is_forced=True)
    choose_tools(conversation, _tool_choice(fields))
    for message in messages:
        _add_message(conversation, message)
        mark_end(conversation, _closing_mark(message))
    mark_end(conversation, read_mark(fields))
    conversation.ignored += _unread_keys([tool for tool in tools if not is_web_search(tool)], messages)
    return conversation


def uses_legacy_functions(fields: Json) -> bool:
    """Such a client reads one `function_call`, and no `tool_calls`."""
    return bool(field(fields, "functions")) and not field(fields, "tools")


def _tool_choice(fields: Json) -> Any:
    legacy = fields.get("function_call", "auto")
    if isinstance(legacy, dict):
        legacy = {"type": "function", "function": legacy}
    choice = fields.get("tool_choice", legacy)
    return "required" if choice == "any" else choice  # Mistral's word


def _refuse_untranslatable(body: Json) -> None:
    refuse(body, fitting.ESSENTIAL)
    if body.pop("n", 1) != 1:
        raise UntranslatableException("'n' above 1 cannot be translated for this provider")
    if body.pop("modalities", ["text"]) != ["text"]:
        raise UntranslatableException("'modalities' other than text cannot be translated for this provider")


def _unread_keys(tools: list[Json], messages: list[Json]) -> list[str]:
    keys = unread("tools", tools, ("type", "function", "cache_control"))
    keys += unread("tools", (tool["function"] for tool in tools), _FUNCTION_KEYS)
    keys += unread("messages", messages, (*_MESSAGE_KEYS, "cache_control"))
    if any("name" in message and message["role"] not in ("user", "tool", "function") for message in messages):
        keys.append("messages.name")
    return keys


def read_format(given: Json, inner_key: str | None) -> Format | None:
    """Chat completions nest a schema's settings under `inner_key`. Responses do not."""
    kind = given.get("type", "text")
    if kind == "text":
        return None
    if kind == "json_object":
        return Format()
    if kind != "json_schema":
        raise unsupported("a response format", kind)
    settings = required(given, inner_key, dict) if inner_key else given
    return Format(
        schema=optional(settings, "schema", dict),
        name=optional(settings, "name", str) or "answer",
        strict=bool(settings.get("strict")),
        description=optional(settings, "description", str) or "",
    )


def choose_tools(conversation: Conversation, choice: Any) -> None:
    """Read `tool_choice` as chat completions nest it, or as Responses flatten it."""
    mode: Any = _narrow_tools(conversation, choice) if isinstance(choice, dict) else choice
    if mode not in ("auto", "none", "required"):
        raise unsupported("a tool choice", mode)
    conversation.tool_choice = mode


def _narrow_tools(conversation: Conversation, choice: Json) -> str:
    """Apply a choice that names tools, and return its mode."""
    kind = required(choice, "type", str)
    if is_web_search(choice):
        force_web_search(conversation)
        return "auto"
    if kind in ("shell", "apply_patch") and any(tool.name == kind for tool in conversation.tools):
        conversation.forced_tool = kind  # the function that stands for this tool of Responses
        return "required"
    if kind not in ("function", "custom", "allowed_tools") or conversation.hosted_tools:
        raise unsupported("a tool choice", kind)
    settings = optional(choice, kind, dict) or choice
    if kind != "allowed_tools":
        conversation.forced_tool = required(settings, "name", str)
        return "required"
    allowed = {
        optional(optional(tool, "function", dict) or tool, "name", str) or optional(tool, "type", str)
        for tool in required_objects(settings, "tools")
    }
    conversation.tools = [tool for tool in conversation.tools if tool.name in allowed]
    if not any(map(is_web_search, required_objects(settings, "tools"))):
        conversation.web_search = None
    return required(settings, "mode", str)


def read_file(given: Json) -> Media:
    source = optional(given, "file_data", str) or optional(given, "file_url", str)
    if not source:
        raise UntranslatableException("a file stored at another provider cannot be sent to this one")
    name = optional(given, "filename", str) or ""
    if source.startswith(("data:", "http:", "https:")):
        return Media.from_url("document", source, name)
    return Media("document", mime="application/pdf", data=source, name=name)


def read_audio(part: Json) -> Media:
    audio = required(part, "input_audio", dict)
    return Media("audio", mime=f"audio/{required(audio, 'format', str)}", data=required(audio, "data", str))


def _closing_mark(message: Json) -> Json | None:
    """A mark on the message itself, or on an attachment or a call in it. Text carries its own."""
    holders = [message]
    if "tool_calls" in message:
        holders += objects(message, "tool_calls")
    if not isinstance(message.get("content"), str):
        holders += [part for part in objects(message, "content") if part.get("type") != "text"]
    for holder in holders:
        mark = read_mark(holder)
        if mark:
            return mark
    return None


def _add_message(conversation: Conversation, message: Json) -> None:
    role = required(message, "role", str)
    if role == "assistant":
        conversation.add(role, _assistant_parts(message))
        return
    content = _content(message, "content")
    if message.get("tool_calls"):
        raise UntranslatableException("only an assistant message can hold tool calls")
    if role in ("tool", "function"):
        call_id = required(message, "tool_call_id", str) if role == "tool" else _legacy_call_id(message)
        conversation.add("user", [ToolResult(call_id, content, is_error=bool(message.get("is_error")))])
    elif role == "user" and message.get("name"):
        conversation.add(role, [Text(f"{message['name']}:"), *content])
    else:
        conversation.add(role, content)


def _assistant_parts(message: Json) -> list[Part]:
    if message.get("audio"):
        raise UntranslatableException("an assistant message holds audio")
    parts: list[Part] = []
    for detail in objects(message, "reasoning_details"):
        parts.append(signed_reasoning.read("chat", reply.detail_signature(detail), detail))
    if isinstance(message.get("content"), str):
        parts.append(Text(message["content"]))
    else:
        for part in objects(message, "content"):
            parts += _assistant_part(part)
    if message.get("refusal"):
        parts.append(Text(required(message, "refusal", str)))
    if "images" in message:
        parts += _content(message, "images")
    parts += map(_tool_call, objects(message, "tool_calls"))
    legacy_call = optional(message, "function_call", dict)
    if legacy_call:
        parts.append(_tool_call({"id": _legacy_call_id(legacy_call), "function": legacy_call}))
    return parts


def _legacy_call_id(holder: Json) -> str:
    """A legacy call and its result share only the function's name."""
    return f"call_{required(holder, 'name', str)}"


def _assistant_part(part: Json) -> Sequence[Part]:
    kind = required(part, "type", str)
    if is_reasoning(kind):
        return [_thought(part)]
    return [_part(part)] if kind in _PART_TYPES else in_words(part)


def _tool_call(call: Json) -> ToolCall:
    if "function" not in call:
        raise unsupported("a tool call", call.get("type"))
    function = required(call, "function", dict)
    arguments = optional(function, "arguments", str) or ""
    return ToolCall(required(call, "id", str), required(function, "name", str), arguments)


def _thought(part: Json) -> Thought:
    """Some vendors return reasoning as a part of the content, and their clients send it back there."""
    pieces = _content(part, "text" if "text" in part else "thinking")
    return Thought("".join(piece.text for piece in pieces if type(piece) is Text))


def _content(holder: Json, name: str) -> list[Text | Media]:
    content = holder.get(name)
    if isinstance(content, str):
        return [Text(content)]
    return [_part(part) for part in objects(holder, name)]


def _part(part: Json) -> Text | Media:
    kind = required(part, "type", str)
    if kind in ("text", "refusal"):
        return Text(required(part, kind, str), read_mark(part))
    if kind == "image_url":
        return _image(part)
    if kind == "file":
        return read_file(required(part, "file", dict))
    if kind in ("document_url", "file_url"):  # Mistral's and Perplexity's
        return _linked_document(part, kind)
    if kind == "video_url":
        return Media.from_url("video", required(required(part, kind, dict), "url", str))
    if kind == "input_audio":
        return read_audio(part)
    raise unsupported("a content part", kind)


def _linked_document(part: Json, kind: str) -> Media:
    url = required(part[kind], "url", str) if isinstance(part.get(kind), dict) else required(part, kind, str)
    if url.startswith(_PDF_IN_BASE_64):
        return Media("document", mime="application/pdf", data=url, name=optional(part, "file_name", str) or "")
    if not url.startswith(("data:", "http:", "https:")):
        raise UntranslatableException("a file of no stated type cannot be translated for this provider")
    return Media.from_url("document", url, optional(part, "document_name", str) or "")


def _image(part: Json) -> Media:
    if isinstance(part.get("image_url"), str):
        return Media.from_url("image", part["image_url"])
    image = required(part, "image_url", dict)
    return Media.from_url("image", required(image, "url", str), detail=optional(image, "detail", str))


def _tool(tool: Json) -> Tool:
    if tool.get("type") not in (None, "function"):  # Mistral lets the type be left out
        raise unsupported("a tool", tool["type"])
    function = required(tool, "function", dict)
    return Tool(
        name=required(function, "name", str),
        description=optional(function, "description", str),
        schema=optional(function, "parameters", dict) or {},
        strict=bool(function.get("strict")),
        cache=read_mark(tool) or read_mark(function),
    )
