"""No caller takes the room or the time of the others."""

import asyncio
import contextlib
import gzip
import json
import threading
import zlib

import pytest

from gateway.admission.capacity import BusyException, Capacity
from gateway.admission.limits import Limits
from gateway.admission.turns import HEAVY_BYTES, Turns, new_threads
from gateway.admission.unpacking import zstd
from gateway.clock import Clock
from gateway.server.connections import DISCARD_PIECES, MAX_UNSERVED_BYTES
from providers.wire.limits import check_json
from tests.rig import HELLO, after, eventually, says

KEYS = {"red": "red-0123456789abcdef", "blue": "blue-0123456789abcdef"}
PACKERS = {"gzip": gzip.compress, "zstd": zstd.compress, "deflate": zlib.compress}


@pytest.fixture
def start(launch, a):
    clients = {name: {"key": key} for name, key in KEYS.items()}
    return lambda **server: launch(
        {"providers": {"a": a.config}, "routes": {"chat": a.target}, "clients": clients, "server": server}
    )


def ask(gateway, client, text="Hello"):
    body = json.dumps({"model": "chat", "messages": [{"role": "user", "content": text}]})
    headers = {"authorization": f"Bearer {KEYS[client]}"}
    return gateway.request("POST", "/v1/chat/completions", data=body.encode(), headers=headers)


async def until_closed(gateway, sent):
    reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
    received = b""
    with contextlib.closing(writer), contextlib.suppress(ConnectionError):
        writer.write(sent)
        while piece := await reader.read(2**16):
            received += piece
    return received


@pytest.mark.parametrize("encoding", PACKERS)
async def test_packed_body_is_served_and_a_broken_one_refused(route, encoding):
    packed = PACKERS[encoding](json.dumps({"model": route.name, "messages": HELLO}).encode())
    for body, status in [(packed, 200), (packed[:20], 400), (b"not packed", 400)]:
        headers = {"content-encoding": encoding}
        assert (
            await route.gateway.request("POST", "/v1/chat/completions", data=body, headers=headers)
        ).status == status


async def test_body_that_nobody_reads_is_not_unpacked(gateway):
    """Unpacking this one would fail, and the connection would end there."""
    first = b"GET /healthz HTTP/1.1\r\nHost: x\r\nContent-Encoding: gzip\r\nContent-Length: 10\r\n\r\nnot packed"
    second = b"GET /healthz HTTP/1.1\r\nHost: x\r\nConnection: close\r\n\r\n"
    assert (await until_closed(gateway, first + second)).count(b"200 OK") == 2


async def test_unwanted_body_in_tiny_chunks_is_cut_off(gateway):
    head = b"GET /healthz HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n"
    received = await asyncio.wait_for(until_closed(gateway, head + b"1\r\nx\r\n" * 2 * DISCARD_PIECES), 8)
    assert received.count(b"HTTP/1.1") <= 1


async def test_caller_with_no_key_gets_one_reply_even_after_a_large_body(start):
    gateway = start()
    request = b"GET /v1/models HTTP/1.1\r\nHost: x\r\n\r\n"
    assert (await until_closed(gateway, request * 20)).count(b"HTTP/1.1 401") == 1
    large = b"POST /v1/responses HTTP/1.1\r\nHost: x\r\nContent-Length: 20000000\r\n\r\n" + bytes(20_000_000)
    assert (await until_closed(gateway, large)).startswith(b"HTTP/1.1 401")


async def test_unfinished_headers_are_bounded(route):
    head = b"GET /healthz HTTP/1.1\r\n" + b"".join(b"x-%d: %b\r\n" % (n, b"a" * 8000) for n in range(100))
    count = MAX_UNSERVED_BYTES // len(head) + 5
    callers = [asyncio.create_task(until_closed(route.gateway, head)) for _ in range(count)]
    await eventually(lambda: sum(caller.done() for caller in callers) >= 5)
    assert await route.ask() == "from a"
    for caller in callers:
        caller.cancel()


@pytest.mark.parametrize(("server", "size"), [({"max_requests": 4}, 1), ({"max_buffered_mb": 1}, 200_000)])
async def test_one_client_leaves_half_for_the_others(start, a, server, size):
    release = threading.Event()
    a.will(after(release, says("from a")))
    gateway = start(**server)
    held = [asyncio.create_task(ask(gateway, "red", "x" * size)) for _ in range(2)]
    await eventually(lambda: len(a.hits) == 2)
    assert (await ask(gateway, "red", "x" * size)).status == 503
    held.append(asyncio.create_task(ask(gateway, "blue", "x" * size)))
    await eventually(lambda: len(a.hits) == 3)
    release.set()
    assert [reply.status for reply in await asyncio.gather(*held)] == [200] * 3


def test_answer_is_held_with_no_room_and_new_requests_are_refused():
    capacity, limits = Capacity(), Limits(max_body_mb=1, max_requests=9, max_buffered_mb=1, client_timeout=1)
    answered, other = capacity.admit(limits), capacity.admit(limits)
    other.claim(1000)
    answered.hold(2**21)
    assert capacity.bytes == 2**21 + 1000
    with pytest.raises(BusyException):
        other.claim(1)


async def test_heavy_work_holds_up_only_its_own_client_even_after_that_has_left():
    release, began = threading.Event(), threading.Event()
    with new_threads() as threads:
        red, blue = Turns(threads, Clock()), Turns(threads, Clock())
        first = asyncio.create_task(red.run(HEAVY_BYTES, lambda: began.set() or release.wait(10)))
        second = asyncio.create_task(red.run(HEAVY_BYTES, release.is_set))
        await eventually(began.is_set)
        first.cancel()
        assert await blue.run(HEAVY_BYTES, lambda: "served") == "served"
        assert await red.run(HEAVY_BYTES, lambda: "answer", is_reply=True) == "answer"
        release.set()
        assert await second


async def test_light_work_leaves_the_loop_while_it_takes_over_half_of_the_time():
    now = [0.0]

    def runs_on_the_loop():
        now[0] += 0.03
        return threading.current_thread() is threading.main_thread()

    with new_threads() as threads:
        turns = Turns(threads, Clock(now=lambda: now[0]))
        assert [await turns.run(1, runs_on_the_loop) for _ in range(4)] == [True, True, False, True]


def test_limits_have_room_for_what_users_bring():
    history = [{"role": "user", "content": [{"type": "text", "text": "word " * 20}]}] * 50_000
    for body in ({"messages": history, "image": "A" * 27_000_000}, {"input": [[50_000] * 1024] * 2048}):
        assert check_json(json.dumps(body).encode()) is None
