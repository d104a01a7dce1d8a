"""Reads a Responses reply, plain or streamed, into the neutral form, for a client of another format."""

from msgspec import Struct

from providers.errors import InvalidResponseException
from providers.formats.responses.reply import custom_arguments, finish_of, full_name, read_event
from providers.formats.responses.usage import read_usage
from providers.http.reader import PINGS, Frame, SseReader
from providers.neutral.types import (
    Answer,
    Citation,
    Event,
    Media,
    Opaque,
    Progress,
    SignedReasoning,
    Text,
    Thought,
    ToolArguments,
    ToolCall,
    count,
)
from providers.wire import Json, present
from providers.wire.checked import objects, optional, required, required_objects

_PARAGRAPH = "\n\n"
_CALLS = ("function_call", "custom_tool_call")
_FOR_CLIENT_TO_RUN = ("computer_call", "local_shell_call", "apply_patch_call", "mcp_approval_request")


def decode(response: Json) -> Answer:
    reader = AnswerReader()
    events = reader.read_response(response, is_incomplete=response.get("status") == "incomplete")
    required_objects(response, "output")
    return Answer(events, reader.finish or "stop", reader.usage)


class _OpenCall(Struct):
    """The one call whose arguments flow as they come."""

    call_id: str
    output_index: object
    pieces: list[str] = []


