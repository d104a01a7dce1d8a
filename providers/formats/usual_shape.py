"""Gives a whole reply its format's usual shape. A client was written for its first choice, and not for a backup."""

from collections.abc import Callable

from providers.formats.chat.reply import arguments_text
from providers.formats.chat.usual_shape import straighten_content, straighten_reason
from providers.neutral.history import new_call_id
from providers.wire import Json, as_dict, as_list, dumps, load_object


def straighten(body: bytes, format_name: str, model: str, created: int) -> bytes:
    reply = load_object(body)
    _fill(reply, model=model)
    _BY_FORMAT[format_name](reply, created)
    return body if reply == load_object(body) else dumps(reply)


def _chat(reply: Json, created: int) -> None:
    _fill(reply, id=f"chatcmpl-{new_call_id()}", object="chat.completion", created=created)
    for index, choice in enumerate(_objects(reply, "choices")):
        _fill(choice, index=index, finish_reason="stop")
        straighten_reason(choice)
        message = as_dict(choice.get("message"))
        _fill(message, role="assistant")
        message.setdefault("content", None)
        straighten_content(message)
        for call in _objects(message, "tool_calls"):
            _fill(call, id=new_call_id(), type="function")
            function = as_dict(call.get("function"))
            function["arguments"] = arguments_text(function) or "{}"


def _messages(reply: Json, created: int) -> None:
    _fill(reply, id=f"msg_{new_call_id()}", type="message", role="assistant", stop_reason="end_turn", usage={})
    _fill(as_dict(reply["usage"]), input_tokens=0, output_tokens=0)
    for call in [block for block in _objects(reply, "content") if block.get("type") == "tool_use"]:
        _fill(call, id=new_call_id(), input={})
        if reply["stop_reason"] == "end_turn":  # clients run tools only on "tool_use"
            reply["stop_reason"] = "tool_use"


def _responses(reply: Json, created: int) -> None:
    _fill(reply, object="response", created_at=created)
    for item in _objects(reply, "output"):
        _fill(item, type="message")
        if item["type"] == "function_call":
            _fill(item, call_id=new_call_id())
            item["arguments"] = arguments_text(item) or "{}"
        elif item["type"] == "message":
            _fill(item, role="assistant")
            if isinstance(item.get("content"), str):
                item["content"] = [{"type": "output_text", "text": item["content"]}]
            for part in [part for part in _objects(item, "content") if part.get("type") == "output_text"]:
                _fill(part, annotations=[])


def _objects(holder: Json, name: str) -> list[Json]:
    return [one for one in as_list(holder.get(name)) if isinstance(one, dict)]


def _fill(holder: Json, **usual: object) -> None:
    holder |= {name: value for name, value in usual.items() if holder.get(name) in (None, "")}


_BY_FORMAT: dict[str, Callable[[Json, int], None]] = {"chat": _chat, "messages": _messages, "responses": _responses}
