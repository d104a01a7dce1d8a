"""Puts right what some servers bend in a chat reply or chunk."""

from providers.formats.chat.reply import events_of
from providers.formats.finish import meaning_of
from providers.neutral.types import Text, Thought
from providers.wire import Json

_REASONS = ("stop", "length", "tool_calls", "content_filter", "function_call")


def straighten_reason(choice: Json) -> bool:
    """Return whether it changed."""
    reason = choice.get("finish_reason")
    if not isinstance(reason, str) or not reason or reason in _REASONS:
        return False
    choice["finish_reason"] = meaning_of(reason) or reason
    return True


def straighten_content(message: Json) -> bool:
    """A list of text and thinking parts, as Mistral sends, becomes strings. Return whether it changed."""
    if not isinstance(message.get("content"), list):
        return False
    events = events_of({"content": message["content"]})
    if not all(isinstance(event, Text | Thought) for event in events):
        return False
    message["content"] = "".join(event.text for event in events if type(event) is Text)
    if thought := "".join(event.text for event in events if type(event) is Thought):
        message["reasoning_content"] = thought
    return True
