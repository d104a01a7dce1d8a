"""HTTP/1.1 as providers and proxies really speak it, from servers that write their own bytes."""

import asyncio
import base64
import contextlib
import gzip
import json
import re
import socket
import ssl
import struct

import pytest
import trustme

from tests.rig import HELLO, OPENAI, Upstream, chain, eventually, replies, says, wire
from tests.rig.fleet import ask, file_for

BODY = json.dumps(wire.completion("raw")).encode()
PROXY_LOGIN = "someone:p%40ss-word"
PROXY_HEADER = b"proxy-authorization: basic " + base64.b64encode(b"someone:p@ss-word").lower()


def http(status, body=b"", *headers):
    lines = [f"HTTP/1.1 {status} X", "Content-Type: application/json", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


class RawServer:
    """Meets each request's head with `meet(reader, writer, head)`."""

    def __init__(self):
        self.heads, self.connections, self.meet = [], [], None

    def will(self, *pieces, close=False):
        async def meet(reader, writer, head):
            await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            for piece in pieces:
                writer.write(piece)
                await asyncio.sleep(0.01)
            if close:
                writer.close()

        self.meet = meet

    async def serve(self, reader, writer):
        self.connections.append(writer)
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while not writer.is_closing():
                self.heads.append(head := await reader.readuntil(b"\r\n\r\n"))
                await self.meet(reader, writer, head)


@pytest.fixture
async def raw():
    server = RawServer()
    listener = await asyncio.start_server(server.serve, "127.0.0.1", 0)
    server.address = f"127.0.0.1:{listener.sockets[0].getsockname()[1]}"
    yield server
    listener.close()
    for writer in server.connections:
        writer.transport.abort()
    await asyncio.sleep(0.01)


@pytest.fixture
def front(launch, upstream, raw):
    """A gateway with the raw server first, and a backup."""
    config = file_for(a := upstream.provider("a"), upstream.provider("b").will(says("from b")))
    config["providers"]["a"] = a.config | {"base_url": f"http://{raw.address}/v1"}
    gateway = launch(config | {"defaults": {"timeout": 5}})
    yield gateway
    assert not gateway.logs(event="Problem")


async def test_one_connection_serves_plain_requests_and_streams(route):
    for stream in (False, False, True, False, True, True, False):
        assert await route.ask(stream=stream) == "from a"
        await eventually(lambda: route.a.hits[-1].ended)
    assert len({hit.peer for hit in route.a.hits}) == 1


@pytest.mark.parametrize("stream", [False, True])
async def test_gzip_reply_is_unpacked(route, stream):
    body, kind = ((wire.text("raw") + wire.ENDING).encode(), "text/event-stream") if stream else (BODY, None)
    route.a.will(replies(200, gzip.compress(body), {"Content-Encoding": "gzip"}, kind or "application/json"))
    assert await route.ask(stream=stream) == "raw"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("status", [200, 204, 503])
async def test_empty_reply_fails_over_and_spoils_no_later_one(route, status, stream):
    route.a.will(replies(status, b""), says("from a"))
    assert [await route.ask(stream=stream) for _ in range(2)] == ["from b", "from a"]


@chain(OPENAI | {"settings": {"headers": {"USER-agent": "mine", "Content-TYPE": "application/json; v=2"}}})
async def test_own_header_replaces_ours_in_any_letter_case(route):
    await route.ask()
    sent = route.a.hits[0].headers
    assert (sent.getall("user-agent"), sent.getall("content-type")) == (["mine"], ["application/json; v=2"])


async def test_early_hints_are_passed_over(front, raw):
    hints = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    for pieces in ([hints, hints, http(200, BODY)], [hints + http(200, BODY)], [http(200, BODY)]):
        raw.will(*pieces)
        assert await ask(front) == "raw"
    assert len(raw.connections) == 1


async def test_reply_may_end_by_closing(front, raw):
    for version in (b"1.0", b"1.1"):
        head = b"HTTP/%s 200 OK\r\nContent-Type: application/json\r\n\r\n" % version
        raw.will(head, BODY[:20], BODY[20:], close=True)
        assert await ask(front) == "raw"


async def test_connection_close_is_obeyed_before_the_provider_closes(front, raw):
    raw.will(http(200, BODY, "Connection: close"))
    assert [await ask(front), await ask(front)] == ["raw", "raw"]
    assert len(raw.connections) == 2


async def test_refusal_before_the_body_is_read_is_heard_and_ends_the_connection(front, raw):
    heard = asyncio.Event()

    async def refuse(reader, writer, head):
        writer.write(http(413, json.dumps(wire.error("too_large", "Too large")).encode()))
        await heard.wait()
        while await reader.read(2**20):
            pass

    raw.meet = refuse
    large = {"model": "chat", "messages": [*HELLO, {"role": "user", "content": "x" * 2**25}]}
    response = await front.request("POST", "/v1/chat/completions", json=large)
    assert (response.status, "Too large" in await response.text()) == (413, True)
    heard.set()
    raw.will(http(200, BODY))
    assert (await ask(front), len(raw.connections)) == ("raw", 2)


async def test_garbage_fails_over_and_spoils_no_later_reply(front, raw):
    chunked = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"
    for pieces in (
        [b"SSH-2.0-OpenSSH_9.2\r\n\r\n"],
        [bytes(range(256))],
        [b"HTTP/1.1 101 Switching Protocols\r\nConnection: upgrade\r\nUpgrade: websocket\r\n\r\n"],
        [chunked, b"not a size\r\n"],
        [http(200, b"not gzip", "Content-Encoding: gzip")],
    ):
        raw.will(*pieces)
        assert await ask(front) == "from b", pieces
        raw.will(http(200, BODY))
        assert await ask(front) == "raw", pieces
        assert not await front.metric("gateway_attempts_total", outcome="timeout"), pieces


async def test_bytes_after_a_reply_are_not_taken_for_the_next(front, raw):
    stray = http(200, json.dumps(wire.completion("stray")).encode())
    for pieces in ([http(200, BODY) + stray], [http(200, BODY), stray]):
        raw.will(*pieces)
        for _ in range(2):
            assert await ask(front) == "raw"
            await asyncio.sleep(0.1)


def reset(writer):
    writer.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    writer.transport.abort()


async def fill_pool(gateway, raw, size):
    """Leave so many idle connections, and return the provider's ends of them."""
    raw.will(http(200, BODY))
    answer, all_arrived = raw.meet, asyncio.Barrier(size)

    async def answer_together(reader, writer, head):
        await all_arrived.wait()
        await answer(reader, writer, head)

    raw.meet = answer_together
    assert await asyncio.gather(*(ask(gateway) for _ in range(size))) == ["raw"] * size
    raw.meet = answer
    return list(raw.connections)


async def test_pooled_connections_that_were_dead_already_cost_no_request(front, raw):
    dead, answer = await fill_pool(front, raw, 5), raw.meet

    async def reset_if_dead(reader, writer, head):
        if writer in dead:
            reset(writer)
        else:
            await answer(reader, writer, head)

    raw.meet = reset_if_dead
    assert [await ask(front) for _ in range(3)] == ["raw"] * 3
    assert len(raw.heads) == 5 + 1 + 3


async def test_request_that_the_provider_worked_on_is_not_sent_to_it_twice(front, raw):
    await fill_pool(front, raw, 1)

    async def work_then_reset(reader, writer, head):
        await asyncio.sleep(1)
        reset(writer)

    raw.meet = work_then_reset
    assert await ask(front) == "from b"
    assert len(raw.heads) == 2


async def test_pool_that_a_nat_forgot_costs_one_request(front, raw):
    forgotten, answer = await fill_pool(front, raw, 20), raw.meet

    async def swallow_if_forgotten(reader, writer, head):
        await (reader.read() if writer in forgotten else answer(reader, writer, head))

    raw.meet = swallow_if_forgotten
    assert await ask(front, {"x-gateway-timeout": "0.5"}) == "from b"
    assert [await ask(front) for _ in range(3)] == ["raw"] * 3


async def test_long_header_is_no_fault(front, raw):
    raw.will(http(200, BODY, f"Set-Cookie: session={'x' * 9000}"))
    assert [await ask(front), await ask(front)] == ["raw", "raw"]
    assert b"session=" not in raw.heads[1]


async def test_error_whose_body_stalls_is_judged_by_its_status_and_headers(front, raw):
    raw.will(http(429, b"x" * 100, "Retry-After: 120")[:-50])
    assert [await ask(front), await ask(front)] == ["from b", "from b"]
    assert len(raw.heads) == 1
    assert await front.metric("gateway_attempts_total", outcome="rate_limit") == 1


async def test_redirect_is_not_followed(front, raw):
    raw.will(http(307, b"", f"Location: http://{raw.address}/elsewhere"))
    assert await ask(front) == "from b"
    assert len(raw.heads) == 1


async def test_plain_proxy_gets_the_whole_url_and_its_credentials_each_time(launch, upstream, raw):
    provider = upstream.provider("a")
    gateway = launch(file_for(provider), env={"HTTP_PROXY": f"http://{PROXY_LOGIN}@{raw.address}"})
    raw.will(http(200, BODY))
    assert [await ask(gateway), await ask(gateway)] == ["raw", "raw"]
    assert (len(raw.connections), provider.hits) == (1, [])
    for head in raw.heads:
        assert head.startswith(f"POST {provider.url}/chat/completions HTTP/1.1\r\n".encode())
        assert head.lower().count(PROXY_HEADER) == 1


async def test_tunnel_keeps_the_proxys_credentials_and_the_providers_key_apart(launch, raw, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def copy(reader, writer):
        with contextlib.closing(writer):
            while data := await reader.read(2**16):
                writer.write(data)

    async def tunnel(reader, writer, head):
        far_reader, far_writer = await asyncio.open_connection(*provider.origin.removeprefix("https://").split(":"))
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))

    with contextlib.closing(Upstream(context)) as secure:
        provider, raw.meet = secure.provider("a"), tunnel
        env = {"HTTPS_PROXY": f"http://{PROXY_LOGIN}@{raw.address}", "SSL_CERT_FILE": str(tmp_path / "ca.pem")}
        gateway = launch(file_for(provider), env=env)
        assert [await ask(gateway), await ask(gateway)] == ["hello", "hello"]
    [head] = raw.heads
    assert head.startswith(b"CONNECT 127.0.0.1:")
    assert PROXY_HEADER in head.lower()
    assert provider.key.encode() not in head
    for hit in provider.hits:
        assert "Proxy-Authorization" not in hit.headers
        assert hit.headers.getall("Authorization") == [f"Bearer {provider.key}"]
