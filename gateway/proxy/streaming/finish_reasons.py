"""Which models' servers have been seen to send finish reasons, so that a stream of theirs without one was cut."""

import asyncio
import contextlib

from gateway.clock import Clock
from gateway.routes import digest
from gateway.state.store import DurableStore, StoreError
from gateway.state.ttl_table import TtlTable
from providers.destination import Destination

REMEMBERED_SECONDS = 30 * 86_400
RENEWED_AFTER_SECONDS = 3600
LOAD_SECONDS = 2.0

_KIND = "finish_reasons"  # in the durable store, where each value is the Unix time at which it expires


class FinishReasons:
    """Kept by address and model, so that it holds for every route, worker, version of the file and restart."""

    def __init__(self, table: TtlTable, store: DurableStore, clock: Clock) -> None:
        self._table = table
        self._store = store
        self._clock = clock
        self._saving: set[asyncio.Task[None]] = set()

    async def load(self) -> None:
        """Without the store, each server is learned again from its first whole stream."""
        with contextlib.suppress(StoreError, TimeoutError):
            for key, expiry in (await asyncio.wait_for(self._store.read_all(_KIND), LOAD_SECONDS)).items():
                self._table.apply(key, "", float(expiry) - self._clock.wall(), self._clock.now(), "later")

    def are_sent_by(self, destination: Destination) -> bool:
        return self._table.get(_key(destination), self._clock.now()) is not None

    def note_sent_by(self, destination: Destination) -> None:
        if destination.server.sends_finish_reason is not None:
            return
        key, now = _key(destination), self._clock.now()
        known = self._table.get(key, now)
        if not known or known.until - now < REMEMBERED_SECONDS - RENEWED_AFTER_SECONDS:
            self._table.post(key, "", REMEMBERED_SECONDS, now)
            task = asyncio.create_task(self._save(key))
            self._saving.add(task)
            task.add_done_callback(self._saving.discard)

    async def _save(self, key: str) -> None:
        with contextlib.suppress(StoreError):  # the next renewal tries again
            await self._store.put(_KIND, key, str(self._clock.wall() + REMEMBERED_SECONDS))


def _key(destination: Destination) -> str:
    return digest(ascii((destination.provider.base_url, destination.model)), 24)
