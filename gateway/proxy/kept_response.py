"""Fetches, lists and deletes the gateway's copy of one response."""

import contextlib
from collections.abc import Mapping

from msgspec import Raw
from msgspec.structs import replace

from gateway.history.archive import WAIT_SECONDS, Archive
from gateway.history.reader import SHORT_WAIT_SECONDS, Reader
from gateway.history.records import Turn, Vault, output_by_id
from gateway.proxy.recall import store_unavailable
from gateway.routes import digest
from gateway.state.store import StoreError
from providers.errors import BadRequestException
from providers.formats.responses.fitting import OWN_ID_MARK
from providers.formats.responses.stored import StoredResponseEndpoint, final_response
from providers.formats.responses.summary import as_listed
from providers.formats.responses.written_out import Names, as_items, references_in, write_out
from providers.wire import Json, dumps, field

USUAL_PAGE, LARGEST_PAGE = 20, 100


class KeptResponse:
    def __init__(
        self, endpoint: StoredResponseEndpoint, query: Mapping[str, str], archive: Archive, vault: Vault, reader: Reader
    ) -> None:
        self._endpoint = endpoint
        self._id = endpoint.response_id
        self._query = query
        self._archive = archive
        self._vault = vault
        self._reader = reader

    async def answer(self) -> bytes | None:
        """For a response that no provider has. None if the gateway has no answer either."""
        try:
            if self._endpoint.method != "DELETE":
                return await self._fetch(WAIT_SECONDS)
            was_kept = await self._erase(WAIT_SECONDS)
        except StoreError:
            raise store_unavailable() from None
        return dumps({"id": self._id, "object": "response", "deleted": True}) if was_kept else None

    async def before_provider(self) -> None:
        if self._endpoint.method == "DELETE":
            with contextlib.suppress(StoreError, BadRequestException):  # the provider's is deleted all the same
                await self._erase(SHORT_WAIT_SECONDS)

    async def instead_of_provider(self) -> bytes | None:
        """Only a provider knows how far an unfinished response has come."""
        with contextlib.suppress(StoreError):
            turn = await self._reader.turn(self._id, SHORT_WAIT_SECONDS) if self._endpoint.method == "GET" else None
            return await self._fetch(0) if turn and turn.is_finished else None
        return None

    async def after_provider(self, reply: bytes) -> None:
        """The gateway first sees the output of a background response when the client fetches it."""
        response = final_response(reply) if self._endpoint.streams else reply
        if self._endpoint.action or not response or b'"background":true' not in response:
            return
        fetched = Turn(None, Raw(), Raw(response))
        if not (fetched.is_finished and fetched.id == self._id):
            return
        with contextlib.suppress(StoreError, BadRequestException):
            begun = await self._reader.turn(self._id, SHORT_WAIT_SECONDS)
            if begun and not begun.is_finished:
                turn, vault = replace(begun, response=Raw(response)), self._vault
                self._archive.keep(
                    lambda: [*vault.item_records(turn), vault.turn_record(turn, replaces=True)],
                    len(turn.input) + len(response),
                )

    async def _erase(self, patience: float) -> bool:
        """The turn is erased even if it was not found, so that a write which is still on its way cannot restore it."""
        turn = None
        try:
            turn = await self._reader.turn(self._id, patience)
        finally:
            items = [self._vault.erasure("item", item_id) for item_id in (output_by_id(turn) if turn else ())]
            await self._archive.erase([self._vault.erasure("turn", self._id), *items])
        return turn is not None

    async def _fetch(self, patience: float) -> bytes | None:
        can_answer = self._endpoint.method == "GET" and not self._endpoint.streams
        turn = await self._reader.turn(self._id, patience) if can_answer else None
        if turn is None or not self._endpoint.action:
            return bytes(turn.response) if turn else None
        fields = {"input": turn.input}
        past = await self._reader.past(Names(turn.previous, references_in(as_items(field(fields, "input")))))
        items = as_items(field(write_out(fields, past), "input"))
        return None if past.previous else dumps(self._page([item for item in items if isinstance(item, dict)]))

    def _page(self, items: list[Json]) -> Json:
        listed = [
            as_listed(item, f"msg{OWN_ID_MARK}{digest(f'{self._id} {place}', 32)}") for place, item in enumerate(items)
        ]
        if self._query.get("order") != "asc":
            listed.reverse()
        ids = [item["id"] for item in listed]
        after, limit = self._query.get("after"), self._query.get("limit", str(USUAL_PAGE))
        if after and after not in ids:
            raise BadRequestException("'after' names no input item of this response", param="after")
        if limit not in map(str, range(1, LARGEST_PAGE + 1)):
            raise BadRequestException(f"'limit' must be from 1 to {LARGEST_PAGE}", param="limit")
        start = ids.index(after) + 1 if after else 0
        page = listed[start : start + int(limit)]
        first_id, last_id = (page[0]["id"], page[-1]["id"]) if page else (None, None)
        has_more = start + len(page) < len(listed)
        return {"object": "list", "data": page, "first_id": first_id, "last_id": last_id, "has_more": has_more}
