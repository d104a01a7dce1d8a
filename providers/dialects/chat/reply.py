"""Reads chat and text completions, plain and streamed."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Raw, Struct

from providers.dialects.chat.tool_calls import ToolCalls
from providers.errors import InvalidResponseException
from providers.fault import ReportedError, is_error
from providers.history import new_call_id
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
    ToolCall,
    Usage,
    count,
)
from providers.provider import Draft
from providers.reader import Frame, SseReader
from providers.sse import data_event
from providers.wire import Json, dig, dumps, field, loads, text

DONE = b"data: [DONE]\n\n"

_FAILED = ("error", "insufficient_system_resource", "aborted")
_FINISHES: dict[str | None, Finish] = {
    "length": "length",
    "model_length": "length",
    "content_filter": "content_filter",
}


def read_usage(usage: Any) -> Usage:
    if type(usage) is not dict:
        return Usage()
    sent, written = count(usage.get("prompt_tokens")), count(usage.get("completion_tokens"))
    if (total := usage.get("total_tokens")) != sent + written:  # xAI counts reasoning in the total only
        written = max(written, count(total) - sent)
    details = usage.get("prompt_tokens_details")
    cached = count(dig(details, "cached_tokens") or usage.get("prompt_cache_hit_tokens"))
    reasoning = count(dig(usage, "completion_tokens_details", "reasoning_tokens"))
    return Usage(sent, written, cached, count(dig(details, "cache_write_tokens")), reasoning)


def thought_signature(holder: Json) -> str:
    return str(dig(holder, "extra_content", "google", "thought_signature") or "")


def detail_signature(detail: Json) -> str:
    return str(detail.get("signature") or detail.get("data") or "")


class _Message(Struct):
    content: Raw = Raw(b"null")
    tool_calls: Any = None
    reasoning_details: Any = None


class _Choice(Struct):
    message: _Message | None = None
    text: Raw = Raw()
    finish_reason: Any = None
    error: Any = None


class _Completion(Struct):
    choices: list[_Choice]
    usage: Any = None
    error: Any = None


_outline = msgspec.json.Decoder(_Completion).decode


def inspect(body: bytes) -> Inspected:
    """Judge a plain reply without parsing its text."""
    reply = _outline(body)
    if reply.error or not reply.choices:
        raise ValueError("no answer")
    seals: list[Seal] = []
    misnamed = []
    for position, choice in enumerate(reply.choices):
        _raise_failure(choice.error, choice.finish_reason)
        if (message := choice.message) is None:
            if not choice.text:
                raise ValueError("no message")
        elif message.tool_calls or message.reasoning_details:
            seals += _seals({"tool_calls": message.tool_calls, "reasoning_details": message.reasoning_details})
            if message.tool_calls and choice.finish_reason in ("stop", None):
                misnamed.append(position)
        elif not choice.finish_reason and len(message.content) < 5 and not loads(message.content):
            raise ValueError("no content")
    if misnamed:
        whole = loads(body)
        for position in misnamed:
            whole["choices"][position]["finish_reason"] = "tool_calls"
        body = dumps(whole)
    return Inspected(body, read_usage(reply.usage), seals)


def decode(reply: Json) -> Answer:
    choice = reply["choices"][0]
    _raise_failure(reply.get("error") or choice.get("error"), choice.get("finish_reason"))
    message = choice["message"]
    events = _said(message)
    calls = message.get("tool_calls") or []
    for call in calls:
        arguments = call["function"].get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else dumps(arguments).decode()
        events.append(ToolCall(call.get("id") or new_call_id(), text(call["function"]["name"]), arguments))
    if not (events or choice.get("finish_reason")):
        raise ValueError("no content")
    finish = _FINISHES.get(choice.get("finish_reason"), "tool_calls" if calls else "stop")
    return Answer(events, finish, read_usage(reply.get("usage")))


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
    def __init__(self, draft: Draft) -> None:
        super().__init__()
        prompts = field(draft.fields, "prompt")
        batch = len(prompts) if isinstance(prompts, list) and prompts and not isinstance(prompts[0], int) else 1
        self._expected = max(count(field(draft.fields, "n")), 1) * batch
        self._hides_usage = draft.hides_usage
        self._done_is_finish = draft.destination.provider.quirks.done_is_finish
        self._reasons: dict[int, str | None] = {}
        self._tools: dict[int, ToolCalls] = {}
        self._after_tools: list[Event] = []
        self._last: Json = {}
        self._changed = self._in_text = False

    @property
    def lacks_only_trailer(self) -> bool:
        return self.finish is not None

    def end(self) -> Iterator[Frame]:
        super().end()
        yield DONE, []

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame | None:
        if self._in_text and not name:
            try:
                return raw, [Text(_text_chunk(data).choices[0].delta.content)]
            except msgspec.DecodeError:
                self._in_text = False
        if data == b"[DONE]":
            return self._done()
        if name == b"ping":
            return None
        chunk = loads(data)
        if name == b"error" or "choices" not in chunk or "error" in chunk or "x_groq" in chunk:
            if name == b"error" or is_error(chunk):
                raise ReportedError(chunk)
            _raise_failure(dig(chunk, "x_groq", "error"), None)
        if usage := chunk.get("usage"):
            self.usage = read_usage(usage)
        if not (choices := chunk.get("choices")):
            return None if usage and self._hides_usage else (raw, [])
        self._last = chunk
        events = self._read_choice(choices[0])
        for choice in choices[1:]:
            events += self._read_choice(choice)
        if self._changed:
            self._changed, raw = False, data_event(chunk)
        return raw, events

    def _read_choice(self, choice: Json) -> list[Event]:
        index, reason, delta = choice.get("index") or 0, choice.get("finish_reason"), choice.get("delta")
        self._reasons.setdefault(index, None)
        if reason or "error" in choice:
            _raise_failure(choice.get("error"), reason)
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
            events += self._close(index, choice)
        return events

    def _read_delta(self, index: int, delta: Json) -> list[Event]:
        events = _said(delta)
        self.seals += [event for event in events if type(event) is Seal]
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
        if tools := self._tools.get(index):
            if choice["finish_reason"] not in _FINISHES and choice["finish_reason"] != "tool_calls":
                choice["finish_reason"], self._changed = "tool_calls", True
            events, self._after_tools = tools.rest() + self._after_tools, []
        self._reasons[index] = choice["finish_reason"]
        if len(self._reasons) >= self._expected and all(self._reasons.values()):
            self.finish = _FINISHES.get(choice["finish_reason"], "tool_calls" if tools else "stop")
        return events or [Progress()]

    def _done(self) -> Frame:
        raw, events = b"", []
        for index in [index for index, reason in self._reasons.items() if not reason]:
            tools = self._tools.get(index)
            if not (tools.are_complete() if tools else self._done_is_finish):
                raise InvalidResponseException("the stream ended with no finish reason", provider_status=200)
            choice = {"index": index, "delta": {}, "finish_reason": "stop"}
            events += self._close(index, choice)
            raw += data_event(self._last | {"choices": [choice]})
        if not self._reasons:
            raise InvalidResponseException("the stream held no answer", provider_status=200)
        self.finish, self.whole = self.finish or "stop", True
        return raw + DONE, events


def _raise_failure(error: Any, finish_reason: Any) -> None:
    if error or finish_reason in _FAILED:
        raise ReportedError({"error": error or f"the answer ended with finish reason '{finish_reason}'"})


def _said(message: Json) -> list[Event]:
    """Everything in a message or a delta but its tool calls."""
    events: list[Event] = []
    if thought := message.get("reasoning_content") or message.get("reasoning"):
        events.append(Thought(thought) if isinstance(thought, str) else Opaque())
    events += _seals(message)
    content = message.get("content") or ""
    parts: list[Json] = content if isinstance(content, list) else [{"type": "text", "text": content}]
    for part in parts:
        if part["type"] == "thinking":  # Mistral
            events += [Thought(piece["text"]) for piece in part["thinking"] if piece.get("text")]
        elif part["type"] != "text":
            events.append(Opaque())
        elif text(part["text"]):
            events.append(Text(part["text"]))
    if refusal := message.get("refusal"):
        events += [Text(text(refusal)), Opaque()]
    if message.get("audio") or message.get("images") or message.get("function_call"):
        events.append(Opaque())
    return events


def _seals(message: Json) -> list[Seal]:
    details, holders = message.get("reasoning_details") or (), (message, *(message.get("tool_calls") or ()))
    return [Seal("chat", signed, detail) for detail in details if (signed := detail_signature(detail))] + [
        Seal("chat", signed, holder["extra_content"]) for holder in holders if (signed := thought_signature(holder))
    ]
