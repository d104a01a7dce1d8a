"""Reads generateContent replies. A plain reply has the shape of one stream event."""

from collections.abc import Iterator

from providers.errors import ContentFilterException
from providers.errors.fault import ReportedError, is_error
from providers.formats.finish import judge_ending
from providers.http.reader import Frame, SseReader
from providers.neutral.history import new_call_id
from providers.neutral.types import (
    Answer,
    Citation,
    Event,
    Media,
    Opaque,
    Progress,
    SignedReasoning,
    Text,
    Thought,
    ToolCall,
    Usage,
    count,
)
from providers.wire import Json, dig, dumps, loads, text

_WORDS = {"text", "thought", "thoughtSignature", "partMetadata"}
_HOSTED_TOOL_STEPS = {"executableCode", "codeExecutionResult", "toolCall", "toolResponse"}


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
        self._calls: list[str] = []

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame:
        return Frame(b"", self.read_reply(loads(data)))

    def end(self) -> Iterator[Frame]:
        if self._reason:
            self.finish, self.whole = judge_ending(self._reason, self._calls), True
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
        if self._reason:
            judge_ending(text(self._reason), ())  # the parts of a failed answer must not reach the client
        events = [event for part in dig(candidate, "content", "parts") or () for event in self._part(part)]
        return [*events, *_sources(candidate)] or ([Progress()] if self._reason else [])

    def _part(self, part: Json) -> list[Event]:
        signature = part.get("thoughtSignature")
        signed: list[Event] = (
            [SignedReasoning("gemini", text(signature), {"thoughtSignature": signature})] if signature else []
        )
        if call := part.get("functionCall"):
            arguments = dumps(call.get("args") or {}).decode()
            self._calls.append(arguments)
            return [*signed, ToolCall(call.get("id") or new_call_id(), text(call["name"]), arguments)]
        if part.get("text"):
            return [(Thought if part.get("thought") else Text)(text(part["text"])), *signed]
        if part.keys() <= _WORDS or part.get("thought"):  # such as a sketch on the way to an image
            return signed
        mime = dig(part, "inlineData", "mimeType") or ""
        if mime.startswith("image/"):
            return [Media("image", mime, text(part["inlineData"]["data"])), *signed]
        return [Opaque("" if part.keys() & _HOSTED_TOOL_STEPS else "audio, video or a file"), *signed]


def _sources(candidate: Json) -> list[Citation]:
    """The pages that ground the answer, and those that it recites."""
    grounds = [
        page for chunk in dig(candidate, "groundingMetadata", "groundingChunks") or () for page in chunk.values()
    ]
    recited = candidate.get("citationMetadata") or {}
    pages = [*grounds, *(recited.get("citationSources") or recited.get("citations") or ())]
    return [Citation(text(page["uri"]), str(page.get("title") or "")) for page in pages if dig(page, "uri")]
