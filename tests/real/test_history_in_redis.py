"""Conversations in a real Redis."""

import pytest

from gateway.history.redis_store import RedisHistoryStore
from gateway.history.store import Record
from tests.history.test_conversations import file_for, go_on_at_once, turn, was_sent
from tests.history.test_stores import ROOMY, Promises
from tests.real.test_spend_in_redis import command
from tests.rig import refusal


@pytest.fixture
async def store(server):
    store = RedisHistoryStore(url=server.settings["url"], prefix="test", ca_file=None)
    yield store
    await store.close()


class TestRedis(Promises):
    @pytest.mark.parametrize("policy", ["noeviction", "allkeys-lru"])
    async def test_conversations_leave_room_for_spend_and_the_secret(self, store, server, policy):
        command(server, "CONFIG", "SET", "maxmemory", "10mb", "maxmemory-policy", policy)
        command(server, "SET", "secret", "1")
        for number in range(300):
            await store.write([Record(f"{number:032}", b"x" * 100_000)], [], ROOMY, 1000 + number / 100)
        assert command(server, "SET", "spend", "x" * 1_000_000)
        assert (command(server, "GET", "secret"), command(server, "INFO")["evicted_keys"]) == (b"1", 0)
        assert await store.read([f"{299:032}"], 0, 2**20)


async def test_next_turn_finds_the_last_on_another_replica(launch, server, a):
    config = file_for(a, shared_state=server.settings)
    async with launch(config).client() as one, launch(config).client() as other:
        await go_on_at_once([one, other], a, 30)


async def test_redis_that_stalls_holds_up_only_a_request_that_reads(launch, server, a):
    async with launch(file_for(a, shared_state=server.settings)).client() as client:
        command(server, "CLIENT", "PAUSE", 60_000, "WRITE")
        first = await turn(client, "Q1")
        assert (await refusal(turn(client, "Q2", first))).status_code == 503
        command(server, "CLIENT", "UNPAUSE")
        await turn(client, "Q2", first)
    assert was_sent(a, "Q1", "from a", "Q2")
