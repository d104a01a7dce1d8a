"""Keeps turns without making a request wait, and finds them again for one that needs them."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence

from gateway.clock import Clock, wait_at_most
from gateway.events import DurableStoreChanged, Emit
from gateway.history.store import NAME_LENGTH, OVERHEAD_BYTES, Bounds, HistoryStore, Record
from gateway.state.store import StoreError
from providers.wire import MALFORMED_ERRORS

GATHER_SECONDS = 0.05  # turns that end within this time share one write, unless somebody reads
RETRY_SECONDS = 1.0
SWEEP_SECONDS = 60.0
WAIT_SECONDS = 2.0
MAX_PENDING_BYTES = 2**26
BATCH_BYTES = 2**20  # others wait while a store writes

Seal = Callable[[], list[Record]]


class Archive:
    """A write that fails is tried again. While MAX_PENDING_BYTES are waiting, further turns are not kept."""

    def __init__(self, store: HistoryStore, emit: Emit, clock: Clock) -> None:
        self.bounds = Bounds(0, 0)
        self._store = store
        self._emit = emit
        self._clock = clock
        self._unsealed: list[Seal] = []
        self._unsaved: list[Record] = []
        self._used: set[str] = set()
        self._pending_bytes = 0
        self._has_news = asyncio.Event()
        self._is_wanted = asyncio.Event()
        self._is_failing = False
        self._is_stopping = False

    @property
    def is_on(self) -> bool:
        return all(self.bounds)

    def start(self) -> None:
        self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        self._is_stopping = True
        self._has_news.set()
        await asyncio.wait([self._task], timeout=WAIT_SECONDS)

    def keep(self, seal: Seal, size: int) -> None:
        """`seal` runs later, in a thread. Until then it holds `size` bytes."""
        if self._has_room(size + OVERHEAD_BYTES):
            self._unsealed.append(seal)

    def renew(self, names: Sequence[str]) -> None:
        """A conversation that lives on the gateway's copy must not lose its oldest turn while it goes on."""
        if self._has_room(len(names) * NAME_LENGTH):
            self._used.update(names)

    async def erase(self, erasures: list[Record]) -> None:
        try:
            await self._store.write(erasures, (), self.bounds, self._clock.wall())
        except StoreError:
            self.keep(lambda: erasures, len(erasures) * OVERHEAD_BYTES)
            raise

    async def read(self, names: Sequence[str], most_bytes: int) -> dict[str, bytes]:
        if self._unsealed:
            self._is_wanted.set()
        since = self._clock.wall() - self.bounds.seconds
        try:
            async with asyncio.timeout(WAIT_SECONDS):
                with contextlib.suppress(StoreError):  # a connection may have gone stale
                    return await self._store.read(names, since, most_bytes)
                return await self._store.read(names, since, most_bytes)
        except TimeoutError:
            raise StoreError("the store of conversations is too slow") from None

    def _has_room(self, size: int) -> bool:
        if self._pending_bytes and self._pending_bytes + size > MAX_PENDING_BYTES:
            return False
        self._pending_bytes += size
        self._has_news.set()
        return True

    async def _run(self) -> None:
        while not self._is_stopping:
            await self._save()
            if self._is_failing and not self._is_stopping:
                await self._clock.sleep(RETRY_SECONDS)
                continue
            await wait_at_most(SWEEP_SECONDS, self._has_news)
            await wait_at_most(GATHER_SECONDS, self._is_wanted)
        if self._pending_bytes:
            await self._save()
        await self._store.close()

    async def _save(self) -> None:
        self._has_news.clear()
        self._is_wanted.clear()
        seals, used, size = self._unsealed, self._used, self._pending_bytes
        self._unsealed, self._used = [], set()
        if seals:
            self._unsaved += await asyncio.to_thread(_sealed, seals, self.bounds)
        try:
            for batch in _batches(self._unsaved):
                await self._store.write(batch, list(used), self.bounds, self._clock.wall())
                del self._unsaved[: len(batch)]
                used = set()
        except StoreError as error:
            self._used |= used
            if self._unsaved:
                self._report(str(error))
        else:
            self._pending_bytes -= size
            self._report(None)

    def _report(self, failure: str | None) -> None:
        if self._is_failing != bool(failure):
            self._is_failing = bool(failure)
            self._emit(DurableStoreChanged(up=not failure, reason=failure and f"conversations: {failure}"))


def _batches(records: list[Record]) -> list[list[Record]]:
    """At least one, since a write with no records still removes the old ones."""
    batches: list[list[Record]] = [[]]
    size = 0
    for record in records:
        size += len(record.value) + OVERHEAD_BYTES
        if size > BATCH_BYTES and batches[-1]:
            batches.append([])
            size = len(record.value)
        batches[-1].append(record)
    return batches


def _sealed(seals: list[Seal], bounds: Bounds) -> list[Record]:
    """A record that would push out most of the others is left out."""
    records = []
    for seal in seals:
        with contextlib.suppress(*MALFORMED_ERRORS):  # a provider's reply of an odd shape
            records += [record for record in seal() if len(record.value) <= bounds.bytes / 2]
    return records
