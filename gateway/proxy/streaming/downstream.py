"""The client's side of a reply that is sent in parts."""

import asyncio
import contextlib
from collections.abc import Callable

from aiohttp import web

from providers.errors import StoppedException
from providers.formats.heartbeat import Heartbeat

KEEP_ALIVE_SECONDS = 15.0
SLICE_BYTES = 2**18
OPENING_BYTES = 1024  # enough to hold the id of the answer

EVENT_STREAM = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class Downstream:
    """The 200 goes out with the first write. One timer sends heartbeats and drops a client that stops reading."""

    def __init__(
        self, request: web.BaseRequest, headers: dict[str, str], heartbeat: Heartbeat | None, read_timeout: float
    ) -> None:
        self.headers = headers
        self.response: web.StreamResponse | None = None  # once the 200 is out
        self.between_frames = True  # not once the ending has begun, nor while a large write is half done
        self.first_sent = self.last_sent = b""
        self._write = request.writer.write
        self._response = web.StreamResponse()
        self._request = request
        self._heartbeat = heartbeat
        self._fit: Callable[[bytes], bytes] | None = None  # from the first beat on
        self._read_timeout = read_timeout
        self._loop = asyncio.get_running_loop()
        self._active_at = self._loop.time()
        self._writers = 0
        self._pinger: asyncio.Task[None] | None = None
        self._timer = self._loop.call_later(min(KEEP_ALIVE_SECONDS, read_timeout), self._tick)

    async def write(self, data: bytes) -> None:
        """Returns when the client has room for more, which is what slows a provider down to the client's speed."""
        if self._fit:
            data = self._fit(data)
        self.first_sent = self.first_sent or data[:OPENING_BYTES]
        self.last_sent = data
        self._writers += 1
        self._active_at = self._loop.time()
        try:
            if self.response is None:
                await self._begin()
            if len(data) > SLICE_BYTES:
                self.between_frames = False
                await self._write_slices(data)
                self.between_frames = True
            else:
                await self._write(data)
        except ConnectionError as error:
            raise _client_left() from error
        finally:
            self._writers -= 1

    async def end(self, data: bytes) -> web.StreamResponse:
        if self._fit:
            data = self._fit(data)
        self.last_sent = data or self.last_sent
        self.between_frames = False
        self._writers += 1
        self._active_at = self._loop.time()
        try:
            if self.response is None:
                await self._begin()
            if len(data) > SLICE_BYTES:
                await self._write_slices(data)
                data = b""
            await self._response.write_eof(data)
        except ConnectionError as error:
            raise _client_left() from error
        finally:
            self._writers -= 1
        return self._response

    def abort(self) -> None:
        """The client sees a broken connection, which it cannot take for a whole reply."""
        if transport := self._request.transport:
            transport.abort()

    def close(self) -> None:
        self._timer.cancel()
        if self._pinger:
            self._pinger.cancel()

    async def _begin(self) -> None:
        self.response = self._response
        self.response.headers.update(self.headers)
        await self.response.prepare(self._request)

    async def _write_slices(self, data: bytes) -> None:
        for start in range(0, len(data), SLICE_BYTES):
            self._active_at = self._loop.time()
            await self._write(data[start : start + SLICE_BYTES])

    async def _ping(self, heartbeat: Heartbeat) -> None:
        if self._writers or not self.between_frames:
            return  # output came meanwhile
        beat = heartbeat.beat(self.last_sent)
        self._fit = heartbeat.fit
        self._active_at = self._loop.time()
        with contextlib.suppress(ConnectionError):
            if self.response is None:
                await self._begin()
            await self._write(beat)

    def _tick(self) -> None:
        idle = self._loop.time() - self._active_at
        is_pinging = self._pinger is not None and not self._pinger.done()
        is_writing = self._writers > 0 or is_pinging
        if is_writing and idle >= self._read_timeout:
            self.abort()
            return
        if not is_writing and self._heartbeat and idle >= KEEP_ALIVE_SECONDS:
            self._pinger = self._loop.create_task(self._ping(self._heartbeat))
            idle = 0
        due = min(limit - idle if idle < limit else limit for limit in (KEEP_ALIVE_SECONDS, self._read_timeout))
        self._timer = self._loop.call_later(max(due, 0.01), self._tick)


def _client_left() -> StoppedException:
    return StoppedException("the client went away")
