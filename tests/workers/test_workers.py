"""`--workers N` is one gateway: one port, one set of numbers, one set of cooldowns."""

import asyncio
import os
import signal
import sys
import threading

import pytest

from gateway.workers.supervisor import MISSED_BEATS
from tests.rig import HELLO, after, eventually, limited, run_cli, says, streams, text_of, wire
from tests.rig.fleet import ask, file_for, first_target, locked, status, workers_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux spreads a shared port's connections")

ENOUGH = 24
"""So many connections all reach the same one of two workers once in eight million times."""


@pytest.fixture
def start(launch):
    started = []

    async def two_workers(config):
        started.append(gateway := launch(config, args=["--workers", "2"]))
        await all_up(gateway)
        return gateway

    yield two_workers
    for gateway in started:
        assert "Traceback" not in gateway.output
        assert not gateway.logs(event="Problem")


async def all_up(gateway):
    async def are_two():
        return (await status(gateway))["workers"] == 2

    await eventually(are_two)


async def settled(gateway):
    """Reports travel behind facts: one round brings every fact to the supervisor, and the next to each worker."""
    await status(gateway)
    await status(gateway)


async def kill(gateway, *workers):
    before = len(gateway.logs(event="WorkerReplaced"))
    for worker in workers:
        os.kill(worker, signal.SIGKILL)
    await eventually(lambda: len(gateway.logs(event="WorkerReplaced")) == before + len(workers))


async def everywhere(gateway, headers=None, model="chat"):
    return {await ask(gateway, headers, model) for _ in range(ENOUGH)}


async def test_workers_share_one_port_and_each_reports_for_the_whole(start, a):
    gateway = await start(file_for(a))
    assert await everywhere(gateway) == {"from a"}
    assert len({hit.peer for hit in a.hits}) == len(workers_of(gateway)) == 2
    for _ in range(8):
        assert await gateway.metric("gateway_requests_total") == ENOUGH
        assert await gateway.metric("gateway_request_duration_seconds_count") == ENOUGH
        assert (await first_target(gateway))["attempts"] == {"success": ENOUGH}


async def test_counts_never_go_back_when_a_worker_is_killed(start, a):
    gateway = await start(file_for(a))
    await everywhere(gateway)
    assert await gateway.metric("gateway_requests_total") == ENOUGH
    await kill(gateway, workers_of(gateway)[0])
    assert {await gateway.metric("gateway_requests_total") for _ in range(8)} == {ENOUGH}
    assert await everywhere(gateway) == {"from a"}
    assert (await status(gateway))["routes"][0]["requests"] == {"answered": 2 * ENOUGH}


async def test_hundred_label_values_are_for_the_whole(start, a):
    gateway = await start({"providers": {"a": a.config}, "routes": {"*": ["a"]}})
    for numbers in (range(99), range(99, 100), range(100, 250)):
        await asyncio.gather(*(ask(gateway, model=f"model-{number}") for number in numbers))
        await settled(gateway)
    samples = await gateway.samples("gateway_attempts_total", outcome="success")
    assert len({sample.labels["model"] for sample in samples} - {"other"}) == 100
    assert sum(sample.value for sample in samples) == 250


async def test_replacements_start_on_the_last_good_file_and_know_the_cooldowns(start, a, b):
    gateway = await start(file_for(a.will(limited(600)), b))
    assert await ask(gateway) == "from b"
    await settled(gateway)
    gateway.write_config("routes: [\n")
    await eventually(lambda: gateway.logs(event="ConfigRejected"))
    await kill(gateway, *workers_of(gateway))
    assert await everywhere(gateway) == {"from b"}
    assert len(a.hits) == 1
    assert await gateway.metric("gateway_workers") == 2
    assert (await status(gateway))["config"]["reload_error"]


async def test_edit_and_sighup_reach_every_worker(start, a, b):
    gateway = await start(file_for(a, b))
    gateway.write_config(file_for(b, a))
    await eventually(lambda: gateway.logs(event="ConfigReloaded"))
    await settled(gateway)
    assert await everywhere(gateway) == {"from b"}
    gateway.write_config(file_for(a, b, server={"client_timeout": 9}))
    os.killpg(gateway.process.pid, signal.SIGHUP)
    await eventually(lambda: len(gateway.logs(event="ConfigReloaded")) == 2)
    await settled(gateway)
    assert await everywhere(gateway) == {"from a"}
    gateway.signal(signal.SIGHUP)
    await eventually(lambda: len(gateway.logs(event="ConfigReloaded")) == 3)
    assert not gateway.logs(event="WorkerReplaced")


async def test_retry_after_seen_by_one_binds_all(start, a, b):
    gateway = await start(file_for(a.will(limited(600), says("from a")), b))
    assert await ask(gateway) == "from b"
    await settled(gateway)
    assert await everywhere(gateway) == {"from b"}
    assert len(a.hits) == 1


async def test_client_limit_holds_exactly_in_a_burst_and_outlives_the_workers(start, a):
    gateway = await start(file_for(a, **locked(requests_per_minute=5)))
    answers = await asyncio.gather(*(ask(gateway) for _ in range(100)))
    assert (answers.count("from a"), answers.count(429)) == (5, 95)
    await kill(gateway, *workers_of(gateway))
    assert await everywhere(gateway) == {429}


