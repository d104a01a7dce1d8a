"""Reads plain chat and text completions, and what a stream's chunks share with them."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from providers.fault import ReportedError
from providers.history import new_call_id
from providers.neutral import (
    Answer,
    Event,
    Finish,
    Inspected,
    Opaque,
    Seal,
    Text,
    Thought,
    ToolCall,
    Usage,
    count,
)
from providers.wire import Json, dig, dumps, loads, text

_FAILED = ("error", "insufficient_system_resource", "aborted")
FINISHES: dict[str | None, Finish] = {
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
        raise_failure(choice.error, choice.finish_reason)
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
    raise_failure(reply.get("error") or choice.get("error"), choice.get("finish_reason"))
    message = choice["message"]
    events = events_of(message)
    calls = message.get("tool_calls") or []
    for call in calls:
        arguments = call["function"].get("arguments") or ""
        arguments = arguments if isinstance(arguments, str) else dumps(arguments).decode()
        events.append(ToolCall(call.get("id") or new_call_id(), text(call["function"]["name"]), arguments))
    if not (events or choice.get("finish_reason")):
        raise ValueError("no content")
    finish = FINISHES.get(choice.get("finish_reason"), "tool_calls" if calls else "stop")
    return Answer(events, finish, read_usage(reply.get("usage")))


def raise_failure(error: Any, finish_reason: Any) -> None:
    if error or finish_reason in _FAILED:
        raise ReportedError({"error": error or f"the answer ended with finish reason '{finish_reason}'"})


def events_of(message: Json) -> list[Event]:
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
