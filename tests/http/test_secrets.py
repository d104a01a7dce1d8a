"""Keys go only where they belong, and connections only where the file says."""

import asyncio
import contextlib
import json
import socket
import ssl
from pathlib import Path

import pytest
import trustme

from tests.rig import (
    CLAUDE,
    HELLO,
    OPENAI,
    Upstream,
    chain,
    eventually,
    fails,
    replies,
    says,
    streams,
    wire,
)
from tests.rig.process import CLIENT_KEY


@chain(OPENAI, CLAUDE)
async def test_each_provider_gets_its_own_key_and_nothing_of_the_clients(route):
    route.a.will(fails(503))
    private = ["x-api-key", "api-key", "Cookie", "OpenAI-Organization", "Proxy-Authorization"]
    await route.ask(extra_headers=dict.fromkeys(private, CLIENT_KEY))
    first, second = route.a.hits[0].headers, route.b.hits[0].headers
    assert first["Authorization"] == f"Bearer {route.a.key}"
    assert second["x-api-key"] == route.b.key
    assert CLIENT_KEY not in f"{first}{second}"
    assert route.a.key not in str(second)


def _escaped(key):
    return json.dumps(wire.error("bad", "Bad KEY")).replace("KEY", key.replace("-", "\\u002d"))


ECHOES = {
    "400": lambda key: fails(400, "invalid_value", f"Bad header: Bearer {key}"),
    "401": lambda key: fails(401, "invalid_api_key", f"Incorrect API key provided: {key}"),
    "401-partial": lambda key: fails(401, "invalid_api_key", f"Bad: {key[:12]}***{key[-12:]}"),
    "500-html": lambda key: replies(500, f"<p>{key}</p>", content_type="text/html"),
    "code-and-param": lambda key: replies(400, {"error": dict.fromkeys(["code", "param", "type"], key)}),
    "json-escaped": lambda key: replies(400, _escaped(key)),
    "long-message": lambda key: fails(400, "invalid_value", f"{key} " * 500),
    "error-in-200": lambda key: replies(200, wire.error("server_error", key)),
    "not-json-200": lambda key: replies(200, f"<p>{key}</p>"),
    "redirect": lambda key: replies(307, "", {"Location": f"/elsewhere?key={key}"}),
    "header": lambda key: replies(200, wire.completion("hi"), {"x-echo": key}),
    "stream-first": lambda key: streams(wire.data(wire.error("server_error", key))),
    "stream-later": lambda key: streams(wire.text("hi"), 0.05, wire.data(wire.error("x", key))),
}


@pytest.mark.parametrize("echo", ECHOES)
@chain(OPENAI)
async def test_echoed_key_reaches_no_client_log_or_metric(route, echo):
    route.a.will(ECHOES[echo](route.a.key))
    reply = await route.post(stream=echo.startswith("stream"))
    await eventually(route.logs)
    metrics = await route.gateway.request("GET", "/metrics")
    seen = f"{await reply.text()}{reply.headers}{route.logs()}{await metrics.text()}"
    assert route.a.hits
    assert route.a.key[-12:] not in seen
    assert route.a.key[8:20] not in seen


@chain({"key": "token", "settings": {"headers": {"x-trace": "true"}}}, OPENAI)
async def test_placeholder_secrets_do_not_spoil_the_reading_of_an_error(route):
    route.a.will(replies(400, wire.error("token_limit_exceeded") | {"final": True}))
    assert await route.ask() == "from b"


async def test_prompts_and_answers_are_not_logged(route):
    prompt = [{"role": "user", "content": "my-private-prompt"}]
    quoting = "Could not process: my-private-prompt"
    route.a.will(fails(500, message=quoting), fails(400, "invalid_value", quoting))
    route.b.will(says("my-private-answer"))
    await route.ask(prompt)
    await route.post(messages=prompt)
    await eventually(lambda: route.logs("AgentFailed"))
    assert "my-private" not in route.gateway.output
    assert CLIENT_KEY not in route.gateway.output


@pytest.mark.parametrize("status", [302, 307])
@chain(OPENAI, OPENAI, OPENAI)
async def test_redirect_is_a_connection_failure_and_is_not_followed(route, status):
    route.a.will(replies(status, "", {"Location": f"{route.c.url}/chat/completions"}))
    assert await route.ask() == "from b"
    assert route.calls == [1, 1, 0]
    assert await route.metric("gateway_provider_failed_over_total", category="connection") == 1


