"""The client's side of a reply that is sent in parts."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable

from aiohttp import web

from providers.errors import StoppedException

KEEP_ALIVE_SECONDS = 15.0
KEEP_ALIVE = b": keep-alive\n\n"
SLICE_BYTES = 2**18
OPENING_BYTES = 1024  # enough to hold the id of the answer

EVENT_STREAM = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class Downstream:
    """The 200 goes out with the first write. One timer sends keep-alives and drops a client that stops reading."""

    def __init__(
        self, request: web.BaseRequest, headers: dict[str, str], keep_alive: bytes, read_timeout: float
    ) -> None:
        self.headers = headers
        self.response: web.StreamResponse | None = None  # once the 200 is out
        self.between_frames = True  # not once the ending has begun, nor while a large write is half done
        self.first_sent = self.last_sent = b""
        self._write = request.writer.write
        self._response = web.StreamResponse()
        self._request, self._keep_alive, self._read_timeout = request, keep_alive, read_timeout
        self._loop = asyncio.get_running_loop()
        self._active_at = self._loop.time()
        self._writers = 0
        self._pinger: asyncio.Task[None] | None = None
        self._timer = self._loop.call_later(min(KEEP_ALIVE_SECONDS, read_timeout), self._tick)

    async def write(self, data: bytes) -> None:
        """Returns when the client has room for more, which is what slows a provider down to the client's pace."""
        self.first_sent = self.first_sent or data[:OPENING_BYTES]
        self.last_sent = data
        if len(data) > SLICE_BYTES:
            self.between_frames = False
            await self._send_slices(data)
            self.between_frames = True
        else:
            await self._send(self._write, data)

    async def end(self, data: bytes) -> web.StreamResponse:
        self.between_frames = False
        if len(data) > SLICE_BYTES:
            await self._send_slices(data)
            data = b""
        await self._send(self._response.write_eof, data)
        return self._response

    def abort(self) -> None:
        """The client sees a broken connection, which it cannot take for a whole reply."""
        if transport := self._request.transport:
            transport.abort()

    def close(self) -> None:
        self._timer.cancel()
        if self._pinger:
            self._pinger.cancel()

    async def _send_slices(self, data: bytes) -> None:
        for start in range(0, len(data), SLICE_BYTES):
            await self._send(self._write, data[start : start + SLICE_BYTES])

    async def _send(self, write: Callable[[bytes], Awaitable[None]], data: bytes) -> None:
        self._writers += 1
        self._active_at = self._loop.time()
        try:
            if self.response is None:
                self.response = self._response
                self.response.headers.update(self.headers)
                await self.response.prepare(self._request)
            await write(data)
        except ConnectionError as error:
            raise StoppedException("the client went away") from error
        finally:
            self._writers -= 1

    async def _ping(self) -> None:
        with contextlib.suppress(StoppedException, RuntimeError):  # the stream may have ended meanwhile
            await self._send(self._response.write, self._keep_alive)

    def _tick(self) -> None:
        idle = self._loop.time() - self._active_at
        if self._writers and idle >= self._read_timeout:
            self.abort()
            return
        if not self._writers and self._keep_alive and idle >= KEEP_ALIVE_SECONDS:
            self._pinger, idle = self._loop.create_task(self._ping()), 0
        due = min(limit - idle if idle < limit else limit for limit in (KEEP_ALIVE_SECONDS, self._read_timeout))
        self._timer = self._loop.call_later(max(due, 0.01), self._tick)
