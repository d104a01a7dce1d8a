"""Reads a client's prompt cache marks, and puts each on a part that can carry one in every format."""

from typing import Any

from msgspec.structs import replace

from providers.neutral.history import is_filled
from providers.neutral.types import Conversation, Media, Text, ToolResult
from providers.wire import Json
from providers.wire.checked import optional

_LOOKBACK = 20  # turns, and parts in each


def read_mark(holder: Json) -> Json | None:
    """Anthropic's mark, with its `ttl`, or OpenAI's in Anthropic's words."""
    if holder.get("prompt_cache_breakpoint"):
        return {"type": "ephemeral"}
    return optional(holder, "cache_control", dict)


def mark_end(conversation: Conversation, mark: Json | None) -> None:
    """Mark the conversation so far, at its last text or tool result. A mark that is already there stays."""
    if not mark:
        return
    recent: list[list[Any]] = [conversation.system, *(turn.parts for turn in conversation.turns[-_LOOKBACK:])]
    for parts in reversed(recent):
        for index in reversed(range(len(parts))[-_LOOKBACK:]):
            part = parts[index]
            if isinstance(part, Text | ToolResult) and is_filled(part):
                parts[index] = replace(part, cache=part.cache or mark)
                return


def tool_result(call_id: str, content: list[Text | Media], *, is_error: bool = False) -> ToolResult:
    """Providers take a mark on a result, and not inside it."""
    marks = [part.cache for part in content if type(part) is Text and part.cache]
    if not marks:
        return ToolResult(call_id, content, is_error=is_error)
    unmarked = [Text(part.text) if type(part) is Text else part for part in content]
    return ToolResult(call_id, unmarked, is_error=is_error, cache=marks[-1])