async def ask_through(launch, provider, url, env=None, **settings):
    """Start a gateway whose one provider is at `url`, and send it a request."""
    entry = provider.config | {"base_url": url, **settings}
    gateway = launch({"providers": {"only": entry}, "routes": {"chat": ["only/m"]}}, env=env)
    body = {"model": "chat", "messages": HELLO}
    return gateway, await gateway.request("POST", "/v1/chat/completions", json=body)


async def test_cookies_are_neither_kept_nor_passed_on(launch, upstream):
    provider = upstream.provider("baker")
    provider.will(replies(200, wire.completion("hi"), {"Set-Cookie": "session=1; Path=/"}))
    # By name, because cookie jars ignore bare addresses anyway.
    url = provider.url.replace("127.0.0.1", "localhost")
    gateway, reply = await ask_through(launch, provider, url)
    await gateway.request("POST", "/v1/chat/completions", json={"model": "chat", "messages": HELLO})
    assert "Set-Cookie" not in reply.headers
    assert ["Cookie" in hit.headers for hit in provider.hits] == [False, False]


@pytest.fixture
def secure(tmp_path):
    """A provider whose certificate is for 127.0.0.1, and the variable that trusts its CA."""
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with contextlib.closing(Upstream(context)) as server:
        yield server.provider("secure"), {"SSL_CERT_FILE": str(tmp_path / "ca.pem")}


@pytest.mark.parametrize("flaw", ["unknown-ca", "wrong-name"])
async def test_bad_certificate_is_never_sent_the_key(launch, secure, flaw):
    provider, trust = secure
    if flaw == "unknown-ca":
        _, reply = await ask_through(launch, provider, provider.url)
    else:
        url = provider.url.replace("127.0.0.1", "localhost")
        _, reply = await ask_through(launch, provider, url, trust)
    assert (reply.status, (await reply.json())["error"]["error_category"]) == (502, "connection")
    assert not provider.hits


async def test_private_ca_can_be_given_to_one_provider(launch, secure):
    provider, trust = secure
    _, reply = await ask_through(launch, provider, provider.url, ca_file=trust["SSL_CERT_FILE"])
    assert reply.status == 200


async def test_handshake_that_never_ends_meets_connect_timeout(launch):
    with socket.create_server(("127.0.0.1", 0)) as deaf:
        entry = {"type": "openai", "base_url": f"https://127.0.0.1:{deaf.getsockname()[1]}/v1"}
        routes = {"chat": {"targets": ["deaf/m"], "connect_timeout": 0.2}}
        gateway = launch({"providers": {"deaf": entry}, "routes": routes})
        reply = await gateway.request("POST", "/v1/chat/completions", json={"model": "chat", "messages": HELLO})
    assert reply.status == 504
    assert "connect_timeout" in (await reply.json())["error"]["message"]


@pytest.fixture
async def proxy(secure):
    """A CONNECT proxy that leads only to `secure`. Yields its URL and the request heads it saw."""
    heads, port = [], int(secure[0].origin.rpartition(":")[2])

    async def pipe(source, sink):
        with contextlib.closing(sink), contextlib.suppress(ConnectionError):
            while piece := await source.read(2**16):
                sink.write(piece)

    async def tunnel(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await asyncio.gather(pipe(reader, far_writer), pipe(far_reader, writer))

    with contextlib.closing(await asyncio.start_server(tunnel, "127.0.0.1", 0)) as server:
        yield f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", heads


@pytest.mark.parametrize(("no_proxy", "tunnels"), [("", 1), ("127.0.0.1", 0)])
async def test_private_ca_works_with_and_without_a_proxy(launch, secure, proxy, no_proxy, tunnels):
    (provider, trust), (proxy_url, heads) = secure, proxy
    env = trust | {"HTTPS_PROXY": proxy_url, "NO_PROXY": no_proxy}
    _, reply = await ask_through(launch, provider, provider.url, env)
    assert reply.status == 200
    assert [head.split()[0] for head in heads] == ["CONNECT"] * tunnels
    assert provider.key not in "".join(heads)


async def test_lost_ca_file_is_reported_and_the_last_good_one_stays_in_use(launch, secure):
    provider, trust = secure
    gateway, _ = await ask_through(launch, provider, provider.url, ca_file=trust["SSL_CERT_FILE"])
    Path(trust["SSL_CERT_FILE"]).unlink()
    assert "ca_file" in (await eventually(lambda: gateway.logs(event="ConfigRejected")))[0]["reason"]
    reply = await gateway.request("POST", "/v1/chat/completions", json={"model": "chat", "messages": HELLO})
    assert reply.status == 200
