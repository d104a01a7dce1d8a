"""One Responses request and the gateway's copy of its conversation.

A request goes as it is to the provider that stores its past, and nothing is read. For any other target, or when that
provider has lost it, the past is written out. What the copy lacks stays named, and then only its provider will do.
"""

import asyncio
import re
from collections.abc import Callable
from functools import partial

from msgspec import Raw
from msgspec.structs import replace

from gateway.admission.capacity import Lease
from gateway.admission.turns import Turns
from gateway.history.archive import Archive
from gateway.history.reader import Reader
from gateway.history.records import Turn, Vault, output_by_id
from gateway.history.store import Record
from gateway.proxy.reasoning_memory import ReasoningMemory
from gateway.routes import Deployment, Route
from gateway.routing.balancer import pinned_deployments
from gateway.state.store import StoreError
from providers.errors import BadRequestException, GatewayBusyException, GatewayError, UntranslatableException
from providers.formats.endpoint import ClientRequest, Pin
from providers.formats.responses.endpoint import ResponsesEndpoint
from providers.formats.responses.stored import StoredNowhereException, final_response
from providers.formats.responses.written_out import Past, write_out
from providers.neutral.signed_reasoning import SPLICED
from providers.neutral.types import SignedReasoning
from providers.wire import MALFORMED_ERRORS, field, split_fields

_HAS_LOST_IT = re.compile(r"previous.response|item.reference|(response|item)s? .*not (be )?found", re.IGNORECASE)


class Recall:
    def __init__(
        self,
        endpoint: ResponsesEndpoint,
        request: ClientRequest,
        *,
        archive: Archive,
        vault: Vault,
        reader: Reader,
        memory: ReasoningMemory,
        lease: Lease,
        turns: Turns,
        body_bytes: int,
    ) -> None:
        self.request = request  # written out, if no one provider has all of its past
        self.pin: Pin | None = None  # set once it is known that only one provider can answer
        self.homes: list[Deployment] = []  # which are sent the request as it is
        self._endpoint = endpoint
        self._as_sent = request
        self._archive = archive
        self._vault = vault
        self._reader = reader
        self._memory = memory
        self._lease = lease
        self._turns = turns
        self._body_bytes = body_bytes
        self._past: Past | None = None
        self._able: list[Deployment] | None = None  # of those that can take it written out; None if all can
        self._is_lost_at_home = False
        self._reading = asyncio.Lock()

    @property
    def size(self) -> int:
        """Of the request, with what has been read for it."""
        return self._body_bytes + self._reader.size

    async def locate(self, route: Route) -> None:
        """Find who has the request's past. Raise if nobody has."""
        self._route = route
        try:
            pin = await self._turns.run(self.size, partial(self._pin_of, self.request))
            if pin and any(self._endpoint.names):
                self.homes = pinned_deployments(route, pin)
                self._home_pin = pin
            else:
                self.pin = pin
        except BadRequestException as error:
            if not is_at_no_provider(error):
                raise
            try:
                self.request = await self._read()
            except StoreError:
                raise store_unavailable() from None

    async def rewriter(self, deployment: Deployment) -> Callable[[ClientRequest], ClientRequest]:
        """What makes a request fit for this deployment. Raise UntranslatableException if nothing can."""
        if not self.homes or (deployment in self.homes and not self._is_lost_at_home):
            return lambda request: request
        if not await self._can_write_out_for(deployment):
            raise UntranslatableException("the gateway has no whole copy of the conversation that this request names")
        return self._written_out

    async def mends(self, deployment: Deployment, error: GatewayError, is_translated_next: bool) -> bool:
        """Whether this error shows that even the past's own provider needs it written out, and that can be done."""
        if self._is_lost_at_home or deployment not in self.homes:
            return False
        words = f"{error.code} {error.param} {error.said[:500]}"
        if is_translated_next or (isinstance(error, BadRequestException) and _HAS_LOST_IT.search(words)):
            self._is_lost_at_home = await self._can_write_out_for(deployment) and self._reader.size > 0
        return self._is_lost_at_home

    def keep(self, reply: bytes) -> None:
        """`reply` is a whole body, or the end of a stream."""
        fields = self._as_sent.fields
        if not self._endpoint.keeps(self._as_sent):
            return
        response = final_response(reply) if self._as_sent.stream else reply
        if response is None:
            return
        turn = Turn(self._endpoint.names.previous, fields.get("input", Raw(b"null")), Raw(response))
        if b'"store":false' in response:
            self._note_if_not_stored(turn)
        # The provider adds what these hold, so the gateway has seen only a part of such a conversation.
        is_whole = not (field(fields, "conversation") or field(fields, "prompt"))
        self._archive.keep(partial(_records, self._vault, turn, is_whole=is_whole), self._body_bytes + len(response))

    def _note_if_not_stored(self, turn: Turn) -> None:
        """A server that stores nothing may ignore an `item_reference`, and answer without that item."""
        try:
            ids = list(output_by_id(turn)) if field(split_fields(turn.response), "store") is False else []
        except MALFORMED_ERRORS:
            return
        self._memory.note_issuer([SignedReasoning("", one, {}) for one in ids], SPLICED)

    async def _can_write_out_for(self, deployment: Deployment) -> bool:
        async with self._reading:
            if self._past is None and self._able is None:
                try:
                    await self._read()
                    self._able = pinned_deployments(self._route, self.pin) if self.pin else None
                except (StoreError, GatewayError, *MALFORMED_ERRORS):
                    self.pin, self._able = self._home_pin, []
        return self._able is None or deployment in self._able

    async def _read(self) -> ClientRequest:
        self._past = await self._reader.past(self._endpoint.names)
        self._lease.claim(self._reader.size)
        request = await self._turns.run(self.size, partial(self._written_out, self._as_sent))
        self.pin = await self._turns.run(self.size, partial(self._pin_of, request))
        return request

    def _written_out(self, request: ClientRequest) -> ClientRequest:
        """Its effect stays that of the new turn, since the past does not act again."""
        assert self._past
        effect = self._endpoint.effect(self._as_sent)
        return replace(request, fields=write_out(request.fields, self._past), conversation=None, effect=effect)

    def _pin_of(self, request: ClientRequest) -> Pin | None:
        return self._endpoint.pin(request, self._memory.issuer_of)


def is_at_no_provider(error: BadRequestException) -> bool:
    return isinstance(error, StoredNowhereException) or error.code == "stored_state_unavailable"


def store_unavailable() -> GatewayError:
    return GatewayBusyException("Only the gateway has this conversation, and its store cannot be reached now")


def _records(vault: Vault, turn: Turn, *, is_whole: bool) -> list[Record]:
    """Some servers leave the output out of a stream's last event. Such a turn would be kept without its answer."""
    is_usable = is_whole and turn.id and (turn.output or not turn.is_finished)
    return [*vault.item_records(turn), *([vault.turn_record(turn, replaces=False)] if is_usable else [])]
