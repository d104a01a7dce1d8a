"""Fits a Messages request, the client's own or a translated one, to one model."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import groupby
from typing import Any, NotRequired, TypedDict

import msgspec

from providers.draft import Draft
from providers.formats.forced_calls import call_instruction
from providers.formats.messages import directives
from providers.formats.messages.client_tools import as_function
from providers.formats.messages.reply import THINKING, block_signature
from providers.neutral import signed_reasoning
from providers.neutral.dependents import is_thinking, remove_thinking_edits
from providers.neutral.history import CARRY_ON, FILLER, fitted_id
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.neutral.types import EFFORT_BUDGETS, Conversation
from providers.profiles.models import ModelProfile
from providers.wire import Json, as_list, dig, field, loads
from providers.wire.checked import checked, objects, optional, required

MIN_BUDGET = 1024
DEFAULT_BUDGET = 8192
# Marks a source that another vendor cited. Anthropic takes back only those that it has signed with an index.
FOREIGN_CITATION = {"type": "web_search_result_location", "encrypted_index": ""}

_LONGEST_BLANK = 256  # a longer text is taken to say something, and is not read
_VALID_ID = re.compile(r"[a-zA-Z0-9_-]+")


class _BlockOutline(TypedDict, total=False):
    type: str
    text: msgspec.Raw
    citations: Any
    id: str
    tool_use_id: str
    signature: str | None
    data: Any


class _MessageOutline(TypedDict):
    role: str
    content: NotRequired[str | list[_BlockOutline]]
    output_config: NotRequired[Any]


_outline: Callable[[Any], list[Any]] = msgspec.json.Decoder(list[_MessageOutline]).decode


def thinking_settings(conversation: Conversation, profile: ModelProfile) -> Json:
    if conversation.effort in (None, "none"):
        # A model that thinks unasked could spend all of a small cap on it.
        has_small_cap = conversation.max_tokens is not None and conversation.max_tokens <= MIN_BUDGET
        turns_off = profile.reasons_by_default and (conversation.effort == "none" or has_small_cap)
        return {"thinking": {"type": "disabled"}} if turns_off and profile.is_claude else {}
    if profile.adaptive_thinking:
        effort = conversation.effort if conversation.effort in ("xhigh", "max") else conversation.plain_effort
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
    return {"thinking": {"type": "enabled", "budget_tokens": max(conversation.budget, MIN_BUDGET)}}


def fit(draft: Draft, reasoning_filter: ReasoningFilter | None) -> None:
    """A translated request needs no `reasoning_filter`, as its signed reasoning has been filtered already."""
    destination = draft.destination
    profile = destination.profile
    forced = dig(field(draft.fields, "tool_choice"), "type") in ("any", "tool")
    if forced and not profile.forced_tools:
        _ask_for_call(draft.fields)
        forced = False
    if not (draft.keeps_history or draft.is_translated):
        _spell_out(draft.fields, profile)
    was_thinking = is_thinking(draft.fields)
    asked = field(draft.fields, "max_tokens")
    draft.cap("max_tokens")
    # A model we don't know is left to judge a final assistant turn for itself.
    prefill = destination.prefill or (profile.prefill is None and destination.declared_prefill is None)

    def repair(messages: list[Json]) -> list[Json]:
        return _repair(messages if profile.system_turns else _system_as_user(messages), reasoning_filter, prefill)

    def came_from_elsewhere(messages: list[Json]) -> bool:
        blocks = [block for message in messages for block in as_list(message.get("content"))]
        return any(_is_foreign(block, reasoning_filter) for block in blocks)

    history = draft.repair_history("messages", _outline, repair, came_from_elsewhere)
    if "thinking" in draft.fields or "output_config" in draft.fields:
        # A budget that the client set against its own cap is the provider's to judge.
        cap_is_ours = draft.is_translated or asked != field(draft.fields, "max_tokens")
        fit_thinking(draft, may_think=not forced and _may_think(history), fit_budget=cap_is_ours)
    if (was_thinking or not draft.keeps_history) and remove_thinking_edits(draft.fields):
        draft.dropped.append("context_management.clear_thinking")
    fit_sampling(draft, thinking=is_thinking(draft.fields))


def _spell_out(fields: Json, profile: ModelProfile) -> None:
    """Put what only some Claude models understand in terms that this model has."""
    if not profile.turn_effort:
        directives.apply_efforts(fields)
    if not profile.system_turns:
        directives.apply_expiry(fields)
        directives.apply_tool_changes(fields)
    if not profile.is_claude:
        tools = as_list(field(fields, "tools"))
        if (functions := [as_function(tool) if isinstance(tool, dict) else tool for tool in tools]) != tools:
            fields["tools"] = functions


def _ask_for_call(fields: Json) -> None:
    choice = dict(field(fields, "tool_choice"))
    instruction = {"type": "text", "text": call_instruction(choice.pop("name", None))}
    system = field(fields, "system") or []
    blocks = [{"type": "text", "text": system}] if isinstance(system, str) else checked(system, list, "system")
    fields["system"] = [*blocks, instruction]
    fields["tool_choice"] = choice | {"type": "auto"}


def fit_sampling(draft: Draft, *, thinking: bool) -> None:
    profile = draft.destination.profile
    temperature = field(draft.fields, "temperature")
    if thinking or not profile.sampling:
        draft.drop("temperature", "top_p", "top_k")
    elif isinstance(temperature, int | float):
        if temperature > 1:
            draft.fields["temperature"] = 1
        if not profile.top_p_with_temperature:
            draft.drop("top_p")


def fit_thinking(draft: Draft, *, may_think: bool, fit_budget: bool) -> None:
    fields = draft.fields
    profile = draft.destination.profile
    thinking = checked(field(fields, "thinking") or {}, dict, "thinking")
    config = checked(field(fields, "output_config") or {}, dict, "output_config")
    if profile.adaptive_thinking is False and thinking.get("type") == "adaptive":
        budget = EFFORT_BUDGETS.get(optional(config, "effort", str) or "", DEFAULT_BUDGET)
        thinking = {"type": "enabled", "budget_tokens": budget}
        fields["thinking"] = thinking
        fit_budget = True
    if "effort" in config and not profile.output_effort:
        fields["output_config"] = {name: value for name, value in config.items() if name != "effort"}
        draft.dropped.append("output_config.effort")
    elif config.get("effort") in profile.missing_output_efforts:
        fields["output_config"] = config | {"effort": "high"}
    if thinking.get("type") == "disabled" or (
        thinking.get("type") == "between_tools" and not profile.thinking_between_tools
    ):
        _think_least(draft)
    if thinking.get("type") != "enabled":
        return
    cap = field(fields, "max_tokens")
    if not profile.thinking_budget:
        fields["thinking"] = {"type": "adaptive"}
    elif not may_think or profile.never_reasons:
        draft.drop("thinking")
    elif fit_budget and type(cap) is int and _budget_reaches(thinking, cap):
        fields["thinking"] = thinking | {"budget_tokens": max(cap // 2, MIN_BUDGET)}
        if cap <= MIN_BUDGET:
            draft.drop("thinking")


def _think_least(draft: Draft) -> None:
    profile = draft.destination.profile
    config = field(draft.fields, "output_config") or {}
    if profile.thinking_off:
        if dig(field(draft.fields, "thinking"), "type") != "disabled":
            draft.fields["thinking"] = {"type": "disabled"}
        if config.get("effort") in profile.efforts_that_need_thinking:
            draft.fields["output_config"] = config | {"effort": "high"}
    elif profile.thinking_between_tools:
        draft.fields["thinking"] = {"type": "between_tools"}
    else:
        draft.drop("thinking")
        draft.fields["output_config"] = {"effort": "low"} | config


def _budget_reaches(thinking: Json, cap: int) -> bool:
    budget = thinking.get("budget_tokens")
    return isinstance(budget, int | float) and budget >= cap


def _may_think(history: list[Json]) -> bool:
    """With a thinking budget, the assistant's turn under way must have begun with thinking of its own."""
    opening: list[str] | None = None
    spoken = [message for message in history if message["role"] != "system"]
    for is_assistant, turn in groupby(reversed(spoken), lambda message: message["role"] == "assistant"):
        kinds = [kind for message in reversed(list(turn)) for kind in _block_types(message)]
        if is_assistant:
            opening = kinds
        elif "tool_result" not in kinds:
            break
    return not opening or opening[0] in THINKING


