"""Sends one HTTP request on aiohttp's pool, TLS, proxy tunnel and parser, but without its ClientSession.

A session spends a quarter of a request's CPU on what we must not have anyway: cookies, redirects and credentials
from URLs. The layer below it is not promised to stay, so aiohttp is held to one minor version.
"""

import asyncio
import ssl
from functools import lru_cache, partial

import aiohttp
from aiohttp import hdrs
from aiohttp.client_proto import ResponseHandler
from aiohttp.connector import Connection
from aiohttp.http import HttpProcessingError, RawResponseMessage
from aiohttp.http_writer import _serialize_headers
from yarl import URL

from providers.call import Call

READ_BUFFER_BYTES = 2**16
IDLE_SECONDS = 30


class Response:
    __slots__ = ("_connection", "content", "headers", "status")

    def __init__(self, head: RawResponseMessage, content: aiohttp.StreamReader, connection: Connection) -> None:
        self.status, self.headers, self.content = head.code, head.headers, content
        self._connection = connection
        content.on_eof(self._release)

    def close(self) -> None:
        """A response that was read to its end has its connection back in the pool already."""
        _abort(self._connection)

    def _release(self) -> None:
        transport = self._connection.transport
        if transport and transport.get_write_buffer_size():  # it answered before it had read the request
            self.close()
        self._connection.release()


class _Protocol(ResponseHandler):
    used = False

    def set_exception(self, exc: BaseException, *cause: BaseException) -> None:
        """aiohttp does not tell a body's reader that the framing broke, so it would wait for its timeout."""
        super().set_exception(exc, *cause)
        if isinstance(exc, HttpProcessingError) and self._payload is not None and not self._payload.is_eof():
            self._payload.set_exception(aiohttp.ClientPayloadError("the body is not HTTP"))


class Pool:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._kept = aiohttp.TCPConnector(limit=0, keepalive_timeout=IDLE_SECONDS)
        self._single_use = aiohttp.TCPConnector(limit=0, force_close=True)
        self._kept._factory = self._single_use._factory = partial(_Protocol, loop=self._loop)  # type: ignore[assignment]
        self._address = lru_cache(maxsize=1024)(self._describe)

    async def close(self) -> None:
        await self._kept.close()
        await self._single_use.close()

    async def send(
        self, call: Call, headers: dict[str, str], connect_timeout: float, *, fresh: bool = False
    ) -> Response:
        """Return at the reply's headers. A pooled connection that proves dead before then is replaced, once."""
        address, target, timeout = self._address(call.url, call.provider.proxy, call.provider.tls, connect_timeout)
        try:
            connection = await (self._single_use if fresh else self._kept).connect(address, [], timeout)
        except TimeoutError as error:
            raise aiohttp.ConnectionTimeoutError from error
        protocol = connection.protocol
        assert isinstance(protocol, _Protocol)
        reused, protocol.used = protocol.used, True
        try:
            if reused and protocol.should_close:  # it spoke while idle, and that would pass for this request's reply
                raise aiohttp.ServerDisconnectedError
            sent = address.headers.copy()
            sent.update(headers)
            if call.body or call.method == "POST":
                sent[hdrs.CONTENT_LENGTH] = str(len(call.body))
            protocol.set_response_params(read_until_eof=True, read_bufsize=READ_BUFFER_BYTES)
            if protocol.transport is None or protocol.transport.is_closing():
                raise aiohttp.ServerDisconnectedError
            # There is no waiting for the write to drain: the body is in memory anyway, and the reply may come early.
            protocol.transport.writelines((_serialize_headers(f"{call.method} {target} HTTP/1.1", sent), call.body))
            head, content = await protocol.read()
            while head.code < 200 and head.code != 101:
                head, content = await protocol.read()
            return Response(head, content, connection)
        except BaseException as error:
            _abort(connection)
            if not (reused and isinstance(error, aiohttp.ClientConnectionError | ConnectionError)):
                raise
        # Its neighbours in the pool are likely dead as well.
        return await self.send(call, headers, connect_timeout, fresh=True)

    def _describe(
        self, url: str, proxy: str | None, tls: ssl.SSLContext | bool, connect_timeout: float
    ) -> tuple[aiohttp.ClientRequest, str, aiohttp.ClientTimeout]:
        """The connector learns where to dial from a request, which also holds the Host and a proxy's credentials."""
        parsed = URL(url, encoded=True)  # a signed path must be sent as it was signed
        usual = {hdrs.USER_AGENT: "llm-gateway", hdrs.ACCEPT_ENCODING: "gzip, deflate"}
        address = aiohttp.ClientRequest(
            "GET", parsed, headers=usual, loop=self._loop, proxy=URL(proxy) if proxy else None, ssl=tls
        )
        target = url if proxy and parsed.scheme == "http" else parsed.raw_path_qs
        return address, target, aiohttp.ClientTimeout(total=None, connect=connect_timeout, ceil_threshold=float("inf"))


def _abort(connection: Connection) -> None:
    """A graceful close would first wait for unsent bytes, and for the other side of TLS."""
    if (protocol := connection.protocol) is not None:
        protocol.abort()
        connection.close()
