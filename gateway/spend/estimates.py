"""Token counts for calls whose provider did not report them. Nothing is parsed."""

import re

from providers.formats.token_estimate import TOKENS_PER_MEDIA

BYTES_PER_TOKEN = 4
REPLY_ENVELOPE_TOKENS = 60  # a plain reply's id, model, role and so on

_STRIDE = 2048  # a smaller medium may pass for text, and then counts for less than a medium would
_BASE64 = re.compile(rb"[\w+/\\]{64}")
_MEDIUM_OPENING = re.compile(rb'"data:|"(?:data|bytes|file_data)":\s*"')
_OPENING_REACH = 16


def tokens_in_json(body: bytes) -> int:
    """It looks at one spot in every stride, and jumps over the media that it finds there."""
    text_bytes = len(body)
    media = 0
    spot = _STRIDE
    while spot < len(body):
        if _BASE64.match(body, spot):
            start = body.rfind(b'"', 0, spot)
            end = body.find(b'"', spot)
            if end < 0:
                break
            if _MEDIUM_OPENING.search(body, max(start - _OPENING_REACH, 0), start + len(b'"data:')):
                text_bytes -= end - start
                media += 1
            spot = end
        spot += _STRIDE
    return tokens_in_text(text_bytes) + media * TOKENS_PER_MEDIA


def tokens_in_reply(body: bytes) -> int:
    return max(tokens_in_json(body) - REPLY_ENVELOPE_TOKENS, 1)


def tokens_in_text(size: int) -> int:
    return -(-size // BYTES_PER_TOKEN)
