"""What a provider sent before it closed is read whole, however late."""

import asyncio
import gzip
import inspect
import random
import socket
import struct

import aiohttp
import pytest
from aiohttp.client_proto import ResponseHandler

from providers.http.connector import Connector
from providers.http.handler import OrderlyHandler

BODIES = {"short": b"data: 1\n\n", "long": random.Random(0).randbytes(20_000), "packs well": b"x" * 3_000_000}


def framed(framing, body):
    if framing == "eof":
        return b"connection: close\r\n\r\n" + body
    if framing in ("length", "short of length"):
        return b"content-length: %d\r\n\r\n%b" % (len(body) + (framing != "length"), body)
    last = b"0\r\n\r\n" * (framing == "chunked")
    return b"transfer-encoding: chunked\r\n\r\n%x\r\n%b\r\n%b" % (len(body), body, last)


@pytest.mark.parametrize("framing", ["eof", "length", "short of length", "chunked", "unterminated"])
@pytest.mark.parametrize(("name", "packed"), [("short", False), ("long", False), ("long", True), ("packs well", True)])
@pytest.mark.parametrize("resets", [False, True])
async def test_late_reader_gets_every_byte_and_then_the_true_ending(framing, name, packed, resets):
    has_headers, closed = asyncio.Event(), asyncio.Event()

    async def provider(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        head = b"HTTP/1.1 200 OK\r\n" + b"content-encoding: gzip\r\n" * packed
        writer.write(head + framed(framing, gzip.compress(BODIES[name]) if packed else BODIES[name]))
        await has_headers.wait()
        if resets:
            writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        writer.close()
        closed.set()

    got, broke = b"", False
    async with (
        asyncio.timeout(5),
        await asyncio.start_server(provider, "127.0.0.1", 0) as server,
        aiohttp.ClientSession(connector=Connector()) as session,
        session.get(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}") as response,
    ):
        has_headers.set()
        await closed.wait()
        await asyncio.sleep(0.01)
        try:
            async for piece in response.content.iter_any():
                got += piece
                await asyncio.sleep(0)
        except aiohttp.ClientPayloadError:
            broke = True
    assert (got == BODIES[name], broke) == (True, framing in ("short of length", "unterminated"))


async def test_aiohttp_has_the_unexported_parts_that_the_connector_uses():
    changed = "aiohttp has changed inside: review providers/http/connector.py and handler.py"
    async with aiohttp.TCPConnector() as connector:
        assert type(connector._factory()) is ResponseHandler, changed
    handler = ResponseHandler(asyncio.get_running_loop())
    used = "_payload _loop should_close closed transport force_close exception"
    assert [name for name in used.split() if not hasattr(handler, name)] == [], changed
    assert "_size" in aiohttp.StreamReader.__slots__, changed
    overridden = [(OrderlyHandler, name) for name in ("connection_lost", "resume_reading", "close", "abort")]
    for ours, name in [*overridden, (Connector, "connect")]:
        parameters = [list(inspect.signature(getattr(one, name)).parameters) for one in (ours, ours.__base__)]
        assert parameters[0] == parameters[1], changed
