"""Accepts clients' connections, but never more than the limit on open files has room for."""

import asyncio
import contextlib
import logging
import socket
from collections import OrderedDict
from collections.abc import Awaitable, Callable

from aiohttp import StreamReader, web
from aiohttp.http import HttpProcessingError

from gateway.clock import Clock

BACKLOG = 4096
IDLE_SECONDS = 75  # longer than the usual load balancer's 60, so that it closes first
IDLE_SECONDS_WHEN_FULL = 1  # a connection younger than this may have a request on its way
ACCEPTS_AT_ONCE = 128
# A pause is counted in turns of the event loop: however busy that is, a request that has arrived reaches its handler.
PAUSE_TURNS = 4
TURN_SECONDS = 0.005
MAX_UNSERVED_BYTES = 32 * 2**20  # in the unfinished headers of all connections together
# Many clients read no reply until they have sent their whole body, so an unwanted one is taken, within these limits.
DISCARD_SECONDS = 10
DISCARD_BYTES = 128 * 2**20
DISCARD_PIECES = 20_000

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_logger = logging.getLogger(__name__)


class _Connection(web.RequestHandler):
    """It unpacks no body and reads none to its end, since nobody has checked the caller's key yet."""

    def __init__(self, server: "HttpServer") -> None:
        super().__init__(
            server,
            loop=asyncio.get_running_loop(),
            access_log=None,  # type: ignore[arg-type]
            keepalive_timeout=IDLE_SECONDS,
            auto_decompress=False,
            lingering_time=0,
        )
        self._server = server
        self.is_being_served = False

    def data_received(self, data: bytes) -> None:
        if not self.is_being_served:
            self._server.count_unserved(self, len(data))
        super().data_received(data)


