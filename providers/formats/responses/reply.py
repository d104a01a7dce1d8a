"""Reads Responses replies, plain and streamed, and gives each response the id that the client is to see."""

from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec import Struct

from providers.errors import InvalidResponseException
from providers.errors.fault import ReportedError, is_error
from providers.formats.finish import judge_ending
from providers.formats.responses.retag import Retagger
from providers.formats.responses.usage import BILLING_FIELDS, read_usage
from providers.http.blanks import StreamedArguments
from providers.http.reader import PINGS, Frame, SseReader
from providers.http.sse import named_event
from providers.neutral.types import (
    Answer,
    Event,
    Finish,
    Inspected,
    Opaque,
    Progress,
    SignedReasoning,
    Text,
    Thought,
    ToolArguments,
    ToolCall,
)
from providers.wire import Json, dig, dumps, field, load_object, split_fields
from providers.wire.checked import (
    MalformedError,
    checked,
    optional,
    required,
)

_CALLS = ("function_call", "custom_tool_call")


class _Part(Struct):
    type: Any = None
    text: Any = None


class _Item(Struct):
    type: str = "message"
    id: str | None = None
    action: Any = None
    encrypted_content: str | None = None
    name: Any = None
    arguments: Any = None
    content: list[_Part] | str | None = None

    @property
    def says_something(self) -> bool:
        if self.type == "message" and not isinstance(self.content, str):
            return any(part.text != "" for part in self.content or ())
        return self.type != "reasoning"

    def event(self) -> Event:
        if self.type in _CALLS:
            return ToolCall("", str(self.name), self.arguments if isinstance(self.arguments, str) else "")
        texts = [part.text for part in self.content] if isinstance(self.content, list) else [self.content]
        is_text = self.type == "message" and all(isinstance(text, str) for text in texts)
        return Text("".join(map(str, texts))) if is_text else Opaque()


_outline = msgspec.json.Decoder(list[_Item]).decode


def item_signature(item: Json) -> str:
    """Reasoning with no encrypted content is stored at the provider under its id, which is just as bound to it."""
    return str(item.get("encrypted_content") or item.get("id") or "")


def _only_refuses(response: Json, items: list[_Item]) -> bool:
    said = [item for item in items if item.says_something]
    if not said:
        return bool(dig(field(response, "incomplete_details"), "reason") == "content_filter")
    return all(isinstance(item.content, list) and all(part.type == "refusal" for part in item.content) for item in said)


def inspect(body: bytes, retag: Retagger) -> Inspected:
    response = split_fields(body)
    if field(response, "error") or field(response, "status") == "failed":
        raise ReportedError({"error": field(response, "error") or "the response failed"})
    if "output" not in response:
        raise MalformedError("'output' is missing")
    items = _outline(response["output"])
    is_finished = field(response, "status") == "completed" and not field(response, "incomplete_details")
    if is_finished:
        judge_ending("completed", [item.arguments for item in items if _is_function_call(item.type, item.arguments)])
    events = [item.event() for item in items if item.says_something]
    is_empty = is_finished and not events
    is_cut = dig(field(response, "incomplete_details"), "reason") == "max_output_tokens"
    billed = {name: field(response, name) for name in BILLING_FIELDS}
    usage = read_usage(billed, ((item.type, item.action) for item in items))
    return Inspected(
        body=dumps(retag.reply(response)),
        usage=usage,
        answer=Answer(events, "length" if is_cut else "stop", usage) if is_finished or is_cut else None,
        signed_reasoning=_bound_to_provider(
            [field(response, "id"), *(value for item in items for value in (item.id, item.encrypted_content))]
        ),
        is_empty=is_empty,
        is_refusal=_only_refuses(response, items),
    )


def _bound_to_provider(values: Iterable[str | None]) -> list[SignedReasoning]:
    """Ids and encrypted content work only where they were issued, so their issuer is remembered."""
    return [SignedReasoning("responses", value, {}) for value in values if value]


def _is_function_call(kind: str, arguments: object) -> bool:
    return kind == "function_call" and isinstance(arguments, str)


