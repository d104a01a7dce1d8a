"""Wakes the requests that wait for a call. Nearly every call ends first, so waits share their timers."""

import asyncio

TICK_SECONDS = 0.05
SHORTEST_WAIT = 0.001
SHORTEST_SHARED_WAIT = 0.5


class Alarms:
    def __init__(self) -> None:
        self._by_tick: dict[int, list[asyncio.Future[None]]] = {}

    def wake_within(self, waiter: asyncio.Future[None], seconds: float) -> None:
        """A long wait can end up to a tick early, and never late."""
        loop = waiter.get_loop()
        if seconds < SHORTEST_SHARED_WAIT:
            loop.call_later(max(seconds, SHORTEST_WAIT), wake, waiter)
            return
        tick = int((loop.time() + seconds) / TICK_SECONDS)
        if tick not in self._by_tick:
            self._by_tick[tick] = []
            loop.call_at(tick * TICK_SECONDS, self._ring, tick)
        self._by_tick[tick].append(waiter)

    def _ring(self, tick: int) -> None:
        for waiter in self._by_tick.pop(tick):
            wake(waiter)


def wake(waiter: asyncio.Future[None]) -> None:
    if not waiter.done():
        waiter.set_result(None)