class HttpServer(web.Server):
    """When it is full, idle connections make way for new ones, which wait in the kernel's backlog meanwhile."""

    def __init__(self, handle: Handler, listener: socket.socket, max_connections: int, clock: Clock) -> None:
        super().__init__(self._serve, handler_cancellation=True)
        self._handle = handle
        self._listener = listener
        self._max_connections = max_connections
        self._clock = clock
        self._opening: set[asyncio.Task[None]] = set()
        self._open: set[web.RequestHandler] = set()
        self._idle_since: OrderedDict[web.RequestHandler, float] = OrderedDict()
        self._pause: asyncio.Task[None] | None = None
        self._unserved: dict[web.RequestHandler, int] = {}  # bytes received that have yet to become a request
        self._unserved_bytes = 0
        self._suspects: set[web.RequestHandler] = set()  # those unserved since before the last pause began
        self._shedding: asyncio.Task[None] | None = None

    def __call__(self) -> web.RequestHandler:
        return _Connection(self)

    def count_unserved(self, connection: web.RequestHandler, size: int) -> None:
        self._unserved[connection] = self._unserved.get(connection, 0) + size
        self._unserved_bytes += size
        if self._unserved_bytes > MAX_UNSERVED_BYTES and not self._shedding:
            self._shedding = asyncio.create_task(self._shed_unserved())

    def start_accepting(self) -> None:
        self._listener.setblocking(False)
        asyncio.get_running_loop().add_reader(self._listener.fileno(), self._accept)

    def stop_accepting(self) -> None:
        if self._pause:
            self._pause.cancel()
        asyncio.get_running_loop().remove_reader(self._listener.fileno())
        self._listener.close()

    def connection_made(self, handler: web.RequestHandler, transport: asyncio.Transport) -> None:
        super().connection_made(handler, transport)
        self._open.add(handler)
        self._idle_since[handler] = self._clock.now()

    def connection_lost(self, handler: web.RequestHandler, exc: BaseException | None = None) -> None:
        super().connection_lost(handler, exc)
        self._open.discard(handler)
        self._idle_since.pop(handler, None)
        self._forget_unserved(handler)

    async def _serve(self, http: web.BaseRequest) -> web.StreamResponse:
        connection = http.protocol
        assert isinstance(connection, _Connection)
        self._idle_since.pop(connection, None)
        self._forget_unserved(connection)
        connection.is_being_served = True
        try:
            response = await self._handle(http)
        finally:
            connection.is_being_served = not http.content.is_eof()
            if connection in self._open:
                self._idle_since[connection] = self._clock.now()
        if self._room() < self._max_connections // 4 and not response.prepared:
            response.force_close()  # a client that is told so cannot lose a request to the closing of an idle one
        if response.status == 401:
            response.force_close()  # with it go the requests that were sent behind this one
        if connection.is_being_served:
            with contextlib.suppress(TimeoutError, ConnectionError, web.RequestPayloadError, HttpProcessingError):
                await response.prepare(http)
                await response.write_eof()
                await _discard(http.content)
            connection.is_being_served = False
        return response

    def _forget_unserved(self, connection: web.RequestHandler) -> None:
        self._unserved_bytes -= self._unserved.pop(connection, 0)
        self._suspects.discard(connection)

    async def _shed_unserved(self) -> None:
        """Closes the connections with the longest unfinished headers. A whole request is served during the pause."""
        self._suspects = set(self._unserved)
        for _ in range(PAUSE_TURNS):
            await self._clock.sleep(TURN_SECONDS)
        excess = sum(self._unserved[connection] for connection in self._suspects) - MAX_UNSERVED_BYTES // 2
        for connection in sorted(self._suspects, key=self._unserved.__getitem__, reverse=True):
            if excess <= 0:
                break
            excess -= self._unserved[connection]
            self._forget_unserved(connection)
            connection.force_close()
        self._shedding = None

    def _room(self) -> int:
        return self._max_connections - len(self._open) - len(self._opening)

    def _accept(self) -> None:
        if self._room() <= 0:
            self._pause_accepting()
            return
        for _ in range(min(self._room(), ACCEPTS_AT_ONCE)):
            try:
                client, _address = self._listener.accept()
            except BlockingIOError:
                return
            except ConnectionError:
                continue  # it left while it waited
            except OSError as error:
                _logger.error("cannot accept a connection: %s", error.strerror)
                self._pause_accepting()
                return
            task = asyncio.create_task(self._set_up(client))
            self._opening.add(task)
            task.add_done_callback(self._opening.discard)

    async def _set_up(self, client: socket.socket) -> None:
        try:
            client.setblocking(False)
            await asyncio.get_running_loop().connect_accepted_socket(self, client)
        except OSError:
            client.close()

    def _pause_accepting(self) -> None:
        """The listener stays readable, so watching it would spin."""
        asyncio.get_running_loop().remove_reader(self._listener.fileno())
        self._pause = asyncio.create_task(self._make_room())

    async def _make_room(self) -> None:
        """Closing an idle connection can cost a request that is on its way, so others get time to end first."""
        idle_before = self._clock.now() - IDLE_SECONDS_WHEN_FULL
        room_before = self._room()
        for _ in range(PAUSE_TURNS):
            await self._clock.sleep(TURN_SECONDS)
        if self._room() - room_before <= self._max_connections // 32:
            self._close_idle(idle_before)
        self.start_accepting()

    def _close_idle(self, idle_before: float) -> None:
        for _ in range(min(len(self._idle_since), ACCEPTS_AT_ONCE)):
            connection, since = next(iter(self._idle_since.items()))
            if since > idle_before:
                return
            del self._idle_since[connection]
            connection.force_close()


async def _discard(body: StreamReader) -> None:
    """aiohttp closes the connection if some of the body is left."""
    async with asyncio.timeout(DISCARD_SECONDS):
        for _ in range(DISCARD_PIECES):
            if body.is_eof() or body.total_bytes > DISCARD_BYTES:
                return
            await body.readchunk()
