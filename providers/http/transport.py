"""HTTP to providers. No aiohttp exception and no provider key leaves this module."""

import asyncio
import math
import os
import re
import ssl
from collections.abc import Awaitable, Callable, Mapping
from functools import lru_cache
from typing import Any

import aiohttp
from msgspec import Struct
from yarl import URL

from providers.call import Call
from providers.errors import (
    GatewayError,
    InvalidResponseException,
    ProviderAuthException,
    ProviderConnectionException,
    ProviderTimeoutException,
    Receipt,
)
from providers.errors.classify import classify
from providers.errors.fault import MAX_MESSAGE, ReportedError, is_error, parse_error_body
from providers.http.connector import Connector
from providers.http.receipt import read_receipt
from providers.http.shortage import own_shortage
from providers.neutral.types import Inspected
from providers.provider import Provider
from providers.vendors.vendor import Signer
from providers.wire import MALFORMED_ERRORS, whole_characters

MAX_REPLY_BYTES = 256 * 2**20
MAX_ERROR_BYTES = 256 * 2**10
MAX_HEADER_BYTES = 64 * 2**10
MAX_HEADERS = 256
READ_BUFFER_BYTES = 64 * 2**10
ERROR_BODY_SECONDS = 1.0
PROMPT_REFUSAL_SECONDS = 2.0
NETWORK_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError)

# The event loop frees a closed connection's descriptor a turn or two later. When many calls fail over at once and
# descriptors are scarce, the next calls have to wait for that.
_CLOSING_SECONDS = 0.001

_NEVER_REACHED_THE_MODEL = (401, 402, 404, 405, 407, 413, 521, 522, 523, 525, 526)  # the last five are Cloudflare's
_FAILED_MIDWAY = (408, 409, 424, 499)

# Placeholder keys such as "ollama" are ordinary words, which an answer may hold.
_SHORTEST_SECRET_IN_ANSWERS = 16
_SHORTEST_SECRET_IN_ERRORS = 4
_SECRET_HEADERS = ("authorization", "x-amz-security-token")  # a signer also adds a date or a project
_KEY_LIKE = re.compile(r"(?<!\S)(?=\S*(?:[\d*…]|\w\.\.\.|\.\.\.\w|\w_\w|sk-)|[^\s/]{20})\S+")


class Reply(Struct, frozen=True):
    content_type: str
    body: bytes
    headers: Mapping[str, str]


class Transport:
    def __init__(self, wall_clock: Callable[[], float], may_keep_alive: Callable[[], bool] = lambda: True) -> None:
        self._wall_clock = wall_clock
        self._may_keep_alive = may_keep_alive
        self._pooled = _session(Connector())
        # A pooled connection that fails may have been dead already, or may have carried the call. Nobody can tell.
        self._for_acting_calls = _session(Connector(pools=False))

    async def close(self) -> None:
        await self._pooled.close()
        await self._for_acting_calls.close()

    async def open(self, call: Call, key: str, connect_timeout: float) -> "Exchange":
        """Send the call and return at the headers of a success. The caller bounds the time and closes it."""
        provider = call.provider
        headers = {**call.headers, **provider.headers, **provider.auth_headers(key)}
        if not self._may_keep_alive():
            headers["connection"] = "close"
            await asyncio.sleep(_CLOSING_SECONDS)
        try:
            secrets = await _sign(call, provider.vendor.signer, headers) if provider.vendor.signer else [key]
        except GatewayError as error:
            raise _before_work(error) from error.__cause__
        sent_at = self._wall_clock()
        try:
            response = await self._send(call, headers, connect_timeout)
        except aiohttp.ConnectionTimeoutError as error:
            reason = f"no connection within connect_timeout ({connect_timeout:g} s)"
            raise _before_work(own_shortage(error) or ProviderTimeoutException(reason)) from error
        except (aiohttp.ClientConnectorError, aiohttp.ClientHttpProxyError) as error:
            raise _before_work(own_shortage(error) or ProviderConnectionException(_describe(error))) from error
        except NETWORK_ERRORS as error:
            # A server may hang up on one request that it cannot stand.
            raise own_shortage(error) or ProviderConnectionException(_describe(error), is_unclear=True) from error
        exchange = Exchange(response, provider, secrets, self._wall_clock)
        if not 200 <= response.status < 300:
            is_before_work = _is_refused_before_work(response.status, self._wall_clock() - sent_at)
            raise _before_work(await exchange.refusal()) if is_before_work else await exchange.refusal()
        return exchange

    def _send(self, call: Call, headers: dict[str, str], connect_timeout: float) -> Awaitable[aiohttp.ClientResponse]:
        url = URL(call.url, encoded=True)  # a signed path must be sent as it was signed
        if "authorization" in headers and "@" in url.raw_authority:
            url = url.with_user(None)  # aiohttp refuses to choose between a key and a login in the URL
        return (self._for_acting_calls if call.acts else self._pooled).request(
            call.method,
            url,
            data=call.body or None,
            headers=headers,
            allow_redirects=False,  # the key would follow
            proxy=call.provider.proxy,
            ssl=call.provider.tls,
            timeout=_only_for_connecting(connect_timeout),
        )


