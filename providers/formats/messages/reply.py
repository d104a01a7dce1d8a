"""Reads Messages replies, plain and streamed."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from providers.draft import Draft
from providers.errors import InvalidResponseException
from providers.errors.fault import ReportedError, is_error
from providers.formats.finish import judge_ending
from providers.formats.messages.usage import read_usage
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
)
from providers.wire import Json, dumps, load_object
from providers.wire.checked import (
    MalformedError,
    objects,
    optional,
    required,
    required_objects,
)

THINKING = ("thinking", "redacted_thinking")


def block_signature(block: Json) -> str:
    return str(block.get("signature") or block.get("data") or "")


class _Block(Struct):
    type: str
    text: Any = ""
    name: Any = None
    signature: Any = None
    data: Any = None

    @property
    def says_something(self) -> bool:
        return bool(self.text) if self.type == "text" else self.type not in THINKING

    def event(self) -> Event:
        if self.type == "tool_use":
            return ToolCall("", str(self.name))
        return Text(self.text) if self.type == "text" and isinstance(self.text, str) else Opaque()


class _Message(Struct):
    content: list[_Block]
    stop_reason: str | None = None
    usage: Any = None
    model: Any = None


_outline = msgspec.json.Decoder(_Message).decode


def inspect(body: bytes) -> Inspected:
    reply = _outline(body)
    if not (reply.content or reply.stop_reason):
        raise MalformedError("no content")
    finish = judge_ending(reply.stop_reason or "end_turn", (), may_be_new=True)
    events = [block.event() for block in reply.content if block.says_something]
    is_silent = not events
    usage = read_usage(reply.usage, reply.model)
    signed_reasoning = [
        SignedReasoning("messages", str(block.signature or block.data), {})
        for block in reply.content
        if block.type in THINKING
    ]
    return Inspected(
        body,
        usage,
        signed_reasoning,
        answer=Answer(events, finish, usage),
        is_empty=is_silent and finish == "stop",
        is_refusal=is_silent and finish == "content_filter",
    )


def decode(reply: Json) -> Answer:
    blocks = required_objects(reply, "content")
    reason = optional(reply, "stop_reason", str)
    if not (blocks or reason):
        raise MalformedError("no content")
    events = _events_of_blocks(blocks)
    calls = [event.arguments for event in events if type(event) is ToolCall]
    return Answer(events, judge_ending(reason or "end_turn", calls), read_usage(reply.get("usage"), reply.get("model")))


class MessagesReader(SseReader):
    def __init__(self, draft: Draft) -> None:
        super().__init__()
        # Claude always ends with message_stop. Other servers of this API may not.
        self.trailer_is_optional = not draft.destination.profile.is_claude
        self._passes_bytes = not draft.is_translated
        self._model: object = None
        self._counts: Json = {}
        self._block: Json = {}
        self._thinking: list[str] = []
        self._calls: list[list[str]] = []  # the pieces of each one's arguments

    def end(self) -> Iterator[Frame]:
        super().end()
        yield Frame(named_event({"type": "message_stop"}), [])

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame | None:
        event = load_object(data)
        kind = event.get("type") or name.decode()
        if kind == "content_block_delta":
            return Frame(raw, self._block_delta(required(event, "delta", dict)))
        if kind == "content_block_start":
            return Frame(raw, self._block_start(required(event, "content_block", dict)))
        if kind == "content_block_stop":
            return Frame(raw, self._block_stop())
        if kind == "message_start":
            return Frame(raw, self._message_start(required(event, "message", dict)))
        if kind == "message_delta":
            return self._message_delta(event, raw)
        if kind == "message_stop":
            if self.finish is None:
                raise InvalidResponseException("the stream ended with no stop reason", provider_status=200)
            self.whole = True
        elif kind == "error" or is_error(event):
            raise ReportedError(event)
        return None if kind in PINGS else Frame(raw, [])

    def _message_start(self, message: Json) -> list[Event]:
        """After a programmatic tool call, this one event can hold the whole answer."""
        self._update_usage(message)
        blocks = objects(message, "content")
        self._calls += [[] for block in blocks if block.get("type") == "tool_use"]
        reason = optional(message, "stop_reason", str)
        if reason:
            self._stop(reason)
        return _events_of_blocks(blocks)

    def _message_delta(self, event: Json, raw: bytes) -> Frame:
        self._update_usage(event)
        delta = optional(event, "delta", dict) or {}
        reason = optional(delta, "stop_reason", str)
        if not reason:
            return Frame(raw, [])
        self._stop(reason)
        if self._calls and reason == "end_turn":  # clients run tools only on "tool_use"
            raw = named_event(event | {"type": "message_delta", "delta": delta | {"stop_reason": "tool_use"}})
        return Frame(raw, [Progress()])

    def _stop(self, reason: str) -> None:
        calls = ["".join(pieces) for pieces in self._calls]
        self.finish = judge_ending(reason, calls, may_be_new=self._passes_bytes)

    def _block_start(self, block: Json) -> list[Event]:
        self._block = block
        self._thinking = []
        if block.get("type") == "tool_use":
            self._calls.append([])
        return _content_of(block) or [Progress()]

    def _block_delta(self, delta: Json) -> list[Event]:
        kind = required(delta, "type", str)
        if kind == "text_delta":
            piece = required(delta, "text", str)
            return [Text(piece)] if piece else []
        if kind == "thinking_delta":
            piece = required(delta, "thinking", str)
            self._thinking.append(piece)
            return [Thought(piece)] if piece else []
        if kind == "input_json_delta" and self._block.get("type") == "tool_use":
            piece = required(delta, "partial_json", str)
            self._calls[-1].append(piece)
            return [ToolArguments(piece)]
        if kind == "citations_delta":
            return [_source(required(delta, "citation", dict))]
        if kind == "signature_delta":
            self._extend_block("signature", required(delta, "signature", str))
        return [Progress()]

    def _block_stop(self) -> list[Event]:
        if self._thinking:
            self._extend_block("thinking", "".join(self._thinking))
        signed = _signed_reasoning(self._block)
        self.signed_reasoning += signed
        self._block = {}
        self._thinking = []
        return [*signed] or [Progress()]

    def _extend_block(self, name: str, piece: str) -> None:
        self._block[name] = (optional(self._block, name, str) or "") + piece

    def _update_usage(self, holder: Json) -> None:
        """Later counts replace earlier ones: they are running totals."""
        usage = holder.get("usage")
        self._model = holder.get("model") or self._model
        if isinstance(usage, dict):
            self._counts |= {name: value for name, value in usage.items() if value}
            self.usage, self.states_usage = read_usage(self._counts, self._model), True


def _events_of_blocks(blocks: list[Json]) -> list[Event]:
    return [event for block in blocks for event in (*_content_of(block), *_signed_reasoning(block))]


def _content_of(block: Json) -> list[Event]:
    kind = required(block, "type", str)
    if kind == "text":
        said = optional(block, "text", str)
        sources = [_source(citation) for citation in objects(block, "citations")]
        return [Text(said), *sources] if said else sources
    if kind in THINKING:
        thought = optional(block, "thinking", str)
        return [Thought(thought)] if thought else []
    if kind == "tool_use":
        arguments = dumps(block["input"]).decode() if block.get("input") else ""
        return [ToolCall(required(block, "id", str), required(block, "name", str), arguments)]
    return [Opaque("an image or a file" if "source" in block else "")]


def _signed_reasoning(block: Json) -> list[SignedReasoning]:
    signature = block_signature(block) if block.get("type") in THINKING else ""
    return [SignedReasoning("messages", signature, block)] if signature else []


def _source(citation: Json) -> Event:
    url = optional(citation, "url", str) or optional(citation, "source", str)
    if not url:
        return Opaque()  # a place in one of the request's documents
    return Citation(url, title=str(citation.get("title") or ""), quote=str(citation.get("cited_text") or ""))
