"""What every endpoint does: read a request, plan it for one destination, and format an error."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, Protocol

import msgspec
from msgspec import Struct

from providers.call import Call
from providers.destination import Destination
from providers.draft import Draft
from providers.errors import BadRequestException, GatewayError, UntranslatableException
from providers.formats.heartbeat import Heartbeat
from providers.formats.side_effects import Effect
from providers.formats.writer import WallClock, Writer
from providers.http.reader import StreamReader
from providers.http.transport import Reply
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.neutral.types import Conversation, Inspected
from providers.wire import MALFORMED_ERRORS, Json, dumps, field, whole_characters
from providers.wire.limits import MAX_FIELDS, LimitError
from providers.wire.splitting import split_request

_ERROR_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ClientRequest(Struct):
    """Never changed: each attempt is built from it afresh."""

    fields: Json  # the values are unparsed
    model: str
    stream: bool
    headers: Mapping[str, str]
    received: float  # Unix time
    wall_clock: WallClock
    is_sound: bool = False  # its history is known to need no repair
    form: Sequence[tuple[str, bytes]] = ()  # the named parts of a multipart body
    conversation: Conversation | None = None  # read once, for the first target that needs it
    effect: Effect | None = None  # also read once


class SplitBody(Struct, frozen=True):
    fields: Json  # the values are unparsed
    is_sound: bool  # its history is known to need no repair


class Upstream(Struct, frozen=True):
    """Where one attempt goes."""

    destination: Destination
    account: str
    reasoning_filter: ReasoningFilter
    keeps_history: bool = False  # the first choice judges the client's history before anything in it is repaired


class Pin(NamedTuple):
    """A request names state that one provider stores, and can go nowhere else."""

    what: str
    provider: str | None = None
    account: str | None = None


class Sent(Protocol):
    """What a client has got of its stream."""

    first_sent: bytes
    last_sent: bytes


class Batch(NamedTuple):
    """Further calls, for a provider that takes only part of the request at a time."""

    rest: list["Plan"]
    join: Callable[[list[Inspected]], Inspected]


class Plan(Struct, kw_only=True):
    """One call to a provider, and how to read its reply."""

    call: Call
    draft: Draft
    inspect: Callable[[Reply], Inspected]
    reader: Callable[[Draft], StreamReader]
    writer: Writer | None = None  # None when the provider speaks the client's format
    batch: Batch | None = None


class Endpoint(ABC):
    method = "POST"
    default_model = ""
    history_field = "input"  # the one that is usually most of the body
    can_stream = True
    keeps_vector_space = False
    is_sideline = False  # a target may well lack this endpoint and be healthy on the others
    runs_model = True  # false where no model is run, so that the outcome says little of the target
    speaks = False  # its reply is audio, which a client plays as it comes
    is_costly = False  # too dear to make twice for one request

    def __init__(self, operation: str) -> None:
        self.operation = operation

    def read(self, body: bytes, headers: Mapping[str, str], wall_clock: WallClock) -> ClientRequest:
        try:
            split = self._split_leniently(body.removeprefix(codecs.BOM_UTF8))
            if len(split.fields) > MAX_FIELDS:
                raise LimitError(f"has more than {MAX_FIELDS:,} fields")
        except LimitError as error:
            raise BadRequestException(f"The JSON body {error}", code="request_too_complex") from None
        except msgspec.ValidationError:
            raise BadRequestException("The body must be a JSON object", code="invalid_json") from None
        except MALFORMED_ERRORS as error:
            raise BadRequestException(f"The body is not valid JSON: {error}", code="invalid_json") from None
        model = field(split.fields, "model") or self.default_model
        stream = field(split.fields, "stream")
        if not (model and isinstance(model, str)):
            raise BadRequestException("'model' must be the name of a route", param="model")
        if not isinstance(stream, bool | None):
            raise BadRequestException("'stream' must be true or false", param="stream")
        if stream and not self.can_stream:
            raise BadRequestException("This endpoint does not stream", param="stream")
        return ClientRequest(
            split.fields,
            model=model,
            stream=bool(stream),
            headers=headers,
            received=wall_clock(),
            wall_clock=wall_clock,
            is_sound=split.is_sound,
        )

    def _split_leniently(self, body: bytes) -> SplitBody:
        """Half an emoji, which JavaScript can write, is replaced rather than refused."""
        try:
            return self._split(body)
        except msgspec.DecodeError:
            mended = whole_characters(body)
            if mended == body:
                raise
        return self._split(mended)

    def _split(self, body: bytes) -> SplitBody:
        return SplitBody(split_request(body, self.history_field), is_sound=False)

    def pin(self, request: ClientRequest, issuer_of: Callable[[str], str | None]) -> Pin | None:
        return None

    @abstractmethod
    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan | Inspected:
        """Return a call, or an answer that needs none. Raise UntranslatableException to have the target skipped."""

    def effect(self, request: ClientRequest) -> Effect:
        return Effect.COSTLY if self.is_costly else Effect.NONE

    def may_hedge(self, request: ClientRequest) -> bool:
        """Whether two providers may work on the request at once."""
        return self.runs_model and self.effect(request) is Effect.NONE

    def invites_silence(self, request: ClientRequest) -> bool:
        """Whether the request gives a model a reason to say nothing."""
        return True

    def finds_other_way(self, destination: Destination, error: GatewayError) -> bool:
        """Whether, after this error, a new plan for the destination would ask it in another way."""
        return False

    def reread(self, error: GatewayError) -> GatewayError:
        """What a provider's failure means at this endpoint."""
        lacks_endpoint = self.is_sideline and error.provider_status in (404, 405, 501) and not error.code
        if lacks_endpoint or not (self.runs_model or error.retry_after):
            error.scope = "request"
        return error

    def envelope(self, error: GatewayError, details: Json) -> Json:
        return openai_envelope(error, details)

    def heartbeat(self, request: ClientRequest, destinations: list[Destination]) -> Heartbeat:
        return Heartbeat()

    def error_frame(self, envelope: Json, sent: Sent) -> bytes:
        """This form makes every official SDK raise."""
        return b"event: error\ndata: %b\n\n" % dumps(envelope)


def openai_envelope(error: GatewayError, details: Json) -> Json:
    kind = _ERROR_TYPES.get(error.http_status, "invalid_request_error" if error.http_status < 500 else "server_error")
    return {"error": {"message": error.message, "type": kind, "param": error.param, "code": error.code} | details}


def own_draft(request: ClientRequest, destination: Destination) -> Draft:
    """The client's own fields, for a provider that speaks its format."""
    draft = Draft(destination, request.fields | {"model": destination.model})
    if destination.drop:
        draft.apply_drops()
    return draft


def compatible_draft(request: ClientRequest, destination: Destination, operation: str) -> Draft:
    """The client's own fields, for an operation that only OpenAI-compatible servers have."""
    if "chat" not in destination.wire_formats:
        raise UntranslatableException(f"a provider of type {destination.provider.vendor.name} has no /{operation}")
    return own_draft(request, destination)


def json_call(draft: Draft, operation: str, headers: Mapping[str, str] | None = None) -> Call:
    draft.apply_overrides(operation)
    return draft.destination.json_call(operation, draft.fields, headers or {})


def passed_headers(request: ClientRequest, *names: str) -> dict[str, str]:
    return {name: value for name in names if (value := request.headers.get(name)) and value.isascii()}
