"""Reads Converse replies, plain and streamed."""

import base64
from collections.abc import Iterator

from providers.errors.fault import ReportedError, parse_error_body
from providers.formats.converse.eventstream import EventStreamDecoder
from providers.formats.finish import judge_ending
from providers.http.reader import Frame, StreamReader
from providers.neutral.types import (
    Answer,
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
from providers.wire import Json, dig, dumps, loads, text


def decode(reply: Json) -> Answer:
    events: list[Event] = []
    for block in reply["output"]["message"]["content"]:
        if dig(block, "toolUse", "type") == "server_tool_use":
            events.append(Opaque())
        elif call := block.get("toolUse"):
            events.append(
                ToolCall(text(call["toolUseId"]), text(call["name"]), dumps(call.get("input") or {}).decode())
            )
        elif reasoning := block.get("reasoningContent"):
            thought = dig(reasoning, "reasoningText", "text")
            events += ([Thought(text(thought))] if thought else []) + _sealed(reasoning)
        elif cited := block.get("citationsContent"):
            events += [Text(text(part["text"])) for part in cited.get("content") or ()]
            events += map(_source, cited.get("citations") or ())
        elif block.get("text"):
            events.append(Text(text(block["text"])))
        elif block.keys() - {"text"}:
            events.append(_other_output(block))
    calls = [event.arguments for event in events if type(event) is ToolCall]
    return Answer(events, judge_ending(text(reply["stopReason"]), calls), _usage(reply.get("usage") or {}))


class BedrockReader(StreamReader):
    trailer_is_optional = True

    def __init__(self) -> None:
        super().__init__()
        self._decoder = EventStreamDecoder()
        self._reasoning: dict[str, list[str]] = {}
        self._calls: list[list[str]] = []  # the pieces of each one's arguments
        self._in_hosted_tool = self._has_usage = False

    def feed(self, data: bytes) -> Iterator[Frame]:
        for headers, payload in self._decoder.feed(data):
            if headers.get(":message-type", "event") != "event":
                said = headers.get(":error-message") or dig(parse_error_body(payload), "message")
                raise ReportedError(
                    {"code": headers.get(":exception-type") or headers.get(":error-code"), "message": said}
                )
            yield Frame(b"", self._read(headers[":event-type"], loads(payload)))
            if self.finish and self._has_usage:
                self.whole = True
                return

    def _read(self, kind: str, event: Json) -> list[Event]:
        if kind == "contentBlockDelta":
            return self._delta(event["delta"])
        if kind == "contentBlockStart" and (call := dig(event, "start", "toolUse")):
            self._in_hosted_tool = call.get("type") == "server_tool_use"
            if self._in_hosted_tool:
                return [Opaque()]
            self._calls.append([])
            return [ToolCall(text(call["toolUseId"]), text(call["name"]))]
        if kind == "contentBlockStop":
            return self._close_reasoning() or [Progress()]
        if kind == "messageStop":
            self.finish = judge_ending(text(event["stopReason"]), ["".join(pieces) for pieces in self._calls])
            return [Progress()]
        if kind == "metadata":
            self.usage, self._has_usage = _usage(event.get("usage") or {}), True
        return []

    def _delta(self, delta: Json) -> list[Event]:
        if "text" in delta:
            return [Text(delta["text"])] if text(delta["text"]) else []
        if "toolUse" in delta:
            if self._in_hosted_tool:
                return [Progress()]
            self._calls[-1].append(text(delta["toolUse"]["input"]))
            return [ToolArguments(delta["toolUse"]["input"])]
        if "citation" in delta:
            return [_source(delta["citation"])]
        if "reasoningContent" not in delta:
            return [_other_output(delta)]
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
    return [SignedReasoning("bedrock", text(signature), {"reasoningContent": reasoning})] if signature else []


def _source(citation: Json) -> Event:
    url = dig(citation, "location", "web", "url") or citation.get("source")
    return Citation(text(url), str(citation.get("title") or "")) if url else Opaque()


def _other_output(block: Json) -> Opaque:
    return Opaque("" if "toolResult" in block else "a part that is not text")


def _usage(usage: Json) -> Usage:
    read, written = count(usage.get("cacheReadInputTokens")), count(usage.get("cacheWriteInputTokens"))
    return Usage(count(usage.get("inputTokens")) + read + written, count(usage.get("outputTokens")), read, written)
