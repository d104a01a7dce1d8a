"""Running short of descriptors or ports is the gateway's own trouble: a 503 `busy`, and no provider's fault."""

import asyncio
import contextlib
import errno
import resource
import socket
import sys
import threading

import aiohttp
import pytest

from providers.errors import GatewayBusyException, NoLocalAddressException
from providers.http.shortage import own_shortage
from tests.rig import HELLO, after, eventually, fails, says
from tests.rig.fleet import ask, file_for, first_target

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limit of a running process is changed")

OPEN_FILES, MOST_REQUESTS = 256, 96


async def post(http):
    async with http.post("/v1/chat/completions", json={"model": "chat", "messages": HELLO}) as response:
        body = await response.json()
        return body["choices"][0]["message"]["content"] if response.ok else (response.status, body["error"]["code"])


def pooled_client(gateway):
    return aiohttp.ClientSession(gateway.url, connector=aiohttp.TCPConnector(limit=0))


@contextlib.contextmanager
def no_descriptors(gateway):
    before = resource.prlimit(gateway.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(gateway.process.pid, resource.RLIMIT_NOFILE, (3, before[1]))
    yield
    resource.prlimit(gateway.process.pid, resource.RLIMIT_NOFILE, before)


async def test_crowd_gets_answers_or_busy_while_health_checks_and_reloads_go_on(launch, a, b):
    a.will(after(release := threading.Event(), says("from a")))
    gateway = launch(file_for(a, b), open_files=OPEN_FILES)
    async with pooled_client(gateway) as http:
        crowd = [asyncio.create_task(post(http)) for _ in range(400)]
        await eventually(lambda: sum(task.done() for task in crowd) == 400 - MOST_REQUESTS)
        assert (await gateway.request("GET", "/healthz")).status == 200
        gateway.write_config(file_for(a, b, server={"client_timeout": 9}))
        await eventually(lambda: gateway.logs(event="ConfigReloaded"))
        release.set()
        results = await asyncio.gather(*crowd)
    assert set(results) == {"from a", (503, "gateway_busy")}
    assert (await first_target(gateway))["attempts"] == {"success": MOST_REQUESTS}
    assert await ask(gateway) == "from a"
    assert not b.hits
    assert not gateway.logs(event="Problem")


async def test_idle_connections_to_one_provider_leave_room_for_the_next(launch, a, b):
    a.will(after(a_fails := threading.Event(), fails(503)))
    b.will(after(b_answers := threading.Event(), says("from b")))
    gateway = launch(file_for(a, b), open_files=OPEN_FILES)
    async with pooled_client(gateway) as http:
        crowd = asyncio.gather(*(post(http) for _ in range(MOST_REQUESTS)))
        await eventually(lambda: len(a.hits) == MOST_REQUESTS)
        a_fails.set()
        await eventually(lambda: len(b.hits) == MOST_REQUESTS)
        b_answers.set()
        assert set(await crowd) == {"from b"}


async def test_idle_clients_make_way(launch, a):
    gateway = launch(file_for(a), open_files=OPEN_FILES)
    with contextlib.ExitStack() as idle:
        for _ in range(OPEN_FILES):
            idle.enter_context(socket.create_connection(("127.0.0.1", gateway.port)))
        assert await asyncio.wait_for(ask(gateway), 20) == "from a"
    assert not gateway.logs(event="Problem")


@pytest.mark.parametrize("origin", ["http://127.0.0.1", "http://localhost", "https://localhost"])
async def test_call_that_gets_no_descriptor_blames_nobody(launch, a, b, origin):
    config = file_for(a, b)
    config["providers"]["a"]["base_url"] = a.config["base_url"].replace("http://127.0.0.1", origin)
    gateway = launch(config)
    async with pooled_client(gateway) as http:
        await (await http.get("/healthz")).read()
        with no_descriptors(gateway):
            assert [await post(http) for _ in range(5)] == [(503, "gateway_busy")] * 5
    assert (await first_target(gateway))["state"] == "healthy"
    assert await gateway.metric("gateway_provider_failed_over_total") == 0
    assert await ask(gateway) == ("from b" if origin.startswith("https") else "from a")  # `a` does not speak TLS


async def test_connection_that_cannot_be_accepted_waits_without_flooding_the_log(launch, a):
    gateway = launch(file_for(a))
    assert await ask(gateway) == "from a"
    with no_descriptors(gateway):
        waiting = asyncio.create_task(ask(gateway))
        await eventually(lambda: gateway.logs(event="Problem"))
        await asyncio.sleep(0.5)
    assert await waiting == "from a"
    assert len(gateway.logs(event="Problem")) < 15


@pytest.mark.parametrize(
    ("number", "kind"),
    [
        (errno.ENFILE, GatewayBusyException),
        (errno.ENOBUFS, GatewayBusyException),
        (errno.EADDRNOTAVAIL, NoLocalAddressException),
        (errno.ECONNREFUSED, type(None)),
    ],
)
def test_shortage_is_found_behind_a_librarys_error(number, kind):
    wrapper = RuntimeError()
    wrapper.__cause__ = OSError(number, "")
    assert type(own_shortage(wrapper)) is kind
