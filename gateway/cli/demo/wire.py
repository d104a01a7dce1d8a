"""What the simulated providers put on the wire.

Written apart from `providers`, so that the demo shows the gateway reading replies it did not write.
"""

import json
import re
import time
from collections.abc import Iterator
from typing import Any, Protocol

Json = dict[str, Any]
PROMPT_TOKENS = 8


class WireFormat(Protocol):
    base_path: str
    chat_path: str

    def answer(self, model: str, text: str) -> Json: ...
    def frames(self, model: str, text: str) -> Iterator[str]: ...
    def error(self, kind: str, message: str, param: str | None) -> Json: ...


class OpenAI:
    base_path = "/v1"
    chat_path = "/chat/completions"

    def answer(self, model: str, text: str) -> Json:
        message = {"role": "assistant", "content": text}
        reply = self._reply("chat.completion", model, message=message, finish_reason="stop")
        return reply | {"usage": self._usage(text)}

    def frames(self, model: str, text: str) -> Iterator[str]:
        def chunk(delta: Json, finish_reason: str | None = None) -> Json:
            return self._reply("chat.completion.chunk", model, delta=delta, finish_reason=finish_reason)

        yield _data(chunk({"role": "assistant", "content": ""}))
        for word in _words(text):
            yield _data(chunk({"content": word}))
        yield _data(chunk({}, "stop") | {"usage": self._usage(text)})
        yield "data: [DONE]\n\n"

    def error(self, kind: str, message: str, param: str | None) -> Json:
        return {"error": {"message": message, "type": kind, "param": param, "code": None}}

    def _reply(self, kind: str, model: str, **choice: object) -> Json:
        head = {"id": "chatcmpl-demo", "object": kind, "created": int(time.time()), "model": model}
        return {**head, "choices": [{"index": 0, **choice}]}

    def _usage(self, text: str) -> Json:
        output = len(_words(text))
        return {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": output, "total_tokens": PROMPT_TOKENS + output}


class Anthropic:
    base_path = ""
    chat_path = "/v1/messages"

    def answer(self, model: str, text: str) -> Json:
        return {
            "id": "msg_demo",
            "type": "message",
            "role": "assistant",
            "model": model,
            "content": [{"type": "text", "text": text}],
            "stop_reason": "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": PROMPT_TOKENS, "output_tokens": len(_words(text))},
        }

    def frames(self, model: str, text: str) -> Iterator[str]:
        words = _words(text)
        yield _event("message_start", message=self.answer(model, "") | {"content": [], "stop_reason": None})
        yield _event("content_block_start", index=0, content_block={"type": "text", "text": ""})
        for word in words:
            yield _event("content_block_delta", index=0, delta={"type": "text_delta", "text": word})
        yield _event("content_block_stop", index=0)
        yield _event("message_delta", delta={"stop_reason": "end_turn"}, usage={"output_tokens": len(words)})
        yield _event("message_stop")

    def error(self, kind: str, message: str, param: str | None) -> Json:
        return {"type": "error", "error": {"type": kind, "message": message}}


def _words(text: str) -> list[str]:
    return re.findall(r"\s*\S+", text)


def _data(value: Json) -> str:
    return f"data: {json.dumps(value)}\n\n"


def _event(kind: str, **fields: object) -> str:
    return f"event: {kind}\n{_data({'type': kind, **fields})}"
