"""Reads Messages replies, plain and streamed."""

from typing import Any

import msgspec
from msgspec import Struct

from providers.errors import InvalidResponseException
from providers.fault import ReportedError, is_error
from providers.neutral import (
    Answer,
    Event,
    Finish,
    Inspected,
    Opaque,
    Progress,
    Seal,
    Text,
    Thought,
    ToolArguments,
    ToolCall,
    Usage,
    count,
)
from providers.reader import Frame, SseReader
from providers.sse import named_event
from providers.wire import Json, dig, dumps, loads, text

THINKING = ("thinking", "redacted_thinking")

_FINISHES: dict[str | None, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "refusal": "content_filter",
}


def block_signature(block: Json) -> str:
    return str(block.get("signature") or block.get("data") or "")


class _Block(Struct):
    type: str
    signature: Any = None
    data: Any = None


class _Message(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    usage: Any = None


_outline = msgspec.json.Decoder(_Message).decode


def inspect(body: bytes) -> Inspected:
    """Judge a plain reply without parsing its text."""
    reply = _outline(body)
    if not (reply.content or reply.stop_reason):
        raise ValueError("no content")
    _finish(reply.stop_reason, called=False)
    seals = [
        Seal("messages", str(block.signature or block.data), {}) for block in reply.content if block.type in THINKING
    ]
    return Inspected(body, _usage(reply.usage or {}), seals)


def decode(reply: Json) -> Answer:
    if not (reply["content"] or reply.get("stop_reason")):
        raise ValueError("no content")
    events = [event for block in reply["content"] for event in _opened(block) + _sealed(block)]
    called = any(type(event) is ToolCall for event in events)
    return Answer(events, _finish(reply.get("stop_reason"), called=called), _usage(reply.get("usage") or {}))


class MessagesReader(SseReader):
    def __init__(self) -> None:
        super().__init__()
        self._counts: Json = {}
        self._block: Json = {}
        self._thinking: list[str] = []
        self._called = False

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame | None:
        if name == b"ping":
            return None
        event = loads(data)
        kind = event.get("type") or name.decode()
        events: list[Event] = []
        if kind == "content_block_delta":
            events = self._delta(event["delta"])
        elif kind == "content_block_start":
            self._block, self._thinking = event["content_block"], []
            self._called |= self._block["type"] == "tool_use"
            events = _opened(self._block) or [Progress()]
        elif kind == "content_block_stop":
            if self._thinking:
                self._block["thinking"] = self._block.get("thinking", "") + "".join(self._thinking)
            seals, self._block, self._thinking = _sealed(self._block), {}, []
            self.seals += [seal for seal in seals if type(seal) is Seal]
            events = seals or [Progress()]
        elif kind == "message_start":
            self._count(event["message"])
        elif kind == "message_delta":
            self._count(event)
            if reason := dig(event, "delta", "stop_reason"):
                self.finish, events = _finish(reason, called=self._called), [Progress()]
                if self._called and reason == "end_turn":
                    event["delta"]["stop_reason"] = "tool_use"
                    raw = named_event(event)
        elif kind == "message_stop":
            if self.finish is None:
                raise InvalidResponseException("the stream ended with no stop reason", provider_status=200)
            self.whole = True
        elif kind == "error" or is_error(event):
            raise ReportedError(event)
        elif kind == "ping":
            return None
        return raw, events

    def _delta(self, delta: Json) -> list[Event]:
        kind = delta["type"]
        if kind == "text_delta":
            return [Text(delta["text"])] if text(delta["text"]) else []
        if kind == "thinking_delta":
            self._thinking.append(text(delta["thinking"]))
            return [Thought(delta["thinking"])] if delta["thinking"] else []
        if kind == "input_json_delta" and self._block.get("type") == "tool_use":
            return [ToolArguments(text(delta["partial_json"]))]
        if kind == "signature_delta":
            self._block["signature"] = (self._block.get("signature") or "") + delta["signature"]
        return [Progress()]

    def _count(self, holder: Json) -> None:
        """Later counts replace earlier ones: they are running totals."""
        self._counts |= {name: value for name, value in (holder.get("usage") or {}).items() if value}
        self.usage = _usage(self._counts)


def _opened(block: Json) -> list[Event]:
    kind = block["type"]
    if kind == "text":
        return [Text(text(block["text"]))] if block.get("text") else []
    if kind in THINKING:
        return [Thought(text(block["thinking"]))] if block.get("thinking") else []
    if kind == "tool_use":
        arguments = dumps(block["input"]).decode() if block.get("input") else ""
        return [ToolCall(text(block["id"]), text(block["name"]), arguments)]
    return [Opaque()]


def _sealed(block: Json) -> list[Event]:
    signature = block_signature(block) if block.get("type") in THINKING else ""
    return [Seal("messages", signature, block)] if signature else []


def _finish(reason: str | None, *, called: bool) -> Finish:
    if reason == "schema_enforcement_failed":
        raise InvalidResponseException("the model failed to follow the schema", provider_status=200, scope="request")
    return _FINISHES.get(reason, "tool_calls" if called else "stop")


def _usage(usage: Json) -> Usage:
    read, written = count(usage.get("cache_read_input_tokens")), count(usage.get("cache_creation_input_tokens"))
    thinking = count(dig(usage, "output_tokens_details", "thinking_tokens"))
    sent = count(usage.get("input_tokens")) + read + written
    return Usage(sent, count(usage.get("output_tokens")), read, written, thinking)
