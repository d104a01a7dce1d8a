"""The pool of connections to providers, and what is done about those that die while they are idle."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

import aiohttp
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError
from aiohttp.tracing import Trace
from msgspec import Struct

from providers.http.handler import OrderlyHandler

IDLE_SECONDS = 30
# A connection that was already dead says so within a round trip. After that the provider may have begun the work.
RESEND_WITHIN_SECONDS = 0.5


@dataclass(slots=True)
class _Host:
    idle: set[ResponseHandler] = field(default_factory=set)
    last_reply_on_reused: float = float("-inf")

    def close_idle(self) -> None:
        while self.idle:
            self.idle.pop().abort()


class _Checkout(Struct):
    """One request's use of a connection."""

    host: _Host
    transport: asyncio.Transport | None
    is_reused: bool
    began: float


class Connector(aiohttp.TCPConnector):
    """Its session must have `replace_dead_connection` as a middleware."""

    def __init__(self, *, pools: bool = True) -> None:
        super().__init__(limit=0, keepalive_timeout=IDLE_SECONDS if pools else None, force_close=not pools)
        loop = asyncio.get_running_loop()
        handler: type[ResponseHandler] = OrderlyHandler
        self._factory = partial(handler, loop=loop)
        self._now = loop.time
        self._hosts: dict[str | None, _Host] = {}
        self._checkouts: dict[aiohttp.ClientRequest, _Checkout] = {}

    async def replace_dead_connection(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Send the request again, once, if its pooled connection proves to have been dead already."""
        try:
            return await self._send(request, send)
        except aiohttp.ClientConnectionError:
            checkout = self._checkouts.pop(request, None)
            if not (checkout and checkout.is_reused and self._now() - checkout.began < RESEND_WITHIN_SECONDS):
                raise
            checkout.host.close_idle()  # so that the second try has a new connection
            return await self._send(request, send)
        finally:
            self._checkouts.pop(request, None)

    async def connect(
        self, req: aiohttp.ClientRequest, traces: list[Trace], timeout: aiohttp.ClientTimeout
    ) -> Connection:
        host = self._host_of(req)
        while True:
            connection = await super().connect(req, traces, timeout)
            protocol = connection.protocol
            assert protocol is not None
            is_reused = protocol in host.idle
            host.idle.discard(protocol)
            if not (is_reused and protocol.should_close):
                break
            connection.close()  # it spoke while idle, and that would pass for this request's reply
        if not is_reused and protocol.closed:
            protocol.closed.add_done_callback(partial(_forget, protocol, host))
        self._checkouts[req] = _Checkout(host, connection.transport, is_reused=is_reused, began=self._now())
        connection.add_callback(partial(_check_in, protocol, host))
        return connection

    async def _send(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        try:
            response = await send(request)
        except BaseException:
            if request in self._checkouts:
                _give_up(self._checkouts[request])
            raise
        checkout = self._checkouts[request]
        if checkout.is_reused:
            checkout.host.last_reply_on_reused = self._now()
        if not response.content.is_eof():
            _report_broken_framing(response)
        return response

    def _host_of(self, request: aiohttp.ClientRequest) -> _Host:
        name = request.url.host_port_subcomponent
        if name not in self._hosts:
            self._hosts[name] = _Host()
        return self._hosts[name]


def _check_in(protocol: ResponseHandler, host: _Host) -> None:
    """A connection that cannot serve again is aborted: closing it would wait for unsent bytes, and for TLS's peer."""
    transport = protocol.transport
    if transport is None:
        return
    if protocol.should_close or transport.get_write_buffer_size():
        transport.abort()
    else:
        host.idle.add(protocol)


def _give_up(checkout: _Checkout) -> None:
    """A NAT forgets idle connections all at once and in silence, and each would cost a request its timeout."""
    if checkout.transport:
        checkout.transport.abort()
    if checkout.is_reused and checkout.host.last_reply_on_reused <= checkout.began:
        checkout.host.close_idle()


def _report_broken_framing(response: aiohttp.ClientResponse) -> None:
    """On a bad chunk aiohttp closes the connection without telling the body's reader, who would wait for a timeout."""
    protocol = response.connection.protocol if response.connection else None
    if protocol is None:
        return
    content, closed = response.content, protocol.closed

    def report(_closed: object = None) -> None:
        if isinstance(protocol.exception(), HttpProcessingError) and not content.is_eof():
            content.set_exception(aiohttp.ClientPayloadError("the body is not HTTP"))

    def stop_watching() -> None:
        if closed:
            closed.remove_done_callback(report)

    report()
    if closed:
        closed.add_done_callback(report)
        content.on_eof(stop_watching)


def _forget(protocol: ResponseHandler, host: _Host, closed: asyncio.Future[None]) -> None:
    host.idle.discard(protocol)
    if not closed.cancelled():
        closed.exception()  # or asyncio would log each reset as an exception that nobody retrieved
