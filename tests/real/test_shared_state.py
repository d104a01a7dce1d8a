"""Replicas that share a real Redis. `REDIS_SERVER` names another program to try, such as `valkey-server`."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

import pytest
import redis
import trustme
import yaml

from gateway.clock import Clock
from gateway.config.schema import SharedStateSettings
from gateway.state.gossip import Gossip
from gateway.state.redis import RedisStore
from gateway.state.ttl_table import SharedTables
from tests.real.services import require
from tests.rig import eventually, fails, limited, says
from tests.rig.fleet import ask, file_for, first_target, locked, status
from tests.rig.process import CLIENT_KEY, PATIENCE, spare_port

PASSWORD = "the-store-s-own-password"
SESSION = {"x-gateway-session": "a-private-session-name"}


class Server:
    def __init__(self, folder):
        self.folder, self.port, self.process = folder, spare_port(), None
        self.program = require(os.environ.get("REDIS_SERVER", "redis-server"))
        self.settings = {"url": f"redis://:{PASSWORD}@127.0.0.1:{self.port}"}

    async def start(self, *options):
        command = [self.program, "--bind", "127.0.0.1", "--port", self.port, "--save", "", "--requirepass", PASSWORD]
        self.process = subprocess.Popen(map(str, [*command, *options]), cwd=self.folder, stdout=subprocess.DEVNULL)
        await eventually(self._listens)

    def _listens(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def close(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def contents(self):
        """The facts that expire, without the durable store's records."""
        with redis.Redis.from_url(self.settings["url"], decode_responses=True) as client:
            return {key: client.get(key) for key in client.scan_iter() if key.split(":")[1] == "1"}

    async def holds(self, table):
        await eventually(lambda: any(f":{table}:" in key for key in self.contents()))


@pytest.fixture
def store(tmp_path):
    with contextlib.closing(Server(tmp_path)) as server:
        yield server


@pytest.fixture
def replica(launch, store, a, b):
    started = []

    async def start(*args, up=True, **sections):
        started.append(gateway := launch(file_for(a, b, shared_state=store.settings) | sections, args=args))
        await connected(gateway, up)
        return gateway

    yield start
    for gateway in started:
        assert not any(sign in gateway.output for sign in (PASSWORD, "Traceback", '"event":"Problem"')), gateway.output


async def connected(gateway, up):
    async def says_so():
        return (await status(gateway)).get("shared_state_up") == up

    await eventually(says_so)


async def reaches(gateway, state, place=0):
    async def holds():
        return (await status(gateway))["routes"][0]["targets"][place]["state"] == state

    await eventually(holds)


async def test_cooldown_binds_every_replica_and_their_workers(store, replica, a):
    await store.start()
    one, two = await replica("--workers", "2"), await replica()
    a.will(limited(600), says("from a"))
    assert await ask(one) == "from b"
    await reaches(two, "rate_limited")
    late = await replica("--workers", "2")
    assert {await ask(gateway) for gateway in (two, late) for _ in range(10)} == {"from b"}
    assert len(a.hits) == 1


async def test_circuit_opens_for_all_and_test_calls_close_it_for_all(store, replica, a):
    await store.start()
    one, two = await replica(), await replica()
    a.will(fails(503), fails(503), fails(503), says("from a"))
    assert [await ask(one) for _ in range(3)] == ["from b"] * 3
    await reaches(two, "circuit_open")
    assert (await ask(two), len(a.hits)) == ("from b", 3)
    late = await replica()
    assert (await first_target(late))["reason"] == "overloaded"
    for gateway in (one, two, late):
        await reaches(gateway, "healthy")
    assert len(a.hits) == 3 and a.test_calls
    assert [await ask(gateway) for gateway in (one, two, late)] == ["from a"] * 3


