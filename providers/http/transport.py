"""HTTP to providers. No aiohttp exception and no provider key leaves this module."""

import asyncio
import os
import ssl
from collections.abc import Callable
from typing import Any

import aiohttp
from msgspec import Struct

from providers.call import Call
from providers.errors import (
    GatewayError,
    InvalidResponseException,
    ProviderAuthException,
    ProviderConnectionException,
    ProviderTimeoutException,
)
from providers.errors.classify import classify
from providers.errors.fault import MAX_MESSAGE, ReportedError, is_error, parse_error_body
from providers.http.pool import Pool, Response
from providers.http.shortage import own_shortage
from providers.neutral.types import Inspected
from providers.provider import Provider
from providers.wire import SHAPE_ERRORS, whole_characters

MAX_REPLY_BYTES = 256 * 2**20
MAX_ERROR_BYTES = 256 * 2**10
NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

# The event loop frees a closed connection's descriptor a turn or two later. When many calls fail over at once and
# descriptors are scarce, the next calls have to wait for that.
_CLOSING_SECONDS = 0.001

# Placeholder keys such as "ollama" are ordinary words, which an answer may hold.
_SHORTEST_SECRET_IN_ANSWERS = 16
_SHORTEST_SECRET_IN_ERRORS = 4
_PROOFS = ("authorization", "x-amz-security-token")  # a signer's other headers are no secret: a date, a project


class Reply(Struct, frozen=True):
    content_type: str
    body: bytes


class Transport:
    def __init__(self, wall_clock: Callable[[], float], may_keep_alive: Callable[[], bool] = lambda: True) -> None:
        self._wall_clock = wall_clock
        self._may_keep_alive = may_keep_alive
        self._pool = Pool()
        self.close = self._pool.close

    async def open(self, call: Call, key: str, connect_timeout: float) -> "Exchange":
        """Send the call and return at the headers of a success. The caller bounds the time and closes it."""
        try:
            return await self._open(call, key, connect_timeout)
        except (ProviderConnectionException, ProviderAuthException) as error:
            if error.provider_status is None and (shortage := own_shortage(error)):
                raise shortage from None
            raise

    async def _open(self, call: Call, key: str, connect_timeout: float) -> "Exchange":
        provider = call.provider
        headers = {**call.headers, **provider.headers, **provider.auth_headers(key)}
        if not self._may_keep_alive():
            headers["connection"] = "close"
            await asyncio.sleep(_CLOSING_SECONDS)
        secrets = [key]
        if provider.vendor.signer:
            signed = await provider.vendor.signer(call.method, call.url, call.body)
            headers |= {name.lower(): value for name, value in signed.items()}
            secrets = [value.removeprefix("Bearer ") for name, value in signed.items() if name.lower() in _PROOFS]
        try:
            response = await self._pool.send(call, headers, connect_timeout)
        except aiohttp.ConnectionTimeoutError as error:
            raise ProviderTimeoutException(f"no connection within connect_timeout ({connect_timeout:g} s)") from error
        except NETWORK_ERRORS as error:
            raise ProviderConnectionException(_describe(error)) from error
        exchange = Exchange(response, provider, secrets, self._wall_clock)
        if not 200 <= response.status < 300:
            raise await exchange.refusal()
        return exchange


class Exchange:
    """A provider's open response."""

    __slots__ = ("_long_secrets", "_provider", "_secrets", "_wall_clock", "response")

    def __init__(
        self, response: Response, provider: Provider, secrets: list[str], wall_clock: Callable[[], float]
    ) -> None:
        self.response = response
        self._provider = provider
        self._secrets = secrets
        self._long_secrets = [secret.encode() for secret in secrets if len(secret) >= _SHORTEST_SECRET_IN_ANSWERS]
        self._wall_clock = wall_clock

    async def answer(self, inspect: Callable[[Reply], Inspected], hold: Callable[[int], None]) -> Inspected:
        """Read a plain reply whole, and have the format judge it. `hold` is told of each piece's size."""
        try:
            body = await self._read(MAX_REPLY_BYTES, hold)
        except NETWORK_ERRORS as error:
            raise InvalidResponseException("the reply was cut short", provider_status=self.response.status) from error
        if len(body) > MAX_REPLY_BYTES:
            raise InvalidResponseException(f"the reply is larger than {MAX_REPLY_BYTES // 2**20} MB")
        return self._judge(self.redact(body), inspect)

    def _judge(self, body: bytes, inspect: Callable[[Reply], Inspected]) -> Inspected:
        try:
            return inspect(Reply(self.response.headers.get("content-type", ""), body))
        except ReportedError as reported:
            raise self.error(reported.payload) from None
        except SHAPE_ERRORS:
            if (mended := whole_characters(body)) != body:
                return self._judge(mended, inspect)
            if is_error(payload := parse_error_body(body)):
                raise self.error(payload) from None
            raise InvalidResponseException("the reply is cut, not JSON or no answer", provider_status=200) from None

    async def refusal(self) -> GatewayError:
        try:
            body = await self._read(MAX_ERROR_BYTES, lambda _: None)
        except NETWORK_ERRORS:
            body = b""  # the status is enough to go on
        return self.error(parse_error_body(body), self.response.status)

    def error(self, payload: Any, status: int = 200) -> GatewayError:
        """Classify what the provider reported, with every secret of ours taken out of it."""
        error = classify(status, self.response.headers, payload, self._wall_clock(), self._provider.rules)
        error.said = self._scrub(error.said)[:MAX_MESSAGE]
        error.code = error.code and self._scrub(error.code)[:100]
        error.param = error.param and self._scrub(error.param)[:200]
        return error

    def redact(self, output: bytes) -> bytes:
        for secret in self._long_secrets:
            output = output.replace(secret, b"[redacted]")
        return output

    def _scrub(self, said: str) -> str:
        for secret in (*self._secrets, *self._provider.keys, *self._provider.headers.values()):
            if len(secret) >= _SHORTEST_SECRET_IN_ERRORS:
                said = said.replace(secret.removeprefix("Bearer "), "[redacted]")
        return said

    async def _read(self, limit: int, hold: Callable[[int], None]) -> bytes:
        """Read to the end, or to just past the limit."""
        content = self.response.content
        pieces, size = [], 0
        try:
            while size <= limit and not content.at_eof():
                pieces.append(await content.readany())
                size += len(pieces[-1])
                hold(len(pieces[-1]))
        finally:
            self.response.close()
        return b"".join(pieces)


def _describe(error: Exception) -> str:
    """Name the cause without the URL or the headers, which aiohttp's own texts can hold."""
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the provider's host name did not resolve"
    if isinstance(error, ssl.SSLError | ssl.CertificateError):
        return f"TLS failed: {getattr(error.__cause__, 'verify_message', 'no handshake')}"
    if isinstance(error, OSError) and error.errno:
        return f"the connection failed: {os.strerror(error.errno)}"
    return f"the connection failed: {type(error).__name__}"
