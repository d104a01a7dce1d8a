"""Images, audio, moderations and rerank, as JSON or as a multipart form, between OpenAI-compatible targets."""

import re
from collections.abc import Mapping
from email.message import Message
from functools import partial

from gateway.doors.base import ClientRequest, Door, Leg, Plan, json_call
from gateway.doors.compatible import compatible_draft
from providers import endpoints, media
from providers.errors import BadRequestException
from providers.provider import Call, Draft
from providers.wire import dumps, field

MAX_FORM_PARTS = 1000

_PART_NAME = re.compile(rb'content-disposition:[^\r\n]*?[; ]name="?([^";\r\n]*)', re.IGNORECASE)


class MediaDoor(Door):
    is_sideline = True

    def __init__(self, operation: str, *answer_fields: str, may_be_raw: bool = False, default_model: str = "") -> None:
        super().__init__(operation)
        self.default_model = default_model
        self._inspect = partial(media.inspect, answer_fields=answer_fields, may_be_raw=may_be_raw)

    def read(self, body: bytes, headers: Mapping[str, str], received: float) -> ClientRequest:
        if not headers.get("content-type", "").lower().startswith("multipart/form-data"):
            request = super().read(body, headers, received)
            request.stream |= field(request.fields, "stream_format") == "sse"
            return request
        form = _split_form(body, _boundary(headers))
        fields = {name: _value(part) if name in ("model", "stream", "n") else "" for name, part in form}
        if not (model := fields.get("model") or self.default_model):
            raise BadRequestException("'model' must be the name of a route", param="model")
        return ClientRequest(fields, model, fields.get("stream", "").lower() == "true", headers, received, form=form)

    def plan(self, request: ClientRequest, leg: Leg) -> Plan:
        draft = compatible_draft(request, leg.destination, self.operation)
        call = self._form_call(request, draft) if request.form else json_call(draft, self.operation)
        return Plan(call, draft, self._inspect, media.MediaReader)

    def _form_call(self, request: ClientRequest, draft: Draft) -> Call:
        """The client's parts pass as they came, but for the model and what the target drops or overrides."""
        destination, boundary = draft.destination, _boundary(request.headers)
        changed = {"model": destination.model, **destination.override}
        parts = [
            b'\r\nContent-Disposition: form-data; name="%b"\r\n\r\n%b'
            % (name.encode(), value.encode() if isinstance(value, str) else dumps(value))
            for name, value in changed.items()
        ]
        parts += [part for name, part in request.form if name not in changed and name not in destination.drop]
        body = b"--" + boundary + (b"\r\n--" + boundary).join([*parts, b"--\r\n"])
        headers = endpoints.base_headers(destination.provider.type) | {"content-type": request.headers["content-type"]}
        return Call(destination.provider, endpoints.url(destination, self.operation), body, headers)


def _boundary(headers: Mapping[str, str]) -> bytes:
    header = Message()
    header["content-type"] = headers["content-type"]
    if not (headers["content-type"].isascii() and (boundary := header.get_boundary())):
        raise BadRequestException("The multipart form has no boundary", code="invalid_body")
    return boundary.encode()


def _split_form(body: bytes, boundary: bytes) -> list[tuple[str, bytes]]:
    pieces = (b"\r\n" + body).split(b"\r\n--" + boundary, MAX_FORM_PARTS + 1)
    names = [_PART_NAME.search(part[:4096].partition(b"\r\n\r\n")[0]) for part in pieces[1:-1]]
    if not (names and all(names) and pieces[-1].startswith(b"--")):
        message = f"The multipart form is cut, malformed or has over {MAX_FORM_PARTS} parts"
        raise BadRequestException(message, code="invalid_body")
    return [(name[1].decode(errors="replace"), part) for name, part in zip(names, pieces[1:-1], strict=True) if name]


def _value(part: bytes) -> str:
    return part.partition(b"\r\n\r\n")[2].decode(errors="replace").strip()
