"""The messages between the supervisor and a worker, over a socket pair."""

import asyncio
import socket
from collections.abc import AsyncIterator
from typing import Any

from msgspec import Struct, msgpack

from gateway.config.revocations import Revocations
from gateway.state.ttl_table import Fact
from gateway.telemetry.encodable import encode_anyway
from gateway.telemetry.report import Report, StatusQuery

MAX_UNSENT_BYTES = 64 * 2**20
HEARTBEAT_SECONDS = 1.0  # a worker that dies takes at most this much of its counting with it


class Start(Struct, tag=True):
    """A worker gets the last good files, not their names, so it can start while those on disk are broken."""

    gateway_id: str
    path: str | None
    flags: dict[str, Any]
    files: dict[str, bytes | None]
    revoked: Revocations
    facts: list[Fact]


class Reload(Struct, tag=True):
    files: dict[str, bytes | None] | None  # None if only the revocations have changed
    revoked: Revocations


class Facts(Struct, tag=True):
    facts: list[Fact]


class ReportRequest(Struct, tag=True):
    """To a worker: for its own report. To the supervisor: for the whole gateway's."""

    query: StatusQuery | None = None


class ReportReply(Struct, tag=True):
    report: Report


class Heartbeat(Struct, tag=True):
    """A worker's report that nobody asked for. It shows that the worker's event loop is running."""

    report: Report


class Stop(Struct, tag=True):
    signal: int
    at_once: bool


Message = Start | Reload | Facts | ReportRequest | ReportReply | Heartbeat | Stop


class Channel:
    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader = reader
        self._writer = writer
        self._decode = msgpack.Decoder(Message).decode
        self._answer: asyncio.Future[Report | None] | None = None
        self._asking = asyncio.Lock()

    @classmethod
    async def over(cls, end: socket.socket) -> "Channel":
        return cls(*await asyncio.open_connection(sock=end))

    def send(self, message: Message) -> None:
        if self._writer.is_closing():
            return
        if self._writer.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            self._writer.transport.abort()  # the other side has stopped reading, and counts as dead
            return
        data = encode_anyway(msgpack.encode, message)
        self._writer.write(len(data).to_bytes(4) + data)

    def send_facts(self, facts: list[Fact]) -> None:
        self.send(Facts(facts))

    async def ask(self, timeout: float, query: StatusQuery | None = None) -> Report | None:
        """Return the other side's report, or None if it is too slow or gone."""
        try:
            async with asyncio.timeout(timeout), self._asking:
                self._answer = asyncio.get_running_loop().create_future()
                self.send(ReportRequest(query))
                return await self._answer
        except TimeoutError:
            return None

    async def messages(self) -> AsyncIterator[Message]:
        """Yield each message until the other side closes or dies."""
        try:
            while True:
                size = int.from_bytes(await self._reader.readexactly(4))
                message: Message = self._decode(await self._reader.readexactly(size))
                if isinstance(message, ReportReply):
                    self._resolve(message.report)
                yield message
        except (asyncio.IncompleteReadError, ConnectionError):
            self._resolve(None)
            self._writer.close()

    def _resolve(self, report: Report | None) -> None:
        if self._answer and not self._answer.done():
            self._answer.set_result(report)
