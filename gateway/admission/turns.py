"""Shares a worker's time among its clients.

Light work runs at once, on the event loop. Heavy work runs in a thread, where the interpreter interrupts it for the
loop and for other clients' threads. A client's heavy requests go one at a time, so sending more gains it nothing.
"""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import TypeVar

from gateway.clock import Clock

HEAVY_BYTES = 2**18  # the most intricate JSON of this size takes about 70 ms to translate
BURST_SECONDS = 0.05  # of light work at a stretch, after which a client's light work counts as heavy
THREADS = 8

T = TypeVar("T")


def new_threads() -> Executor:
    """Not the loop's own pool, where name look-ups would wait behind translations."""
    return ThreadPoolExecutor(THREADS, "heavy-work")


class Turns:
    """One client's. The work that it is given may run in a thread, so it must change nothing that requests share."""

    def __init__(self, threads: Executor, clock: Clock) -> None:
        self._threads = threads
        self._now = clock.now
        self._requests = asyncio.Lock()
        self._replies = asyncio.Lock()  # a reply that waited behind requests would make its provider look slow
        self._rested_at = float("-inf")  # when the others will have had as much of the loop as this client took

    async def run(self, size: int, work: Callable[[], T], *, is_reply: bool = False) -> T:
        """`size` is that of the JSON which the work goes through."""
        began = self._now()
        if size >= HEAVY_BYTES or self._rested_at - began > BURST_SECONDS:
            return await self.run_heavy(work, is_reply=is_reply)
        try:
            return work()
        finally:
            self._rested_at = max(self._rested_at, began) + 2 * (self._now() - began)

    async def run_heavy(self, work: Callable[[], T], *, is_reply: bool = False) -> T:
        turn = self._replies if is_reply else self._requests
        await turn.acquire()
        running = asyncio.get_running_loop().run_in_executor(self._threads, work)
        running.add_done_callback(lambda _: turn.release())
        try:
            return await asyncio.shield(running)  # a thread cannot be stopped, so it keeps the turn if its client left
        finally:
            del running  # it holds the work's error, whose traceback holds this frame
