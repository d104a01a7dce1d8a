"""Reads generateContent replies. A plain reply has the shape of one stream event."""

from collections.abc import Iterator

from providers.errors import ContentFilterException
from providers.errors.fault import ReportedError, is_error
from providers.formats.billing import label
from providers.formats.finish import judge_ending
from providers.http.reader import Frame, SseReader
from providers.neutral.history import new_call_id
from providers.neutral.types import (
    Answer,
    Billing,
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
from providers.wire import Json, as_list, dig, dumps, loads
from providers.wire.checked import (
    checked,
    objects,
    optional,
    required,
)

_TEXT_KEYS = {"text", "thought", "thoughtSignature", "partMetadata"}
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
        self._counts: object = None
        self._searches = 0

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame:
        reply = loads(data)
        if isinstance(reply, list) and is_error(reply):  # Google wraps some errors in an array
            raise ReportedError(reply)
        return Frame(b"", self.read_reply(checked(reply, dict, "data")))

    def end(self) -> Iterator[Frame]:
        if self._reason:
            self.finish = judge_ending(self._reason, self._calls)
            self.whole = True
        return super().end()

    def read_reply(self, reply: Json) -> list[Event]:
        if is_error(reply):
            raise ReportedError(reply)
        candidates = objects(reply, "candidates")
        queries = as_list(dig(candidates[0], "groundingMetadata", "webSearchQueries")) if candidates else ()
        self._searches = len(queries) or self._searches
        self._counts = reply.get("usageMetadata") or self._counts
        if self._counts:
            self.usage = _usage(self._counts, reply.get("modelVersion"), self._searches)
        if not candidates:
            _raise_if_blocked(reply)
            return []
        candidate = candidates[0]
        self._reason = optional(candidate, "finishReason", str) or self._reason
        if self._reason:
            judge_ending(self._reason, ())  # the parts of a failed answer must not reach the client
        content = optional(candidate, "content", dict) or {}
        events = [event for part in objects(content, "parts") for event in self._part(part)]
        events += _sources(candidate)
        if self._reason and not events:
            return [Progress()]
        return events

    def _part(self, part: Json) -> list[Event]:
        signed = _signed_reasoning(part)
        call = optional(part, "functionCall", dict)
        if call:
            arguments = dumps(call.get("args") or {}).decode()
            self._calls.append(arguments)
            return [*signed, ToolCall(str(call.get("id") or new_call_id()), required(call, "name", str), arguments)]
        said = optional(part, "text", str)
        if said:
            return [Thought(said) if part.get("thought") else Text(said), *signed]
        if part.keys() <= _TEXT_KEYS or part.get("thought"):  # such as a sketch on the way to an image
            return signed
        inline = optional(part, "inlineData", dict) or {}
        mime = optional(inline, "mimeType", str) or ""
        if mime.startswith("image/"):
            return [Media("image", mime=mime, data=required(inline, "data", str)), *signed]
        return [Opaque("" if part.keys() & _HOSTED_TOOL_STEPS else "audio, video or a file"), *signed]


def _raise_if_blocked(reply: Json) -> None:
    reason = dig(reply, "promptFeedback", "blockReason")
    if reason:
        message = f"The provider blocked the prompt: {str(reason)[:40]}"
        raise ContentFilterException(message, provider_status=200, code="content_filter")


def _signed_reasoning(part: Json) -> list[Event]:
    signature = optional(part, "thoughtSignature", str)
    return [SignedReasoning("gemini", signature, {"thoughtSignature": signature})] if signature else []


def _sources(candidate: Json) -> list[Citation]:
    """The pages that ground the answer, and those that it recites."""
    grounding = optional(candidate, "groundingMetadata", dict) or {}
    pages = [page for chunk in objects(grounding, "groundingChunks") for page in chunk.values()]
    recited = optional(candidate, "citationMetadata", dict) or {}
    pages += objects(recited, "citationSources") or objects(recited, "citations")
    return [Citation(required(page, "uri", str), str(page.get("title") or "")) for page in pages if dig(page, "uri")]


def _usage(usage: object, model: object, searches: int) -> Usage:
    tier = label(dig(usage, "serviceTier") or dig(usage, "trafficType")).removeprefix("on_demand_")
    name = label(model)
    if name.startswith("gemini-2"):  # these bill a grounded prompt once, however many searches it took
        searches = min(searches, 1)
    thoughts = count(dig(usage, "thoughtsTokenCount"))
    return Usage(
        input=count(dig(usage, "promptTokenCount")) + count(dig(usage, "toolUsePromptTokenCount")),
        output=count(dig(usage, "candidatesTokenCount")) + thoughts,
        cached=count(dig(usage, "cachedContentTokenCount")),
        reasoning=thoughts,
        billing=Billing(shape="gemini", usage=usage, units={"web_searches": searches}, model=name, service_tier=tier),
    )
