"""Reads a client's prompt cache marks, and puts each on a part that can carry one in every format."""

from typing import Any

from msgspec.structs import replace

from providers.neutral.history import is_filled
from providers.neutral.types import Conversation, Text, ToolResult
from providers.wire import Json
from providers.wire.checked import optional

_LOOKBACK = 20  # turns, and parts in each


def read_mark(holder: Json) -> Json | None:
    """Anthropic's mark, with its `ttl`, or OpenAI's in Anthropic's words."""
    if holder.get("prompt_cache_breakpoint"):
        return {"type": "ephemeral"}
    return optional(holder, "cache_control", dict) if "cache_control" in holder else None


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
