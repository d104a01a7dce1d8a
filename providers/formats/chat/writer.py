"""Writes an answer as a chat completion, whole or in chunks."""

import secrets
from functools import cached_property

from providers.formats.chat.parse import uses_legacy_functions
from providers.formats.chat.stream import DONE
from providers.formats.writer import Writer
from providers.http.reader import Frame
from providers.http.sse import data_event, payload_of
from providers.neutral import signed_reasoning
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
from providers.wire import Json, dig, field, present


class ChatWriter(Writer):
    _began = False
    _calls = 0
    _details = 0
    _images = 0
    _characters = 0
    _lacks_arguments = False

    @cached_property
    def _head(self) -> Json:
        identity = f"chatcmpl-{secrets.token_hex(12)}"
        return {"id": identity, "object": "chat.completion.chunk", "created": self.created, "model": self.model}

    @cached_property
    def _is_legacy(self) -> bool:
        """The legacy shape has room for one call. The model makes any others again in its next turn."""
        return uses_legacy_functions(self.request)

    def follow(self, frame: Frame) -> None:
        self._details += sum(type(event) is SignedReasoning for event in frame.events)
        if self._began:
            return
        chunk = payload_of(frame.raw)
        if chunk.get("choices"):
            self._began = True
            self._head |= {name: chunk[name] for name in self._head if name in chunk}

    def _whole(self, answer: Answer) -> Json:
        events = answer.events
        calls = [self._call(event, event.arguments or "{}") for event in events if type(event) is ToolCall]
        said = "".join(event.text for event in events if type(event) is Text)
        content = None if calls and not said else said
        message = {"role": "assistant", "content": content, "refusal": None} | present(
            reasoning_content="".join(event.text for event in events if type(event) is Thought) or None,
            reasoning_details=[self._detail(event) for event in events if type(event) is SignedReasoning] or None,
            tool_calls=calls or None,
            images=[self._image(event) for event in events if type(event) is Media] or None,
            annotations=self._annotations(len(said)) or None,
        )
        if calls and self._is_legacy:
            del message["tool_calls"]
            message["function_call"] = calls[0]["function"]
        choice = {"index": 0, "message": message, "finish_reason": self._reason(answer.finish), "logprobs": None}
        return self._head | {"object": "chat.completion", "choices": [choice], "usage": _usage(answer.usage)}

    def _write(self, event: Event) -> bytes:
        if type(event) is Text:
            self._characters += len(event.text)
            return self._chunk({"content": event.text})
        if type(event) is Media:
            return self._chunk({"images": [self._image(event)]})
        if type(event) is Thought:
            return self._chunk({"reasoning_content": event.text})
        if type(event) is SignedReasoning:
            return self._chunk({"reasoning_details": [self._detail(event)]})
        if type(event) is ToolCall:
            before = self._close_call()
            call = {"index": self._calls} | self._call(event, event.arguments)
            self._calls += 1
            self._lacks_arguments = not event.arguments
            return before + self._call_chunk(call)
        return self._arguments(event.text) if type(event) is ToolArguments and event.text else b""

    def _end(self, finish: Finish, usage: Usage) -> bytes:
        ending = self._close_call()
        annotations = self._annotations(self._characters)
        if annotations:  # in one chunk, since SDKs cannot merge such lists
            ending += self._chunk({"annotations": annotations})
        ending += self._chunk({}, self._reason(finish))
        if dig(field(self.request, "stream_options"), "include_usage"):
            ending += data_event(self._head | {"choices": [], "usage": _usage(usage)})
        return ending + DONE

    def _reason(self, finish: Finish) -> str:
        return "function_call" if finish == "tool_calls" and self._is_legacy else finish

    def _call_chunk(self, call: Json) -> bytes:
        if not self._is_legacy:
            return self._chunk({"tool_calls": [call]})
        return self._chunk({"function_call": call["function"]}) if call["index"] == 0 else b""

    def _chunk(self, delta: Json, finish: str | None = None) -> bytes:
        opening = b""
        if not self._began:
            self._began = True
            opening = self._chunk({"role": "assistant", "content": ""})
        return opening + data_event(self._head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

    def _call(self, call: ToolCall, arguments: str) -> Json:
        return {
            "id": call.id,
            "type": "function",
            "function": {"name": call.name, "arguments": arguments},
        }

    def _arguments(self, piece: str) -> bytes:
        self._lacks_arguments = False
        return self._call_chunk({"index": self._calls - 1, "function": {"arguments": piece}})

    def _close_call(self) -> bytes:
        """Clients parse the arguments, so a call with none still needs an object."""
        return self._arguments("{}") if self._lacks_arguments else b""

    def _can_carry(self, image: Media) -> bool:
        return True

    def _image(self, image: Media) -> Json:
        """OpenAI has no field for it, so this is the one that OpenRouter's and LiteLLM's clients read."""
        self._images += 1
        return {"type": "image_url", "image_url": {"url": image.as_url()}, "index": self._images - 1}

    def _annotations(self, text_length: int) -> list[Json]:
        return [{"type": "url_citation", "url_citation": one.located(text_length)} for one in self._take_citations()]

    def _detail(self, signed: SignedReasoning) -> Json:
        self._details += 1
        return {
            "type": "reasoning.encrypted",
            "data": signed_reasoning.wrap(signed, self.issuer),
            "index": self._details - 1,
        }


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input + usage.output,
        "prompt_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": usage.cache_written},
        "completion_tokens_details": {"reasoning_tokens": usage.reasoning},
    }
