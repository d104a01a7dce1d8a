"""Keeps one process's drains and the durable store's alike. For each name the newer order wins, in both directions.

Gossip brings an order to the other processes at once. This brings it to one that has restarted or missed it, and back
to a store that was down or has lost it.
"""

import asyncio

import msgspec

from gateway.clock import Clock
from gateway.events import DrainOverruled, Emit
from gateway.state.drains import VERSION, Drain, Drains, decode
from gateway.state.store import DurableStore, StoreError

KIND = "drains"
SYNC_SECONDS = 1.0
START_WAIT_SECONDS = 2.0


class DrainSync:
    def __init__(self, drains: Drains, store: DurableStore, emit: Emit, clock: Clock) -> None:
        self._drains = drains
        self._store = store
        self._emit = emit
        self._clock = clock
        self._turn = asyncio.Lock()
        self._overruling: list[str] = []

    async def start(self) -> None:
        """Give the store a moment, so that the first request after a restart finds the drains."""
        first = asyncio.create_task(self.sync())
        self._task = asyncio.create_task(self._run(first))
        await asyncio.wait([first], timeout=START_WAIT_SECONDS)

    def stop(self) -> None:
        self._task.cancel()

    async def sync(self) -> str | None:
        """Return why it failed, if it did."""
        async with self._turn:
            return await self._try_exchange() and await self._try_exchange()  # the connection may have been stale

    async def _run(self, first: "asyncio.Task[str | None]") -> None:
        await first
        while True:
            overruling = self._drains.overruling_routes(self._clock.now())
            if overruling and overruling != self._overruling:
                self._emit(DrainOverruled(overruling))
            self._overruling = overruling
            await asyncio.sleep(SYNC_SECONDS)
            await self.sync()

    async def _try_exchange(self) -> str | None:
        try:
            await self._exchange()
        except StoreError as error:
            await self._store.close()
            return str(error)
        return None

    async def _exchange(self) -> None:
        stored = await self._store.read_all(KIND)
        table, now, wall = self._drains.table, self._clock.now(), self._clock.wall()
        readable = {key: drain for key, value in stored.items() if (drain := _read(value))}
        for key, drain in readable.items():
            if drain.kept_until > wall:
                table.apply(key, stored[key], drain.kept_until - wall, now, "replace")
        if expired := [key for key, drain in readable.items() if drain.kept_until <= wall]:
            await self._store.remove(KIND, expired)
        for key in list(table.entries):
            entry = table.get(key, now)
            if entry and entry.value != stored.get(key):
                if key in stored and key not in readable:
                    raise StoreError(f"it holds a drain of {key} that this version cannot read; upgrade the gateway")
                await self._store.put(KIND, key, entry.value)


def _read(value: str) -> Drain | None:
    """A record of another version is left as it is."""
    try:
        drain = decode(value)
    except msgspec.DecodeError:
        return None
    return drain if drain.version == VERSION else None
