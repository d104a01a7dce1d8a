"""Reads a request's body, within limits of size and speed."""

import asyncio
from functools import partial

from aiohttp import StreamReader, web
from aiohttp.http import HttpProcessingError

from gateway.admission.capacity import BusyException, Lease
from gateway.admission.limits import Limits
from gateway.admission.turns import Turns
from gateway.admission.unpacking import UNPACKERS, UNPACKING_ERRORS
from providers.errors import BadRequestException

SLOWEST_BYTES_PER_SECOND = 4096


async def read_body(http: web.BaseRequest, limits: Limits, lease: Lease, turns: Turns) -> bytes:
    sent = await _receive(http, limits, lease)
    unpack = UNPACKERS.get(http.headers.get("content-encoding", "").lower())
    if not (unpack and sent):
        return sent
    try:
        body = await turns.run_heavy(partial(unpack, sent, int(limits.max_body_mb * 2**20) + 1))
    except UNPACKING_ERRORS:
        raise _unreadable() from None
    _check_size(len(body), limits)
    lease.let_go(len(sent))
    lease.claim(len(body))
    return body


async def _receive(http: web.BaseRequest, limits: Limits, lease: Lease) -> bytes:
    content = http.content
    announced = http.content_length or 0
    _check_size(announced, limits)
    if content.is_eof() and content.total_bytes == announced and not content.exception():
        lease.claim(announced)
        return content.read_nowait()  # a small body comes with its headers, and needs no timer
    if not lease.has_room(announced):
        raise BusyException("max_buffered_mb")
    pieces: list[bytes] = []
    size = 0
    watch = _PaceWatch(content, limits.client_timeout)
    try:
        if http.headers.get("expect", "").lower() == "100-continue" and http.transport:
            http.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        while piece := await content.readany():
            size += len(piece)
            _check_size(size, limits)
            lease.claim(len(piece))
            pieces.append(piece)
    except TimeoutError:
        raise BadRequestException("The body came too slowly", http_status=408, code="request_timeout") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise _unreadable() from None
    finally:
        watch.timer.cancel()
    return b"".join(pieces)


class _PaceWatch:
    """Fails the read of a body that brings too little in any one period."""

    def __init__(self, content: StreamReader, period: float) -> None:
        self._content = content
        self._period = period
        self._arm()

    def _arm(self) -> None:
        self.timer = asyncio.get_running_loop().call_later(self._period, self._check, self._content.total_bytes)

    def _check(self, before: int) -> None:
        if self._content.total_bytes - before >= SLOWEST_BYTES_PER_SECOND * self._period:
            self._arm()
        elif not self._content.is_eof():
            self._content.set_exception(TimeoutError())


def _unreadable() -> BadRequestException:
    return BadRequestException("The body is cut or wrongly encoded", code="invalid_body")


def _check_size(size: int, limits: Limits) -> None:
    if size > limits.max_body_mb * 2**20:
        message = f"The body is larger than max_body_mb ({limits.max_body_mb:g} MB)"
        raise BadRequestException(message, http_status=413, code="request_too_large")
