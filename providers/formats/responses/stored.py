"""Responses that a provider stores: where a request that names one must go, and whose it is."""

import re
from collections.abc import Callable, Mapping
from urllib.parse import quote

from providers.draft import Draft
from providers.errors import BadRequestException, GatewayError, UntranslatableException
from providers.formats.endpoint import ClientRequest, Endpoint, Pin, Plan, Upstream
from providers.formats.responses import reply
from providers.formats.responses.fitting import OWN_ID_MARK
from providers.formats.responses.ids import CURRENT_PREFIX, NOT_STORED, PREFIX, ResponseIds, digest_of_account
from providers.formats.responses.retag import Retagger
from providers.formats.writer import WallClock
from providers.http.transport import Reply
from providers.neutral.signed_reasoning import ANOTHER_CLIENT, SPLICED
from providers.neutral.types import Inspected
from providers.wire import dumps, split_fields

PATH = re.compile(r"/v1/responses/([\w-]{1,2048})(/cancel|/input_items)?", re.ASCII)
METHODS = {None: ("GET", "DELETE"), "/cancel": ("POST",), "/input_items": ("GET",)}  # by what follows the id

_RESPONSE = "The response that this request names"
_PATH_SEGMENT = re.compile(r"[\w=:-][\w=:.-]*", re.ASCII)

IssuerOf = Callable[[str], str | None]


class StoredNowhereException(BadRequestException):
    """No one provider has all that a request names. The gateway's own copy may."""


class NamedResponse:
    """A response id that a client sent. Another client's is refused here, before any provider is called."""

    def __init__(self, response_id: str, ids: ResponseIds, param: str | None) -> None:
        self._id = response_id
        self._param = param
        self._location = ids.read(response_id)
        self._is_gateways_own = response_id.startswith(f"resp{OWN_ID_MARK}")
        is_outside_id = not response_id.startswith(PREFIX) and ids.takes_outside_ids
        if not (self._location or self._is_gateways_own or is_outside_id):
            raise not_found(_RESPONSE, param)
        self.own_id = self._location.own_id if self._location else response_id
        self.as_sent = {self.own_id: response_id} if self._location else {}

    def pin(self, issuer_of: IssuerOf) -> Pin:
        is_not_stored = self._location is not None and self._location.key_digest == NOT_STORED
        if self._is_gateways_own or is_not_stored or issuer_of(self._id) == SPLICED:
            raise never_stored(_RESPONSE, self._param)
        # Anyone can write the older forms round a provider's id, so what is remembered of that id counts too.
        if not self._id.startswith(CURRENT_PREFIX) and issuer_of(self.own_id) == ANOTHER_CLIENT:
            raise not_found(_RESPONSE, self._param)
        if self._location is None:  # it did not pass through the gateway
            return Pin(_RESPONSE)
        return Pin(_RESPONSE, self._location.provider, self._location.key_digest)

    def hide_in(self, error: GatewayError) -> None:
        """A provider's error can quote its own id."""
        if self._location:
            error.said = re.sub(rf"\b{re.escape(self.own_id)}\b", lambda _: self._id, error.said)


def retagger(
    ids: ResponseIds, upstream: Upstream, named: NamedResponse | None, previous: str | None = None
) -> Retagger:
    as_sent = named.as_sent if named else {}
    return Retagger(ids, upstream.destination.provider.name, digest_of_account(upstream.account), as_sent, previous)


def not_found(what: str, param: str | None) -> BadRequestException:
    message = f"{what} was not found: its id is damaged, or is not one that the gateway gave to this client."
    return _unavailable(BadRequestException, message, param)


def never_stored(what: str, param: str | None) -> BadRequestException:
    message = (
        f"{what} is not stored whole at any one provider, and the gateway's copy of the conversation has expired,"
        " was deleted or was never kept. Send the whole history as input."
    )
    return _unavailable(StoredNowhereException, message, param)


def _unavailable(kind: type[BadRequestException], message: str, param: str | None) -> BadRequestException:
    return kind(message, http_status=400 if param else 404, code="previous_response_not_found", param=param)


def final_response(ending: bytes) -> bytes | None:
    """The response in the last event of a stream that the gateway sent, if the stream was whole."""
    start = max(ending.rfind(b"event: response.%b\ndata: " % status) for status in (b"completed", b"incomplete"))
    if start < 0:
        return None
    data = ending[start:].partition(b"data: ")[2].partition(b"\n")[0]
    return bytes(split_fields(data)["response"])


class StoredResponseEndpoint(Endpoint):
    """Fetches, lists, cancels or deletes one stored response."""

    runs_model = False

    def __init__(self, method: str, response_id: str, action: str, query: str, ids: ResponseIds) -> None:
        super().__init__("responses/{id}")
        self.method = method
        self.response_id = response_id
        self.action = action
        self._ids = ids
        self._named = NamedResponse(response_id, ids, None)
        self.own_id = self._named.own_id
        if not _PATH_SEGMENT.fullmatch(self._named.own_id):  # a client can make an id that holds anything
            raise not_found(_RESPONSE, None)
        query = "&".join(self._with_own_id(pair) for pair in query.split("&"))
        self._path = f"responses/{self._named.own_id}{action}{'?' if query else ''}{query}"
        self.streams = "stream=true" in query.split("&")

    def _with_own_id(self, pair: str) -> str:
        """A page of input items begins after an item's id."""
        name, _, value = pair.partition("=")
        location = self._ids.read_item(value)
        return f"{name}={quote(location.own_id, safe='')}" if location else pair

    def read(self, body: bytes, headers: Mapping[str, str], wall_clock: WallClock) -> ClientRequest:
        return ClientRequest(
            {}, model="", stream=self.streams, headers=headers, received=wall_clock(), wall_clock=wall_clock
        )

    def pin(self, request: ClientRequest, issuer_of: IssuerOf) -> Pin:
        return self._named.pin(issuer_of)

    def reread(self, error: GatewayError) -> GatewayError:
        self._named.hide_in(error)
        if error.provider_status == 404:
            return BadRequestException(error.reason, said=error.said, provider_status=404, http_status=404)
        return super().reread(error)

    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan:
        retag = retagger(self._ids, upstream, self._named)
        if "responses" not in upstream.destination.wire_formats:
            raise UntranslatableException("this provider stores no responses")

        def inspect(got: Reply) -> Inspected:
            return Inspected(dumps(retag.reply(split_fields(got.body))) if got.body else b"")

        body = b"{}" if self.method == "POST" else b""
        call = upstream.destination.call(self._path, body, headers={}, method=self.method)
        if not body:
            del call.headers["content-type"]  # some servers would parse the missing JSON
        return Plan(
            call=call,
            draft=Draft(upstream.destination, {}),
            inspect=inspect,
            reader=lambda _: reply.ResponsesReader(retag),
        )
