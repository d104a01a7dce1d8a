"""Reads Responses replies, plain and streamed, and gives each response the id that the client is to see."""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw, Struct

from providers.errors import InvalidResponseException
from providers.errors.fault import ReportedError, is_error
from providers.formats.finish import judge_ending
from providers.http.reader import PINGS, Frame, SseReader
from providers.http.sse import named_event
from providers.neutral.types import (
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
    Usage,
    count,
)
from providers.wire import Json, dig, dumps, field, loads, present, split_fields, text

Retag = Callable[[str], str]

_CALLS = ("function_call", "custom_tool_call")


class _Part(Struct):
    text: Raw = Raw()


class _Item(Struct):
    type: str = "message"
    id: str | None = None
    encrypted_content: str | None = None
    arguments: Any = None
    content: list[_Part] | str | None = None

    @property
    def says_something(self) -> bool:
        if self.type == "message" and not isinstance(self.content, str):
            return any(len(part.text) != len(b'""') for part in self.content or ())
        return self.type != "reasoning"


_outline = msgspec.json.Decoder(list[_Item]).decode


def item_signature(item: Json) -> str:
    """Reasoning with no encrypted content is stored at the provider under its id, which is just as bound to it."""
    return str(item.get("encrypted_content") or item.get("id") or "")


def inspect(body: bytes, retag: Retag) -> Inspected:
    """Judge a plain reply without parsing its text."""
    response = split_fields(body)
    if field(response, "error") or field(response, "status") == "failed":
        raise ReportedError({"error": field(response, "error") or "the response failed"})
    items = _outline(response["output"])
    is_finished = field(response, "status") == "completed" and not field(response, "incomplete_details")
    if is_finished:
        judge_ending("completed", [item.arguments for item in items if _is_function_call(item.type, item.arguments)])
    is_empty = is_finished and not any(item.says_something for item in items)
    marks = [mark for item in items for mark in (item.id, item.encrypted_content) if mark]
    signed_reasoning = [SignedReasoning("responses", mark, {}) for mark in marks]
    return Inspected(
        dumps(retagged(response, retag)), _usage(field(response, "usage")), signed_reasoning, is_empty=is_empty
    )


def _is_function_call(kind: str, arguments: object) -> bool:
    return kind == "function_call" and isinstance(arguments, str)


def retagged(response: Json, retag: Retag) -> Json:
    return response | {name: retag(old) for name in ("id", "previous_response_id") if (old := field(response, name))}


class ResponsesReader(SseReader):
    def __init__(self, retag: Retag) -> None:
        super().__init__()
        self._retag = retag
        self._calls: list[str] = []

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame | None:
        if data == b"[DONE]":
            raise InvalidResponseException("the stream ended before the response was complete", provider_status=200)
        event = loads(data)
        kind = event.get("type") or name.decode()
        if kind == "response.output_text.delta":
            return Frame(raw, [Text(event["delta"])] if text(event["delta"]) else [])
        if kind in ("response.reasoning_summary_text.delta", "response.reasoning_text.delta"):
            return Frame(raw, [Thought(text(event["delta"]))])
        if kind in ("response.function_call_arguments.delta", "response.custom_tool_call_input.delta"):
            return Frame(raw, [ToolArguments("")])
        if kind == "response.refusal.delta":
            return Frame(raw, [Text(text(event["delta"])), Opaque()])
        if kind == "response.output_item.added":
            item_kind = event["item"]["type"]
            quiet = item_kind in ("message", "reasoning")
            return Frame(raw, [ToolArguments("") if item_kind in _CALLS else Progress() if quiet else Opaque()])
        if kind == "response.output_item.done":
            return Frame(raw, self._done(event["item"]))
        if kind == "response.failed":
            raise ReportedError({"error": dig(event, "response", "error") or "the response failed"})
        if kind == "error" or is_error(event):
            raise ReportedError(event)
        if kind in PINGS:
            return None
        if "response" in event:
            return self._lifecycle(kind, event)
        return Frame(raw, [Progress()])

    def _done(self, item: Json) -> list[Event]:
        self.signed_reasoning += [
            SignedReasoning("responses", item[name], {}) for name in ("id", "encrypted_content") if item.get(name)
        ]
        if item["type"] == "reasoning" and item.get("encrypted_content"):
            return [SignedReasoning("responses", item["encrypted_content"], item)]
        if item["type"] not in _CALLS:
            return [Progress()]
        arguments = item["arguments"] if "arguments" in item else dumps({"input": item["input"]}).decode()
        self._calls.append(text(arguments))
        return [ToolCall(item["call_id"], full_name(item), arguments)]

    def _lifecycle(self, kind: str, event: Json) -> Frame:
        response = event["response"]
        events: list[Event] = []
        if kind in ("response.completed", "response.incomplete"):
            self.finish, self.usage, self.whole = self._finish(kind, response), _usage(response.get("usage")), True
            # Some servers send no deltas, and give the answer only here.
            if any(item.says_something for item in _outline(dumps(response.get("output") or []))):
                events.append(Opaque())
            # The closing event can carry the same reasoning encrypted afresh.
            marks = [item.get("encrypted_content") for item in response.get("output") or ()]
            self.signed_reasoning += [SignedReasoning("responses", mark, {}) for mark in marks if mark]
        return Frame(named_event(event | present(type=kind, response=retagged(response, self._retag))), events)

    def _finish(self, kind: str, response: Json) -> Finish:
        if response.get("error") or response.get("status") in ("failed", "cancelled"):
            raise ReportedError({"error": response.get("error") or "the response failed"})
        reason = dig(response, "incomplete_details", "reason")
        if reason or kind == "response.incomplete":
            return "content_filter" if reason == "content_filter" else "length"
        return judge_ending("completed", self._calls)


def full_name(tool: Json) -> str:
    return f"{tool['namespace']}__{tool['name']}" if tool.get("namespace") else text(tool["name"])


def _usage(usage: Any) -> Usage:
    return Usage(
        count(dig(usage, "input_tokens")),
        count(dig(usage, "output_tokens")),
        count(dig(usage, "input_tokens_details", "cached_tokens")),
        count(dig(usage, "input_tokens_details", "cache_write_tokens")),
        count(dig(usage, "output_tokens_details", "reasoning_tokens")),
    )
