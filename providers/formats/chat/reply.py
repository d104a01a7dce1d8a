"""Reads plain chat and text completions, and what a stream's chunks share with them."""

from typing import Any

import msgspec
from msgspec import Raw, Struct
from msgspec.structs import asdict

from providers.errors.fault import ReportedError
from providers.formats.billing import audio_seconds, label, stated_cost
from providers.formats.chat import citations
from providers.formats.finish import judge_ending
from providers.neutral.history import new_call_id
from providers.neutral.types import (
    Answer,
    Billing,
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
from providers.wire import Json, as_dict, dig, dumps, loads
from providers.wire.checked import (
    MalformedError,
    array_of,
    checked,
    objects,
    optional,
    required,
    required_objects,
)

_FAILED = ("error", "insufficient_system_resource", "aborted")  # the provider's failure, and not this answer's alone


def read_usage(usage: Any, model: Any = None, service_tier: Any = None) -> Usage:
    if type(usage) is not dict:
        return Usage()
    prompt = count(usage.get("prompt_tokens"))
    completion = count(usage.get("completion_tokens"))
    only_in_total = max(count(usage.get("total_tokens")) - prompt - completion, 0)
    units = audio_seconds(usage.get("prompt_audio_seconds"))
    if units and only_in_total:  # Mistral's audio
        units["input_audio_tokens"] = only_in_total
        prompt += only_in_total
    else:  # xAI's reasoning
        completion += only_in_total
    of_prompt = as_dict(usage.get("prompt_tokens_details"))
    of_completion = as_dict(usage.get("completion_tokens_details"))
    return Usage(
        input=prompt,
        output=completion,
        cached=count(of_prompt.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")),
        cache_written=count(of_prompt.get("cache_write_tokens")),
        reasoning=count(of_completion.get("reasoning_tokens")),
        billing=Billing(
            shape="chat",
            usage=usage,
            units=units,
            cost=stated_cost(usage),
            model=label(model),
            service_tier=label(service_tier or usage.get("service_tier")),
        ),
    )


def read_input_usage(usage: Any) -> Usage:
    """For a call that writes no text. Some servers give only a total."""
    if type(usage) is not dict:
        return Usage()
    tokens = count(usage.get("prompt_tokens")) or count(usage.get("input_tokens")) or count(usage.get("total_tokens"))
    return Usage(input=tokens, billing=Billing(cost=stated_cost(usage)))


def thought_signature(holder: Json) -> str:
    return str(dig(holder, "extra_content", "google", "thought_signature") or "")


def detail_signature(detail: Json) -> str:
    return str(detail.get("signature") or detail.get("data") or "")


def detail_text(message: Json) -> str:
    """The readable reasoning in `reasoning_details`, which some servers send nowhere else."""
    pieces = [detail.get("text") or detail.get("summary") for detail in objects(message, "reasoning_details")]
    return "".join(piece for piece in pieces if isinstance(piece, str))


class _Message(Struct):
    content: Any = None
    tool_calls: Any = None
    reasoning_details: Any = None
    refusal: Any = None
    function_call: Any = None
    audio: Any = None
    images: Any = None

    @property
    def is_empty(self) -> bool:
        return not (self.content or self.tool_calls or self._holds_more)

    @property
    def _holds_more(self) -> bool:
        return bool(self.refusal or self.function_call or self.audio or self.images)

    def events(self) -> list[Event]:
        """Those by which an answer is judged."""
        if isinstance(self.content, str) and not self._holds_more:
            events: list[Event] = [Text(self.content)]
        else:
            try:
                events = events_of(asdict(self))
            except MalformedError:  # the client may know a shape that we do not
                events = [Opaque()]
        for call in self.tool_calls or ():
            function = call.get("function")
            name = str(dig(function or call.get("custom"), "name") or "")
            events.append(ToolCall("", name, arguments_text(function) if function else ""))
        return events


class _Choice(Struct):
    message: _Message | None = None
    text: Raw = Raw()
    finish_reason: Any = None
    error: Any = None


class _Completion(Struct):
    choices: list[_Choice]
    usage: Any = None
    model: Any = None
    service_tier: Any = None
    error: Any = None


_outline = msgspec.json.Decoder(_Completion).decode


def inspect(body: bytes) -> Inspected:
    reply = _outline(body)
    if reply.error or not reply.choices:
        raise MalformedError("no answer")
    signed_reasoning: list[SignedReasoning] = []
    wrong_reasons = []
    empty_choices = refusals = 0
    usage = read_usage(reply.usage, reply.model, reply.service_tier)
    answer = None
    for position, choice in enumerate(reply.choices):
        raise_failure(choice.error, choice.finish_reason)
        message = choice.message
        if message is None and not choice.text:
            raise MalformedError("no message")
        finish = judge_ending(
            checked(choice.finish_reason or "stop", str, "finish_reason"), _arguments(message) if message else ()
        )
        if message is None:
            continue  # a text completion, which may well have nothing to add
        if message.tool_calls or message.reasoning_details:
            signed_reasoning += _signed_reasoning(
                {"tool_calls": message.tool_calls, "reasoning_details": message.reasoning_details}
            )
        if message.tool_calls and finish in ("stop", "tool_calls") and choice.finish_reason != "tool_calls":
            wrong_reasons.append(position)
        answer = answer or Answer(message.events(), finish, usage)
        is_empty = message.is_empty
        if is_empty and not choice.finish_reason:
            raise MalformedError("no content")
        empty_choices += is_empty and finish == "stop"
        refusals += bool(message.refusal) or (is_empty and finish == "content_filter")
    if wrong_reasons:
        whole = loads(body)
        for position in wrong_reasons:
            whole["choices"][position]["finish_reason"] = "tool_calls"
        body = dumps(whole)
    return Inspected(
        body,
        usage,
        signed_reasoning,
        answer=answer,
        is_empty=empty_choices == len(reply.choices),
        is_refusal=refusals == len(reply.choices),
    )


def _arguments(message: _Message) -> list[str]:
    """Of each function call. A custom tool takes free text."""
    if message.tool_calls is None and message.function_call is None:
        return []
    functions = [call.get("function") for call in array_of(message.tool_calls, dict, "tool_calls")]
    functions.append(message.function_call)
    return [arguments_text(checked(function, dict, "function")) for function in functions if function]


def arguments_text(function: Json) -> str:
    arguments = function.get("arguments") or ""
    return arguments if isinstance(arguments, str) else dumps(arguments).decode()


def decode(reply: Json) -> Answer:
    choices = required_objects(reply, "choices")
    if not choices:
        raise MalformedError("'choices' is empty")
    choice = choices[0]
    reason = optional(choice, "finish_reason", str)
    raise_failure(reply.get("error") or choice.get("error"), reason)
    message = required(choice, "message", dict)
    calls = [_tool_call(call) for call in objects(message, "tool_calls")]
    events = [*events_of(message), *citations.of_reply(reply), *calls]
    if not (events or reason):
        raise MalformedError("no content")
    finish = judge_ending(reason or "stop", [call.arguments for call in calls])
    return Answer(events, finish, read_usage(reply.get("usage"), reply.get("model"), reply.get("service_tier")))


def _tool_call(call: Json) -> ToolCall:
    function = required(call, "function", dict)
    return ToolCall(str(call.get("id") or new_call_id()), required(function, "name", str), arguments_text(function))


def raise_failure(error: Any, finish_reason: Any) -> None:
    if error or finish_reason in _FAILED:
        raise ReportedError({"error": error or f"the answer ended with finish reason '{finish_reason}'"})


def events_of(message: Json) -> list[Event]:
    """Everything in a message or a delta but its tool calls."""
    events: list[Event] = []
    thought = message.get("reasoning_content") or message.get("reasoning") or detail_text(message)
    if thought:
        events.append(Thought(thought) if isinstance(thought, str) else Opaque())
    events += _signed_reasoning(message)
    content = message.get("content")
    if content and isinstance(content, str):
        events.append(Text(content))
    else:
        for part in objects(message, "content"):
            events += _events_of_part(part)
    for image in objects(message, "images"):
        events += _events_of_part(image)
    if message.get("refusal"):
        events += [Text(required(message, "refusal", str)), Opaque(is_refusal=True)]
    if _holds_a_value(message, "audio"):
        events.append(Opaque("audio"))
    if _holds_a_value(message, "function_call"):
        events.append(Opaque("a legacy function call"))
    return [*events, *citations.of_message(message)]


def _events_of_part(part: Json) -> list[Event]:
    if "image_url" in part:
        image = part["image_url"]
        return [Media.from_url("image", checked(dig(image, "url") or image, str, "image_url"))]
    kind = required(part, "type", str)
    if kind == "thinking":  # Mistral
        pieces = [optional(piece, "text", str) for piece in objects(part, "thinking")]
        return [Thought(piece) for piece in pieces if piece]
    if kind != "text":
        return [Opaque("" if kind.endswith("reference") else "a part that is not text")]
    said = required(part, "text", str)
    return [Text(said)] if said else []


def _holds_a_value(message: Json, name: str) -> bool:
    """Some servers send every object of the format, filled with empty values."""
    given = optional(message, name, dict)
    return given is not None and any(given.values())


def _signed_reasoning(message: Json) -> list[SignedReasoning]:
    found = []
    for detail in objects(message, "reasoning_details"):
        signature = detail_signature(detail)
        if signature:
            found.append(SignedReasoning("chat", signature, detail))
    for holder in (message, *objects(message, "tool_calls")):
        signature = thought_signature(holder)
        if signature:
            found.append(SignedReasoning("chat", signature, holder["extra_content"]))
    return found
