"""/v1/responses: wording an answer."""

import secrets
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import Any

from providers.formats.responses.fitting import OWN_ID_MARK
from providers.formats.responses.reply import full_name
from providers.formats.writer import Writer
from providers.http.reader import Frame
from providers.http.sse import named_event, payload_of
from providers.neutral import signed_reasoning
from providers.neutral.history import arguments_object
from providers.neutral.types import (
    Answer,
    Event,
    Finish,
    Media,
    SignedReasoning,
    Text,
    Thought,
    ToolArguments,
    ToolCall,
    Usage,
)
from providers.wire import Json, field, present

_INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
_ECHOED = ("instructions", "max_output_tokens", "metadata", "reasoning", "temperature", "text", "top_p")


def flat_tools(tools: Iterable[Json]) -> Iterator[Json]:
    for tool in tools:
        if tool["type"] == "namespace":
            yield from (member | {"namespace": tool["name"]} for member in tool["tools"])
        else:
            yield tool


def offered_tools(tools: Iterable[Json], items: str | list[Json]) -> list[Json]:
    """A request can also declare tools among its input items, as Codex does. The last of one name counts."""
    added = [] if isinstance(items, str) else [item for item in items if item.get("type") == "additional_tools"]
    every = flat_tools([*tools, *(tool for item in added for tool in item["tools"])])
    return list({full_name(tool) if "name" in tool else tool["type"]: tool for tool in every}.values())


