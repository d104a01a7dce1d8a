"""Token counts where no provider has given one: for rates, for spend, and for a target that cannot count."""

import re

from providers.neutral.types import Conversation, Media, Part, Text, ToolCall, ToolResult
from providers.wire import dumps

TOKENS_PER_TURN = 4
TOKENS_PER_MEDIA = 1600
BYTES_PER_TOKEN = 4
# A client fits its history to the context window by the count that it is given, so that count errs on the high side.
CAUTIOUS_BYTES_PER_TOKEN = 3.5

_MEDIA_BYTES = TOKENS_PER_MEDIA * BYTES_PER_TOKEN
_SAMPLE_EVERY_BYTES = 4096  # fewer than _MEDIA_BYTES, so that no longer string is missed
_BASE64 = re.compile(rb"[\w+/\\=-]{64}")
_ENCODED_FIELD = re.compile(rb'(?:data|bytes|result|signature|encrypted_content)"\s*:\s*$', re.IGNORECASE)
_FIELD_NAME_BYTES = 64


def tokens_in_text(size: int) -> int:
    return -(-size // BYTES_PER_TOKEN)


def tokens_in_json(body: bytes) -> int:
    """An image, a file or encrypted reasoning counts for at most TOKENS_PER_MEDIA. The body is sampled, not parsed."""
    size = len(body)
    position = _SAMPLE_EVERY_BYTES
    while position < len(body):
        if _BASE64.match(body, position):
            opening, closing = body.rfind(b'"', 0, position), body.find(b'"', position)
            if closing < 0:
                break
            if _is_encoded(body, opening, closing):
                size -= max(closing - opening - _MEDIA_BYTES, 0)
            position = closing
        position += _SAMPLE_EVERY_BYTES
    return tokens_in_text(size)


def _is_encoded(body: bytes, opening: int, closing: int) -> bool:
    """Whether the provider decodes the string between these quotes. Base64 inside a text is read by the model."""
    before = body[max(opening - _FIELD_NAME_BYTES, 0) : opening]
    if before.endswith(b"\\"):
        return False
    if body.startswith(b'"data:', opening) and b";base64," in body[opening : opening + 256]:
        return True
    return bool(_ENCODED_FIELD.search(before)) and body.find(b" ", opening, closing) < 0


def estimate_tokens(conversation: Conversation) -> int:
    tools = [[tool.name, tool.description, tool.schema] for tool in conversation.tools]
    size = sum(map(_size, conversation.system)) + len(dumps(tools))
    size += sum(_size(part) for turn in conversation.turns for part in turn.parts)
    return round(size / CAUTIOUS_BYTES_PER_TOKEN) + TOKENS_PER_TURN * len(conversation.turns)


def _size(part: Part) -> float:
    if isinstance(part, ToolResult):
        return sum(map(_size, part.parts))
    if isinstance(part, ToolCall):
        return len(part.name) + len(part.arguments.encode())
    if isinstance(part, Media):
        return TOKENS_PER_MEDIA * CAUTIOUS_BYTES_PER_TOKEN
    return len(part.text.encode()) if isinstance(part, Text) else 0
