"""Fits a chat completions request, the client's own or a translated one, to one server and model."""

import re
from collections import Counter

from msgspec import Raw

from providers.draft import Draft
from providers.errors import UntranslatableException
from providers.formats.chat.reply import detail_signature, thought_signature
from providers.neutral.history import CARRY_ON, FILLER, fitted_id
from providers.neutral.signed_reasoning import FOREIGN_THOUGHT, ReasoningFilter
from providers.profiles.servers import ServerProfile
from providers.wire import Json, dig, field, loads
from providers.wire.checked import array_of, objects, optional, required

# Fields that decide what kind of answer comes back. A target that lacks one is skipped.
ESSENTIAL = ("logprobs", "logit_bias", "audio", "web_search_options", "functions", "moderation")

_BASIC_KEYS = ("role", "content", "tool_calls", "tool_call_id", "prefix")
_MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")
_ANY_ID = re.compile(r".{1,40}", re.DOTALL)


def fit(draft: Draft, reasoning_filter: ReasoningFilter | None, *, is_sound: bool) -> None:
    """A translated request needs no `reasoning_filter`, as its signed reasoning has been filtered already."""
    fields = draft.fields
    server = draft.destination.server
    profile = draft.destination.profile
    if "max_tokens" in fields or "max_completion_tokens" in fields:
        _fit_output_cap(draft)
    if profile.never_reasons:
        draft.drop("reasoning_effort")
    elif profile.openai_reasoning and profile.reasons_with(field(fields, "reasoning_effort")):
        draft.drop("temperature", "top_p", "presence_penalty", "frequency_penalty")
        if not profile.stop_strings and field(fields, "stop"):
            raise UntranslatableException("this reasoning model takes no stop strings")
    if not server.json_schema and dig(field(fields, "response_format"), "type") == "json_schema":
        raise UntranslatableException("this provider cannot enforce a JSON schema")
    if server.thinking_blocks_forced_tools and field(fields, "tool_choice") not in (None, "auto", "none"):
        fields["thinking"] = {"type": "disabled"}
    if server.plain_messages or not is_sound:
        draft.repair_history("messages", _read_messages, lambda history: _repair(history, server, reasoning_filter))
    fit_fields(draft)


def fit_fields(draft: Draft) -> None:
    """The part that holds on every endpoint of a server."""
    server = draft.destination.server
    for old, new in server.renamed.items():
        draft.rename(old, new)
    if server.stream_usage is False:
        draft.fields.pop("stream_options", None)
    if server.only_fields:
        unknown = [name for name in draft.fields if name not in server.only_fields]
        essential = [name for name in unknown if name in ESSENTIAL and field(draft.fields, name)]
        if essential:
            raise UntranslatableException(f"this provider does not support {essential[0]}")
        draft.drop(*unknown)


def ask_for_usage(draft: Draft) -> None:
    """Tokens can be counted only if the stream reports them. The reader hides the extra chunk from the client."""
    options = field(draft.fields, "stream_options") or {}
    if draft.destination.server.stream_usage and isinstance(options, dict) and not options.get("include_usage"):
        draft.fields["stream_options"] = options | {"include_usage": True}
        draft.hides_usage = True


def _fit_output_cap(draft: Draft) -> None:
    profile = draft.destination.profile
    wanted = draft.destination.server.cap_field
    if wanted == "max_tokens":
        draft.rename("max_completion_tokens", wanted)
    elif profile.openai_reasoning or (wanted and not profile.never_reasons):
        draft.rename("max_tokens", "max_completion_tokens")
    draft.cap("max_tokens")
    draft.cap("max_completion_tokens")


def _read_messages(history: Raw) -> list[Json]:
    return array_of(loads(history), dict, "messages")


def _repair(history: list[Json], server: ServerProfile, reasoning_filter: ReasoningFilter | None) -> list[Json]:
    valid_id = _MISTRAL_ID if server.strict_turns else _ANY_ID
    uses: Counter[str] = Counter()
    new_ids: dict[str, str] = {}
    repaired = []
    for original in history:
        message = dict(original)
        if reasoning_filter:
            _filter_reasoning(message, reasoning_filter)
        calls = [dict(call) for call in objects(message, "tool_calls")]
        for call in calls:
            old = optional(call, "id", str) or ""
            new_ids[old] = fitted_id(old, uses, valid_id, may_recur=not server.strict_turns)
            call["id"] = new_ids[old]
            if reasoning_filter:
                _filter_reasoning(call, reasoning_filter)
        if calls:
            message["tool_calls"] = calls
        answered = message.get("tool_call_id")
        if isinstance(answered, str) and answered in new_ids:
            message["tool_call_id"] = new_ids[answered]
        repaired.append(_plain(message, server) if server.plain_messages else message)
    return _strict_turns(repaired) if server.strict_turns else repaired


def _filter_reasoning(holder: Json, reasoning_filter: ReasoningFilter) -> None:
    if signature := thought_signature(holder):
        extra = holder.pop("extra_content")
        if reasoning_filter.restore("chat", signature, extra):
            holder["extra_content"] = extra
    details = objects(holder, "reasoning_details")
    if not details:
        return
    kept = []
    for detail in details:
        signature = detail_signature(detail)
        restored = reasoning_filter.restore("chat", signature, detail) if signature else detail
        if restored and "google" not in restored:  # Google's signature belongs in `extra_content`
            kept.append(restored)
    if kept:
        holder["reasoning_details"] = kept
    else:
        del holder["reasoning_details"]
        holder.pop("reasoning_content", None)


def _plain(message: Json, server: ServerProfile) -> Json:
    plain = {key: message[key] for key in _BASIC_KEYS if message.get(key) not in (None, [])}
    plain.setdefault("content", message.get("refusal") or "")
    if required(plain, "role", str) == "developer":
        plain["role"] = "system"
    if message.get("name") and not server.strict_turns:
        plain["name"] = message["name"]
    if server.needs_reasoning_content and (message.get("reasoning_content") or "tool_calls" in plain):
        plain["reasoning_content"] = message.get("reasoning_content") or " "
    if calls := objects(plain, "tool_calls"):
        plain["tool_calls"] = [_plain_call(call) for call in calls]
        if server.needs_thought_signature:
            foreign = {"google": {"thought_signature": FOREIGN_THOUGHT}}
            plain["tool_calls"][0]["extra_content"] = calls[0].get("extra_content") or foreign
    return plain


def _plain_call(call: Json) -> Json:
    given = required(call, "function", dict)
    function = {"name": required(given, "name", str), "arguments": given.get("arguments") or "{}"}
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
