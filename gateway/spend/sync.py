"""Keeps a process's ledger and the store in step. It runs beside the requests, which never wait for it."""

import asyncio
import contextlib
from collections.abc import Callable
from datetime import timedelta

from gateway.clock import Clock
from gateway.events import Emit, SpendStoreChanged
from gateway.spend.ledger import Ledger
from gateway.spend.periods import day_of, days_between
from gateway.spend.store import SpendStore
from gateway.state.store import StoreError

SYNC_SECONDS = 0.25
RETRY_SECONDS = 1.0
START_WAIT_SECONDS = 2.0
STOP_WAIT_SECONDS = 2.0
DAYS_IN_MEMORY = 31  # besides today; no budget looks further back


class SpendSync:
    def __init__(
        self, ledger: Ledger, store: SpendStore, *, after_each: Callable[[], None], emit: Emit, clock: Clock
    ) -> None:
        self.is_failing = False
        self._ledger = ledger
        self._store = store
        self._after_each = after_each
        self._emit = emit
        self._clock = clock
        self._is_caught_up = False
        self._tried = asyncio.Event()
        self._stopping = asyncio.Event()

    async def start(self) -> None:
        """Give the store a moment, so that a restart opens no budget that is spent."""
        self._task = asyncio.create_task(self._run())
        await _wait(self._tried, START_WAIT_SECONDS)

    async def stop(self) -> None:
        self._stopping.set()
        await asyncio.wait([self._task], timeout=STOP_WAIT_SECONDS)

    async def sync(self) -> None:
        failure = await self._try_exchange()
        if failure:  # a stale connection, or a store that only needs refilling, is no cause for an alert
            failure = await self._try_exchange()
        if self.is_failing != bool(failure):
            self.is_failing = bool(failure)
            self._emit(SpendStoreChanged(up=not failure, reason=failure))

    async def _run(self) -> None:
        while not self._stopping.is_set():
            await self.sync()
            self._after_each()
            self._tried.set()
            await _wait(self._stopping, RETRY_SECONDS if self.is_failing else SYNC_SECONDS)
        await self.sync()
        await self._store.close()

    async def _try_exchange(self) -> str | None:
        """Return why it failed, if it did."""
        try:
            await self._exchange()
        except Exception as error:  # whatever the store does, the process goes on counting
            self._is_caught_up = False
            await self._store.close()
            return str(error) if isinstance(error, StoreError) else type(error).__name__
        return None

    async def _exchange(self) -> None:
        today = day_of(self._clock.wall())
        days = days_between(today - timedelta(DAYS_IN_MEMORY), today + timedelta(1))  # another's clock may be ahead
        self._ledger.forget_before(days[0])
        if not self._is_caught_up:
            stored = await self._store.exchange([], days)
            self._ledger.mark_all_unsaved()
            self._ledger.merge(stored)
            self._is_caught_up = True
        self._ledger.merge(await self._store.exchange(self._ledger.unsaved(), days))


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with contextlib.suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
