"""Spend and the durable store in a real Redis."""

import contextlib

import pytest
import redis

from gateway.spend.redis_store import RedisSpendStore
from gateway.state.redis_durable import RedisDurableStore
from tests.real.test_shared_state import PASSWORD, Server
from tests.rig import eventually
from tests.rig.budgets import Counting, gauge, priced_file, spend_rows
from tests.rig.fleet import ask
from tests.state.test_secret import agree_and_refill


@pytest.fixture
async def server(tmp_path):
    with contextlib.closing(Server(tmp_path)) as server:
        await server.start()
        yield server


@pytest.fixture
async def process(server):
    started = []

    def start():
        started.append(Counting(RedisSpendStore(url=server.settings["url"], prefix="test", ca_file=None)))
        return started[-1]

    yield start
    for one in started:
        await one.store.close()


def command(server, *words):
    with redis.Redis.from_url(server.settings["url"]) as client:
        return client.execute_command(*words)


async def test_replicas_share_a_budget_and_the_command_reads_it(launch, server, a):
    config = priced_file(a, client=2, shared_state=server.settings)
    first, second = launch(config), launch(config)
    assert [await ask(first), await ask(second)] == ["from a"] * 2

    async def both_know():
        return [await gauge(one, "budget_used") for one in (first, second)] == [2, 2]

    await eventually(both_know)
    assert [await ask(first), await ask(second)] == [429, 429]
    assert [row["calls"] for row in spend_rows(first)] == ["2"]
    assert not (first.config_file.parent / ".local").exists()


@pytest.mark.parametrize("has_old_copy", [False, True])
async def test_a_lost_store_is_refilled_and_counts_nothing_twice(server, process, has_old_copy):
    gone, survivor, newcomer, reader = process(), process(), process(), process()
    await gone.spend(1)
    if has_old_copy:
        command(server, "SAVE")
    await gone.spend(2)
    await survivor.spend(4)
    server.close()
    await survivor.spend(8)
    await newcomer.spend(16)
    await server.start()
    for one in (newcomer, survivor, newcomer, reader):
        await one.sync()

    assert [one.total for one in (survivor, newcomer, reader)] == [31] * 3
    assert [event.up for event in survivor.events] == [False, True]
    assert PASSWORD not in survivor.events[0].reason


async def test_a_store_that_is_emptied_while_connected_is_refilled(server, process):
    writer, reader = process(), process()
    await writer.spend(1)
    command(server, "FLUSHALL")
    await writer.sync()
    await reader.sync()
    assert reader.total == 1


async def test_a_newer_version_is_refused_and_left_untouched(server, process):
    command(server, "SET", "test:spend:version", 2)
    writer = process()
    await writer.spend(1)
    assert "version 2" in writer.events[0].reason
    assert command(server, "DBSIZE") == 1


async def test_replicas_agree_on_a_secret_and_put_it_back(server):
    settings = {"url": server.settings["url"], "prefix": "test", "ca_file": None}
    await agree_and_refill(lambda: RedisDurableStore(**settings), lambda: command(server, "FLUSHALL"))
