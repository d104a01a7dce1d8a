"""Too much load, slow clients and shutdown each end in a clear answer."""

import asyncio
import contextlib
import json
import signal
import socket
import threading

import pytest

from tests.rig import HELLO, after, eventually, hangs, refusal, says, streams, text_of, wire

CONFIG = {"server": {"max_requests": 2, "max_buffered_mb": 1, "client_timeout": 0.5}}


@contextlib.contextmanager
def posting(gateway, body, length=None):
    """A client that sends these bytes and then does nothing."""
    with socket.socket() as client:
        client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        client.settimeout(20)
        client.connect(("127.0.0.1", gateway.port))
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {length or len(body)}\r\n\r\n"
        client.sendall(head.encode() + body)
        yield client


async def all_released(gateway):
    async def idle():
        return await gateway.metric("gateway_requests_in_flight") == await gateway.metric("gateway_buffered_bytes") == 0

    return await eventually(idle)


@pytest.mark.parametrize(("running", "size", "cap"), [(2, 1, "max_requests"), (1, 700_000, "max_buffered_mb")])
async def test_past_a_cap_comes_a_503_with_retry_after(route, running, size, cap):
    release, messages = threading.Event(), [{"role": "user", "content": "x" * size}]
    route.a.will(after(release, says("from a")))
    held = asyncio.gather(*(route.ask(messages) for _ in range(running)))
    await eventually(lambda: route.calls[0] == running)
    error = await refusal(route.ask(messages))
    assert (error.status_code, error.response.headers["Retry-After"]) == (503, "1")
    assert cap in error.message
    assert (await route.gateway.request("GET", "/healthz")).status == 200
    release.set()
    assert await held == ["from a"] * running
    assert await all_released(route.gateway)
    assert await route.ask(messages) == "from a"


@pytest.mark.parametrize("drips", [False, True])
async def test_slow_sender_gets_a_408(route, drips):
    with posting(route.gateway, b"{", length=100_000) as client:
        reply = asyncio.create_task(asyncio.to_thread(client.recv, 4096))
        while drips and not reply.done():
            client.send(b" ")
            await asyncio.sleep(0.05)
        assert (await reply).startswith(b"HTTP/1.1 408")
        assert await all_released(route.gateway)


@pytest.mark.parametrize("stream", [False, True])
async def test_client_that_stops_reading_is_dropped(route, stream):
    route.a.will(streams(wire.OPENING, *[wire.text("x" * 100_000)] * 120) if stream else says("x" * 12_000_000))
    body = json.dumps({"model": route.name, "messages": HELLO, "stream": stream}).encode()
    with posting(route.gateway, body) as client:
        await eventually(lambda: route.logs("RequestFinished"))
        assert await all_released(route.gateway)
        received = 0
        with contextlib.suppress(ConnectionResetError):
            while piece := client.recv(2**20):
                received += len(piece)
    assert received < 12_000_000
    assert route.calls == [1, 0]


async def test_sigterm_fails_readyz_and_lets_a_stream_finish(launch, upstream):
    release = threading.Event()
    ending = [wire.text("done"), wire.chunk(finish="stop"), wire.DONE]
    a = upstream.provider("a").will(streams(wire.OPENING, wire.text("all "), release, *ending), says("late"))
    gateway = launch({"providers": {"a": a.config}, "routes": {"chat": a.target}})

    async def unready():
        return (await gateway.request("GET", "/readyz")).status == 503

    async with gateway.client() as client:
        stream = await client.chat.completions.create(model="chat", messages=HELLO, stream=True)
        gateway.signal(signal.SIGTERM)
        await eventually(unready)
        assert (await client.chat.completions.create(model="chat", messages=HELLO)).choices[0].message.content == "late"
        release.set()
        assert text_of([chunk async for chunk in stream]) == "all done"
    assert await asyncio.to_thread(gateway.process.wait, 20) == 0


async def test_request_that_outlasts_the_grace_is_an_error_and_does_not_hold_up_the_exit(launch, upstream):
    a = upstream.provider("a").will(hangs)
    gateway = launch({"providers": {"a": a.config}, "routes": {"chat": a.target}, "server": {"shutdown_grace": 0.2}})
    async with gateway.client() as client:
        cut = asyncio.create_task(refusal(client.chat.completions.create(model="chat", messages=HELLO)))
        await eventually(lambda: a.hits)
        gateway.signal(signal.SIGTERM)
        assert await asyncio.to_thread(gateway.process.wait, 20) == 0
        assert (await cut).status_code == 503
    assert "Traceback" not in gateway.output
