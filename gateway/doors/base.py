"""What every front door does: read a request, plan it for one destination, and word an error."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import msgspec

from gateway.doors.writer import Writer
from providers import endpoints
from providers.errors import BadRequestException, GatewayError
from providers.neutral import Conversation, Inspected
from providers.provider import Call, Destination, Draft
from providers.reader import StreamReader
from providers.seals import SealFilter
from providers.transport import Reply
from providers.wire import SHAPE_ERRORS, Json, dumps, field, split_fields

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


@dataclass(slots=True)
class ClientRequest:
    """Never changed: each attempt is built from it afresh."""

    fields: Json  # the values are unparsed
    model: str
    stream: bool
    headers: Mapping[str, str]
    received: float  # Unix time
    conversation: Conversation | None = None  # read once, for the first target that needs it


@dataclass(slots=True)
class Plan:
    """One call to a provider, and how to read its reply."""

    call: Call
    draft: Draft
    inspect: Callable[[Reply], Inspected]
    reader: Callable[[Draft], StreamReader]
    writer: Writer | None = None  # None when the provider speaks the client's dialect
    seals: SealFilter | None = None


class Door(ABC):
    keeps_vector_space = False
    keep_alive = b": keep-alive\n\n"

    def __init__(self, operation: str) -> None:
        self.operation = operation

    def read(self, body: bytes, headers: Mapping[str, str], received: float) -> ClientRequest:
        try:
            if not body.isascii():
                body.decode()  # skipping over a value does not check its encoding
            fields = split_fields(body.removeprefix(b"\xef\xbb\xbf"))
            model, stream = field(fields, "model"), field(fields, "stream")
        except RecursionError:
            raise BadRequestException("The JSON body is nested too deeply", code="invalid_json") from None
        except msgspec.ValidationError:
            raise BadRequestException("The body must be a JSON object", code="invalid_json") from None
        except SHAPE_ERRORS as error:
            raise BadRequestException(f"The body is not valid JSON: {error}", code="invalid_json") from None
        if not (model and isinstance(model, str)):
            raise BadRequestException("'model' must be the name of a route", param="model")
        if not isinstance(stream, bool | None):
            raise BadRequestException("'stream' must be true or false", param="stream")
        return ClientRequest(fields, model, bool(stream), headers, received)

    @abstractmethod
    def plan(self, request: ClientRequest, destination: Destination, seals: SealFilter) -> Plan:
        """Raise UntranslatableException if the destination cannot express the request."""

    def envelope(self, error: GatewayError, details: Json) -> Json:
        return openai_envelope(error, details)

    def error_frame(self, envelope: Json, last_sent: bytes) -> bytes:
        """This form makes every official SDK raise."""
        return b"event: error\ndata: %b\n\n" % dumps(envelope)


def openai_envelope(error: GatewayError, details: Json) -> Json:
    kind = _ERROR_TYPES.get(error.http_status, "invalid_request_error" if error.http_status < 500 else "server_error")
    return {"error": {"message": error.message, "type": kind, "param": error.param, "code": error.code} | details}


def own_draft(request: ClientRequest, destination: Destination) -> Draft:
    """The client's own fields, for a provider that speaks its dialect."""
    return Draft(destination, request.fields | {"model": destination.model})


def json_call(draft: Draft, operation: str, headers: Mapping[str, str] | None = None) -> Call:
    destination = draft.destination
    draft.apply_overrides()
    every_header = endpoints.base_headers(destination.provider.type) | dict(headers or ())
    return Call(destination.provider, endpoints.url(destination, operation), dumps(draft.fields), every_header)


def passed_headers(request: ClientRequest, *names: str) -> dict[str, str]:
    return {name: value for name in names if (value := request.headers.get(name)) and value.isascii()}
