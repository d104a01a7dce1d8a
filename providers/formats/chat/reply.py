"""Reads plain chat and text completions, and what a stream's chunks share with them."""

from typing import Any

import msgspec
from msgspec import Raw, Struct

from providers.errors.fault import ReportedError
from providers.formats.chat import citations
from providers.formats.finish import judge_ending
from providers.neutral.history import new_call_id
from providers.neutral.types import (
    Answer,
    Event,
    Inspected,
    Media,
    Opaque,
    SignedReasoning,
    Text,
    Thought,
    ToolCall,
    Usage,
    count,
)
from providers.wire import Json, dig, dumps, loads, text

_FAILED = ("error", "insufficient_system_resource", "aborted")  # the provider's failure, and not this answer's alone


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
    refusal: Any = None
    function_call: Any = None
    audio: Any = None
    images: Any = None

    @property
    def is_empty(self) -> bool:
        has_text = len(self.content) > len(b"null") or loads(self.content)
        return not (has_text or self.tool_calls or self.refusal or self.function_call or self.audio or self.images)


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
    signed_reasoning: list[SignedReasoning] = []
    misnamed = []
    empty_choices = 0
    for position, choice in enumerate(reply.choices):
        raise_failure(choice.error, choice.finish_reason)
        message = choice.message
        if message is None and not choice.text:
            raise ValueError("no message")
        finish = judge_ending(text(choice.finish_reason or "stop"), _arguments(message) if message else ())
        if message is None:
            continue  # a text completion, which may well have nothing to add
        if message.tool_calls or message.reasoning_details:
            signed_reasoning += _signed_reasoning(
                {"tool_calls": message.tool_calls, "reasoning_details": message.reasoning_details}
            )
        if message.tool_calls and finish in ("stop", "tool_calls") and choice.finish_reason != "tool_calls":
            misnamed.append(position)
        if message.is_empty and not choice.finish_reason:
            raise ValueError("no content")
        empty_choices += message.is_empty and finish == "stop"
    if misnamed:
        whole = loads(body)
        for position in misnamed:
            whole["choices"][position]["finish_reason"] = "tool_calls"
        body = dumps(whole)
    return Inspected(body, read_usage(reply.usage), signed_reasoning, is_empty=empty_choices == len(reply.choices))


def _arguments(message: _Message) -> list[str]:
    """Of each function call. A custom tool takes free text."""
    functions = [call.get("function") for call in message.tool_calls or ()] + [message.function_call]
    return [_arguments_text(function) for function in functions if function]


def _arguments_text(function: Json) -> str:
    arguments = function.get("arguments") or ""
    return arguments if isinstance(arguments, str) else dumps(arguments).decode()


def decode(reply: Json) -> Answer:
    choice = reply["choices"][0]
    raise_failure(reply.get("error") or choice.get("error"), choice.get("finish_reason"))
    message = choice["message"]
    calls = [
        ToolCall(call.get("id") or new_call_id(), text(call["function"]["name"]), _arguments_text(call["function"]))
        for call in message.get("tool_calls") or ()
    ]
    events = [*events_of(message), *citations.of_reply(reply), *calls]
    if not (events or choice.get("finish_reason")):
        raise ValueError("no content")
    finish = judge_ending(text(choice.get("finish_reason") or "stop"), [call.arguments for call in calls])
    return Answer(events, finish, read_usage(reply.get("usage")))


def raise_failure(error: Any, finish_reason: Any) -> None:
    if error or finish_reason in _FAILED:
        raise ReportedError({"error": error or f"the answer ended with finish reason '{finish_reason}'"})


def events_of(message: Json) -> list[Event]:
    """Everything in a message or a delta but its tool calls."""
    events: list[Event] = []
    if thought := message.get("reasoning_content") or message.get("reasoning"):
        events.append(Thought(thought) if isinstance(thought, str) else Opaque())
    events += _signed_reasoning(message)
    content = message.get("content") or ""
    parts: list[Json] = content if isinstance(content, list) else [{"type": "text", "text": content}]
    for part in [*parts, *(message.get("images") or ())]:
        if "image_url" in part:
            image = part["image_url"]
            events.append(Media.from_url("image", text(dig(image, "url") or image)))
        elif part["type"] == "thinking":  # Mistral
            events += [Thought(piece["text"]) for piece in part["thinking"] if piece.get("text")]
        elif part["type"] != "text":
            events.append(Opaque("" if part["type"].endswith("reference") else "a part that is not text"))
        elif text(part["text"]):
            events.append(Text(part["text"]))
    if refusal := message.get("refusal"):
        events += [Text(text(refusal)), Opaque()]
    for name, what in (("audio", "audio"), ("function_call", "a legacy function call")):
        if any((message.get(name) or {}).values()):  # some servers fill every field with empty values
            events.append(Opaque(what))
    return [*events, *citations.of_message(message)]


def _signed_reasoning(message: Json) -> list[SignedReasoning]:
    details, holders = message.get("reasoning_details") or (), (message, *(message.get("tool_calls") or ()))
    return [SignedReasoning("chat", signed, detail) for detail in details if (signed := detail_signature(detail))] + [
        SignedReasoning("chat", signed, holder["extra_content"])
        for holder in holders
        if (signed := thought_signature(holder))
    ]