class ResponsesReader(SseReader):
    def __init__(self, retag: Retagger) -> None:
        super().__init__()
        self._retag = retag
        self._calls: list[str] = []
        self._has_deltas = False

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame | None:
        event = read_event(name, data)
        kind = event["type"]
        if retagged := self._retag.event(event):
            raw = named_event(retagged)
        if kind == "response.output_text.delta":
            piece = required(event, "delta", str)
            self._has_deltas |= bool(piece)
            return Frame(raw, [Text(piece)] if piece else [])
        if kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            return Frame(raw, [Thought(required(event, "delta", str))])
        if kind in ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta"):
            if kind == "response.function_call_arguments.delta":
                self.arguments.add(str(event.get("delta")))
            return Frame(raw, [ToolArguments("")])
        if kind == "response.refusal.delta":
            return Frame(raw, [Text(required(event, "delta", str)), Opaque(is_refusal=True)])
        if kind == "response.output_item.added":
            return Frame(raw, [_item_added(required(event, "item", dict))])
        if kind == "response.output_item.done":
            return Frame(raw, self._item_done(required(event, "item", dict)))
        if kind in PINGS:
            return None
        if "response" in event:
            return self._lifecycle(checked(kind, str, "type"), event)
        return Frame(raw, [Progress()])

    def _item_done(self, item: Json) -> list[Event]:
        kind = required(item, "type", str)
        encrypted = optional(item, "encrypted_content", str)
        self.signed_reasoning += _bound_to_provider([optional(item, "id", str), encrypted])
        if kind == "reasoning" and encrypted:
            return [SignedReasoning("responses", encrypted, item)]
        if kind not in _CALLS:
            return [Progress()]
        arguments = required(item, "arguments", str) if "arguments" in item else custom_arguments(item)
        self._calls.append(arguments)
        self.arguments = StreamedArguments()  # the call brings all of them again
        return [ToolCall(required(item, "call_id", str), full_name(item), arguments)]

    def _lifecycle(self, kind: str, event: Json) -> Frame:
        response = required(event, "response", dict)
        events: list[Event] = []
        if self.on_background and response.get("background") is True and (own_id := optional(response, "id", str)):
            self.on_background(own_id)
            self.on_background = None
        if kind in ("response.completed", "response.incomplete"):
            self.finish = finish_of(response, self._calls, is_incomplete=kind == "response.incomplete")
            self.usage = read_usage(response)
            self.states_usage = bool(response.get("usage"))
            self.whole = True
            items = _outline(dumps(response.get("output") or []))
            # Some servers send no deltas, and give the answer only here.
            said = [item.type for item in items if item.says_something]
            in_deltas = sum(kind == "message" for kind in said) * self._has_deltas + len(self._calls)
            if len(said) > in_deltas:
                events.append(Opaque())
            # The closing event can carry the same reasoning encrypted afresh.
            self.signed_reasoning += _bound_to_provider(item.encrypted_content for item in items)
            self.signed_reasoning += _bound_to_provider([optional(response, "id", str)])
        return Frame(named_event(event | {"response": self._retag.reply(response)}), events)


def read_event(name: bytes, data: bytes) -> Json:
    """A stream's event, which always has a `type`. One that reports a failure is raised."""
    if data == b"[DONE]":
        raise InvalidResponseException("the stream ended before the response was complete", provider_status=200)
    event = load_object(data)
    kind = event.get("type") or name.decode()
    if kind == "response.failed":
        raise ReportedError({"error": dig(event, "response", "error") or "the response failed"})
    if kind == "error" or is_error(event):
        raise ReportedError(event)
    event["type"] = kind
    return event


def finish_of(response: Json, calls: list[str], *, is_incomplete: bool) -> Finish:
    """`calls` holds the arguments of each tool call."""
    if response.get("error") or response.get("status") in ("failed", "cancelled"):
        raise ReportedError({"error": response.get("error") or "the response failed"})
    reason = dig(response, "incomplete_details", "reason")
    if reason or is_incomplete:
        return "content_filter" if reason == "content_filter" else "length"
    return judge_ending("completed", calls)


def _item_added(item: Json) -> Event:
    kind = required(item, "type", str)
    if kind in _CALLS:
        return ToolArguments("")
    return Progress() if kind in ("message", "reasoning") else Opaque()


def full_name(tool: Json) -> str:
    name = required(tool, "name", str)
    return f"{tool['namespace']}__{name}" if tool.get("namespace") else name


def custom_arguments(call: Json) -> str:
    """A custom tool's free text, as the arguments of a function of one string."""
    return dumps({"input": required(call, "input", str)}).decode()
