"""Reads generateContent replies. A plain reply has the shape of one stream event."""

from collections.abc import Iterator

from providers.errors import ContentFilterException, InvalidResponseException
from providers.fault import ReportedError, is_error
from providers.history import new_call_id
from providers.neutral import Answer, Event, Finish, Opaque, Progress, Seal, Text, Thought, ToolCall, Usage, count
from providers.reader import Frame, SseReader
from providers.wire import Json, dig, dumps, loads, text

_FILTERED = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR", "LANGUAGE")
_FAILED = (
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "UNEXPECTED_TOOL_CALL",
    "TOO_MANY_TOOL_CALLS",
    "MISSING_THOUGHT_SIGNATURE",
    "OTHER",
)


def decode(reply: Json) -> Answer:
    reader = GeminiReader()
    events = reader.read_reply(reply)
    reader.end()
    return Answer(events, reader.finish or "stop", reader.usage)


class GeminiReader(SseReader):
    """Old models put a finish reason on every event, so only the stream's end makes it final."""

    def __init__(self) -> None:
        super().__init__()
        self._reason: str | None = None
        self._called = False

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame:
        return b"", self.read_reply(loads(data))

    def end(self) -> Iterator[Frame]:
        if self._reason:
            self.finish, self.whole = self._finish(self._reason), True
        return super().end()

    def read_reply(self, reply: Json) -> list[Event]:
        if is_error(reply):
            raise ReportedError(reply)
        if usage := reply.get("usageMetadata"):
            thoughts = count(usage.get("thoughtsTokenCount"))
            sent = count(usage.get("promptTokenCount")) + count(usage.get("toolUsePromptTokenCount"))
            written = count(usage.get("candidatesTokenCount")) + thoughts
            self.usage = Usage(sent, written, count(usage.get("cachedContentTokenCount")), reasoning=thoughts)
        if not reply.get("candidates"):
            if reason := dig(reply, "promptFeedback", "blockReason"):
                said = f"The provider blocked the prompt: {str(reason)[:40]}"
                raise ContentFilterException(said, provider_status=200, code="content_filter")
            return []
        candidate = reply["candidates"][0]
        self._reason = candidate.get("finishReason") or self._reason
        if self._reason in _FAILED:
            raise InvalidResponseException(
                f"the answer ended with {self._reason}", provider_status=200, scope="request"
            )
        events = [event for part in dig(candidate, "content", "parts") or () for event in self._part(part)]
        return events or ([Progress()] if self._reason else [])

    def _part(self, part: Json) -> list[Event]:
        signature = part.get("thoughtSignature")
        seal: list[Event] = [Seal("gemini", text(signature), {"thoughtSignature": signature})] if signature else []
        if call := part.get("functionCall"):
            self._called = True
            arguments = dumps(call.get("args") or {}).decode()
            return [*seal, ToolCall(call.get("id") or new_call_id(), text(call["name"]), arguments)]
        if part.get("text"):
            return [(Thought if part.get("thought") else Text)(text(part["text"])), *seal]
        return seal if part.keys() <= {"text", "thought", "thoughtSignature"} else [Opaque(), *seal]

    def _finish(self, reason: str) -> Finish:
        if reason.removeprefix("IMAGE_") in _FILTERED:
            return "content_filter"
        return "length" if reason == "MAX_TOKENS" else "tool_calls" if self._called else "stop"
