"""Reads Converse replies, plain and streamed."""

import base64
from collections.abc import Iterator

from providers.formats.billing import label
from providers.formats.finish import judge_ending
from providers.http.eventstream import EventStreamDecoder, raise_if_error
from providers.http.reader import Frame, StreamReader
from providers.neutral.types import (
    Answer,
    Billing,
    Citation,
    Event,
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
from providers.wire import Json, as_list, dig, dumps, load_object
from providers.wire.checked import (
    MalformedError,
    checked,
    objects,
    optional,
    required,
    required_objects,
)


def decode(reply: Json) -> Answer:
    message = required(required(reply, "output", dict), "message", dict)
    events = [event for block in required_objects(message, "content") for event in _events_of_block(block)]
    calls = [event.arguments for event in events if type(event) is ToolCall]
    return Answer(events, judge_ending(required(reply, "stopReason", str), calls), _usage(reply))


def _events_of_block(block: Json) -> list[Event]:
    if block.get("toolUse"):
        call = required(block, "toolUse", dict)
        if call.get("type") == "server_tool_use":
            return [Opaque()]
        return [_tool_call(call, dumps(call.get("input") or {}).decode())]
    if block.get("reasoningContent"):
        reasoning = required(block, "reasoningContent", dict)
        thought = optional(optional(reasoning, "reasoningText", dict) or {}, "text", str)
        signed = _signed_reasoning(reasoning)
        return [Thought(thought), *signed] if thought else signed
    if block.get("citationsContent"):
        cited = required(block, "citationsContent", dict)
        said = [Text(required(part, "text", str)) for part in objects(cited, "content")]
        return [*said, *map(_source, objects(cited, "citations"))]
    if block.get("text"):
        return [Text(required(block, "text", str))]
    return [_other_output(block)] if block.keys() - {"text"} else []


class BedrockReader(StreamReader):
    trailer_is_optional = True

    def __init__(self) -> None:
        super().__init__()
        self._decoder = EventStreamDecoder()
        self._reasoning: dict[str, list[str]] = {}
        self._calls: list[list[str]] = []  # the pieces of each one's arguments
        self._in_hosted_tool = False
        self._has_usage = False

    def feed(self, data: bytes) -> Iterator[Frame]:
        for headers, payload in self._decoder.feed(data):
            raise_if_error(headers, payload)
            yield Frame(b"", self._read(required(headers, ":event-type", str), load_object(payload)))
            if self.finish and self._has_usage:
                self.whole = True
                return

    def _read(self, kind: str, event: Json) -> list[Event]:
        if kind == "contentBlockDelta":
            return self._block_delta(required(event, "delta", dict))
        if kind == "contentBlockStart":
            return self._block_start(optional(event, "start", dict) or {})
        if kind == "contentBlockStop":
            return self._close_reasoning() or [Progress()]
        if kind == "messageStop":
            calls = ["".join(pieces) for pieces in self._calls]
            self.finish = judge_ending(required(event, "stopReason", str), calls)
            return [Progress()]
        if kind == "metadata":
            self.usage = _usage(event)
            self._has_usage = True
        return []

    def _block_start(self, start: Json) -> list[Event]:
        call = optional(start, "toolUse", dict)
        if not call:
            return []
        self._in_hosted_tool = call.get("type") == "server_tool_use"
        if self._in_hosted_tool:
            return [Opaque()]
        self._calls.append([])
        return [_tool_call(call, "")]

    def _block_delta(self, delta: Json) -> list[Event]:
        if "text" in delta:
            piece = required(delta, "text", str)
            return [Text(piece)] if piece else []
        if "toolUse" in delta:
            return [self._arguments_delta(required(delta, "toolUse", dict))]
        if "citation" in delta:
            return [_source(required(delta, "citation", dict))]
        if "reasoningContent" in delta:
            return [self._reasoning_delta(required(delta, "reasoningContent", dict))]
        return [_other_output(delta)]

    def _arguments_delta(self, call: Json) -> Event:
        if self._in_hosted_tool:
            return Progress()
        if not self._calls:
            raise MalformedError("a tool's input came before its start")
        piece = required(call, "input", str)
        self._calls[-1].append(piece)
        return ToolArguments(piece)

    def _reasoning_delta(self, reasoning: Json) -> Event:
        for name in reasoning:
            self._reasoning.setdefault(name, []).append(checked(reasoning[name], str, "reasoningContent"))
        return Thought(reasoning["text"]) if reasoning.get("text") else Progress()

    def _close_reasoning(self) -> list[Event]:
        pieces = self._reasoning
        self._reasoning = {}
        if "redactedContent" in pieces:
            return _signed_reasoning({"redactedContent": _join_base64(pieces["redactedContent"])})
        joined = {name: "".join(pieces.get(name, ())) for name in ("text", "signature")}
        return _signed_reasoning({"reasoningText": joined})


def _join_base64(pieces: list[str]) -> str:
    """Each piece has its own padding, so they cannot be joined as text."""
    try:
        decoded = [base64.b64decode(piece) for piece in pieces]
    except ValueError:
        raise MalformedError("'redactedContent' must be base64") from None
    return base64.b64encode(b"".join(decoded)).decode()


def _tool_call(call: Json, arguments: str) -> ToolCall:
    return ToolCall(required(call, "toolUseId", str), required(call, "name", str), arguments)


def _signed_reasoning(reasoning: Json) -> list[Event]:
    signature = dig(reasoning, "reasoningText", "signature") or reasoning.get("redactedContent")
    if not signature:
        return []
    return [SignedReasoning("bedrock", checked(signature, str, "signature"), {"reasoningContent": reasoning})]


def _source(citation: Json) -> Event:
    url = dig(citation, "location", "web", "url") or citation.get("source")
    return Citation(checked(url, str, "url"), str(citation.get("title") or "")) if url else Opaque()


def _other_output(block: Json) -> Opaque:
    return Opaque("" if "toolResult" in block else "a part that is not text")


def _usage(holder: Json) -> Usage:
    usage = holder.get("usage")
    cached = count(dig(usage, "cacheReadInputTokens"))
    cache_written = count(dig(usage, "cacheWriteInputTokens"))
    writes = as_list(dig(usage, "cacheDetails"))
    written_1h = sum(count(dig(write, "inputTokens")) for write in writes if dig(write, "ttl") == "1h")
    return Usage(
        input=count(dig(usage, "inputTokens")) + cached + cache_written,
        output=count(dig(usage, "outputTokens")),
        cached=cached,
        cache_written=cache_written,
        cache_written_1h=min(written_1h, cache_written),
        billing=Billing(service_tier=label(dig(holder, "serviceTier", "type"))),
    )
