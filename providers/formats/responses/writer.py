"""Writes an answer in the Responses format, whole or as events."""

from functools import cached_property
from typing import Any

from providers.draft import Draft
from providers.formats.chat.stream import DONE
from providers.formats.responses import client_tools
from providers.formats.responses.parse import named_tools
from providers.formats.responses.response_object import new_id, new_response
from providers.formats.writer import WallClock, Writer
from providers.http.reader import Frame
from providers.http.sse import named_event, payload_of
from providers.neutral import signed_reasoning
from providers.neutral.history import arguments_object
from providers.neutral.types import (
    Answer,
    Conversation,
    Event,
    Finish,
    Media,
    SignedReasoning,
    Text,
    Thought,
    ToolArguments,
    ToolCall,
    Usage,
    count,
)
from providers.wire import Json, field, present

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_PART_EVENTS = {  # by the type of the item that they fill
    "message": ("response.content_part", "response.output_text"),
    "reasoning": ("response.reasoning_summary",),
}


class ResponsesWriter(Writer):
    def __init__(
        self, request: Json, conversation: Conversation, draft: Draft, *, created: float, wall_clock: WallClock
    ) -> None:
        super().__init__(request, conversation, draft, created=created, wall_clock=wall_clock)
        self._sequence = 0
        self._output: list[Json] = []
        self._open: Json | None = None  # the item being written, which is the last of `_output`
        self._part_index: int | None = None  # of its open text part
        self._pieces: list[str] = []  # of that part's text, or of a call's arguments

    @cached_property
    def _tools(self) -> dict[str, Json]:
        return named_tools(field(self.request, "tools"), field(self.request, "input"))

    @cached_property
    def _response(self) -> Json:
        return new_response(self.request, self.model, self.created)

    def follow(self, frame: Frame) -> None:
        event = payload_of(frame.raw)
        kind = str(event.get("type"))
        self._sequence = (count(event.get("sequence_number")) or self._sequence) + 1
        if isinstance(event.get("response"), dict):
            self._response |= event["response"] | {"store": False}
            self.stored_id = self._response["id"]
        elif kind == "response.output_item.added":
            self._follow_new_item(event["item"])
        elif self._open and kind == "response.output_item.done":
            self._output[-1] = event["item"]
            self._forget_open_item()
        elif self._open:
            self._follow_part(self._open, kind, event)

    def follow_run(self, text: str, last: Frame) -> None:
        known = len(self._pieces)
        self.follow(last)
        if len(self._pieces) > known:
            self._pieces[-1] = text

    def _follow_new_item(self, given: Json) -> None:
        self._forget_open_item()
        item = {"id": new_id("msg")} | given
        parts_key = _parts_key(item)
        if not isinstance(item.get(parts_key), list):
            item[parts_key] = []
        item.pop("encrypted_content", None)  # only a finished item's is valid
        self._open = item
        self._output.append(item)

    def _follow_part(self, item: Json, kind: str, event: Json) -> None:
        if not kind.startswith(_PART_EVENTS.get(item["type"], ())):
            return
        parts = item[_parts_key(item)]
        if kind.endswith("part.done"):
            parts.append(event.get("part"))
            self._part_index = None
            self._pieces.clear()
        elif kind.endswith(("part.added", "text.delta")):
            self._part_index = len(parts)
            self._pieces.append(str(event.get("delta") or ""))

    def _forget_open_item(self) -> None:
        self._open = None
        self._part_index = None
        self._pieces.clear()

    def _close_reasoning(self) -> bytes:
        if not self._open or self._open["type"] == "message":
            return b""
        self.torn_ids.append(self._open["id"])
        return self._close()

    def _whole(self, answer: Answer) -> Json:
        for event in answer.events:
            self._write(event)
        self._close_last(answer.finish)
        return self._final(answer.finish, answer.usage)

    def _write(self, event: Event) -> bytes:
        if type(event) is Text:
            return self._ensure_message() + self._delta("output_text", event.text, **self._part_position(), logprobs=[])
        if type(event) is Media:
            image = {"status": "completed", "result": event.data, "output_format": event.mime.removeprefix("image/")}
            return self._ensure_item("image_generation_call", "ig", **image) + self._close()
        if type(event) is Thought:
            return self._ensure_summary() + self._delta("reasoning_summary_text", event.text, **self._part_position())
        if type(event) is SignedReasoning:
            before = self._ensure_item("reasoning", "rs", summary=[])
            self._output[-1]["encrypted_content"] = signed_reasoning.wrap(event, self.issuer)
            return before + self._close()
        if type(event) is ToolCall:
            return self._close() + self._open_call(event) + self._write(ToolArguments(event.arguments))
        if type(event) is ToolArguments and event.text and self._open:
            if self._open["type"] == "function_call":
                return self._delta("function_call_arguments", event.text)
            self._pieces.append(event.text)
        return b""

    def _end(self, finish: Finish, usage: Usage) -> bytes:
        before = self._begin() + self._close_last(finish)
        return before + self._event(_status(finish), response=self._final(finish, usage)) + DONE

    def _can_carry(self, image: Media) -> bool:
        return bool(image.data)

    def _close_last(self, finish: Finish) -> bytes:
        return (self._ensure_message() if self._citations else b"") + self._close(_status(finish))

    def _final(self, finish: Finish, usage: Usage) -> Json:
        return self._response | {
            "status": _status(finish),
            "completed_at": None if finish in _INCOMPLETE else int(self.wall_clock()),
            "incomplete_details": {"reason": _INCOMPLETE[finish]} if finish in _INCOMPLETE else None,
            "output": self._output,
            "usage": {
                "input_tokens": usage.input,
                "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_written},
                "output_tokens": usage.output,
                "output_tokens_details": {"reasoning_tokens": usage.reasoning},
                "total_tokens": usage.input + usage.output,
            },
        }

    def _begin(self) -> bytes:
        if self._sequence:
            return b""
        return self._event("created", response=self._response) + self._event("in_progress", response=self._response)

    def _ensure_item(self, kind: str, prefix: str, **fields: Any) -> bytes:
        """Open an item of this type, unless one is open."""
        if self._open and self._open["type"] == kind:
            return b""
        before = self._begin() + self._close()
        self._open = {"id": new_id(prefix), "type": kind, **fields}
        self._output.append(self._open)
        return before + self._event("output_item.added", output_index=len(self._output) - 1, item=self._open)

    def _ensure_message(self) -> bytes:
        before = self._ensure_item("message", "msg", role="assistant", status="in_progress", content=[])
        return before + self._ensure_part("content", "content_part", _text_part(""))

    def _ensure_summary(self) -> bytes:
        before = self._ensure_item("reasoning", "rs", summary=[])
        return before + self._ensure_part("summary", "reasoning_summary_part", {"type": "summary_text", "text": ""})

    def _ensure_part(self, parts: str, name: str, part: Json) -> bytes:
        if self._part_index is not None:
            return b""
        self._part_index = len(self._output[-1][parts])
        return self._item_event(f"{name}.added", **self._part_position(), part=part)

    def _open_call(self, call: ToolCall) -> bytes:
        tool = self._tools.get(call.name, {"type": "function", "name": call.name})
        if tool.get("type") == "tool_search":
            search = {"call_id": call.id, "execution": "client", "arguments": {}, "status": "in_progress"}
            return self._ensure_item("tool_search_call", "tsc", **search)
        if client_tools.is_client_tool(tool):
            return self._ensure_item(f"{tool['type']}_call", "call", call_id=call.id, status="in_progress")
        shared = present(call_id=call.id, name=tool["name"], namespace=tool.get("namespace"), status="in_progress")
        if tool.get("type") == "custom":
            return self._ensure_item("custom_tool_call", "ctc", input="", **shared)
        return self._ensure_item("function_call", "fc", arguments="", **shared)

    def _close(self, status: str = "completed") -> bytes:
        item = self._open
        if item is None:
            return b""
        out = self._close_call(item) if "call_id" in item else self._close_part(item)
        if "status" in item:
            item["status"] = status
        self._forget_open_item()
        return out + self._event("output_item.done", output_index=len(self._output) - 1, item=item)

    def _close_part(self, item: Json) -> bytes:
        if self._part_index is None:
            return b""
        said = "".join(self._pieces)
        where = self._part_position()
        if item["type"] == "message":
            part = _text_part(said)
            item["content"].append(part)
            part["annotations"] = [{"type": "url_citation"} | one.located(len(said)) for one in self._take_citations()]
            sources = b"".join(
                self._item_event("output_text.annotation.added", **where, annotation_index=index, annotation=annotation)
                for index, annotation in enumerate(part["annotations"])
            )
            done = self._item_event("output_text.done", **where, text=said, logprobs=[])
            return sources + done + self._item_event("content_part.done", **where, part=part)
        part = {"type": "summary_text", "text": said}
        item["summary"].append(part)
        done = self._item_event("reasoning_summary_text.done", **where, text=said)
        return done + self._item_event("reasoning_summary_part.done", **where, part=part)

    def _close_call(self, item: Json) -> bytes:
        if item["type"] == "function_call":
            out = b"" if self._pieces else self._delta("function_call_arguments", "{}")
            item["arguments"] = "".join(self._pieces)
            return out + self._item_event(
                "function_call_arguments.done", arguments=item["arguments"], name=item.get("name")
            )
        written = "".join(self._pieces)
        if item["type"] in client_tools.CALL_TYPES:
            item |= client_tools.call_fields(item["type"], written)
            return b""
        if item["type"] == "tool_search_call":
            item["arguments"] = arguments_object(ToolCall("", "", written))
            return b""
        item["input"] = str(arguments_object(ToolCall("", "", written)).get("input", written))
        out = self._delta("custom_tool_call_input", item["input"])
        return out + self._item_event("custom_tool_call_input.done", input=item["input"])

    def _part_position(self) -> Json:
        return {"content_index" if self._output[-1]["type"] == "message" else "summary_index": self._part_index}

    def _delta(self, name: str, piece: str, **fields: Any) -> bytes:
        self._pieces.append(piece)
        return self._item_event(f"{name}.delta", delta=piece, **fields)

    def _item_event(self, kind: str, /, **fields: Any) -> bytes:
        return self._event(kind, item_id=self._output[-1]["id"], output_index=len(self._output) - 1, **fields)

    def _event(self, kind: str, /, **fields: Any) -> bytes:
        self._sequence += 1
        return named_event({"type": f"response.{kind}", "sequence_number": self._sequence - 1, **fields})


def _parts_key(item: Json) -> str:
    return "summary" if item["type"] == "reasoning" else "content"


def _status(finish: Finish) -> str:
    return "incomplete" if finish in _INCOMPLETE else "completed"


def _text_part(said: str) -> Json:
    return {"type": "output_text", "text": said, "annotations": [], "logprobs": []}
