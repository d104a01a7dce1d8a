"""Responses and items that a provider stores: where a request that names one must go, and whose it is."""

import re
from collections.abc import Callable, Mapping
from typing import Any

import msgspec

from providers.draft import Draft
from providers.errors import BadRequestException, GatewayError, UntranslatableException
from providers.formats.endpoint import ClientRequest, Endpoint, Pin, Plan, Upstream
from providers.formats.responses import reply
from providers.formats.responses.fitting import OWN_ID_MARK
from providers.formats.responses.ids import PREFIX, Location, ResponseIds
from providers.formats.writer import WallClock
from providers.http.transport import Reply
from providers.neutral.signed_reasoning import ANOTHER_CLIENT, SPLICED
from providers.neutral.types import Inspected
from providers.wire import MALFORMED_ERRORS, Json, dumps, split_fields

PATH = re.compile(r"/v1/responses/([\w-]{1,2048})(/cancel|/input_items)?", re.ASCII)
METHODS = {None: ("GET", "DELETE"), "/cancel": ("POST",), "/input_items": ("GET",)}  # by what follows the id

_RESPONSE = "The response that this request names"
_ITEM = "An input item that this request names"
_PATH_SEGMENT = re.compile(r"[\w=:-][\w=:.-]*", re.ASCII)

IssuerOf = Callable[[str], str | None]


class _Item(msgspec.Struct):
    """The fields that tell whether an input item points at stored state. Any value may stand in them."""

    type: Any = None
    id: Any = None
    role: Any = None
    call_id: Any = None
    encrypted_content: Any = None


_outline = msgspec.json.Decoder(list[_Item]).decode


class NamedResponse:
    """A response id that a client sent. Another client's is refused here, before any provider is called."""

    def __init__(self, response_id: str, ids: ResponseIds, param: str | None) -> None:
        self._id = response_id
        self._param = param
        self._location = ids.read(response_id)
        if response_id.startswith(f"resp{OWN_ID_MARK}"):
            raise never_stored(_RESPONSE, param)
        if response_id.startswith(PREFIX) and self._location is None:
            raise not_found(_RESPONSE, param)
        self.own_id = self._location.own_id if self._location else response_id

    def pin(self, issuer_of: IssuerOf) -> Pin:
        if issuer_of(self._id) == SPLICED:
            raise never_stored(_RESPONSE, self._param)
        if self._location is None:  # it did not pass through the gateway
            return Pin(_RESPONSE)
        return Pin(_RESPONSE, self._location.provider, self._location.key_digest)

    def as_sent(self, own_id: str) -> str | None:
        return self._id if self._location and own_id == self.own_id else None


def retagger(ids: ResponseIds, upstream: Upstream, named: NamedResponse | None) -> reply.Retag:
    """From a provider's ids to the client's. The one that the request names comes back as it was sent."""

    def retag(own_id: str) -> str:
        as_sent = named.as_sent(own_id) if named else None
        return as_sent or ids.write(Location(upstream.destination.provider.name, upstream.account[-6:], own_id))

    return retag


def pin_of_items(fields: Json, issuer_of: IssuerOf) -> Pin | None:
    """Every item is looked at, since any of them may be another client's. The first reference decides the provider."""
    given = fields.get("input")
    if not isinstance(given, msgspec.Raw):
        return None
    try:
        items = _outline(given)
    except MALFORMED_ERRORS:
        return None
    pin = None
    for item in items:
        is_reference = item.type in ("item_reference", "compaction") or (item.id and not (item.type or item.role))
        is_whole = item.role or item.call_id or item.encrypted_content
        if is_whole and not is_reference:
            continue
        issuer = issuer_of(str(item.encrypted_content or item.id or ""))
        if ANOTHER_CLIENT in (issuer, issuer_of(str(item.id))):
            raise not_found(_ITEM, "input")
        if is_reference:
            if issuer == SPLICED or OWN_ID_MARK in str(item.id):
                raise never_stored(_ITEM, "input")
            pin = pin or Pin(_ITEM, issuer)
    return pin


def not_found(what: str, param: str | None) -> BadRequestException:
    return _unavailable(f"{what} was not found: its id is damaged, or was given to another client.", param)


def never_stored(what: str, param: str | None) -> BadRequestException:
    message = f"{what} was finished by a provider that did not store it. Send the whole history as input."
    return _unavailable(message, param)


def _unavailable(message: str, param: str | None) -> BadRequestException:
    return BadRequestException(
        message, http_status=400 if param else 404, code="previous_response_not_found", param=param
    )


class StoredResponseEndpoint(Endpoint):
    """Fetches, lists, cancels or deletes one stored response."""

    tests_health = False

    def __init__(self, method: str, response_id: str, action: str, query: str, ids: ResponseIds) -> None:
        super().__init__("responses/{id}")
        self.method = method
        self._ids = ids
        self._named = NamedResponse(response_id, ids, None)
        if not _PATH_SEGMENT.fullmatch(self._named.own_id):  # a client can make an id that holds anything
            raise not_found(_RESPONSE, None)
        self._path = f"responses/{self._named.own_id}{action}{'?' if query else ''}{query}"
        self._streams = "stream=true" in query.split("&")

    def read(self, body: bytes, headers: Mapping[str, str], wall_clock: WallClock) -> ClientRequest:
        return ClientRequest(
            {}, model="", stream=self._streams, headers=headers, received=wall_clock(), wall_clock=wall_clock
        )

    def pin(self, request: ClientRequest, issuer_of: IssuerOf) -> Pin:
        return self._named.pin(issuer_of)

    def reread(self, error: GatewayError) -> GatewayError:
        if error.provider_status == 404:
            return BadRequestException(error.reason, said=error.said, provider_status=404, http_status=404)
        return super().reread(error)

    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan:
        retag = retagger(self._ids, upstream, self._named)
        if "responses" not in upstream.destination.wire_formats:
            raise UntranslatableException("this provider stores no responses")

        def inspect(got: Reply) -> Inspected:
            return Inspected(dumps(reply.retagged(split_fields(got.body), retag)) if got.body else b"")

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