async def test_target_rate_holds_exactly_in_a_burst(start, a, b):
    config = file_for(a, b)
    config["routes"]["chat"][0] = {"provider": a.name, "model": a.model, "requests_per_minute": 10}
    gateway = await start(config)
    answers = await asyncio.gather(*(ask(gateway) for _ in range(100)))
    assert (answers.count("from a"), answers.count("from b")) == (10, 90)


async def test_idempotency_key_is_held_and_freed_at_every_worker(start, a):
    gateway = await start(file_for(a.will(after(release := threading.Event(), says("from a")))))
    once = {"Idempotency-Key": "order-1"}
    first = asyncio.create_task(ask(gateway, once))
    await eventually(lambda: a.hits)
    await settled(gateway)
    assert await everywhere(gateway, once) == {409}
    release.set()
    assert await first == "from a"
    for _ in range(8):
        await settled(gateway)
        assert await ask(gateway, once) == "from a"


@pytest.mark.parametrize("send", [os.kill, os.killpg], ids=["supervisor", "group"])
async def test_sigterm_lets_a_stream_finish_and_exits_cleanly(start, a, send):
    a.will(streams(wire.text("Hel"), release := threading.Event(), wire.text("lo"), wire.ENDING))
    gateway = await start(file_for(a, server={"drain_delay": 0}))
    async with gateway.client() as client:
        stream = await client.chat.completions.create(model="chat", messages=HELLO, stream=True)
        chunks = [await anext(stream)]
        send(gateway.process.pid, signal.SIGTERM)
        await eventually(lambda: len(workers_of(gateway)) == 1)
        await asyncio.sleep(0.5)  # a signal that counted twice would have cut the stream by now
        release.set()
        assert text_of(chunks + [chunk async for chunk in stream]) == "Hello"
    await eventually(lambda: gateway.process.poll() is not None)
    assert (gateway.process.returncode, workers_of(gateway), gateway.logs(event="WorkerReplaced")) == (0, [], [])
    assert len(gateway.logs(event="RequestFinished")) == 1


async def test_frozen_worker_does_not_keep_the_gateway_from_stopping(start, a):
    gateway = await start(file_for(a, server={"shutdown_grace": 0}))
    os.kill(workers_of(gateway)[0], signal.SIGSTOP)
    gateway.signal(signal.SIGTERM)
    await eventually(lambda: gateway.process.poll() is not None)
    assert not workers_of(gateway)


async def test_frozen_worker_is_replaced_and_its_waiting_connections_are_served(start, a):
    gateway = await start(file_for(a))
    frozen, well = workers_of(gateway)
    os.kill(frozen, signal.SIGSTOP)
    answers = await asyncio.wait_for(asyncio.gather(*(ask(gateway) for _ in range(ENOUGH))), 30)
    assert set(answers) == {"from a"}
    assert [line["frozen"] for line in gateway.logs(event="WorkerReplaced")] == [True]
    assert set(workers_of(gateway)) & {frozen, well} == {well}


async def test_worker_that_freezes_while_it_starts_is_replaced(launch, a, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import os, signal, sys\n"
        "if 'gateway.workers.worker' in sys.orig_argv:\n"
        "    os.mkdir('only-the-first')\n"
        "    os.kill(os.getpid(), signal.SIGSTOP)\n"
    )
    gateway = launch(file_for(a), args=["--workers", "2"], env={"PYTHONPATH": str(tmp_path)})
    answers = await asyncio.wait_for(asyncio.gather(*(ask(gateway) for _ in range(ENOUGH))), 40)
    assert set(answers) == {"from a"}
    assert [line["frozen"] for line in gateway.logs(event="WorkerReplaced")] == [True]


async def test_pause_of_the_whole_gateway_costs_no_worker(start, a):
    gateway = await start(file_for(a))
    before = workers_of(gateway)
    os.killpg(gateway.process.pid, signal.SIGSTOP)
    await asyncio.sleep(MISSED_BEATS + 2)
    gateway.signal(signal.SIGCONT)
    await asyncio.sleep(1.5)  # the supervisor looks before any worker has spoken
    os.killpg(gateway.process.pid, signal.SIGCONT)
    assert await everywhere(gateway) == {"from a"}
    assert workers_of(gateway) == before


async def test_no_worker_outlives_a_killed_supervisor(start, a):
    gateway = await start(file_for(a))
    assert len(workers_of(gateway)) == 2
    gateway.signal(signal.SIGKILL)
    await eventually(lambda: not workers_of(gateway))


async def test_port_of_another_gateway_is_refused_not_joined(start, a, tmp_path):
    gateway = await start(file_for(a))
    second = run_cli("serve", "--config", gateway.config_file, "--port", gateway.port, "--workers", 2, cwd=tmp_path)
    assert second.returncode != 0
    assert f"Cannot listen on 127.0.0.1:{gateway.port}: Address already in use" in second.stdout
