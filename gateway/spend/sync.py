"""Keeps a process's ledger and the store in step. It runs beside the requests, which never wait for it."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, Callable, Sequence
from datetime import date, timedelta

from gateway.clock import wait_at_most
from gateway.events import BudgetsInDoubt, Emit, SpendCarriedOver, SpendStoreChanged
from gateway.spend.ledger import Ledger
from gateway.spend.moves import Moves
from gateway.spend.periods import day_of, days_between
from gateway.spend.records import Record
from gateway.spend.spend_clock import SpendClock
from gateway.spend.store import SpendStore, batches, copy_to
from gateway.state.store import StoreError

SYNC_SECONDS = 0.25
RETRY_SECONDS = 1.0
START_WAIT_SECONDS = 2.0
STOP_WAIT_SECONDS = 2.0
DAYS_IN_MEMORY = 31  # besides today; no budget looks further back

_HOW_TO_CARRY = "To bring in earlier spend, run: llm-gateway spend --carry-from OLD_FOLDER_OR_PRIORITY_FILE"


class SpendSync:
    def __init__(
        self,
        ledger: Ledger,
        store: SpendStore,
        *,
        after_each: Callable[[], None],
        emit: Emit,
        clock: SpendClock,
        moves: Moves | None = None,
        has_budgets: bool = False,
    ) -> None:
        self.is_failing = False
        self._ledger = ledger
        self._store = store
        self._after_each = after_each
        self._emit = emit
        self._clock = clock
        self._moves = moves
        self._has_budgets = has_budgets
        self._has_begun = False
        self._has_read = False
        self._days_read: set[date] = set()  # those whose changes have all been heard since
        self._steps = 0  # of reading and copying
        self._tried = asyncio.Event()
        self._stopping = asyncio.Event()

    async def start(self) -> None:
        """Give the store time while it delivers, so that a restart opens no budget that is spent."""
        self._task = asyncio.create_task(self._run())
        steps = -1
        while steps != self._steps and not self._tried.is_set():
            steps = self._steps
            await wait_at_most(START_WAIT_SECONDS, self._tried)
        if self._has_budgets and not self._steps:
            self._emit(BudgetsInDoubt(f"Budgets begin from zero until {self._store.place} can be read."))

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
            await wait_at_most(RETRY_SECONDS if self.is_failing else SYNC_SECONDS, self._stopping)
        await self.sync()
        await self._store.close()

    async def _try_exchange(self) -> str | None:
        """Return why it failed, if it did."""
        try:
            await self._exchange()
        except Exception as error:  # whatever the store does, the process goes on counting
            self._days_read.clear()
            await self._store.close()
            return str(error) if isinstance(error, StoreError) else type(error).__name__
        return None

    async def _exchange(self) -> None:
        self._clock.review()
        today = day_of(self._clock.wall())
        days = days_between(today - timedelta(DAYS_IN_MEMORY), today + timedelta(1))  # another's clock may be ahead
        # A clock that jumped ahead may come back, and a record that was forgotten would then be begun a second time.
        first_kept = day_of(self._clock.steady()) - timedelta(DAYS_IN_MEMORY)
        self._ledger.turn_to(today)
        self._days_read.intersection_update(days)
        if not self._has_begun:
            await self._store.exchange([], days)
            await self._carry_over()
            self._review_start(await self._store.days(), days)
            self._has_begun = True
        if self._has_read:  # until then reading comes first, since a store that takes no writes still holds budgets
            await self._save(days)
        else:
            self._ledger.merge(await self._store.exchange([], days))
        for day in reversed(days):
            if day not in self._days_read:  # one at a time, so that requests are served in between
                self._ledger.merge_whole_day(day, await self._store.read(day))
                self._days_read.add(day)
                self._steps += 1
                if self._has_read and self._ledger.unsaved():
                    await self._save(days)
                self._ledger.tidy(first_kept)
        if not self._has_read:
            self._has_read = True
            await self._save(days)
        self._ledger.tidy(first_kept)

    async def _save(self, days: Sequence[date]) -> None:
        for batch in batches(self._ledger.unsaved()) or [[]]:
            self._ledger.merge(await self._store.exchange(batch, days))

    async def _carry_over(self) -> None:
        """The move is noted only once all is copied, so one that is cut short is made again."""
        if self._moves is None:
            return
        earlier = await asyncio.to_thread(self._moves.earlier)
        if earlier.out_of_reach:
            self._emit(BudgetsInDoubt(f"The spend in {earlier.out_of_reach} no longer counts. {_HOW_TO_CARRY}"))
        if all([await self._copy(source) for source in earlier.stores]):
            await asyncio.to_thread(self._moves.note)

    async def _copy(self, source: SpendStore) -> bool:
        """A source that cannot be read is given up. A failure of our own store is raised, and so tried again."""
        copied = 0
        async with contextlib.aclosing(_days_of(source)) as days:
            async for records in days:
                if isinstance(records, StoreError):
                    self._emit(BudgetsInDoubt(f"Earlier spend was not carried over: {records}. {_HOW_TO_CARRY}"))
                    return False
                copied += await copy_to(self._store, records)
                self._steps += 1
        if copied:
            self._emit(SpendCarriedOver(source.place, self._store.place, copied))
        return True

    def _review_start(self, stored_days: Sequence[date], days: Sequence[date]) -> None:
        last = self._clock.last_stored_day = stored_days[-1] if stored_days else None
        if not self._has_budgets or last in days:
            return
        place = self._store.place
        if last is None:
            reason = f"Budgets begin from zero, since {place} holds no spend. {_HOW_TO_CARRY}"
        elif last < days[0]:
            reason = f"Budgets begin from zero, since the last spend in {place} is of {last}. Check the clock."
        else:
            reason = f"Budgets leave out the spend that {place} holds for days to come, up to {last}. Check the clock."
        self._emit(BudgetsInDoubt(reason))


async def _days_of(source: SpendStore) -> AsyncGenerator[list[Record] | StoreError, None]:
    """Each day's records, the latest first, and then the error if there is one."""
    try:
        for day in reversed(await source.days()):
            yield await source.read(day)
    except StoreError as error:
        yield error
    finally:
        await source.close()
