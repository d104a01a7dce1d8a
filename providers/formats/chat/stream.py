"""Reads streamed chat and text completions."""

from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from providers.draft import Draft
from providers.errors import InvalidResponseException
from providers.errors.fault import ReportedError, is_error
from providers.formats.chat import citations
from providers.formats.chat.reply import detail_signature, events_of, raise_failure, read_usage
from providers.formats.chat.tool_calls import ToolCalls
from providers.formats.chat.usual_shape import straighten_content, straighten_reason
from providers.formats.finish import judge_ending
from providers.http.reader import PINGS, Frame, SseReader
from providers.http.sse import data_event
from providers.neutral.types import (
    Citation,
    Event,
    Progress,
    SignedReasoning,
    Text,
    Thought,
    count,
)
from providers.wire import Json, dig, field, loads
from providers.wire.checked import checked, objects, optional, required

DONE = b"data: [DONE]\n\n"


class _ArgumentsPiece(Struct, forbid_unknown_fields=True, gc=False):
    arguments: str


class _CallPiece(Struct, forbid_unknown_fields=True, gc=False):
    index: int
    function: _ArgumentsPiece


class _PieceDelta(Struct, forbid_unknown_fields=True, gc=False):
    role: str | None = None
    content: str | None = None
    tool_calls: tuple[_CallPiece] | None = None


class _PieceChoice(Struct, gc=False):
    delta: _PieceDelta
    index: Literal[0] = 0
    finish_reason: None = None
    error: None = None


class _PieceChunk(Struct, gc=False):
    """Nearly every chunk is one piece of text or of a call's arguments, and this shape is checked without Python."""

    choices: tuple[_PieceChoice]
    usage: None = None
    error: None = None
    x_groq: None = None
    citations: None = None
    search_results: None = None


_decode_piece = msgspec.json.Decoder(_PieceChunk).decode


