"""Cache marks in chat completions, as OpenRouter and other relays take them for Claude."""

from collections.abc import Sequence

from providers.neutral.types import Text
from providers.wire import Json, present


def marked_part(part: Text) -> Json:
    return present(type="text", text=part.text, cache_control=part.cache)


def marked_content(parts: Sequence[Text]) -> str | list[Json]:
    """Texts are never joined, so that the prefix reads the same after a mark has moved on."""
    if len(parts) == 1 and not parts[0].cache:
        return parts[0].text
    return list(map(marked_part, parts))
