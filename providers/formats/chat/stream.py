"""Reads streamed chat and text completions."""

from collections.abc import Iterator
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from providers.draft import Draft
from providers.errors import InvalidResponseException
from providers.errors.fault import ReportedError, is_error
from providers.formats.chat import citations
from providers.formats.chat.reply import events_of, raise_failure, read_usage
from providers.formats.chat.tool_calls import ToolCalls
from providers.formats.finish import judge_ending
from providers.http.reader import PINGS, Frame, SseReader
from providers.http.sse import data_event
from providers.neutral.types import (
    Citation,
    Event,
    Progress,
    SignedReasoning,
    Text,
    count,
)
from providers.wire import Json, dig, field, loads, text

DONE = b"data: [DONE]\n\n"


class _TextDelta(Struct, forbid_unknown_fields=True, gc=False):
    content: Annotated[str, Meta(min_length=1)]


class _TextChoice(Struct, gc=False):
    delta: _TextDelta
    index: Literal[0] = 0
    finish_reason: None = None
    error: None = None


class _TextChunk(Struct, gc=False):
    """Nearly every chunk is one piece of text and nothing else, and this shape is checked without Python."""

    choices: tuple[_TextChoice]
    usage: None = None
    error: None = None
    x_groq: None = None


_text_chunk = msgspec.json.Decoder(_TextChunk).decode


class ChatReader(SseReader):
    trailer_is_optional = True

    def __init__(self, draft: Draft) -> None:
        super().__init__()
        prompts = field(draft.fields, "prompt")
        batch = len(prompts) if isinstance(prompts, list) and prompts and not isinstance(prompts[0], int) else 1
        self._expected = max(count(field(draft.fields, "n")), 1) * batch
        self._hides_usage = draft.hides_usage
        self._destination = draft.destination
        self._sources: list[Citation] = []
        self._reasons: dict[int, str | None] = {}
        self._tools: dict[int, ToolCalls] = {}
        self._after_tools: list[Event] = []
        self._last: Json = {}
        self._changed = self._in_text = False

    def end(self) -> Iterator[Frame]:
        super().end()
        yield Frame(DONE, [*self._sources])

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame | None:
        if self._in_text and not name:
            try:
                return Frame(raw, [Text(_text_chunk(data).choices[0].delta.content)])
            except msgspec.DecodeError:
                self._in_text = False
        if data == b"[DONE]":
            return self._done()
        chunk = loads(data)
        if name == b"error" or "choices" not in chunk or "error" in chunk or "x_groq" in chunk:
            if name == b"error" or is_error(chunk):
                raise ReportedError(chunk)
            raise_failure(dig(chunk, "x_groq", "error"), None)
        if usage := chunk.get("usage"):
            self.usage = read_usage(usage)
        if "citations" in chunk or "search_results" in chunk:
            self._sources = citations.of_reply(chunk) or self._sources
        if not (choices := chunk.get("choices")):
            if chunk.get("type") in PINGS:
                return None
            return None if usage and self._hides_usage else Frame(raw, [])
        self._last = chunk
        events = self._read_choice(choices[0])
        for choice in choices[1:]:
            events += self._read_choice(choice)
        if self._changed:
            self._changed, raw = False, data_event(chunk)
        return Frame(raw, events)

    def _read_choice(self, choice: Json) -> list[Event]:
        index, reason, delta = choice.get("index") or 0, choice.get("finish_reason"), choice.get("delta")
        self._reasons.setdefault(index, None)
        if reason or "error" in choice:
            raise_failure(choice.get("error"), reason)
        if delta is None:
            if "message" in choice:  # a server that ignored `stream`
                delta = choice["delta"] = choice.pop("message")
                self._last["object"], self._changed = "chat.completion.chunk", True
            else:
                delta = {"content": choice.get("text")}
        if len(delta) == 1 and type(content := delta.get("content")) is str and not self._tools:
            events: list[Event] = [Text(content)] if content else []
            self._in_text = index == 0
        else:
            self._in_text = False
            events = self._read_delta(index, delta)
        if reason:
            self._destination.observed.sends_finish_reason = True
            events += self._close(index, choice)
        return events

    def _read_delta(self, index: int, delta: Json) -> list[Event]:
        events = events_of(delta)
        self.signed_reasoning += [event for event in events if type(event) is SignedReasoning]
        if self._tools and events:
            self._after_tools += events
            events = [Progress()]
        for call in delta.get("tool_calls") or ():
            if index not in self._tools:
                self._tools[index] = ToolCalls()
            before = call | {"function": dict(call.get("function") or {})}
            events.append(self._tools[index].add(call))
            self._changed |= call != before
        return events

    def _close(self, index: int, choice: Json) -> list[Event]:
        events: list[Event] = []
        tools = self._tools.get(index)
        finish = judge_ending(text(choice["finish_reason"]), tools.arguments() if tools else ())
        if tools:
            if finish == "tool_calls" and choice["finish_reason"] != finish:
                choice["finish_reason"], self._changed = finish, True
            events, self._after_tools = tools.rest() + self._after_tools, []
        self._reasons[index] = choice["finish_reason"]
        if len(self._reasons) >= self._expected and all(self._reasons.values()):
            self.finish = finish
        return events or [Progress()]

    def _done(self) -> Frame:
        raw, events = b"", []
        for index in [index for index, reason in self._reasons.items() if not reason]:
            tools = self._tools.get(index)
            if not (tools.are_complete() if tools else not self._destination.sends_finish_reason):
                raise InvalidResponseException("the stream ended with no finish reason", provider_status=200)
            choice = {"index": index, "delta": {}, "finish_reason": "stop"}
            events += self._close(index, choice)
            raw += data_event(self._last | {"choices": [choice]})
        if not self._reasons:
            raise InvalidResponseException("the stream held no answer", provider_status=200)
        self.finish, self.whole = self.finish or "stop", True
        return Frame(raw + DONE, [*events, *self._sources])