async def test_rate_counts_once_at_replicas_with_workers(store, replica, a):
    await store.start()
    clients = locked(requests_per_minute=3)
    one, two = await replica("--workers", "2", **clients), await replica("--workers", "2", **clients)
    a.will(limited(600))
    assert await ask(one) == "from b"
    await reaches(two, "rate_limited")  # facts keep their order, so the request has been counted as well
    answers = await asyncio.gather(*(ask(two) for _ in range(30)))
    assert (answers.count("from b"), answers.count(429)) == (2, 28)


async def test_sessions_and_client_limits_are_shared_and_no_key_is_stored(store, replica, a, b):
    await store.start()
    clients = locked(requests_per_minute=4)
    one, two = await replica(**clients), await replica(**clients)
    a.will(fails(503), says("from a"))
    assert await ask(one, SESSION) == "from b"
    await store.holds("sessions")
    late = await replica(**clients)
    assert [await ask(two, SESSION), await ask(late, SESSION)] == ["from b", "from b"]
    a.will(fails(401, "invalid_api_key", f"Wrong key: {a.key}"))
    assert await ask(late) == "from b"
    for gateway in (one, two):
        await reaches(gateway, "auth")  # facts keep their order, so the limit has arrived as well
    assert [await ask(gateway) for gateway in (one, two, late)] == [429] * 3
    stored = store.contents()
    assert {key.split(":")[2] for key in stored} == {"sessions", "rates", "cooldowns", "outages"}
    assert not any(secret in str(stored) for secret in (a.key, b.key, CLIENT_KEY, *SESSION.values()))


async def test_tls_needs_the_private_ca_and_the_password(store, replica, a, tmp_path):
    authority, ca_file, pem = trustme.CA(), tmp_path / "ca.pem", tmp_path / "server.pem"
    authority.cert_pem.write_to_path(ca_file)
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    certificate = ("--tls-cert-file", pem, "--tls-key-file", pem, "--tls-auth-clients", "no")
    await store.start("--port", 0, "--tls-port", store.port, *certificate)
    url = store.settings["url"].replace("redis:", "rediss:")
    trusting = {"url": url, "ca_file": str(ca_file)}
    one, two = await replica(shared_state=trusting), await replica(shared_state=trusting)
    a.will(limited(600))
    assert await ask(one) == "from b"
    await reaches(two, "rate_limited")
    wrong_password = trusting | {"url": url.replace(PASSWORD, f"{PASSWORD}-not")}
    for settings, reason in (({"url": url}, "ConnectionError"), (wrong_password, "AuthenticationError")):
        outsider = await replica(up=False, shared_state=settings)
        assert (await first_target(outsider))["state"] == "healthy"
        events = (await status(outsider))["events"]
        assert [event["reason"] for event in events if event["event"] == "SharedStateChanged"] == [reason]


@pytest.mark.parametrize("trouble", ["absent", "killed", "hung"])
async def test_replicas_carry_on_alone_and_catch_up_both_ways(store, replica, upstream, a, b, trouble):
    c = upstream.provider("c").will(says("from c"))
    routes = {"chat": [a.target, b.target, c.target], "second": [b.target, c.target]}
    if trouble != "absent":
        await store.start()
    one, two = [await replica(up=trouble != "absent", **file_for(a, b, c, routes=routes)) for _ in range(2)]
    if trouble == "killed":
        store.close()
    elif trouble == "hung":
        store.process.send_signal(signal.SIGSTOP)
    assert [await ask(one), await ask(two)] == ["from a", "from a"]
    for gateway in (one, two):
        await connected(gateway, False)
        assert [sample.value for sample in await gateway.samples("gateway_shared_state_up")] == [0]

    a.will(limited(600))
    assert await ask(one) == "from b"
    b.will(limited(600))
    assert await ask(two, model="second") == "from c"
    if trouble == "hung":
        store.process.send_signal(signal.SIGCONT)
    else:
        await store.start()
    await reaches(one, "rate_limited", place=1)
    await reaches(two, "rate_limited", place=0)
    calls = len(a.hits), len(b.hits)
    for gateway in (one, two):
        await connected(gateway, True)
        assert (await ask(gateway), await gateway.metric("gateway_shared_state_up")) == ("from c", 1)
    assert (len(a.hits), len(b.hits)) == calls


