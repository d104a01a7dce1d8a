"""A random secret that all who share a durable store agree on. Requests never wait for it."""

import asyncio
import contextlib
import secrets

from gateway.events import DurableStoreChanged, Emit
from gateway.state.store import DurableStore, StoreError

CHECK_SECONDS = 30.0
RETRY_SECONDS = 1.0
WAIT_SECONDS = 2.0


class GeneratedSecret:
    """It is checked now and then, so that a store that has lost it gets it back from a running process."""

    def __init__(self, name: str, store: DurableStore, emit: Emit) -> None:
        self.known: tuple[str, ...] = ()  # the store's, then any that it held before; none until it has answered
        self._name = name
        self._store = store
        self._emit = emit
        self._is_failing = False
        self._stopping = asyncio.Event()

    async def start(self) -> None:
        """Give the store a moment, so that the first request after a restart finds the secret."""
        first = asyncio.create_task(self.sync())
        self._task = asyncio.create_task(self._run(first))
        await asyncio.wait([first], timeout=WAIT_SECONDS)

    async def stop(self) -> None:
        self._stopping.set()
        await asyncio.wait([self._task], timeout=WAIT_SECONDS)

    async def sync(self) -> None:
        # A stale connection, or two workers that make the file at once, is no cause for an alert.
        failure = await self._try_exchange() and await self._try_exchange()
        if self._is_failing != bool(failure):
            self._is_failing = bool(failure)
            self._emit(DurableStoreChanged(up=not failure, reason=failure))

    async def _run(self, first: "asyncio.Task[None]") -> None:
        await first
        while not self._stopping.is_set():
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), RETRY_SECONDS if self._is_failing else CHECK_SECONDS)
                break
            await self.sync()
        await self._store.close()

    async def _try_exchange(self) -> str | None:
        """Return why it failed, if it did."""
        offered = self.known[0] if self.known else secrets.token_urlsafe(32)
        try:
            stored = await self._store.set_default("secret", self._name, offered)
        except StoreError as error:
            await self._store.close()
            return str(error)
        self.known = tuple(dict.fromkeys((stored, *self.known)))
        return None
