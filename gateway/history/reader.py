"""Finds the past that one client's request names."""

from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any

from gateway.clock import Clock
from gateway.history.archive import WAIT_SECONDS, Archive
from gateway.history.records import Kind, Turn, Vault
from providers.errors import BadRequestException
from providers.formats.responses import written_out
from providers.formats.responses.written_out import Names, Past
from providers.wire import loads

SHORT_WAIT_SECONDS = 0.25
FIRST_PAUSE_SECONDS = 0.005
MAX_NAMES = 20_000  # a shared store does nothing else while it looks them up

# Given a size in bytes, it runs the work where that much holds up nobody else.
Run = Callable[[int, Callable[[], Any]], Awaitable[Any]]


class Reader:
    """A turn is written just after its reply, perhaps by another process. So what is missing is asked for again."""

    def __init__(self, archive: Archive, vault: Vault, clock: Clock, run: Run, most_bytes: int) -> None:
        self._archive = archive
        self._vault = vault
        self._clock = clock
        self._run = run
        self._most_bytes = most_bytes
        self._found: dict[str, bytes] = {}
        self.size = 0  # of all that has been read

    async def turn(self, response_id: str, patience: float) -> Turn | None:
        await self._fetch("turn", [response_id], patience)
        turn: Turn | None = await self._run(self.size, partial(self._vault.open_turn, response_id, self._found))
        return turn

    async def past(self, names: Names) -> Past:
        """As much as there is. What is missing stays named, so that nobody takes a part for the whole."""
        past = Past(previous=names.previous)
        patience, asked_for = WAIT_SECONDS, None
        while past.previous and past.previous != asked_for:
            asked_for = past.previous
            await self._fetch("turn", [asked_for], patience)
            past = await self._run(self.size, partial(self._chain, names.previous))
            patience = SHORT_WAIT_SECONDS
        item_ids = [*written_out.references_in(past.items), *names.items]
        if len(item_ids) > MAX_NAMES:
            raise BadRequestException(
                f"More than {MAX_NAMES:,} items cannot be written out", code="request_too_complex"
            )
        await self._fetch("item", names.items[-1:], WAIT_SECONDS)
        await self._fetch("item", item_ids, SHORT_WAIT_SECONDS)
        past.referenced = await self._run(self.size, partial(self._items, item_ids))
        self._archive.renew(list(self._found))
        return past

    def _chain(self, previous: str | None) -> Past:
        turns: dict[str, Turn] = {}
        while previous and previous not in turns:
            turn = self._vault.open_turn(previous, self._found)
            if turn is None or not turn.is_finished:
                break
            turns[previous] = turn
            previous = turn.previous
        items = [item for turn in reversed(turns.values()) for item in written_out.items_of(turn.input, turn.output)]
        return Past(previous=previous, items=items)

    def _items(self, item_ids: list[str]) -> dict[str, Any]:
        opened = {item_id: self._vault.open("item", item_id, self._found) or b"" for item_id in set(item_ids)}
        self.size = max(self.size, sum(len(opened[item_id]) for item_id in item_ids))  # one can be named many times
        self._check_size()
        return {item_id: loads(item) for item_id, item in opened.items() if item}

    async def _fetch(self, kind: Kind, given_ids: Sequence[str], patience: float) -> None:
        names: set[str] = await self._run(
            100 * len(given_ids), lambda: {self._vault.name(kind, given_id) for given_id in given_ids}
        )
        until, pause = self._clock.now() + patience, FIRST_PAUSE_SECONDS
        while missing := list(names - self._found.keys()):
            self._found |= await self._archive.read(missing, self._most_bytes - self.size)
            self.size = sum(map(len, self._found.values()))
            self._check_size()
            if names <= self._found.keys() or self._clock.now() >= until:
                return
            await self._clock.sleep(min(pause, until - self._clock.now()))
            pause *= 1.5

    def _check_size(self) -> None:
        if self.size > self._most_bytes:
            message = "The conversation that this request names is larger than max_body_mb when it is written out"
            raise BadRequestException(message, http_status=413, code="request_too_large")
