"""Reads Converse replies, plain and streamed."""

import base64
from collections.abc import Iterator

from providers.dialects.bedrock.eventstream import EventStreamDecoder
from providers.errors import InvalidResponseException
from providers.fault import ReportedError, parse_error_body
from providers.neutral import (
    Answer,
    Event,
    Finish,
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
from providers.reader import Frame, StreamReader
from providers.wire import Json, dig, dumps, loads, text

_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "guardrail_intervened": "content_filter",
    "content_filtered": "content_filter",
}


def decode(reply: Json) -> Answer:
    events: list[Event] = []
    for block in reply["output"]["message"]["content"]:
        if call := block.get("toolUse"):
            events.append(
                ToolCall(text(call["toolUseId"]), text(call["name"]), dumps(call.get("input") or {}).decode())
            )
        elif reasoning := block.get("reasoningContent"):
            thought = dig(reasoning, "reasoningText", "text")
            events += ([Thought(text(thought))] if thought else []) + _sealed(reasoning)
        elif block.get("text"):
            events.append(Text(text(block["text"])))
    called = any(type(event) is ToolCall for event in events)
    return Answer(events, _finish(reply["stopReason"], called), _usage(reply.get("usage") or {}))


class BedrockReader(StreamReader):
    trailer_is_optional = True

    def __init__(self) -> None:
        super().__init__()
        self._decoder = EventStreamDecoder()
        self._reasoning: dict[str, list[str]] = {}
        self._called = self._has_usage = False

    def feed(self, data: bytes) -> Iterator[Frame]:
        for headers, payload in self._decoder.feed(data):
            if headers.get(":message-type", "event") != "event":
                said = headers.get(":error-message") or dig(parse_error_body(payload), "message")
                raise ReportedError(
                    {"code": headers.get(":exception-type") or headers.get(":error-code"), "message": said}
                )
            yield b"", self._read(headers[":event-type"], loads(payload))
            if self.finish and self._has_usage:
                self.whole = True
                return

    def _read(self, kind: str, event: Json) -> list[Event]:
        if kind == "contentBlockDelta":
            return self._delta(event["delta"])
        if kind == "contentBlockStart" and (call := dig(event, "start", "toolUse")):
            self._called = True
            return [ToolCall(text(call["toolUseId"]), text(call["name"]))]
        if kind == "contentBlockStop":
            return self._close_reasoning() or [Progress()]
        if kind == "messageStop":
            self.finish = _finish(event["stopReason"], self._called)
            return [Progress()]
        if kind == "metadata":
            self.usage, self._has_usage = _usage(event.get("usage") or {}), True
        return []

    def _delta(self, delta: Json) -> list[Event]:
        if "text" in delta:
            return [Text(delta["text"])] if text(delta["text"]) else []
        if "toolUse" in delta:
            return [ToolArguments(text(delta["toolUse"]["input"]))]
        if "reasoningContent" not in delta:
            return [Opaque()]
        for name, piece in delta["reasoningContent"].items():
            self._reasoning.setdefault(name, []).append(text(piece))
        return [Thought(thought)] if (thought := delta["reasoningContent"].get("text")) else [Progress()]

    def _close_reasoning(self) -> list[Event]:
        pieces, self._reasoning = self._reasoning, {}
        if redacted := pieces.get("redactedContent"):
            return _sealed({"redactedContent": base64.b64encode(b"".join(map(base64.b64decode, redacted))).decode()})
        return _sealed({"reasoningText": {name: "".join(pieces.get(name, ())) for name in ("text", "signature")}})


def _sealed(reasoning: Json) -> list[Event]:
    signature = dig(reasoning, "reasoningText", "signature") or reasoning.get("redactedContent")
    return [Seal("bedrock", text(signature), {"reasoningContent": reasoning})] if signature else []


def _finish(reason: str, called: bool) -> Finish:
    if reason in ("malformed_model_output", "malformed_tool_use"):
        raise InvalidResponseException(f"the answer ended with {reason}", provider_status=200, scope="request")
    return _FINISHES.get(reason, "tool_calls" if called else "stop")


def _usage(usage: Json) -> Usage:
    read, written = count(usage.get("cacheReadInputTokens")), count(usage.get("cacheWriteInputTokens"))
    return Usage(count(usage.get("inputTokens")) + read + written, count(usage.get("outputTokens")), read, written)
