"""Fits a chat completions request, the client's own or a translated one, to one vendor and model."""

import re
from collections import Counter

from providers.errors import UntranslatableException
from providers.formats.chat.reply import detail_signature, thought_signature
from providers.neutral.history import CARRY_ON, FILLER, fitted_id
from providers.neutral.signed_reasoning import FOREIGN_THOUGHT, ReasoningFilter
from providers.provider import Draft
from providers.vendors.presets import Quirks
from providers.wire import Json, dig, field, loads

# Fields that decide what kind of answer comes back. A target that lacks one is skipped.
ESSENTIAL = ("logprobs", "logit_bias", "audio", "web_search_options", "functions", "moderation")

_BASIC_KEYS = ("role", "content", "tool_calls", "tool_call_id", "prefix")
_MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")
_ANY_ID = re.compile(r".{1,40}", re.DOTALL)


def fit(draft: Draft, signed_reasoning: ReasoningFilter | None, *, is_sound: bool) -> None:
    """`signed reasoning` is None for a translated request, whose signed reasoning are chosen already."""
    fields, quirks, traits = draft.fields, draft.destination.provider.quirks, draft.destination.traits
    if "max_tokens" in fields or "max_completion_tokens" in fields:
        _fit_output_cap(draft)
    if traits.never_reasons:
        draft.drop("reasoning_effort")
    elif traits.openai_reasoning and traits.reasons_with(field(fields, "reasoning_effort")):
        draft.drop("temperature", "top_p", "presence_penalty", "frequency_penalty")
        if not traits.stop_strings and field(fields, "stop"):
            raise UntranslatableException("this reasoning model takes no stop strings")
    if not quirks.json_schema and dig(field(fields, "response_format"), "type") == "json_schema":
        raise UntranslatableException("this provider cannot enforce a JSON schema")
    if quirks.needs_reasoning_content and field(fields, "tool_choice") not in (None, "auto", "none"):
        fields["thinking"] = {"type": "disabled"}  # it refuses a forced tool call while it thinks
    if quirks.plain_messages or not is_sound:
        draft.mend("messages", loads, lambda history: _repair(history, quirks, signed_reasoning))
    fit_fields(draft)


def fit_fields(draft: Draft) -> None:
    """The part that holds on every endpoint of a vendor."""
    quirks = draft.destination.provider.quirks
    for old, new in quirks.renamed.items():
        draft.rename(old, new)
    if quirks.stream_usage is False:
        draft.fields.pop("stream_options", None)
    if quirks.only_fields:
        unknown = [name for name in draft.fields if name not in quirks.only_fields]
        if essential := [name for name in unknown if name in ESSENTIAL and field(draft.fields, name)]:
            raise UntranslatableException(f"this provider does not support {essential[0]}")
        draft.drop(*unknown)


def ask_for_usage(draft: Draft) -> None:
    """Tokens can be counted only if the stream reports them. The reader hides the extra chunk from the client."""
    options = field(draft.fields, "stream_options") or {}
    if (
        draft.destination.provider.quirks.stream_usage
        and isinstance(options, dict)
        and not options.get("include_usage")
    ):
        draft.fields["stream_options"] = options | {"include_usage": True}
        draft.hides_usage = True


def _fit_output_cap(draft: Draft) -> None:
    traits = draft.destination.traits
    wanted = draft.destination.provider.quirks.cap_field
    if wanted == "max_tokens":
        draft.rename("max_completion_tokens", wanted)
    elif traits.openai_reasoning or (wanted and not traits.never_reasons):
        draft.rename("max_tokens", "max_completion_tokens")
    draft.cap("max_tokens")
    draft.cap("max_completion_tokens")


def _repair(history: list[Json], quirks: Quirks, signed_reasoning: ReasoningFilter | None) -> list[Json]:
    valid_id = _MISTRAL_ID if quirks.strict_turns else _ANY_ID
    uses: Counter[str] = Counter()
    new_ids: dict[str, str] = {}
    repaired = []
    for original in history:
        message = dict(original)
        if signed_reasoning:
            _choose_signed_reasoning(message, signed_reasoning)
        if calls := message.get("tool_calls"):
            calls = message["tool_calls"] = [dict(call) for call in calls]
            for call in calls:
                old = call.get("id") or ""
                call["id"] = new_ids[old] = fitted_id(old, uses, valid_id, may_recur=not quirks.strict_turns)
                if signed_reasoning:
                    _choose_signed_reasoning(call, signed_reasoning)
        if (answered := message.get("tool_call_id")) in new_ids:
            message["tool_call_id"] = new_ids[answered]
        repaired.append(_plain(message, quirks) if quirks.plain_messages else message)
    return _strict_turns(repaired) if quirks.strict_turns else repaired


def _choose_signed_reasoning(holder: Json, signed_reasoning: ReasoningFilter) -> None:
    if signature := thought_signature(holder):
        extra = holder.pop("extra_content")
        if signed_reasoning.restore("chat", signature, extra):
            holder["extra_content"] = extra
    if details := holder.get("reasoning_details"):
        chosen = [
            signed_reasoning.restore("chat", signed, one) if (signed := detail_signature(one)) else one
            for one in details
        ]
        kept = holder["reasoning_details"] = [one for one in chosen if one and "google" not in one]
        if not kept:
            del holder["reasoning_details"]
            holder.pop("reasoning_content", None)


def _plain(message: Json, quirks: Quirks) -> Json:
    plain = {key: message[key] for key in _BASIC_KEYS if message.get(key) not in (None, [])}
    plain.setdefault("content", message.get("refusal") or "")
    if plain["role"] == "developer":
        plain["role"] = "system"
    if message.get("name") and not quirks.strict_turns:
        plain["name"] = message["name"]
    if quirks.needs_reasoning_content and (message.get("reasoning_content") or "tool_calls" in plain):
        plain["reasoning_content"] = message.get("reasoning_content") or " "
    if calls := plain.get("tool_calls"):
        plain["tool_calls"] = [_plain_call(call) for call in calls]
        if quirks.needs_thought_signature:
            foreign = {"google": {"thought_signature": FOREIGN_THOUGHT}}
            plain["tool_calls"][0]["extra_content"] = calls[0].get("extra_content") or foreign
    return plain


def _plain_call(call: Json) -> Json:
    function = {"name": call["function"]["name"], "arguments": call["function"].get("arguments") or "{}"}
    return {"id": call["id"], "type": "function", "function": function}


def _strict_turns(history: list[Json]) -> list[Json]:
    ordered: list[Json] = []
    for message in history:
        if message["role"] == "assistant" and not (message["content"] or "tool_calls" in message):
            continue
        if message["role"] in ("user", "system") and ordered and ordered[-1]["role"] == "tool":
            ordered.append({"role": "assistant", "content": FILLER})
        if message["role"] == "system" and ordered and ordered[-1]["role"] == "assistant":
            message["role"] = "user"
        ordered.append(message)
    if ordered and ordered[-1]["role"] == "assistant" and not ordered[-1].get("prefix"):
        ordered.append({"role": "user", "content": CARRY_ON})
    return ordered