async def test_hung_store_delays_neither_a_start_nor_a_stop(store, replica):
    await store.start()
    early = await replica(server={"drain_delay": 0})
    store.process.send_signal(signal.SIGSTOP)
    early.signal(signal.SIGTERM)
    late = await replica(up=False)
    assert await ask(late) == "from a"
    assert early.process.wait(PATIENCE) == 0


async def test_clock_skew_cannot_shorten_a_cooldown(store):
    await store.start()
    tasks, events = [], []

    async def join(skew):
        tables, clock = SharedTables(), Clock(lambda: time.monotonic() + skew, lambda: time.time() + skew)
        tasks.append(
            await RedisStore(
                Gossip(tables, clock), events.append, **SharedStateSettings(**store.settings).model_dump()
            ).start()
        )
        await eventually(lambda: sum(event.up for event in events) == len(tasks))
        return tables.cooldowns, clock

    try:
        (slow, slow_clock), fast = await join(-3600), await join(3600)
        ends = time.monotonic() + 600
        slow.post("limit|a", "rate_limit", 600, slow_clock.now(), "later")
        await store.holds("cooldowns")
        for cooldowns, clock in (fast, await join(86_400), await join(-86_400)):
            note = await eventually(lambda cooldowns=cooldowns, clock=clock: cooldowns.get("limit|a", clock.now()))
            left = note.until - clock.now()
            assert ends - 0.01 < time.monotonic() + left < ends + PATIENCE
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def test_changed_store_or_workers_asks_for_a_restart(store, replica, a, b):
    await store.start()
    gateway = await replica()
    gateway.write_config(file_for(b, a, shared_state=store.settings | {"prefix": "other"}, server={"workers": 2}))
    await eventually(lambda: gateway.logs(event="ConfigReloaded"))
    assert (await status(gateway))["config"]["restart_needed"] == ["server.workers", "shared_state"]
    assert (await ask(gateway), await gateway.metric("gateway_shared_state_up")) == ("from b", 1)


def test_missing_extra_is_named(store, a, tmp_path):
    (tmp_path / "priorities.yaml").write_text(yaml.safe_dump(file_for(a, shared_state=store.settings)))
    program = "import sys; sys.modules['redis'] = None; from gateway.cli.main import main; sys.exit(main())"
    command = [sys.executable, "-c", program, "check", "--config", "priorities.yaml"]
    done = subprocess.run(command, cwd=tmp_path, env={}, capture_output=True, text=True, timeout=PATIENCE, check=False)
    said = done.stdout + done.stderr
    assert done.returncode != 0
    assert "shared_state needs the 'redis' extra" in said
    assert PASSWORD not in said


async def test_one_replicas_dead_proxy_is_not_shared(store, replica, launch, a, b):
    await store.start()
    well = await replica()
    with socket.socket() as dead_proxy:
        dead_proxy.bind(("127.0.0.1", 0))
        proxy = {"HTTP_PROXY": f"http://127.0.0.1:{dead_proxy.getsockname()[1]}"}
        file = file_for(a, b, shared_state=store.settings)
        # Only `a` goes through the proxy, so that `b` can supply a fact that is shared.
        file["providers"][a.name]["base_url"] = a.url.replace("127.0.0.1", "localhost")
        well.write_config(file)
        await eventually(lambda: well.logs(event="ConfigReloaded"))
        cut_off = launch(file, env=proxy | {"NO_PROXY": "127.0.0.1"})
        await connected(cut_off, True)
        assert [await ask(cut_off) for _ in range(3)] == ["from b"] * 3
        await reaches(cut_off, "circuit_open")
        b.will(limited(600))
        await ask(cut_off)
    await reaches(well, "rate_limited", place=1)  # facts keep their order, so any earlier one has arrived
    assert (await first_target(well))["state"] == "healthy"
    assert await ask(well) == "from a"
