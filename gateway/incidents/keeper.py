"""Keeps a process's tally and the durable store in step. It runs beside the requests, which never wait for it."""

import asyncio
import logging
import math
import secrets

from gateway.clock import Clock, wait_at_most
from gateway.incidents.incident import JOIN_SECONDS, Incident, join
from gateway.incidents.parts import KIND, Part, decode_all, encode
from gateway.incidents.tally import Tally
from gateway.state.store import DurableStore, StoreError
from providers.wire import Json

SAVE_SECONDS = 0.25
READ_SECONDS = 1.0
WAIT_SECONDS = 2.0  # for the store, at the start and the stop
MAX_INCIDENTS = 500
MAX_CHARACTERS = 2_000_000
RECENT = 20

_REVISION = ("incident_revision", "latest")  # it changes with each write, so that a calm gateway reads nothing else

_logger = logging.getLogger(__name__)


class IncidentKeeper:
    def __init__(self, tally: Tally, store: DurableStore, clock: Clock) -> None:
        self._tally = tally
        self._store = store
        self._clock = clock
        self._texts: dict[str, str] = {}  # the store's parts, as last read or written
        self._parts: dict[str, Part] = {}
        self._revision: str | None = None
        self._has_unannounced_writes = False
        self._read_at = -math.inf
        self._is_failing = False
        self._tried = asyncio.Event()
        self._stopping = asyncio.Event()

    async def start(self) -> None:
        """Give the store a moment, so that the first answer after a restart can end an outage."""
        self._task = asyncio.create_task(self._run())
        await wait_at_most(WAIT_SECONDS, self._tried)

    async def stop(self) -> None:
        self._stopping.set()
        await asyncio.wait([self._task], timeout=WAIT_SECONDS)

    def recent(self) -> list[Json]:
        """The newest first, with what this process has yet to save."""
        news = [incident for incident in self._incidents() if incident.is_news]
        return [incident.describe(self._clock.wall()) for incident in news[:RECENT]]

    async def sync(self) -> None:
        self._tally.review(self._clock.wall())
        try:
            if self._clock.now() - self._read_at >= READ_SECONDS:
                self._read_at = self._clock.now()
                await self._read()
            await self._save()
        except Exception as error:  # whatever the store does, the process goes on counting
            await self._store.close()
            if self._tally.unsaved and not self._is_failing:
                self._is_failing = True
                reason = error if isinstance(error, StoreError) else type(error).__name__
                _logger.warning("incidents are kept in memory until the store works again: %s", reason)
        else:
            self._is_failing = False

    async def _run(self) -> None:
        while not self._stopping.is_set():
            await self.sync()
            self._tried.set()
            await wait_at_most(READ_SECONDS if self._is_failing else SAVE_SECONDS, self._stopping)
        self._tally.stop()
        await self.sync()
        await self._store.close()

    def _incidents(self) -> list[Incident]:
        parts = {**self._parts, **self._tally.unsaved}
        return join({name: part for name, part in parts.items() if part})

    async def _save(self) -> None:
        unsaved = self._tally.unsaved
        for name in list(unsaved):
            if name not in unsaved:  # newer ones have pushed it out meanwhile
                continue
            part = unsaved[name]
            text = part and encode(part)
            if text:
                await self._store.put(KIND, name, text)
                self._texts[name] = text
                self._parts |= decode_all({name: text})
                self._has_unannounced_writes = True
            elif name in self._texts:
                await self._remove([name])
            latest = unsaved.get(name)
            if (latest and encode(latest)) == text:  # or a request was counted meanwhile
                unsaved.pop(name, None)
        if self._has_unannounced_writes:
            await self._store.put(*_REVISION, secrets.token_hex(8))
            self._has_unannounced_writes = False

    async def _read(self) -> None:
        revision = await self._store.get(*_REVISION)
        if revision is None:  # a store that has been emptied gets back what this process remembers
            for name, text in self._texts.items():
                await self._store.set_default(KIND, name, text)
                self._has_unannounced_writes = True
        if revision == self._revision:
            return
        texts = await self._store.read_all(KIND)
        changed = {name: text for name, text in texts.items() if text != self._texts.get(name)}
        self._parts = {name: part for name, part in self._parts.items() if name in texts} | decode_all(changed)
        self._texts, self._revision = texts, revision
        incidents = self._incidents()
        self._tally.follow(incidents, self._clock.wall())
        if surplus := self._surplus(incidents):
            await self._remove(surplus)

    def _surplus(self, incidents: list[Incident]) -> list[str]:
        """Whole incidents go, the oldest first, and so does what a killed process left unconfirmed."""
        names: list[str] = []
        count = characters = 0
        for incident in incidents:
            if incident.is_news:
                count += 1
                characters += sum(len(self._texts.get(name, "")) for name in incident.parts)
                is_kept = count == 1 or (count <= MAX_INCIDENTS and characters <= MAX_CHARACTERS)
            else:
                is_kept = self._clock.wall() - incident.last_seen < JOIN_SECONDS
            if not is_kept:
                names += incident.parts
        return names

    async def _remove(self, names: list[str]) -> None:
        await self._store.remove(KIND, names)
        self._has_unannounced_writes = True
        for name in names:
            self._texts.pop(name, None)
            self._parts.pop(name, None)
