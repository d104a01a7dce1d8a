"""Reads on, for a moment, the streams that their clients have left: most vendors state the usage only at the end."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from gateway.events import BilledLate, Emit
from gateway.spend.meter import Meter
from providers.http.stream import ProviderStream

READ_ON_SECONDS = 1
MAX_STREAMS = 64  # each holds a connection that no request accounts for


class LeftStreams:
    def __init__(self, emit: Emit) -> None:
        self._emit = emit
        self._reading: set[asyncio.Task[None]] = set()

    @property
    def has_room(self) -> bool:
        return len(self._reading) < MAX_STREAMS

    def read_on(self, stream: ProviderStream, estimated: BilledLate, count_extra: Callable[[int], None]) -> None:
        """Take the stream over, and charge it. `count_extra` is told of the tokens beyond the estimate."""
        task = asyncio.create_task(self._read(stream, estimated, count_extra))
        self._reading.add(task)
        task.add_done_callback(self._reading.discard)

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
