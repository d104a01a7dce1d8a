"""Audio that is still being made when its first bytes go to the client."""

import asyncio
import contextlib
from collections.abc import Callable

from gateway.proxy.streaming.downstream import Downstream
from providers.errors import GatewayError, InvalidResponseException
from providers.http.transport import NETWORK_ERRORS, Exchange

HELD_SECONDS = 0.25  # a clip that breaks this soon can still come whole from another target
HELD_BYTES = 8 * 2**20
SILENCE_SECONDS = 60.0


def is_audio(exchange: Exchange) -> bool:
    return exchange.response.content_type.startswith(("audio/", "application/octet-stream"))


class Speech:
    def __init__(self, exchange: Exchange) -> None:
        self.close = exchange.response.close
        self._content = exchange.response.content

    @property
    def is_whole(self) -> bool:
        return self._content.at_eof()

    async def opening(self, hold: Callable[[int], None]) -> bytes:
        try:
            held = bytearray(await self._read())
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(HELD_SECONDS):
                    while not self.is_whole and len(held) < HELD_BYTES:
                        held += await self._read()
            hold(len(held))
        except BaseException:
            self.close()
            raise
        return bytes(held)

    async def play(self, opening: bytes, downstream: Downstream) -> None:
        try:
            piece = opening
            while piece:
                await downstream.write(piece)
                downstream.between_frames = False  # audio has no error frame, so a failure cuts the connection
                piece = await self._next_piece()
        finally:
            self.close()

    async def _next_piece(self) -> bytes:
        try:
            async with asyncio.timeout(SILENCE_SECONDS):
                return await self._read()
        except TimeoutError:
            raise _cut_short() from None

    async def _read(self) -> bytes:
        try:
            return await self._content.readany()
        except (*NETWORK_ERRORS, RuntimeError) as error:  # the latter if it closed while nobody was waiting on it
            raise _cut_short() from error


def _cut_short() -> GatewayError:
    return InvalidResponseException("the reply was cut short", provider_status=200)
