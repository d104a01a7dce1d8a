"""Responses that a provider stores. The id that the client sees names that provider, so no table has to.

Clients keep these ids, so their form is fixed: resp_gw1<provider, in base 32>_<key digest>_<the provider's own id>.
"""

import base64
import re
from collections.abc import Callable, Mapping
from functools import partial

from gateway.doors.base import ClientRequest, Door, Leg, Pin, Plan
from providers import endpoints
from providers.dialects.responses import reply
from providers.dialects.responses.quirks import OWN_ID_MARK
from providers.errors import BadRequestException, GatewayError, UntranslatableException
from providers.neutral import Inspected
from providers.provider import Call, Draft
from providers.seals import SPLICED
from providers.transport import Reply
from providers.wire import dumps, split_fields

PATH = re.compile(r"/v1/responses/([\w-]{1,512})(/cancel|/input_items)?", re.ASCII)
METHODS = {None: ("GET", "DELETE"), "/cancel": ("POST",), "/input_items": ("GET",)}  # by what follows the id

_TAGGED = re.compile(r"resp_gw1([a-z2-7]+)_([0-9a-f]{6})_(.+)")


def tagged(leg: Leg, own_id: str) -> str:
    provider = base64.b32encode(leg.destination.provider.name.encode()).decode().lower().rstrip("=")
    return f"resp_gw1{provider}_{leg.account[-6:]}_{own_id}"


def untagged(response_id: str) -> str:
    return found[3] if (found := _TAGGED.fullmatch(response_id)) else response_id


def pin_of(response_id: str, param: str | None) -> Pin:
    what = "The response that this request names"
    if response_id.startswith(f"resp{OWN_ID_MARK}"):
        raise never_stored(what, param)
    if not (found := _TAGGED.fullmatch(response_id)):
        return Pin(what)
    try:
        provider = base64.b32decode(found[1].upper() + "=" * (-len(found[1]) % 8)).decode()
    except ValueError:
        raise BadRequestException("That response id is damaged", param=param) from None
    return Pin(what, provider, found[2])


def never_stored(what: str, param: str | None) -> BadRequestException:
    message = f"{what} was finished by a provider that did not store it. Send the whole history as input."
    return BadRequestException(
        message, http_status=400 if param else 404, code="previous_response_not_found", param=param
    )


class StoredResponseDoor(Door):
    """Fetches, lists, cancels or deletes one stored response."""

    tests_health = False

    def __init__(self, method: str, response_id: str, action: str, query: str) -> None:
        super().__init__("responses/{id}")
        self.method = method
        self._id = response_id
        self.home = pin_of(response_id, None)
        self._path = f"responses/{untagged(response_id)}{action}{'?' if query else ''}{query}"
        self._streams = "stream=true" in query.split("&")

    def read(self, body: bytes, headers: Mapping[str, str], received: float) -> ClientRequest:
        return ClientRequest({}, "", self._streams, headers, received)

    def pin(self, request: ClientRequest, issuer_of: Callable[[str], str | None]) -> Pin:
        if issuer_of(self._id) == SPLICED:
            raise never_stored(self.home.what, None)
        return self.home

    def reread(self, error: GatewayError) -> GatewayError:
        if error.provider_status == 404:
            return BadRequestException(error.reason, said=error.said, provider_status=404, http_status=404)
        return super().reread(error)

    def plan(self, request: ClientRequest, leg: Leg) -> Plan:
        provider, retag = leg.destination.provider, partial(tagged, leg)
        if not provider.responses:
            raise UntranslatableException("this provider stores no responses")

        def inspect(got: Reply) -> Inspected:
            return Inspected(dumps(reply.retagged(split_fields(got.body), retag)) if got.body else b"")

        url, headers = endpoints.url(leg.destination, self._path), endpoints.base_headers(provider.type)
        body = b"{}" if self.method == "POST" else b""
        if not body:
            del headers["content-type"]  # some servers would parse the missing JSON
        call = Call(provider, url, body, headers, self.method)
        return Plan(call, Draft(leg.destination, {}), inspect, lambda _: reply.ResponsesReader(retag))
