"""/v1/responses: reading a request."""

import re
from collections.abc import Callable
from typing import Any

from providers.errors import UntranslatableException
from providers.formats.chat.endpoint import choose_tools, read_audio, read_file, read_format
from providers.formats.conversation import ConversationEndpoint, refuse, take, unsupported
from providers.formats.endpoint import ClientRequest, Pin, Plan, Sent, Upstream, json_call, own_draft, passed_headers
from providers.formats.responses import quirks, reply, stored
from providers.formats.responses.ids import NO_OWNER, ResponseIds
from providers.formats.responses.writer import ResponsesWriter, new_id, offered_tools
from providers.http.sse import named_event
from providers.neutral import signed_reasoning
from providers.neutral.types import Conversation, Media, Part, Text, Thought, Tool, ToolCall, ToolResult
from providers.provider import Provider
from providers.wire import Json, dig, dumps, field, text

_SEQUENCE = re.compile(rb'"sequence_number":\s*(\d{1,12})')
_RESPONSE_ID = re.compile(rb'"id":\s*"(resp[\w-]*)"')
_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


class ResponsesEndpoint(ConversationEndpoint):
    writer = ResponsesWriter
    history_field = "input"
    cap_fields = ("max_output_tokens",)
    least_cap = quirks.MIN_OUTPUT_TOKENS  # a lower one would be raised to this

    def __init__(self, operation: str, ids: ResponseIds = NO_OWNER) -> None:
        super().__init__(operation)
        self._ids = ids

    def is_structured(self, request: ClientRequest) -> bool:
        return dig(field(request.fields, "text"), "format", "type") not in (None, "text")

    def can_continue(self, request: ClientRequest) -> bool:
        return not field(request.fields, "top_logprobs") and "logprobs" not in str(field(request.fields, "include"))

    def _prefill(self, said: str) -> Json:
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": said}]}

    def is_native(self, provider: Provider) -> bool:
        return provider.responses

    def pin(self, request: ClientRequest, issuer_of: Callable[[str], str | None]) -> Pin | None:
        by_items = stored.pin_of_items(request.fields, issuer_of)
        if previous := self._previous(request):
            return previous.pin(issuer_of)
        if field(request.fields, "conversation") or field(request.fields, "prompt"):
            return Pin("The conversation or prompt that this request names")
        return by_items

    def _previous(self, request: ClientRequest) -> stored.NamedResponse | None:
        given = field(request.fields, "previous_response_id")
        if given and isinstance(given, str):
            return stored.NamedResponse(given, self._ids, "previous_response_id")
        return None

    def pass_through(self, request: ClientRequest, upstream: Upstream) -> Plan:
        draft, previous = own_draft(request, upstream.destination), self._previous(request)
        retag = stored.retagger(self._ids, upstream, previous)
        if previous and "previous_response_id" in draft.fields:
            draft.fields["previous_response_id"] = previous.own_id
        quirks.fit(draft, upstream.signed_reasoning)
        call = json_call(draft, self.operation, passed_headers(request, "openai-beta"))
        return Plan(call, draft, lambda got: reply.inspect(got.body, retag), lambda _: reply.ResponsesReader(retag))

    def error_frame(self, envelope: Json, sent: Sent) -> bytes:
        """The API documents flat fields, and some SDKs raise only on a nested error. Codex and the AI SDK heed
        neither, and wait for `response.failed`."""
        sequence = int(numbers[-1]) + 1 if (numbers := _SEQUENCE.findall(sent.last_sent)) else 0
        flat = {name: envelope["error"][name] for name in ("code", "message", "param")}
        known_id = _RESPONSE_ID.search(sent.first_sent)
        response: Json = {
            "id": known_id[1].decode() if known_id else new_id("resp"),
            "object": "response",
            "status": "failed",
            "error": {"code": flat["code"] or "server_error", "message": flat["message"]},
            "incomplete_details": None,
            "output": [],
            "usage": None,
        }
        error = named_event({"type": "error", "sequence_number": sequence} | flat | envelope)
        return error + named_event({"type": "response.failed", "sequence_number": sequence + 1, "response": response})

    def parse(self, body: Json) -> Conversation:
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
