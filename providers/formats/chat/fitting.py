"""Fits a chat completions request, the client's own or a translated one, to one server and model."""

from contextlib import suppress
from itertools import takewhile

from msgspec import Raw

from providers.draft import Draft
from providers.errors import UntranslatableException
from providers.formats.chat.history import SYSTEM_ROLES, fit_history
from providers.formats.forced_calls import call_instruction
from providers.neutral import schemas
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.profiles.efforts import nearest_effort
from providers.wire import MALFORMED_ERRORS, Json, dig, field
from providers.wire.checked import array_of

# Fields that decide what kind of answer comes back. A target that lacks one is skipped.
ESSENTIAL = ("logprobs", "logit_bias", "audio", "web_search_options", "functions", "moderation")


def fit(draft: Draft, reasoning_filter: ReasoningFilter | None, *, is_sound: bool) -> None:
    """A translated request needs no `reasoning_filter`, as its signed reasoning has been filtered already."""
    fields = draft.fields
    server = draft.destination.server
    profile = draft.destination.profile
    if "max_tokens" in fields or "max_completion_tokens" in fields:
        _fit_output_cap(draft)
    _fit_effort(draft)
    _fit_sampling(draft)
    if profile.arrays_need_items and "tools" in fields:
        _add_array_items(draft)
    if not server.json_schema and dig(field(fields, "response_format"), "type") == "json_schema":
        raise UntranslatableException("this provider cannot enforce a JSON schema")
    if server.thinking_blocks_forced_tools and field(fields, "tool_choice") not in (None, "auto", "none"):
        fields["thinking"] = {"type": "disabled"}
    if not profile.forced_tools:
        _ask_for_call(fields)
    fit_history(draft, reasoning_filter, is_sound=is_sound)
    fit_fields(draft)


def fit_fields(draft: Draft) -> None:
    """The part that holds on every endpoint of a server."""
    server = draft.destination.server
    for old, new in server.renamed.items():
        draft.rename(old, new)
    if server.stream_usage is False:
        draft.fields.pop("stream_options", None)
    draft.drop(*server.refused_fields)
    if server.service_tiers and field(draft.fields, "service_tier") not in server.service_tiers:
        draft.drop("service_tier")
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


def _ask_for_call(fields: Json) -> None:
    choice = field(fields, "tool_choice")
    name = dig(choice, "function", "name")
    if not (name or choice in ("required", "any")):
        return
    messages = array_of(field(fields, "messages"), dict, "messages")
    opening = list(takewhile(lambda message: message.get("role") in SYSTEM_ROLES, messages))
    fields["messages"] = [*opening, {"role": "system", "content": call_instruction(name)}, *messages[len(opening) :]]
    fields["tool_choice"] = "auto"


def _fit_output_cap(draft: Draft) -> None:
    profile = draft.destination.profile
    wanted = draft.destination.server.cap_field
    if wanted == "max_tokens":
        draft.rename("max_completion_tokens", wanted)
    elif profile.openai_reasoning or (wanted and not profile.never_reasons):
        draft.rename("max_tokens", "max_completion_tokens")
    draft.cap("max_tokens")
    draft.cap("max_completion_tokens")


def _fit_effort(draft: Draft) -> None:
    profile = draft.destination.profile
    if profile.never_reasons:
        draft.drop("reasoning_effort")
        return
    missing = profile.missing_efforts + draft.destination.server.missing_efforts
    effort = field(draft.fields, "reasoning_effort")
    if effort in missing:
        draft.fields["reasoning_effort"] = nearest_effort(effort, missing)
    if profile.chat_tools_with_reasoning or effort == "none" or "none" in missing or not field(draft.fields, "tools"):
        return
    if effort and not draft.is_translated:
        return  # the client chose this pair for a server with no Responses API, and a relay may well take it
    if profile.chat_tools_need_effort_none:
        draft.fields["reasoning_effort"] = "none"
        draft.dropped.append("reasoning_effort")
    else:
        draft.drop("reasoning_effort")


def _fit_sampling(draft: Draft) -> None:
    profile = draft.destination.profile
    if not profile.penalties:
        draft.drop("presence_penalty", "frequency_penalty")
    if not profile.openai_reasoning:
        return
    if profile.reasons_with(field(draft.fields, "reasoning_effort")):
        draft.drop("temperature", "top_p", "presence_penalty", "frequency_penalty")
    if field(draft.fields, "n") == 1:  # the default, which newer models refuse to be told
        del draft.fields["n"]


def _add_array_items(draft: Draft) -> None:
    """The client's bytes pass unless a schema needs repair. Tools of the wrong shape are for the provider to judge."""
    given = draft.fields["tools"]
    if isinstance(given, Raw) and b'"array"' not in bytes(given):
        return
    tools = field(draft.fields, "tools")
    if not isinstance(tools, list):
        return
    with suppress(*MALFORMED_ERRORS):
        fitted = list(map(_with_array_items, tools))
        if fitted != tools:
            draft.fields["tools"] = fitted


def _with_array_items(tool: Json) -> Json:
    parameters = dig(tool, "function", "parameters")
    if not (isinstance(parameters, dict) and schemas.lacks_items(parameters)):
        return tool
    return tool | {"function": tool["function"] | {"parameters": schemas.with_items(parameters)}}