def _block_types(message: Json) -> list[Any]:
    content = message.get("content")
    return [block.get("type") for block in content] if isinstance(content, list) else ["text"]


def _repair(history: list[Json], reasoning_filter: ReasoningFilter | None, prefill: bool) -> list[Json]:
    uses: Counter[str] = Counter()
    new_ids: dict[str, str] = {}

    def repair_block(block: Json) -> Json | None:
        kind = block.get("type")
        if kind == "text":
            return None if _is_blank(block.get("text")) else _without_foreign_citations(block)
        if kind in THINKING and reasoning_filter:
            return _own_thinking(block, reasoning_filter)
        if kind == "tool_use":
            old = required(block, "id", str)
            new_ids[old] = fitted_id(old, uses, _VALID_ID)
            return block | {"id": new_ids[old]}
        if kind == "tool_result" and required(block, "tool_use_id", str) in new_ids:
            return block | {"tool_use_id": new_ids[block["tool_use_id"]]}
        return block

    repaired = []
    for message in history:
        content = message.get("content")
        if isinstance(content, list):
            content = [block for block in map(repair_block, content) if block] if reasoning_filter else list(content)
            while content and content[-1].get("type") in THINKING:
                content.pop()
        if content and not (isinstance(content, str) and content.isspace()):
            repaired.append(message | {"content": content})
        elif message["role"] == "user":
            repaired.append(message | {"content": FILLER})
        elif message.get("output_config"):
            repaired.append(message | {"content": []} if message.get("content") else message)
    if repaired and repaired[-1]["role"] == "assistant":
        _end_with_assistant(repaired, prefill)
    return repaired