def _session(connector: Connector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=connector,
        middlewares=[connector.replace_dead_connection],
        headers={"User-Agent": "llm-gateway", "Accept-Encoding": "gzip, deflate"},
        cookie_jar=aiohttp.DummyCookieJar(),  # one client's call must leave nothing for another's
        read_bufsize=READ_BUFFER_BYTES,
        max_field_size=MAX_HEADER_BYTES,
        max_headers=MAX_HEADERS,
    )


def _is_refused_before_work(status: int, seconds: float) -> bool:
    """A provider that runs tools calls its model again after each, and can meet any limit then. But that takes time."""
    if status in _NEVER_REACHED_THE_MODEL:
        return True
    is_refusal = (status < 500 and status not in _FAILED_MIDWAY) or status in (503, 529)
    return is_refusal and seconds < PROMPT_REFUSAL_SECONDS


def _before_work(error: GatewayError) -> GatewayError:
    error.may_have_run = False
    return error


@lru_cache
def _only_for_connecting(seconds: float) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(connect=seconds, ceil_threshold=math.inf)


async def _sign(call: Call, signer: Signer, headers: dict[str, str]) -> list[str]:
    """Add the signer's headers, and return the secrets in them."""
    try:
        signed = await signer(call.method, call.url, call.body)
    except (ProviderConnectionException, ProviderAuthException) as error:
        if error.provider_status is None and (shortage := own_shortage(error)):
            raise shortage from None
        raise
    headers |= {name.lower(): value for name, value in signed.items()}
    return [value.removeprefix("Bearer ") for name, value in signed.items() if name.lower() in _SECRET_HEADERS]


class Exchange:
    """A provider's open response."""

    __slots__ = ("_long_secrets", "_provider", "_secrets", "_wall_clock", "response")

    def __init__(
        self, response: aiohttp.ClientResponse, provider: Provider, secrets: list[str], wall_clock: Callable[[], float]
    ) -> None:
        self.response = response
        self._provider = provider
        self._secrets = secrets
        self._long_secrets = [secret.encode() for secret in secrets if len(secret) >= _SHORTEST_SECRET_IN_ANSWERS]
        self._wall_clock = wall_clock

    async def answer(self, inspect: Callable[[Reply], Inspected], hold: Callable[[int], None]) -> Inspected:
        """Read a plain reply whole, and have the format judge it. `hold` is told of each piece's size."""
        return self.judge(await self.read_whole(hold), inspect)

    async def read_whole(self, hold: Callable[[int], None]) -> bytes:
        try:
            body = await self._read(MAX_REPLY_BYTES, hold)
        except NETWORK_ERRORS as error:
            raise InvalidResponseException("the reply was cut short", provider_status=self.response.status) from error
        if len(body) > MAX_REPLY_BYTES:
            raise InvalidResponseException(f"the reply is larger than {MAX_REPLY_BYTES // 2**20} MB")
        return body

    def judge(self, body: bytes, inspect: Callable[[Reply], Inspected]) -> Inspected:
        return self._judge(self.redact(body), inspect)

    def _judge(self, body: bytes, inspect: Callable[[Reply], Inspected]) -> Inspected:
        try:
            return inspect(Reply(self.response.headers.get("content-type", ""), body, self.response.headers))
        except ReportedError as reported:
            raise self.error(reported.payload) from None
        except MALFORMED_ERRORS:
            mended = whole_characters(body)
            if mended != body:
                return self._judge(mended, inspect)
            payload = parse_error_body(body)
            if is_error(payload):
                raise self.error(payload) from None
            raise InvalidResponseException("the reply is cut, not JSON or no answer", provider_status=200) from None

    async def refusal(self) -> GatewayError:
        try:
            async with asyncio.timeout(ERROR_BODY_SECONDS):
                body = await self._read(MAX_ERROR_BYTES, lambda _: None)
        except (TimeoutError, *NETWORK_ERRORS):
            body = b""  # the status and the headers are enough to go on
        return self.error(parse_error_body(body), self.response.status)

    def error(self, payload: Any, status: int = 200) -> GatewayError:
        """Classify what the provider reported, with every secret of ours taken out of it."""
        error = classify(status, self.response.headers, payload, self._wall_clock(), self._provider.rules)
        error.said = self._scrub(error.said)[:MAX_MESSAGE]
        error.code = error.code and self._scrub(error.code)[:100]
        error.param = error.param and self._scrub(error.param)[:200]
        error.hint = _without_key_like_words(self._scrub(error.hint))
        error.receipt = self.receipt()
        return error

    def receipt(self) -> Receipt:
        return read_receipt(self.response.headers, self._scrub)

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
        pieces = []
        size = 0
        try:
            while size <= limit and not content.at_eof():
                piece = await content.readany()
                hold(len(piece))
                pieces.append(piece)
                size += len(piece)
        finally:
            if not self.response.closed:  # one that has come whole has given its connection back already
                self.response.close()
        return b"".join(pieces)


def _without_key_like_words(said: str) -> str:
    """Vendors quote the ends of a key that they reject, which no exact match would find."""
    return _KEY_LIKE.sub("[redacted]", said)


def _describe(error: Exception) -> str:
    """Name the cause without the URL or the headers, which aiohttp's own texts can hold."""
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "the provider's host name did not resolve"
    if isinstance(error, ssl.SSLError | ssl.CertificateError):
        return f"TLS failed: {getattr(error.__cause__, 'verify_message', 'no handshake')}"
    if isinstance(error, OSError) and error.errno:
        return f"the connection failed: {os.strerror(error.errno)}"
    return f"the connection failed: {type(error).__name__}"
