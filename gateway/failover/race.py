"""The attempts of one request that are running."""

import asyncio
from collections.abc import Coroutine
from typing import Any, Generic

from gateway.failover.alarms import SHORTEST_WAIT, Alarms, wake
from gateway.failover.attempt import Attempt, P, T


class Race(Generic[P, T]):
    def __init__(self, alarms: Alarms) -> None:
        self._alarms = alarms
        self.running: list[Attempt[P, T]] = []  # oldest first
        self._loop = asyncio.get_running_loop()
        self._waiter: asyncio.Future[None] | None = None

    def start(self, attempt: Attempt[P, T], call: Coroutine[Any, Any, T]) -> None:
        attempt.task = self._loop.create_task(call)
        attempt.task.add_done_callback(self._task_done)
        self.running.append(attempt)

    async def next_finished(self, seconds: float) -> Attempt[P, T] | None:
        """Wait at most this long for an attempt to give output or to fail."""
        if not self.running:
            await asyncio.sleep(max(seconds, SHORTEST_WAIT))  # a shared alarm would undo the jitter of such a pause
            return None
        first = self._first_finished()
        if first is None:
            self._waiter = self._loop.create_future()
            self._alarms.wake_within(self._waiter, seconds)
            await self._waiter
            first = self._first_finished()
        if first:
            self.running.remove(first)
        return first

    def is_waiting_for_another(self, failed: Attempt[P, T]) -> bool:
        """Whether the failed attempt was only a hedge, so that its failure is not the request's."""
        return any(other.number < failed.number for other in self.running)

    def take_all(self) -> list[Attempt[P, T]]:
        attempts = self.running
        self.running = []
        return attempts

    def _first_finished(self) -> Attempt[P, T] | None:
        """The oldest that has output, or else the oldest that has failed."""
        failed = None
        for attempt in self.running:
            if attempt.task.done():
                if not _has_failed(attempt):
                    return attempt
                failed = failed or attempt
        return failed

    def _task_done(self, _task: "asyncio.Task[T]") -> None:
        if self._waiter:
            wake(self._waiter)


def _has_failed(attempt: Attempt[Any, Any]) -> bool:
    return attempt.task.cancelled() or attempt.task.exception() is not None
