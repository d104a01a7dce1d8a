"""Images, audio, moderations and rerank, as JSON or as a multipart form, between OpenAI-compatible targets."""

import re
from collections.abc import Mapping
from email.message import Message
from functools import partial

from providers.call import Call
from providers.draft import Draft
from providers.errors import BadRequestException
from providers.formats.endpoint import ClientRequest, Endpoint, Plan, Upstream, compatible_draft, json_call
from providers.formats.media import reply
from providers.formats.writer import WallClock
from providers.wire import dumps, field

MAX_FORM_PARTS = 1000
MAX_PART_HEAD_BYTES = 4096

_NAME_PARAMETER = re.compile(rb";\s*name\s*[*=]", re.IGNORECASE)
_PART_NAME = re.compile(
    rb'\r\ncontent-disposition:[^\r\n]*?; *name=(?P<quote>"?)(?P<name>[^";\\\r\n]*)(?P=quote) *(?:;|\r\n|\Z)',
    re.IGNORECASE,
)


class MediaEndpoint(Endpoint):
    is_sideline = True

    def __init__(self, operation: str, *answer_fields: str, may_be_raw: bool = False, default_model: str = "") -> None:
        super().__init__(operation)
        self.default_model = default_model
        self.is_costly = operation.startswith(("images/", "audio/speech"))
        self.speaks = operation == "audio/speech"
        inspect = partial(reply.inspect, operation=operation, answer_fields=answer_fields, may_be_raw=may_be_raw)
        self._inspect = reply.inspect_ranking if operation == "rerank" else inspect

    def read(self, body: bytes, headers: Mapping[str, str], wall_clock: WallClock) -> ClientRequest:
        if not headers.get("content-type", "").lower().startswith("multipart/form-data"):
            request = super().read(body, headers, wall_clock)
            request.stream |= field(request.fields, "stream_format") == "sse"
            return request
        form = _split_form(body, _boundary(headers))
        fields = {name: _value(part) if name in ("model", "stream", "n") else "" for name, part in form}
        model = fields.get("model") or self.default_model
        stream = fields.get("stream", "").lower() == "true"
        if not model:
            raise BadRequestException("'model' must be the name of a route", param="model")
        return ClientRequest(
            fields, model=model, stream=stream, headers=headers, received=wall_clock(), wall_clock=wall_clock, form=form
        )

    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan:
        draft = compatible_draft(request, upstream.destination, self.operation)
        call = self._form_call(request, draft) if request.form else json_call(draft, self.operation)
        return Plan(call=call, draft=draft, inspect=self._inspect, reader=partial(reply.MediaReader, self.operation))

    def _form_call(self, request: ClientRequest, draft: Draft) -> Call:
        """The client's parts pass as they came, but for the model and what the target drops or overrides."""
        destination = draft.destination
        boundary = _boundary(request.headers)
        changed = {"model": destination.model, **destination.override}
        parts = [
            b'\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b'
            % (name.encode(), value.encode() if isinstance(value, str) else dumps(value))
            for name, value in changed.items()
        ]
        parts += [part for name, part in request.form if name not in changed and name not in destination.drop]
        body = b"--" + boundary + (b"\r\n--" + boundary).join([*parts, b"--\r\n"])
        return destination.call(self.operation, body, {"content-type": request.headers["content-type"]})


def _boundary(headers: Mapping[str, str]) -> bytes:
    header = Message()
    header["content-type"] = headers["content-type"]
    is_clear = headers["content-type"].isascii() and len(re.findall(r"(?i);\s*boundary", headers["content-type"])) == 1
    boundary = header.get_boundary() if is_clear else None
    if not boundary:
        raise BadRequestException("The multipart form has no boundary, or several", code="invalid_body")
    return boundary.encode()


def _split_form(body: bytes, boundary: bytes) -> list[tuple[str, bytes]]:
    """Parts pass as they came, so a form that another parser might read differently is refused."""
    pieces = (b"\r\n" + body).split(b"\r\n--" + boundary, MAX_FORM_PARTS + 1)
    parts = pieces[1:-1]
    hides_a_part = any(b"\n--" + boundary in part or b"\r--" + boundary in part for part in parts)
    if not parts or hides_a_part or not pieces[-1].startswith(b"--"):
        raise _malformed()
    return [(_name(part), part) for part in parts]


def _name(part: bytes) -> str:
    head, blank_line, _ = part[:MAX_PART_HEAD_BYTES].partition(b"\r\n\r\n")
    found = _PART_NAME.search(head)
    is_whole = blank_line or len(part) < MAX_PART_HEAD_BYTES
    if not (found and is_whole and len(_NAME_PARAMETER.findall(head)) == 1):
        raise _malformed()
    return found["name"].decode(errors="replace")


def _malformed() -> BadRequestException:
    message = f"The multipart form is cut, malformed or has over {MAX_FORM_PARTS} parts"
    return BadRequestException(message, code="invalid_body")


def _value(part: bytes) -> str:
    return part.partition(b"\r\n\r\n")[2].decode(errors="replace").strip()
