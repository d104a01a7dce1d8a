"""Starts the next target beside one that is slow to give output. The first output wins."""

import asyncio
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, TypeVar

from gateway.events import Emit, RequestHedged
from gateway.failover.loop import Attempt, Failover
from gateway.routes import Route
from providers.errors import GatewayError, StoppedException

BUDGET_SHARE, BURST = 0.1, 5
PROBE_HEAD_START = 1.0
MAX_ROUTES = 1000

P = TypeVar("P")
T = TypeVar("T")


class Hedges:
    """What outlives a request: each route's budget, and the probes that are left to run."""

    def __init__(self) -> None:
        self.probes: set[asyncio.Task[Any]] = set()
        self._debts: dict[str, float] = {}

    def count_request(self, route: str) -> None:
        if (debt := self._debts.pop(route, 0) - BUDGET_SHARE) > 0:
            self._debts[route] = debt

    def can_afford(self, route: str) -> bool:
        return self._debts.get(route, 0) + 1 <= BURST + 1e-9 and (route in self._debts or len(self._debts) < MAX_ROUTES)

    def spend(self, route: str) -> None:
        self._debts[route] = self._debts.get(route, 0) + 1


class Hedger(Generic[P, T]):
    """Races one attempt. `discard` closes a result that came second."""

    def __init__(
        self, failover: Failover[P, T], route: Route, hedges: Hedges, emit: Emit, discard: Callable[[T], None]
    ) -> None:
        self._failover, self._route, self._hedges, self._emit, self._discard = failover, route, hedges, emit, discard
        self._running: dict[asyncio.Task[T], Attempt[P]] = {}
        self._spares: list[Attempt[P]] = []

    async def race(self, first: Attempt[P]) -> tuple[Attempt[P], T] | None:
        delay, is_probe = self._route.hedge_after, probes_a_hang(first)
        if is_probe:
            delay = min(delay or PROBE_HEAD_START, first.deployment.target.timeout / 4)
        won = None
        self._start(first)
        try:
            done, _ = await asyncio.wait(self._running, timeout=delay)
            if not done:
                self._start_spare(first)
            while self._running and not won:
                won = await self._next_result(first)
            return won
        finally:
            self._finish(first, won[0] if won else None)

    def _start(self, attempt: Attempt[P]) -> None:
        self._running[asyncio.create_task(self._failover.call(attempt))] = attempt

    def _start_spare(self, first: Attempt[P]) -> None:
        free, name = probes_a_hang(first), self._route.name  # probes are rare enough to need no budget
        if (free or self._hedges.can_afford(name)) and (spare := self._failover.spare_attempt(first.deployment.target)):
            if not free:
                self._hedges.spend(name)
            self._spares.append(spare)
            self._start(spare)

    async def _next_result(self, first: Attempt[P]) -> tuple[Attempt[P], T] | None:
        await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
        task = min((task for task in self._running if task.done()), key=lambda task: task.exception() is not None)
        attempt = self._running.pop(task)
        try:
            return attempt, task.result()
        except GatewayError as error:
            if first in self._running.values():  # a failed hedge is not the request's failure
                self._failover.set_aside(attempt, error)
                self._start_spare(first)
            else:
                self._failover.move_on(attempt, error)
                for spare in self._running.values():
                    self._failover.hop_to(spare)
            return None

    def _finish(self, first: Attempt[P], winner: Attempt[P] | None) -> None:
        for spare in self._spares:
            self._emit(
                RequestHedged(self._failover.run, first.deployment.target, spare.deployment.target, won=spare is winner)
            )
        for task, attempt in self._running.items():
            task.add_done_callback(partial(self._lost, attempt))
            if winner and probes_a_hang(attempt):
                # Closed now, it would give no verdict, and a target that is slow but well would never get back.
                self._hedges.probes.add(task)
            else:
                task.cancel()
                self._failover.end(attempt, StoppedException("the call was closed"))
                self._failover.put_back(attempt)

    def _lost(self, attempt: Attempt[P], task: "asyncio.Task[T]") -> None:
        self._hedges.probes.discard(task)
        if not task.cancelled() and task.exception() is None:
            self._discard(task.result())
            self._failover.end(attempt, StoppedException("another target answered first"))


def probes_a_hang(attempt: Attempt[Any]) -> bool:
    return attempt.probe and attempt.condition.category == "timeout"
