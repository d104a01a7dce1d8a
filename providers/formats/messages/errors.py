"""Errors in the words that Anthropic's clients act on."""

import re

from providers.errors import ContextOverflowException, GatewayError

_TOO_LONG = "prompt is too long"
_ANTHROPICS_OVERFLOW = re.compile(f"{_TOO_LONG}|input length and `max_tokens` exceed context limit", re.IGNORECASE)


def message_of(error: GatewayError) -> str:
    """Claude Code knows an overflow only by its wording, and then compacts its history."""
    if isinstance(error, ContextOverflowException) and not _ANTHROPICS_OVERFLOW.search(error.message):
        return f"{_TOO_LONG}: {error.message}"
    return error.message