class ResponsesWriter(Writer):
    _sequence = 0
    _open: Json | None = None  # the item being written, which is the last of `_output`
    _part_index: int | None = None  # of its open text part

    @cached_property
    def _output(self) -> list[Json]:
        return []

    @cached_property
    def _pieces(self) -> list[str]:
        return []

    @cached_property
    def _tools(self) -> dict[str, Json]:
        tools = offered_tools(field(self.request, "tools") or (), field(self.request, "input"))
        return {full_name(tool): tool for tool in tools if "name" in tool}

    @cached_property
    def _response(self) -> Json:
        return {
            "id": new_id("resp"),
            "object": "response",
            "created_at": self.created,
            "model": self.model,
            "status": "in_progress",
            "output": [],
            "error": None,
            "incomplete_details": None,
            "usage": None,
            "store": False,
            "tools": field(self.request, "tools") or [],
            "tool_choice": field(self.request, "tool_choice") or "auto",
            "parallel_tool_calls": field(self.request, "parallel_tool_calls") is not False,
        } | {name: field(self.request, name) for name in _ECHOED}

    def follow(self, frame: Frame) -> None:
        event = payload_of(frame.raw)
        kind, item = str(event.get("type")).removeprefix("response."), self._open
        self._sequence = (event.get("sequence_number") or self._sequence) + 1
        if "response" in event:
            self._response |= event["response"] | {"store": False}
            self.stored_id = self._response["id"]
        elif kind == "output_item.added":
            self._open = {
                "id": new_id("msg"),
                "summary" if event["item"]["type"] == "reasoning" else "content": [],
            } | event["item"]
            self._open.pop("encrypted_content", None)  # only a finished item's is valid
            self._output.append(self._open)
        elif item and kind == "output_item.done":
            self._output[-1], self._open, self._part_index = event["item"], None, None
            self._pieces.clear()
        elif item and kind.startswith(("content_part", "output_text") if "role" in item else "reasoning_summary"):
            parts = item["content" if "role" in item else "summary"]
            if kind.endswith("part.done"):
                parts.append(event["part"])
                self._part_index = None
                self._pieces.clear()
            elif kind.endswith(("part.added", "text.delta")):
                self._part_index = len(parts)
                self._pieces.append(event.get("delta", ""))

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
            return self._within_message() + self._delta("output_text", event.text, **self._part(), logprobs=[])
        if type(event) is Media:
            image = {"status": "completed", "result": event.data, "output_format": event.mime.removeprefix("image/")}
            return self._within("image_generation_call", "ig", **image) + self._close()
        if type(event) is Thought:
            return self._within_summary() + self._delta("reasoning_summary_text", event.text, **self._part())
        if type(event) is SignedReasoning:
            before = self._within("reasoning", "rs", summary=[])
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
        return (
            self._begin() + self._close_last(finish) + self._event(_status(finish), response=self._final(finish, usage))
        )

    def _can_carry(self, image: Media) -> bool:
        return bool(image.data)

    def _close_last(self, finish: Finish) -> bytes:
        return (self._within_message() if self._citations else b"") + self._close(_status(finish))

    def _final(self, finish: Finish, usage: Usage) -> Json:
        return self._response | {
            "status": _status(finish),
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

    def _within(self, kind: str, prefix: str, **fields: Any) -> bytes:
        """Open an item of this type, unless one is open."""
        if self._open and self._open["type"] == kind:
            return b""
        before = self._begin() + self._close()
        self._open = {"id": new_id(prefix), "type": kind, **fields}
        self._output.append(self._open)
        return before + self._event("output_item.added", output_index=len(self._output) - 1, item=self._open)

    def _within_message(self) -> bytes:
        before = self._within("message", "msg", role="assistant", status="in_progress", content=[])
        return before + self._within_part("content", "content_part", _text_part(""))

    def _within_summary(self) -> bytes:
        before = self._within("reasoning", "rs", summary=[])
        return before + self._within_part("summary", "reasoning_summary_part", {"type": "summary_text", "text": ""})

    def _within_part(self, parts: str, name: str, part: Json) -> bytes:
        if self._part_index is not None:
            return b""
        self._part_index = len(self._output[-1][parts])
        return self._item_event(f"{name}.added", **self._part(), part=part)

    def _open_call(self, call: ToolCall) -> bytes:
        tool = self._tools.get(call.name, {"type": "function", "name": call.name})
        shared = present(call_id=call.id, name=tool["name"], namespace=tool.get("namespace"), status="in_progress")
        if tool["type"] == "custom":
            return self._within("custom_tool_call", "ctc", input="", **shared)
        return self._within("function_call", "fc", arguments="", **shared)

    def _close(self, status: str = "completed") -> bytes:
        if (item := self._open) is None:
            return b""
        out = self._close_call(item) if "call_id" in item else self._close_part(item)
        if "status" in item:
            item["status"] = status
        self._open = self._part_index = None
        self._pieces.clear()
        return out + self._event("output_item.done", output_index=len(self._output) - 1, item=item)

    def _close_part(self, item: Json) -> bytes:
        if self._part_index is None:
            return b""
        said, where = "".join(self._pieces), self._part()
        if item["type"] == "message":
            item["content"].append(part := _text_part(said))
            part["annotations"] = [{"type": "url_citation"} | one.located(len(said)) for one in self._take_citations()]
            sources = b"".join(
                self._item_event("output_text.annotation.added", **where, annotation_index=index, annotation=annotation)
                for index, annotation in enumerate(part["annotations"])
            )
            done = self._item_event("output_text.done", **where, text=said, logprobs=[])
            return sources + done + self._item_event("content_part.done", **where, part=part)
        item["summary"].append(part := {"type": "summary_text", "text": said})
        done = self._item_event("reasoning_summary_text.done", **where, text=said)
        return done + self._item_event("reasoning_summary_part.done", **where, part=part)

    def _close_call(self, item: Json) -> bytes:
        if item["type"] == "function_call":
            out = b"" if self._pieces else self._delta("function_call_arguments", "{}")
            item["arguments"] = "".join(self._pieces)
            return out + self._item_event(
                "function_call_arguments.done", arguments=item["arguments"], name=item["name"]
            )
        written = "".join(self._pieces)
        item["input"] = str(arguments_object(ToolCall("", "", written)).get("input", written))
        out = self._delta("custom_tool_call_input", item["input"])
        return out + self._item_event("custom_tool_call_input.done", input=item["input"])

    def _part(self) -> Json:
        return {"content_index" if self._output[-1]["type"] == "message" else "summary_index": self._part_index}

    def _delta(self, name: str, piece: str, **fields: Any) -> bytes:
        self._pieces.append(piece)
        return self._item_event(f"{name}.delta", delta=piece, **fields)

    def _item_event(self, kind: str, /, **fields: Any) -> bytes:
        return self._event(kind, item_id=self._output[-1]["id"], output_index=len(self._output) - 1, **fields)

    def _event(self, kind: str, /, **fields: Any) -> bytes:
        self._sequence += 1
        return named_event({"type": f"response.{kind}", "sequence_number": self._sequence - 1, **fields})


def _status(finish: Finish) -> str:
    return "incomplete" if finish in _INCOMPLETE else "completed"


def _text_part(said: str) -> Json:
    return {"type": "output_text", "text": said, "annotations": [], "logprobs": []}


def new_id(prefix: str) -> str:
    return f"{prefix}{OWN_ID_MARK}{secrets.token_hex(16)}"