class AnswerReader(SseReader):
    """Output can come three times: in deltas, in its finished item and in the last event. Servers skip any of these."""

    def __init__(self) -> None:
        super().__init__()
        self._characters = 0
        self._message_start = 0  # where the open message begins in the answer's text
        self._message_pieces: list[str] = []
        self._has_open_thought = False
        self._has_signed_reasoning = False
        self._open_call: _OpenCall | None = None
        self._waiting_calls: list[Event] = []  # finished while another was open
        self._finished_calls: dict[str, str] = {}  # arguments, by call id

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame | None:
        event = read_event(name, data)
        if event["type"] in PINGS:
            return None
        return Frame(b"", self._events(event) or [Progress()])

    def read_response(self, response: Json, *, is_incomplete: bool) -> list[Event]:
        """The events of a finished response that no earlier part of the stream gave."""
        if response.get("status") in ("queued", "in_progress"):
            raise InvalidResponseException("the response is not finished", provider_status=200)
        has_text = self._characters > 0
        has_begun = bool(has_text or self._has_signed_reasoning or self._finished_calls or self._open_call)
        events: list[Event] = []
        for item in objects(response, "output"):
            kind = required(item, "type", str)
            if not has_begun or kind in _CALLS or (kind == "message" and not has_text):
                events += self._item_done(item)
        arguments = list(self._finished_calls.values())
        if self._open_call:
            arguments.append("".join(self._open_call.pieces))
        self.finish = finish_of(response, arguments, is_incomplete=is_incomplete)
        self.usage = read_usage(response)
        self.whole = True
        return events + self._waiting_calls

    def _events(self, event: Json) -> list[Event]:
        match event["type"]:
            case "response.output_text.delta":
                return self._text(required(event, "delta", str))
            case "response.refusal.delta":
                return [*self._text(required(event, "delta", str)), Opaque(is_refusal=True)]
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._has_open_thought = True
                return [Thought(required(event, "delta", str))]
            case "response.reasoning_summary_part.added" if self._has_open_thought:
                return [Thought(_PARAGRAPH)]
            case "response.function_call_arguments.delta":
                return self._arguments(event)
            case "response.output_item.added":
                return self._item_added(event)
            case "response.output_item.done":
                return self._item_done(required(event, "item", dict))
            case "response.completed" | "response.incomplete":
                is_incomplete = event["type"] == "response.incomplete"
                return self.read_response(required(event, "response", dict), is_incomplete=is_incomplete)
        return []

    def _text(self, piece: str) -> list[Event]:
        """Other formats have one message to an answer, so each further one becomes a paragraph."""
        if not piece:
            return []
        separator = ""
        if not self._message_pieces:
            separator = _PARAGRAPH if self._characters else ""
            self._message_start = self._characters + len(separator)
        self._message_pieces.append(piece)
        self._characters += len(separator) + len(piece)
        return [Text(separator + piece)]

    def _item_added(self, event: Json) -> list[Event]:
        item = required(event, "item", dict)
        if item.get("type") != "function_call" or self._open_call:
            return []
        self._open_call = _OpenCall(required(item, "call_id", str), event.get("output_index"))
        return [ToolCall(self._open_call.call_id, full_name(item))]

    def _arguments(self, event: Json) -> list[Event]:
        call = self._open_call
        if call is None or call.output_index != event.get("output_index"):
            return []
        call.pieces.append(required(event, "delta", str))
        return [ToolArguments(call.pieces[-1])]

    def _item_done(self, item: Json) -> list[Event]:
        kind = required(item, "type", str)
        if kind == "message":
            return self._message_done(item)
        if kind == "reasoning":
            return self._reasoning_done(item)
        if kind in _CALLS:
            return self._call_done(item)
        if kind == "image_generation_call" and item.get("result"):
            mime = f"image/{optional(item, 'output_format', str) or 'png'}"
            return [Media("image", mime=mime, data=required(item, "result", str))]
        if kind in _FOR_CLIENT_TO_RUN:
            return [Opaque(f"an item of type {kind}")]
        return []  # a hosted tool's working step

    def _message_done(self, item: Json) -> list[Event]:
        parts = objects(item, "content")
        texts = [optional(part, "text", str) or optional(part, "refusal", str) or "" for part in parts]
        events = self._text(_rest("".join(texts), sent="".join(self._message_pieces)))
        if any(part.get("refusal") for part in parts):
            events.append(Opaque(is_refusal=True))
        offset = self._message_start
        for part, text in zip(parts, texts, strict=True):
            events += _citations(part, offset)
            offset += len(text)
        self._message_pieces = []
        return events

    def _reasoning_done(self, item: Json) -> list[Event]:
        events: list[Event] = []
        pieces = objects(item, "content") or objects(item, "summary")
        if pieces and not self._has_open_thought:
            events.append(Thought(_PARAGRAPH.join(required(piece, "text", str) for piece in pieces)))
        self._has_open_thought = False
        encrypted = optional(item, "encrypted_content", str)
        if encrypted:
            self._has_signed_reasoning = True
            summary = objects(item, "summary")
            block = present(type="reasoning", id=item.get("id"), summary=summary, encrypted_content=encrypted)
            events.append(SignedReasoning("responses", encrypted, block))
        return events

    def _call_done(self, item: Json) -> list[Event]:
        call_id = required(item, "call_id", str)
        if call_id in self._finished_calls:
            return []
        arguments = required(item, "arguments", str) if item["type"] == "function_call" else custom_arguments(item)
        self._finished_calls[call_id] = arguments
        if self._open_call is None:
            return [ToolCall(call_id, full_name(item), arguments)]
        if self._open_call.call_id != call_id:
            self._waiting_calls.append(ToolCall(call_id, full_name(item), arguments))
            return []
        sent = "".join(self._open_call.pieces)
        rest = _rest(arguments, sent)
        self._finished_calls[call_id] = sent + rest  # what the client gets is what must be JSON
        events = [ToolArguments(rest), *self._waiting_calls]
        self._open_call = None
        self._waiting_calls = []
        return events


def _rest(whole: str, sent: str) -> str:
    """What the deltas left out at the end. If they said something else, they stand, as the client has them."""
    return whole[len(sent) :] if whole.startswith(sent) else ""


def _citations(part: Json, offset: int) -> list[Citation]:
    return [
        Citation(
            url=required(note, "url", str),
            title=optional(note, "title", str) or "",
            start=offset + count(note.get("start_index")),
            end=offset + count(note.get("end_index")),
        )
        for note in objects(part, "annotations")
        if note.get("type") == "url_citation"
    ]
