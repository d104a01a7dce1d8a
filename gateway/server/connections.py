"""Accepts clients' connections, but never more than the limit on open files has room for."""

import asyncio
import logging
import socket
from collections import OrderedDict
from collections.abc import Awaitable, Callable

from aiohttp import web

from gateway.clock import Clock

BACKLOG = 4096
IDLE_SECONDS = 75  # longer than the usual load balancer's 60, so that it closes first
IDLE_SECONDS_WHEN_FULL = 1  # a connection younger than this may have a request on its way
ACCEPTS_AT_ONCE = 128
# A pause is counted in turns of the event loop: however busy that is, a request that has arrived reaches its handler.
PAUSE_TURNS = 4
TURN_SECONDS = 0.005

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_logger = logging.getLogger(__name__)


class HttpServer(web.Server):
    """When it is full, idle connections make way for new ones, which wait in the kernel's backlog meanwhile."""

    def __init__(self, handle: Handler, listener: socket.socket, max_connections: int, clock: Clock) -> None:
        super().__init__(self._serve, handler_cancellation=True, access_log=None, keepalive_timeout=IDLE_SECONDS)
        self._handle = handle
        self._listener = listener
        self._max_connections = max_connections
        self._clock = clock
        self._opening: set[asyncio.Task[None]] = set()
        self._open: set[web.RequestHandler] = set()
        self._idle_since: OrderedDict[web.RequestHandler, float] = OrderedDict()
        self._pause: asyncio.Task[None] | None = None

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

    async def _serve(self, http: web.BaseRequest) -> web.StreamResponse:
        connection = http.protocol
        self._idle_since.pop(connection, None)
        try:
            response = await self._handle(http)
        finally:
            if connection in self._open:
                self._idle_since[connection] = self._clock.now()
        if self._room() < self._max_connections // 4 and not response.prepared:
            response.force_close()  # a client that is told so cannot lose a request to the closing of an idle one
        return response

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
