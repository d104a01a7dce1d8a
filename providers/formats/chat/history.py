"""Repairs the messages of a chat completions request for one server and model."""

import re
from collections import Counter
from itertools import takewhile

from msgspec import Raw

from providers.draft import Draft
from providers.formats.chat.reply import detail_signature, thought_signature
from providers.neutral.history import CARRY_ON, FILLER, fitted_id
from providers.neutral.signed_reasoning import FOREIGN_THOUGHT, ReasoningFilter
from providers.profiles.servers import ServerProfile
from providers.wire import Json, loads
from providers.wire.checked import array_of, objects, optional, required

_BASIC_KEYS = ("role", "content", "tool_calls", "tool_call_id", "prefix")
_MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")
_ANY_ID = re.compile(r".{1,40}", re.DOTALL)
SYSTEM_ROLES = ("system", "developer")


def fit_history(draft: Draft, reasoning_filter: ReasoningFilter | None, *, is_sound: bool) -> None:
    destination = draft.destination
    # Such a server's dialect is not the one that clients write, so its repairs do not wait for a refusal.
    is_demanding = (
        destination.server.plain_messages
        or destination.needs_reasoning_content
        or destination.profile.one_system_message
    )
    if is_demanding or not is_sound:
        draft.repair_history(
            "messages",
            _read_messages,
            lambda history: _repair(history, draft, reasoning_filter),
            lambda history: is_demanding or _has_foreign_reasoning(history, reasoning_filter),
        )


def _has_foreign_reasoning(history: list[Json], reasoning_filter: ReasoningFilter | None) -> bool:
    if reasoning_filter is None:
        return False
    for message in history:
        for holder in (message, *objects(message, "tool_calls")):
            filtered = dict(holder)
            _filter_reasoning(filtered, reasoning_filter)
            if filtered != holder:
                return True
    return False


def _read_messages(history: Raw) -> list[Json]:
    return array_of(loads(history), dict, "messages")


def _repair(history: list[Json], draft: Draft, reasoning_filter: ReasoningFilter | None) -> list[Json]:
    destination = draft.destination
    server = destination.server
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
        elif message.get("tool_calls") == []:
            del message["tool_calls"]
        answered = message.get("tool_call_id")
        if isinstance(answered, str) and answered in new_ids:
            message["tool_call_id"] = new_ids[answered]
        fitted = _plain(message, server) if server.plain_messages else message
        if destination.needs_reasoning_content and (calls or message.get("reasoning_content")):
            fitted["reasoning_content"] = message.get("reasoning_content") or " "
        repaired.append(fitted)
    if destination.profile.one_system_message:
        repaired = _with_one_system_message(repaired)
    # Only some of such a server's models mind the order of turns. Ids that it did not issue mark a foreign history.
    keeps_order = draft.keeps_history and all(old == new for old, new in new_ids.items())
    return _strict_turns(repaired) if server.strict_turns and not keeps_order else repaired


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


def _with_one_system_message(history: list[Json]) -> list[Json]:
    """Those at the start become one. A later one stays in its place as the user's, so the cached prefix holds."""
    opening = list(takewhile(lambda message: message.get("role") in SYSTEM_ROLES, history))
    rest = [
        message | {"role": "user"} if message.get("role") in SYSTEM_ROLES else message
        for message in history[len(opening) :]
    ]
    if len(opening) > 1:
        opening = [{"content": "\n\n".join(map(_system_text, opening))}]
    return [message | {"role": "system"} for message in opening] + rest


def _system_text(message: Json) -> str:
    content = message.get("content")
    if isinstance(content, str):
        return content
    return "\n\n".join(required(part, "text", str) for part in objects(message, "content"))
