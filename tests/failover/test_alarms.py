"""Waits that share timers, on a fake clock."""

import asyncio
import contextlib

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.failover.alarms import SHORTEST_SHARED_WAIT, SHORTEST_WAIT, TICK_SECONDS, Alarms
from tests.rig.simulation import FakeClockLoop

ROUNDING = 1e-6
SECONDS = st.floats(SHORTEST_WAIT, 3)


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.tuples(SECONDS, SECONDS, st.booleans()), min_size=1, max_size=30))
def test_wait_is_never_late_and_at_most_a_tick_early_whatever_becomes_of_the_others(waits):
    alarms = Alarms()

    async def wait(start, seconds, is_cancelled):
        await asyncio.sleep(start)
        began, waiter = loop.time(), loop.create_future()
        alarms.wake_within(waiter, seconds)
        if is_cancelled:
            waiter.cancel()
            return
        await waiter
        earliest = seconds if seconds < SHORTEST_SHARED_WAIT else seconds - TICK_SECONDS
        assert earliest - ROUNDING <= loop.time() - began <= seconds + ROUNDING

    async def wait_for_all():
        await asyncio.gather(*(wait(*one) for one in waits))

    with contextlib.closing(FakeClockLoop()) as loop:
        loop.run_until_complete(wait_for_all())
