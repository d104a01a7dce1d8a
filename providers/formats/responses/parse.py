"""Parses a client's Responses request into the neutral form."""

from typing import Any

from providers.errors import UntranslatableException
from providers.formats.chat.parse import choose_tools, read_audio, read_file, read_format
from providers.formats.conversation import refuse, take, unsupported
from providers.formats.responses import reply
from providers.formats.responses.writer import offered_tools
from providers.neutral import signed_reasoning
from providers.neutral.types import Conversation, Media, Part, Text, Thought, Tool, ToolCall, ToolResult
from providers.wire import Json, dig, dumps, text

_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


def parse_request(body: Json) -> Conversation:
    refuse(body, ("previous_response_id", "conversation", "prompt", "background", "top_logprobs", "moderation"))
    if "message.output_text.logprobs" in body.pop("include", ()):
        raise UntranslatableException("logprobs cannot be translated for this provider")
    take(body, "store", "metadata")  # the reply says what became of these
    conversation = Conversation(
        tools=[_tool(tool) for tool in offered_tools(body.pop("tools", ()), body["input"])],
        parallel_tools=body.pop("parallel_tool_calls", True),
        format=read_format(body.pop("text", {}).get("format") or {}, None),
        max_tokens=body.pop("max_output_tokens", None),
        sampling=take(body, "temperature", "top_p"),
        effort=dig(body.pop("reasoning", None), "effort"),
    )
    choose_tools(conversation, body.pop("tool_choice", "auto"))
    conversation.add("system", _content(body.pop("instructions", [])))
    items = body.pop("input")
    for item in [{"role": "user", "content": items}] if isinstance(items, str) else items:
        conversation.add(*_item(item))
    return conversation


def _item(item: Json) -> tuple[str, list[Part]]:
    kind = item.get("type", "message")
    if kind == "message":
        return item["role"], [*_content(item["content"])]
    if kind == "function_call":
        return "assistant", [ToolCall(text(item["call_id"]), reply.full_name(item), text(item["arguments"]))]
    if kind == "custom_tool_call":
        arguments = dumps({"input": item["input"]}).decode()
        return "assistant", [ToolCall(text(item["call_id"]), reply.full_name(item), arguments)]
    if kind in ("function_call_output", "custom_tool_call_output"):
        return "user", [ToolResult(text(item["call_id"]), _content(item["output"]))]
    if kind == "reasoning":
        thought = "".join(part["text"] for part in item.get("content") or item.get("summary") or ())
        return "assistant", [
            Thought(thought),
            signed_reasoning.read("responses", item.get("encrypted_content") or "", item),
        ]
    if kind == "image_generation_call" and item.get("result"):
        return "assistant", [Media("image", f"image/{item.get('output_format') or 'png'}", text(item["result"]))]
    if kind == "additional_tools":
        return "system", []  # read with the other tools
    raise unsupported("an input item", kind)


def _content(content: Any) -> list[Text | Media]:
    return [Text(content)] if isinstance(content, str) else [_part(part) for part in content]


def _part(part: Json) -> Text | Media:
    kind = part["type"]
    if kind in ("input_text", "output_text", "text", "refusal"):
        return Text(text(part["refusal" if kind == "refusal" else "text"]))
    if kind == "input_image" and part.get("image_url"):
        detail = part.get("detail")
        return Media.from_url("image", part["image_url"], detail=detail if detail in ("low", "high") else None)
    if kind in ("input_file", "input_image"):
        return read_file(part)
    if kind == "input_audio":
        return read_audio(part[kind])
    raise unsupported("a content part", kind)


def _tool(tool: Json) -> Tool:
    if tool["type"] == "function":
        return Tool(
            reply.full_name(tool), tool.get("description"), tool.get("parameters") or {}, bool(tool.get("strict"))
        )
    if tool["type"] != "custom":
        raise unsupported("a tool", tool["type"])
    # A free-text tool becomes a function of one string, with its grammar in the description.
    grammar = dig(tool, "format", "definition")
    rule = f"\n\n`input` must follow this grammar:\n{grammar}" if grammar else ""
    return Tool(reply.full_name(tool), f"{tool.get('description') or ''}{rule}", _FREE_TEXT)