def _system_as_user(history: list[Json]) -> list[Json]:
    """The message stays in its place: in the system prompt it would change the prefix that is cached."""
    return [
        {"role": "user", "content": message.get("content")} if message["role"] == "system" else message
        for message in history
    ]


def _is_foreign(block: Json, reasoning_filter: ReasoningFilter | None) -> bool:
    kind = block.get("type")
    if kind in THINKING and reasoning_filter:
        return _own_thinking(block, reasoning_filter) != block
    if kind == "tool_use":
        return not _VALID_ID.fullmatch(required(block, "id", str))
    return _without_foreign_citations(block) is not block


def _own_thinking(block: Json, reasoning_filter: ReasoningFilter) -> Json | None:
    """The block to send, if this provider signed it. Bedrock may have done so through Converse."""
    signed = signed_reasoning.read("messages", block_signature(block), block)
    if signed.wire_format != "bedrock":
        return signed.block if reasoning_filter.admits(signed, "messages") else None
    if not reasoning_filter.admits(signed, "bedrock"):
        return None
    reasoning = required(signed.block, "reasoningContent", dict)
    if "redactedContent" in reasoning:
        return {"type": "redacted_thinking", "data": reasoning["redactedContent"]}
    thought = required(reasoning, "reasoningText", dict)
    return {"type": "thinking", "thinking": thought.get("text", ""), "signature": thought.get("signature")}


def _without_foreign_citations(block: Json) -> Json:
    if "citations" in block and any(cited.get("encrypted_index") == "" for cited in objects(block, "citations")):
        return {name: value for name, value in block.items() if name != "citations"}
    return block


def _end_with_assistant(history: list[Json], prefill: bool) -> None:
    content = history[-1]["content"]
    if isinstance(content, list) and content[-1].get("type") != "text":
        return  # a paused turn, sent back to be resumed
    if not prefill:
        history.append({"role": "user", "content": CARRY_ON})
    elif isinstance(content, str):
        history[-1]["content"] = content.rstrip()  # a prefill may not end in white space
    else:
        said = _text(content[-1].get("text"))
        if said != said.rstrip():
            content[-1] = content[-1] | {"text": said.rstrip()}


def _is_blank(value: object) -> bool:
    if isinstance(value, str | msgspec.Raw) and len(value) >= _LONGEST_BLANK:
        return False
    return not _text(value).strip()


def _text(value: object) -> str:
    """A block's text, which an outline leaves unparsed."""
    return checked(loads(value) if isinstance(value, msgspec.Raw) else value, str, "text")