class ChatReader(SseReader):
    trailer_is_optional = True

    def __init__(self, draft: Draft) -> None:
        super().__init__()
        self._expected_choices = _count_choices(draft.fields)
        self._hides_usage = draft.hides_usage
        self._service_tier: object = None
        self._sends_finish_reason = draft.destination.server.sends_finish_reason
        self._sources: list[Citation] = []
        self._reasons: dict[int, str | None] = {}
        self._tools: dict[int, ToolCalls] = {}
        self._after_tools: list[Event] = []
        self._text_to_sign: list[str] = []
        self._has_reasoning_field = False
        self._last: Json = {}
        self._is_corrected = False  # whether the chunk in hand differs from its bytes

    def end(self) -> Iterator[Frame]:
        super().end()
        yield Frame(DONE, [*self._sources])

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame | None:
        if 0 in self._reasons and not name:
            piece = self._read_piece(data)
            if piece is not None:
                return Frame(raw, [piece])
        if data == b"[DONE]":
            return self._done()
        chunk = loads(data)
        if name == b"error":
            raise ReportedError(chunk)
        may_be_error = type(chunk) is not dict or "choices" not in chunk or "error" in chunk
        if may_be_error and is_error(chunk):
            raise ReportedError(chunk)
        return self._read_chunk(checked(chunk, dict, "chunk"), raw)

    def _read_piece(self, data: bytes) -> Event | None:
        """Return None for a chunk that has to be read in full."""
        try:
            delta = _decode_piece(data).choices[0].delta
        except msgspec.DecodeError:
            return None
        if not self._tools:
            return Text(delta.content) if delta.content and not delta.tool_calls else None
        if delta.tool_calls and not delta.content and 0 in self._tools:
            [call] = delta.tool_calls
            return self._tools[0].extend(call.index, call.function.arguments)
        return None

    def _read_chunk(self, chunk: Json, raw: bytes) -> Frame | None:
        raise_failure(dig(chunk, "x_groq", "error"), None)
        usage = chunk.get("usage")
        self._service_tier = chunk.get("service_tier") or self._service_tier
        if counts := usage or dig(chunk, "x_groq", "usage"):
            self.usage, self.states_usage = read_usage(counts, chunk.get("model"), self._service_tier), True
        if "citations" in chunk or "search_results" in chunk:
            self._sources = citations.of_reply(chunk) or self._sources
        choices = objects(chunk, "choices")
        if not choices:
            is_hidden = chunk.get("type") in PINGS or (usage and self._hides_usage)
            return None if is_hidden else Frame(raw, [])
        self._last = chunk
        self._is_corrected = False
        events = [event for choice in choices for event in self._read_choice(choice)]
        return Frame(data_event(chunk) if self._is_corrected else raw, events)

    def _read_choice(self, choice: Json) -> list[Event]:
        index = optional(choice, "index", int) or 0
        reason = choice.get("finish_reason")
        self._reasons.setdefault(index, None)
        if reason or "error" in choice:
            raise_failure(choice.get("error"), reason)
        delta = self._delta_of(choice)
        if self.straightens:
            self._is_corrected |= straighten_content(delta) | straighten_reason(choice)
        events = self._read_delta(index, delta)
        if reason:
            self.saw_finish_reason = True
            events += self._close(index, choice)
        return events

    def _delta_of(self, choice: Json) -> Json:
        if choice.get("delta") is None:
            if "message" not in choice:
                return {"content": choice.get("text")}
            choice["delta"] = choice.pop("message")  # a server that ignored `stream`
            self._last["object"] = "chat.completion.chunk"
            self._is_corrected = True
        return required(choice, "delta", dict)

    def _read_delta(self, index: int, delta: Json) -> list[Event]:
        events = events_of(delta)
        if delta.get("reasoning_content") or delta.get("reasoning"):
            self._has_reasoning_field = True
        elif self._has_reasoning_field and delta.get("reasoning_details"):
            events = [event for event in events if type(event) is not Thought]  # the details only repeat that field
        if delta.get("reasoning_details"):
            events = self._with_signed_text(events, objects(delta, "reasoning_details"))
        self.signed_reasoning += [event for event in events if type(event) is SignedReasoning]
        if self._tools and events:
            self._after_tools += events
            events = [Progress()]
        for call in objects(delta, "tool_calls"):
            if index not in self._tools:
                self._tools[index] = ToolCalls()
            before = call | {"function": dict(optional(call, "function", dict) or {})}
            events.append(self._tools[index].add(call))
            self._is_corrected |= call != before
        return events

    def _with_signed_text(self, events: list[Event], details: list[Json]) -> list[Event]:
        """A signature comes after the pieces of text that it covers, and is valid only with all of them."""
        covered = {}
        for detail in details:
            if isinstance(detail.get("text"), str):
                self._text_to_sign.append(detail["text"])
            if detail.get("signature"):
                covered[detail_signature(detail)] = "".join(self._text_to_sign)
                self._text_to_sign.clear()
        return [
            replace(event, block=event.block | {"text": covered[event.signature]})
            if type(event) is SignedReasoning and covered.get(event.signature)
            else event
            for event in events
        ]

    def _close(self, index: int, choice: Json) -> list[Event]:
        events: list[Event] = []
        tools = self._tools.get(index)
        finish = judge_ending(required(choice, "finish_reason", str), tools.arguments() if tools else ())
        if tools:
            if finish == "tool_calls" and choice["finish_reason"] != finish:
                choice["finish_reason"] = finish
                self._is_corrected = True
            events = tools.rest() + self._after_tools
            self._after_tools = []
        self._reasons[index] = choice["finish_reason"]
        if len(self._reasons) >= self._expected_choices and all(self._reasons.values()):
            self.finish = finish
        return events or [Progress()]

    def _expects_finish_reason(self) -> bool:
        if self._sends_finish_reason is None:
            return self.saw_finish_reason or self.server_has_sent_reason()
        return self._sends_finish_reason

    def _done(self) -> Frame:
        raw = b""
        events = []
        for index in [index for index, reason in self._reasons.items() if not reason]:
            tools = self._tools.get(index)
            may_be_whole = tools.are_complete() if tools else not self._expects_finish_reason()
            if not may_be_whole:
                raise InvalidResponseException("the stream ended with no finish reason", provider_status=200)
            choice = {"index": index, "delta": {}, "finish_reason": "stop"}
            events += self._close(index, choice)
            raw += data_event(self._last | {"choices": [choice]})
        if not self._reasons:
            raise InvalidResponseException("the stream held no answer", provider_status=200)
        self.finish = self.finish or "stop"
        self.whole = True
        return Frame(raw + DONE, [*events, *self._sources])


def _count_choices(request: Json) -> int:
    """A text completion has `n` choices for each prompt. A list of numbers is one prompt, in tokens."""
    prompts = field(request, "prompt")
    is_batch = isinstance(prompts, list) and prompts and not isinstance(prompts[0], int)
    return max(count(field(request, "n")), 1) * (len(prompts) if is_batch else 1)
