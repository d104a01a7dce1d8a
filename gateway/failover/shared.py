"""What the failover loops of one process share."""

import asyncio
from collections.abc import Coroutine
from random import Random
from typing import Any

from gateway.clock import Clock
from gateway.events import Emit
from gateway.failover.alarms import Alarms
from gateway.failover.blame import TestCalls
from gateway.failover.health import Health
from gateway.failover.hedging import Rations
from gateway.state.ttl_table import SharedTables


class FailoverState:
    def __init__(self, tables: SharedTables, clock: Clock, emit: Emit, random: Random, *, workers: int = 1) -> None:
        self.clock = clock
        self.emit = emit
        self.draw = random.random
        self.health = Health(tables, emit, self.draw, workers)
        self.alarms = Alarms()
        self.rations = Rations()
        self.test_calls = TestCalls(clock, emit)
        self._background: set[asyncio.Task[None]] = set()

    def run_in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """For probes and test calls, which outlive the request that began them."""
        task = asyncio.create_task(work)
        self._background.add(task)
        task.add_done_callback(self._background.discard)
