"""Makes the calls of a request that a provider takes only in parts, such as many texts to embed."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from gateway.failover.call import Call
from gateway.failover.shared import FailoverState
from providers.formats.endpoint import Plan
from providers.neutral.types import Inspected

CALLS_AT_ONCE = 8


class _Part(NamedTuple):
    model: str
    position: int
    body: bytes


class BatchFetcher:
    """One request's. It keeps the parts that were answered, so a later attempt asks only for the others."""

    def __init__(self, state: FailoverState) -> None:
        self._state = state
        self._answers: dict[_Part, Inspected] = {}

    async def fetch_all(
        self, plans: list[Plan], call: Call, fetch: Callable[[Plan], Awaitable[Inspected]]
    ) -> list[Inspected]:
        target = call.deployment.target
        health = self._state.health
        parts = [_Part(target.model, position, plan.call.body) for position, plan in enumerate(plans)]
        missing = deque(part for part in parts if part not in self._answers)

        async def work_through() -> None:
            while missing:
                part = missing.popleft()
                self._answers[part] = await fetch(plans[part.position])
                if missing:
                    health.progressed(call, self._state.clock.now())

        # The attempt itself holds one of the provider's slots.
        more_slots = max(min(CALLS_AT_ONCE - 1, len(missing) - 1, health.capacity.room(target)), 0)
        health.capacity.acquire(target, more_slots)
        try:
            async with asyncio.TaskGroup() as group:
                for _ in range(1 + more_slots):
                    group.create_task(work_through())
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        finally:
            health.capacity.release(target, more_slots)
        return [self._answers[part] for part in parts]
