"""Three replicas that share a real Redis, behind a real nginx on the shipped file."""

import asyncio
import contextlib
import json
import signal
import socket
import subprocess
import time
from collections import Counter
from pathlib import Path

import openai
import pytest

from gateway.telemetry.notify.outages import CONFIRM_SECONDS
from tests.real.services import require
from tests.real.test_shared_state import Server, connected, reaches
from tests.rig import HELLO, eventually, fails, run_cli, says
from tests.rig.fleet import ADMIN_KEY, ask, file_for, locked
from tests.rig.process import CLIENT_KEY, spare_port

NGINX_CONF = Path(__file__).parents[2] / "config" / "nginx.conf"


@contextlib.asynccontextmanager
async def nginx(folder, replicas):
    port, text = spare_port(), NGINX_CONF.read_text()
    for example, real in enumerate([port, *(replica.port for replica in replicas)], start=8080):
        text = text.replace(f"127.0.0.1:{example}", f"127.0.0.1:{real}")
    (folder / "nginx.conf").write_text(text)

    def listens():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([require("nginx"), "-p", folder, "-c", folder / "nginx.conf", "-e", "stderr"]) as process:
        try:
            await eventually(listens)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextlib.asynccontextmanager
async def traffic(url):
    """Count the answers of three steady clients. They never retry, and one error fails the test."""
    answers = Counter()

    async def keep_asking(client):
        while not stopping.is_set():
            completion = await client.chat.completions.create(model="chat", messages=HELLO)
            answers[completion.choices[0].message.content] += 1
            await asyncio.sleep(0.03)

    stopping, direct = asyncio.Event(), openai.DefaultAsyncHttpxClient(trust_env=False)
    client = openai.AsyncOpenAI(base_url=f"{url}/v1", api_key=CLIENT_KEY, max_retries=0, http_client=direct)
    async with client, asyncio.TaskGroup() as group:
        for _ in range(3):
            group.create_task(keep_asking(client))
        yield answers
        stopping.set()


async def command(replica, *args):
    folder, env = replica.config_file.parent, {"GATEWAY_ADMIN_KEY": ADMIN_KEY}
    return await asyncio.to_thread(run_cli, *args, "--url", replica.url, cwd=folder, env=env)


async def incidents(replica):
    done = await asyncio.to_thread(
        run_cli, "incidents", "--json", "-c", replica.config_file, cwd=replica.config_file.parent
    )
    assert done.returncode == 0, done.stdout
    return json.loads(done.stdout)


async def each_serves(replicas, provider, requests=3):
    def served():
        return [len(replica.logs(event="RequestFinished", provider=provider.name)) for replica in replicas]

    before = served()
    await eventually(lambda: all(now >= then + requests for now, then in zip(served(), before, strict=True)))


@pytest.fixture
async def store(tmp_path):
    with contextlib.closing(Server(tmp_path)) as server:
        await server.start()
        yield server


@pytest.fixture
def start(launch, store, a, b):
    async def replica(*args):
        gateway = await asyncio.to_thread(launch, file_for(a, b, shared_state=store.settings, **locked()), args=args)
        await connected(gateway, up=True)
        return gateway

    return replica


async def test_one_drain_stops_a_provider_s_calls_within_a_second(start, a, b, tmp_path):
    replicas = await asyncio.gather(start(), start(), start("--workers", "2"))
    async with nginx(tmp_path, replicas) as url, traffic(url):
        await each_serves(replicas, a)
        done = await command(replicas[0], "drain", a.name, "--for", "1h")
        a_second_later = time.monotonic() + 1
        assert (done.returncode, "every replica" in done.stdout) == (0, True), done.stdout
        await asyncio.sleep(1)
        await each_serves(replicas, b)
        assert max(hit.at for hit in a.hits + a.test_calls) < a_second_later
        assert await ask(await start()) == "from b", "a replica that starts later"

        assert (await command(replicas[2], "undrain", a.name)).returncode == 0
        await each_serves(replicas, a)
    for replica in replicas:
        assert not any(sign in replica.output for sign in ("Traceback", '"event":"Problem"')), replica.output


async def test_an_outage_is_one_incident_and_a_drain_is_none(start, a, b, tmp_path):
    replicas = await asyncio.gather(start(), start(), start())
    async with nginx(tmp_path, replicas) as url, traffic(url) as answers:
        assert (await command(replicas[0], "drain", a.name)).returncode == 0
        await asyncio.sleep(CONFIRM_SECONDS + 1.5)
        assert await incidents(replicas[1]) == []
        await command(replicas[0], "undrain", a.name)
        await each_serves(replicas, a)

        answered_in_the_drain = answers["from b"]
        a.will(fails(503))
        await each_serves(replicas, b)
        await eventually(lambda: incidents(replicas[1]))
        a.will(says("from a"))
        await each_serves(replicas, a)

    async def all_is_counted():
        [incident] = await incidents(replicas[2])
        return incident["rescued"] == answers["from b"] - answered_in_the_drain and incident

    incident = await eventually(all_is_counted)
    assert (incident["provider"], incident["category"], incident["failed"]) == (a.name, "overloaded", 0)
    assert (incident["routes"], incident["clients"]) == (["chat"], ["team"])


async def test_orders_given_while_redis_is_away_spread_when_it_returns_empty(start, store, a, b):
    one, two = await asyncio.gather(start(), start())
    assert (await command(one, "drain", a.name)).returncode == 0
    await reaches(two, "drained")
    store.close()
    done = await command(one, "undrain", a.name)
    assert (done.returncode, "other replicas may not know" in done.stdout) == (1, True), done.stdout
    assert (await ask(one), await ask(two)) == ("from a", "from b")

    one.signal(signal.SIGSTOP)  # so that the stale drain reaches the store first
    await store.start()
    await reaches(await start(), "drained")
    one.signal(signal.SIGCONT)
    await reaches(two, "healthy")
    assert (await ask(one), await ask(two)) == ("from a", "from a")
