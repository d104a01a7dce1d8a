"""Fits a Responses request, the client's own or a translated one, to one provider and model."""

from collections.abc import Callable
from typing import Any, TypedDict

import msgspec

from providers.draft import Draft
from providers.formats.responses.reply import item_signature
from providers.neutral.history import short_id
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.neutral.types import SignedReasoning
from providers.profiles.efforts import nearest_effort
from providers.wire import Json, dig, field

MIN_OUTPUT_TOKENS = 16
MAX_CALL_ID = 64
ENCRYPTED_REASONING = "reasoning.encrypted_content"
OWN_ID_MARK = "_gw0"  # in the ids of items that the gateway made, which no provider has stored


class _ItemOutline(TypedDict, total=False):
    type: str
    role: str
    id: str | None
    call_id: str | None
    encrypted_content: str | None


_outline: Callable[[Any], list[Any]] = msgspec.json.Decoder(list[_ItemOutline]).decode


def fit(draft: Draft, reasoning_filter: ReasoningFilter) -> None:
    fit_settings(draft)
    if "input" in draft.fields:
        draft.repair_history("input", _outline, lambda items: _repair(items, reasoning_filter))


def fit_settings(draft: Draft) -> None:
    """The part that a translated request needs too."""
    fields = draft.fields
    profile = draft.destination.profile
    draft.cap("max_output_tokens")
    cap = fields.get("max_output_tokens")
    if type(cap) is int and cap > 0:
        fields["max_output_tokens"] = max(cap, MIN_OUTPUT_TOKENS)
    if profile.never_reasons:
        draft.drop("reasoning")
        included = field(fields, "include")
        if isinstance(included, list) and ENCRYPTED_REASONING in included:
            fields["include"] = [name for name in included if name != ENCRYPTED_REASONING]
        return
    reasoning = field(fields, "reasoning")
    if not profile.reasoning_context and dig(reasoning, "context") == "all_turns":
        reasoning = fields["reasoning"] = {name: value for name, value in reasoning.items() if name != "context"}
        draft.dropped.append("reasoning.context")
    effort = dig(reasoning, "effort")
    if effort in profile.missing_efforts:
        effort = nearest_effort(effort, profile.missing_efforts)
        fields["reasoning"] = reasoning | {"effort": effort}
    if profile.reasons_with(effort):
        draft.drop("temperature", "top_p")


def stands_alone(kind: str, *, has_role: bool) -> bool:
    """An id ties an item to a provider's store, and to the reasoning before it. These kinds are whole without one."""
    return has_role or kind.startswith(("function_call", "custom_tool_call", "shell_call", "apply_patch_call"))


def _repair(items: list[Json], reasoning_filter: ReasoningFilter) -> list[Json]:
    repaired = []
    lost_reasoning = False
    for original in items:
        item = dict(original)
        item_id = item.get("id") or ""
        if item.get("type") == "reasoning":
            restored = _restore_reasoning(item, reasoning_filter)
            lost_reasoning = restored is None
            repaired += [restored] if restored else []
            continue
        lost_reasoning &= item.get("role") != "user"
        if item_id and stands_alone(item.get("type", ""), has_role="role" in item):
            foreign = lost_reasoning or OWN_ID_MARK in item_id
            if foreign or not reasoning_filter.admits(SignedReasoning("responses", item_id, {}), "responses"):
                del item["id"]
        if len(item.get("call_id") or "") > MAX_CALL_ID:
            item["call_id"] = short_id(item["call_id"])
        repaired.append(item)
    return repaired


def _restore_reasoning(item: Json, reasoning_filter: ReasoningFilter) -> Json | None:
    signature = item_signature(item)
    if not signature:
        return item
    is_gateways_own = signature == item.get("id") and OWN_ID_MARK in signature
    return None if is_gateways_own else reasoning_filter.restore("responses", signature, item)
