"""Estimates a conversation's input tokens, for a target that cannot count them."""

from providers.neutral.types import Conversation, Media, Part, Text, ToolCall, ToolResult
from providers.wire import dumps

TOKENS_PER_TURN = 4
TOKENS_PER_MEDIA = 1600
BYTES_PER_TOKEN = 3.5


def estimate_tokens(conversation: Conversation) -> int:
    tools = [[tool.name, tool.description, tool.schema] for tool in conversation.tools]
    size = sum(map(_size, conversation.system)) + len(dumps(tools))
    size += sum(TOKENS_PER_TURN * BYTES_PER_TOKEN + sum(map(_size, turn.parts)) for turn in conversation.turns)
    return round(size / BYTES_PER_TOKEN)


def _size(part: Part) -> float:
    if isinstance(part, ToolResult):
        return sum(map(_size, part.parts))
    if isinstance(part, ToolCall):
        return len(part.name) + len(part.arguments.encode())
    if isinstance(part, Media):
        return TOKENS_PER_MEDIA * BYTES_PER_TOKEN
    return len(part.text.encode()) if isinstance(part, Text) else 0
