"""Parses a client's chat completions request into the neutral form."""

from typing import Any

from providers.errors import UntranslatableException
from providers.formats.chat import fitting, reply
from providers.formats.conversation import refuse, take, unsupported
from providers.formats.unread import unread
from providers.neutral import signed_reasoning
from providers.neutral.types import Conversation, Format, Media, Part, Text, Thought, Tool, ToolCall, ToolResult
from providers.wire import Json, dig, text

_MESSAGE_KEYS = ("role", "content", "name", "refusal", "tool_calls", "tool_call_id", "is_error", "reasoning_details")
_FUNCTION_KEYS = ("name", "description", "parameters", "strict")


def parse_request(body: Json) -> Conversation:
    if "web_search_options" in body:  # even an empty object turns the search on
        body["web_search_options"] = True
    refuse(body, fitting.ESSENTIAL)
    if body.pop("n", 1) != 1:
        raise UntranslatableException("'n' above 1 cannot be translated for this provider")
    if body.pop("modalities", ["text"]) != ["text"]:
        raise UntranslatableException("'modalities' other than text cannot be translated for this provider")
    stop, old_cap = body.pop("stop", []), body.pop("max_tokens", None)
    tools, messages = body.pop("tools", ()), body.pop("messages")
    conversation = Conversation(
        tools=[_tool(tool) for tool in tools],
        parallel_tools=body.pop("parallel_tool_calls", True),
        format=read_format(body.pop("response_format", {}), "json_schema"),
        max_tokens=body.pop("max_completion_tokens", old_cap),
        stop=[stop] if isinstance(stop, str) else stop,
        sampling=take(body, "temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty"),
        effort=body.pop("reasoning_effort", None),
    )
    choose_tools(conversation, body.pop("tool_choice", "auto"))
    for message in messages:
        _add(conversation, message)
    conversation.ignored += unread("tools", tools, ("type", "function", "cache_control"))
    conversation.ignored += unread("tools", (tool["function"] for tool in tools), _FUNCTION_KEYS)
    conversation.ignored += unread("messages", messages, (*_MESSAGE_KEYS, "cache_control"))
    if any("name" in message and message["role"] not in ("user", "tool") for message in messages):
        conversation.ignored.append("messages.name")
    return conversation


def read_format(given: Json, inner_key: str | None) -> Format | None:
    kind = given.get("type", "text")
    if kind == "json_schema":
        inner = given[inner_key] if inner_key else given
        return Format(
            schema=inner.get("schema"),
            name=inner.get("name") or "answer",
            strict=bool(inner.get("strict")),
            description=text(inner.get("description") or ""),
        )
    if kind not in ("text", "json_object"):
        raise unsupported("a response format", kind)
    return Format() if kind == "json_object" else None


def choose_tools(conversation: Conversation, choice: Any) -> None:
    """Read `tool_choice` as chat completions nest it, or as Responses flatten it."""
    if isinstance(choice, dict):
        inner = choice.get(choice["type"], choice)
        if choice["type"] in ("function", "custom"):
            conversation.forced_tool, choice = text(inner["name"]), "required"
        elif choice["type"] == "allowed_tools":
            allowed = {dig(tool, "function", "name") or tool.get("name") for tool in inner["tools"]}
            conversation.tools, choice = [tool for tool in conversation.tools if tool.name in allowed], inner["mode"]
        else:
            raise unsupported("a tool choice", choice["type"])
    if choice not in ("auto", "none", "required"):
        raise unsupported("a tool choice", choice)
    conversation.tool_choice = choice


def read_file(given: Json) -> Media:
    if not (source := given.get("file_data") or given.get("file_url")):
        raise UntranslatableException("a file stored at another provider cannot be sent to this one")
    name = given.get("filename") or ""
    if source.startswith(("data:", "http:", "https:")):
        return Media.from_url("document", source, name)
    return Media("document", "application/pdf", source, name=name)


def read_audio(given: Json) -> Media:
    return Media("audio", f"audio/{given['format']}", given["data"])


def _add(conversation: Conversation, message: Json) -> None:
    role = message["role"]
    if role == "assistant":
        conversation.add(role, _assistant(message))
        return
    content = _content(message.get("content"))
    if message.get("tool_calls"):
        raise UntranslatableException("only an assistant message can hold tool calls")
    if role == "tool":
        failed, cache = bool(message.get("is_error")), message.get("cache_control")
        conversation.add("user", [ToolResult(text(message["tool_call_id"]), content, is_error=failed, cache=cache)])
    elif role == "user" and message.get("name"):
        conversation.add(role, [Text(f"{message['name']}:"), *content])
    else:
        conversation.add(role, content)


def _assistant(message: Json) -> list[Part]:
    if message.get("function_call") or message.get("audio"):
        raise UntranslatableException("an assistant message holds audio or a legacy function call")
    details = message.get("reasoning_details") or ()
    parts: list[Part] = [signed_reasoning.read("chat", reply.detail_signature(detail), detail) for detail in details]
    content = message.get("content")
    if isinstance(content, list):
        parts += [_thought(part) if part["type"] == "thinking" else _part(part) for part in content]
    else:
        parts += _content(content)
    if refusal := message.get("refusal"):
        parts.append(Text(text(refusal)))
    parts += _content(message.get("images"))
    for call in message.get("tool_calls") or ():
        if "function" not in call:
            raise unsupported("a tool call", call.get("type"))
        function = call["function"]
        parts.append(ToolCall(text(call["id"]), text(function["name"]), text(function.get("arguments") or "")))
    return parts


def _thought(part: Json) -> Thought:
    """Mistral returns reasoning as a part of the content, and its clients send it back there."""
    return Thought("".join(piece.text for piece in _content(part["thinking"]) if type(piece) is Text))


def _content(content: Any) -> list[Text | Media]:
    if isinstance(content, str):
        return [Text(content)]
    return [_part(part) for part in content or ()]


def _part(part: Json) -> Text | Media:
    kind = part["type"]
    if kind in ("text", "refusal"):
        return Text(text(part[kind]), part.get("cache_control"))
    if kind == "image_url":
        image = part[kind] if isinstance(part[kind], dict) else {"url": part[kind]}
        return Media.from_url("image", image["url"], detail=image.get("detail"))
    if kind == "file":
        return read_file(part[kind])
    if kind == "input_audio":
        return read_audio(part[kind])
    raise unsupported("a content part", kind)


def _tool(tool: Json) -> Tool:
    if tool.get("type", "function") != "function":  # Mistral lets the type be left out
        raise unsupported("a tool", tool["type"])
    function = tool["function"]
    schema, strict = function.get("parameters") or {}, bool(function.get("strict"))
    return Tool(text(function["name"]), function.get("description"), schema, strict, tool.get("cache_control"))
