"""Reads the replies of the image, audio, moderation and rerank endpoints."""

from msgspec.structs import replace

from providers.draft import Draft
from providers.errors.fault import ReportedError, is_error
from providers.formats.media.usage import MAX_IMAGES, reported
from providers.http.reader import Frame, SseReader
from providers.http.transport import Reply
from providers.neutral.types import Inspected, Opaque, Usage
from providers.wire import Json, dumps, field, loads, present, split_fields
from providers.wire.checked import (
    MalformedError,
    array_of,
    checked,
    required,
)


def inspect(reply: Reply, operation: str, answer_fields: tuple[str, ...], *, may_be_raw: bool) -> Inspected:
    """A JSON reply must hold one of `answer_fields`. `may_be_raw` allows audio or plain text instead."""
    content_type = reply.content_type if reply.content_type.isascii() else ""
    if may_be_raw and "json" not in content_type and not reply.body.startswith(b'{"error"'):
        is_transcript = answer_fields and content_type.startswith("text/")  # that of silence is empty
        if "html" in content_type or not (reply.body or is_transcript):
            raise MalformedError("no answer")
        return Inspected(reply.body, content_type=content_type or "application/octet-stream")
    if may_be_raw and answer_fields and not reply.body.lstrip().startswith(b"{"):  # a transcript, mislabelled as JSON
        return Inspected(reply.body, content_type=content_type)
    fields = split_fields(reply.body)
    if field(fields, "error") or not any(name in fields and bytes(fields[name]) != b"null" for name in answer_fields):
        raise MalformedError("no answer")
    if "data" in fields and len(fields["data"]) < 16 and not field(fields, "data"):
        raise MalformedError("no images")
    return Inspected(reply.body, reported(operation, field(fields, "usage"), field(fields, "duration")))


def inspect_ranking(reply: Reply) -> Inspected:
    """SGLang and Text Embeddings Inference send a bare list, which gets the shape that the other rerankers share."""
    if not reply.body.lstrip().startswith(b"["):
        return inspect(reply, "rerank", ("results", "data"), may_be_raw=False)
    results = [_ranked(row) for row in array_of(loads(reply.body), dict, "ranking")]
    if not results:
        raise MalformedError("no ranking")
    return Inspected(dumps({"results": results}))


def _ranked(row: Json) -> Json:
    score = row.get("relevance_score", row.get("score"))
    if not isinstance(score, int | float):
        raise MalformedError("no score")
    document = row.get("document") or row.get("text")
    document = {"text": document} if isinstance(document, str) else document
    return present(index=required(row, "index", int), relevance_score=score, document=document)


class MediaReader(SseReader):
    """Partial images, audio and transcripts, whole once each thing asked for is done."""

    trailer_is_optional = True

    def __init__(self, operation: str, draft: Draft) -> None:
        super().__init__()
        self._operation = operation
        asked = str(field(draft.fields, "n"))
        self._awaited = int(asked) if asked.isdecimal() and len(asked) < 10 else 1

    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame:
        if data == b"[DONE]":
            self.finish = "stop"
            self.whole = True
            return Frame(raw, [])
        event = loads(data)
        if name == b"error" or is_error(event):
            raise ReportedError(event)
        if str(checked(event, dict, "data").get("type")).endswith((".done", ".completed")):
            self._awaited -= 1
            self._add(reported(self._operation, event.get("usage")))
            self.finish = "stop" if self._awaited <= 0 else None
        return Frame(raw, [Opaque()])

    def _add(self, usage: Usage) -> None:
        """Each image's event counts that image alone."""
        if self.usage.billing is None:
            self.usage = usage
        elif usage.billing:
            steps = (*self.usage.billing.steps, usage)[:MAX_IMAGES]
            self.usage = replace(self.usage, billing=replace(self.usage.billing, steps=steps))
