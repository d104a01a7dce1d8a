"""Reads Messages replies, plain and streamed."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Raw, Struct

from providers.draft import Draft
from providers.errors import InvalidResponseException
from providers.errors.fault import ReportedError, is_error
from providers.formats.finish import judge_ending
from providers.http.reader import PINGS, Frame, SseReader
from providers.http.sse import named_event
from providers.neutral.types import (
    Answer,
    Citation,
    Event,
    Inspected,
    Opaque,
    Progress,
    SignedReasoning,
    Text,
    Thought,
    ToolArguments,
    ToolCall,
    Usage,
    count,
)
from providers.wire import Json, dig, dumps, loads, text

THINKING = ("thinking", "redacted_thinking")


def block_signature(block: Json) -> str:
    return str(block.get("signature") or block.get("data") or "")


class _Block(Struct):
    type: str
    text: Raw = Raw(b'""')
    signature: Any = None
    data: Any = None

    @property
    def says_something(self) -> bool:
        return len(self.text) > len(b'""') if self.type == "text" else self.type not in THINKING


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
    finish = judge_ending(reply.stop_reason or "end_turn", (), may_be_new=True)
    is_empty = finish == "stop" and not any(block.says_something for block in reply.content)
    signed_reasoning = [
        SignedReasoning("messages", str(block.signature or block.data), {})
        for block in reply.content
        if block.type in THINKING
    ]
    return Inspected(body, _usage(reply.usage or {}), signed_reasoning, is_empty=is_empty)


def decode(reply: Json) -> Answer:
    if not (reply["content"] or reply.get("stop_reason")):
        raise ValueError("no content")
    events = [event for block in reply["content"] for event in _opened(block) + _sealed(block)]
    calls = [event.arguments for event in events if type(event) is ToolCall]
    finish = judge_ending(text(reply.get("stop_reason") or "end_turn"), calls)
    return Answer(events, finish, _usage(reply.get("usage") or {}))


class MessagesReader(SseReader):
    def __init__(self, draft: Draft) -> None:
        super().__init__()
        # Claude always ends with message_stop. Other servers of this API may not.
        self.trailer_is_optional = not draft.destination.profile.is_claude
        self._passes_bytes = not draft.is_translated
        self._counts: Json = {}
        self._block: Json = {}
        self._thinking: list[str] = []
        self._calls: list[list[str]] = []  # the pieces of each one's arguments

    def end(self) -> Iterator[Frame]:
        super().end()
        yield Frame(named_event({"type": "message_stop"}), [])

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame | None:
        event = loads(data)
        kind = event.get("type") or name.decode()
        events: list[Event] = []
        if kind == "content_block_delta":
            events = self._delta(event["delta"])
        elif kind == "content_block_start":
            self._block, self._thinking = event["content_block"], []
            if self._block["type"] == "tool_use":
                self._calls.append([])
            events = _opened(self._block) or [Progress()]
        elif kind == "content_block_stop":
            if self._thinking:
                self._block["thinking"] = self._block.get("thinking", "") + "".join(self._thinking)
            signed_reasoning, self._block, self._thinking = _sealed(self._block), {}, []
            self.signed_reasoning += [signed for signed in signed_reasoning if type(signed) is SignedReasoning]
            events = signed_reasoning or [Progress()]
        elif kind == "message_start":
            events = self._start(event["message"])
        elif kind == "message_delta":
            self._count(event)
            if reason := dig(event, "delta", "stop_reason"):
                self._stop(reason)
                events = [Progress()]
                if self._calls and reason == "end_turn":
                    event["delta"]["stop_reason"] = "tool_use"
                    raw = named_event(event)
        elif kind == "message_stop":
            if self.finish is None:
                raise InvalidResponseException("the stream ended with no stop reason", provider_status=200)
            self.whole = True
        elif kind == "error" or is_error(event):
            raise ReportedError(event)
        elif kind in PINGS:
            return None
        return Frame(raw, events)

    def _start(self, message: Json) -> list[Event]:
        """After a programmatic tool call, this one event can hold the whole answer."""
        self._count(message)
        blocks = message.get("content") or ()
        self._calls += [[] for block in blocks if block["type"] == "tool_use"]
        if reason := message.get("stop_reason"):
            self._stop(reason)
        return [event for block in blocks for event in _opened(block) + _sealed(block)]

    def _stop(self, reason: str) -> None:
        calls = ["".join(pieces) for pieces in self._calls]
        self.finish = judge_ending(text(reason), calls, may_be_new=self._passes_bytes)

    def _delta(self, delta: Json) -> list[Event]:
        kind = delta["type"]
        if kind == "text_delta":
            return [Text(delta["text"])] if text(delta["text"]) else []
        if kind == "thinking_delta":
            self._thinking.append(text(delta["thinking"]))
            return [Thought(delta["thinking"])] if delta["thinking"] else []
        if kind == "input_json_delta" and self._block.get("type") == "tool_use":
            self._calls[-1].append(text(delta["partial_json"]))
            return [ToolArguments(delta["partial_json"])]
        if kind == "citations_delta":
            return [_source(delta["citation"])]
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
        said = [Text(text(block["text"]))] if block.get("text") else []
        return [*said, *map(_source, block.get("citations") or ())]
    if kind in THINKING:
        return [Thought(text(block["thinking"]))] if block.get("thinking") else []
    if kind == "tool_use":
        arguments = dumps(block["input"]).decode() if block.get("input") else ""
        return [ToolCall(text(block["id"]), text(block["name"]), arguments)]
    return [Opaque("an image or a file" if "source" in block else "")]


def _sealed(block: Json) -> list[Event]:
    signature = block_signature(block) if block.get("type") in THINKING else ""
    return [SignedReasoning("messages", signature, block)] if signature else []


def _source(citation: Json) -> Event:
    url = citation.get("url") or citation.get("source")
    if not url:
        return Opaque()  # a place in one of the request's documents
    return Citation(text(url), str(citation.get("title") or ""), str(citation.get("cited_text") or ""))


def _usage(usage: Json) -> Usage:
    read, written = count(usage.get("cache_read_input_tokens")), count(usage.get("cache_creation_input_tokens"))
    thinking = count(dig(usage, "output_tokens_details", "thinking_tokens"))
    sent = count(usage.get("input_tokens")) + read + written
    return Usage(sent, count(usage.get("output_tokens")), read, written, thinking)
