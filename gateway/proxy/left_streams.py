"""Reads on, for a moment, the streams that their clients have left: most vendors state the usage only at the end."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from gateway.clock import Clock
from gateway.events import BilledLate, Emit
from gateway.spend.budgets import Budgets
from gateway.spend.meter import Meter
from gateway.spend.pricing import cost_of
from providers.http.stream import ProviderStream

READ_ON_SECONDS = 1
MAX_STREAMS = 64  # each holds a connection that no request accounts for


class _Uncharged(NamedTuple):
    payers: dict[str, str]  # names, by the kind of budget
    highest_cost: float


class LeftStreams:
    def __init__(self, budgets: Budgets, emit: Emit, clock: Clock) -> None:
        self._budgets = budgets
        self._emit = emit
        self._clock = clock
        self._reading: dict[asyncio.Task[None], _Uncharged] = {}

    @property
    def has_room(self) -> bool:
        return len(self._reading) < MAX_STREAMS

    def read_on(
        self, stream: ProviderStream, estimated: BilledLate, output_cap: int, count_extra: Callable[[int], None]
    ) -> None:
        """Take the stream over, and charge it. `count_extra` is told of the tokens beyond the estimate."""
        highest = cost_of(replace(estimated.bill.usage, output=output_cap), estimated.target, self._clock.wall())
        payers = {"client": estimated.client, "team": estimated.team}
        task = asyncio.create_task(self._read(stream, estimated, count_extra))
        self._reading[task] = _Uncharged(payers, highest.amount if highest else 0)
        task.add_done_callback(self._reading.pop)

    async def wait_if_budget_in_doubt(self, client: str) -> None:
        """Or a client could begin stream after stream in the second before the first is charged."""
        for use in self._budgets.uses_binding(client) if self._reading else ():
            own = {task: one for task, one in self._reading.items() if one.payers[use.kind] == use.name}
            if use.used < use.amount <= use.used + sum(one.highest_cost for one in own.values()):
                await asyncio.wait(own)
                return

    async def finish(self) -> None:
        if self._reading:
            await asyncio.wait(self._reading)

    async def _read(self, stream: ProviderStream, estimated: BilledLate, count_extra: Callable[[int], None]) -> None:
        try:
            await stream.skip_to_end(READ_ON_SECONDS)
        finally:
            stream.close()
            estimate = estimated.bill.usage
            bill = Meter(stream=stream.reader).revise(estimated.bill)
            self._emit(replace(estimated, bill=bill))
            count_extra(bill.usage.input + bill.usage.output - estimate.input - estimate.output)
