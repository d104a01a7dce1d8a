"""Writes an answer in the Messages format, whole or as events."""

import secrets

from providers.formats.messages.fitting import FOREIGN_CITATION
from providers.formats.writer import Writer
from providers.http.reader import Frame
from providers.http.sse import named_event, payload_of
from providers.neutral import signed_reasoning
from providers.neutral.history import arguments_object
from providers.neutral.types import (
    Answer,
    Event,
    Finish,
    SignedReasoning,
    Text,
    Thought,
    ToolArguments,
    ToolCall,
    Usage,
)
from providers.wire import Json

_STOP_REASONS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use", "content_filter": "refusal"}
_TEXT = {"type": "text", "text": ""}
_THINKING = {"type": "thinking", "thinking": "", "signature": ""}


class MessagesWriter(Writer):
    _began = False
    _index = -1
    _open: str | None = None  # the type of the open block
    _signed = False

    def follow(self, frame: Frame) -> None:
        self._began = True
        if self._open and frame.events and isinstance(frame.events[0], Text | Thought):
            return
        event = payload_of(frame.raw)
        if event.get("type") == "content_block_start":
            index = event.get("index")
            self._index = index if type(index) is int else self._index + 1
            self._open = event["content_block"]["type"]
        elif event.get("type") == "content_block_stop":
            self._open = None

    def _close_reasoning(self) -> bytes:
        return self._close() if self._open != "text" else b""

    def _whole(self, answer: Answer) -> Json:
        content: list[Json] = []
        thinking: Json | None = None
        for event in answer.events:
            if isinstance(event, Thought | SignedReasoning):
                if thinking is None:
                    thinking = _THINKING | {"signature": signed_reasoning.unsigned()}
                    content.append(thinking)
                if isinstance(event, Thought):
                    thinking["thinking"] += event.text
                else:
                    thinking["signature"] = signed_reasoning.wrap(event, self.issuer)
                    thinking = None
            elif type(event) is Text:
                content.append({"type": "text", "text": event.text})
                thinking = None
            elif type(event) is ToolCall:
                content.append(_tool_use(event) | {"input": arguments_object(event)})
                thinking = None
        citations = self._sources()
        if citations:
            if not any(block["type"] == "text" for block in content):
                content.append(dict(_TEXT))
            next(block for block in reversed(content) if block["type"] == "text")["citations"] = citations
        return self._message(content, answer.usage) | self._stop(answer.finish)

    def _write(self, event: Event) -> bytes:
        if type(event) is Text:
            return self._ensure_block(_TEXT) + self._delta("text_delta", text=event.text)
        if type(event) is Thought:
            return self._ensure_block(_THINKING) + self._delta("thinking_delta", thinking=event.text)
        if type(event) is SignedReasoning:
            return self._ensure_block(_THINKING) + self._sign(signed_reasoning.wrap(event, self.issuer)) + self._close()
        if type(event) is ToolCall:
            return self._close() + self._ensure_block(_tool_use(event)) + self._write(ToolArguments(event.arguments))
        if type(event) is ToolArguments and event.text:
            return self._delta("input_json_delta", partial_json=event.text)
        return b""

    def _end(self, finish: Finish, usage: Usage) -> bytes:
        ending = named_event({"type": "message_delta", "delta": self._stop(finish), "usage": _usage(usage)})
        opening = self._ensure_block(_TEXT) if self._citations else self._begin()
        return opening + self._close() + ending + named_event({"type": "message_stop"})

    def _stop(self, finish: Finish) -> Json:
        reason = "stop_sequence" if self.stopped_by else _STOP_REASONS[finish]
        return {"stop_reason": reason, "stop_sequence": self.stopped_by}

    def _message(self, content: list[Json], usage: Usage) -> Json:
        head = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant", "model": self.model}
        return head | {"content": content, "stop_reason": None, "stop_sequence": None, "usage": _usage(usage)}

    def _begin(self) -> bytes:
        if self._began:
            return b""
        self._began = True
        return named_event({"type": "message_start", "message": self._message([], Usage())})

    def _ensure_block(self, block: Json) -> bytes:
        """Open a block of this type, unless one is open."""
        if self._open == block["type"]:
            return b""
        before = self._begin() + self._close()
        self._index += 1
        self._open = block["type"]
        self._signed = False
        return before + named_event({"type": "content_block_start", "index": self._index, "content_block": block})

    def _close(self) -> bytes:
        if self._open is None:
            return b""
        signature = self._sign(signed_reasoning.unsigned()) if self._open == "thinking" and not self._signed else b""
        sources = self._sources() if self._open == "text" else []
        citations = b"".join(self._delta("citations_delta", citation=source) for source in sources)
        self._open = None
        return signature + citations + named_event({"type": "content_block_stop", "index": self._index})

    def _sources(self) -> list[Json]:
        return [
            FOREIGN_CITATION | {"url": citation.url, "title": citation.title, "cited_text": citation.quote}
            for citation in self._take_citations()
        ]

    def _sign(self, signature: str) -> bytes:
        self._signed = True
        return self._delta("signature_delta", signature=signature)

    def _delta(self, kind: str, **fields: object) -> bytes:
        return named_event({"type": "content_block_delta", "index": self._index, "delta": {"type": kind, **fields}})


def _tool_use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": {}}


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": max(usage.input - usage.cached - usage.cache_written, 0),
        "output_tokens": usage.output,
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.cache_written,
    }
