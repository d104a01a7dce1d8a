"""Gives a chat reply the shape that OpenAI's has. A client was written for its first choice, and not for a backup."""

from providers.formats.chat.reply import arguments_text, events_of
from providers.formats.finish import meaning_of
from providers.neutral.history import new_call_id
from providers.neutral.types import Text, Thought
from providers.wire import Json, dumps, load_object
from providers.wire.checked import objects

_REASONS = ("stop", "length", "tool_calls", "content_filter", "function_call")


def straighten(body: bytes, model: str, created: int) -> bytes:
    """For a reply that has been found whole."""
    reply = load_object(body)
    _fill(reply, id=f"chatcmpl-{new_call_id()}", object="chat.completion", created=created, model=model)
    for index, choice in enumerate(objects(reply, "choices")):
        _fill(choice, index=index, finish_reason="stop")
        straighten_reason(choice)
        if isinstance(message := choice.get("message"), dict):
            _fill(message, role="assistant")
            message.setdefault("content", None)
            straighten_content(message)
            for call in objects(message, "tool_calls"):
                _fill(call, id=new_call_id(), type="function")
                if isinstance(function := call.get("function"), dict):
                    function["arguments"] = arguments_text(function) or "{}"
    return body if reply == load_object(body) else dumps(reply)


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


def _fill(holder: Json, **usual: object) -> None:
    holder |= {name: value for name, value in usual.items() if holder.get(name) in (None, "")}
