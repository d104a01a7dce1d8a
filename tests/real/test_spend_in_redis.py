"""Spend and the durable store in a real Redis."""

import json
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
import redis
import yaml

from gateway.clock import Clock
from gateway.spend.ledger import Spender
from gateway.spend.redis_store import RedisSpendStore
from gateway.state.redis_durable import RedisDurableStore
from tests.real.test_shared_state import PASSWORD
from tests.rig import eventually, run_cli
from tests.rig.budgets import (
    Counting,
    charge,
    gauge,
    priced_file,
    run_until_spent,
    spend_rows,
    team_survives_an_older_refill,
)
from tests.rig.fleet import ask
from tests.spend.test_background import claims_are_exclusive_and_expire
from tests.state.test_secret import agree_and_refill


@pytest.fixture
async def process(server):
    started = []

    def start(clock=None):
        started.append(Counting(RedisSpendStore(url=server.settings["url"], prefix="test", ca_file=None), clock))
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
    assert not list(first.config_file.parent.rglob("*.sqlite3"))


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


async def test_version_1_counts_beside_new_spend_and_under_no_route(server, process, tmp_path):
    for words in json.loads((Path(__file__).parents[1] / "spend" / "version_1.redis.json").read_text())["commands"]:
        command(server, *words)
    now = datetime(2026, 11, 2, tzinfo=UTC).timestamp()
    writer = process(Clock(wall=lambda: now))
    writer.ledger.listen(charge(client="search"), now)
    await writer.sync()
    assert writer.ledger.cost(Spender("client", "search"), [date(2026, 11, 2)]) == 2.75
    assert command(server, "GET", "test:spend:version") == b"1"  # or older replicas would stop saving

    (tmp_path / "gateway.yaml").write_text(yaml.safe_dump({"shared_state": server.settings | {"prefix": "test"}}))
    table = run_cli("spend", "--until", "2026-11-30", "--by", "team,route", cwd=tmp_path).stdout
    rows = [line.split() for line in table.splitlines()]
    assert ["(none)", "(none)", "6", "66", "42", "?~1.7500"] in rows
    assert ["(none)", "chat", "1", "11", "7", "1.0000"] in rows


async def test_a_copy_that_an_older_gateway_refilled_gets_its_team_back(server, process):
    await team_survives_an_older_refill(process, lambda: command(server, "FLUSHALL"))


async def test_spend_follows_a_file_from_store_to_store(launch, server, a, tmp_path):
    file = tmp_path / "gateway.yaml"

    async def run(amount, *args, **sections):
        file.write_text(yaml.safe_dump(priced_file(a, client=amount, server={"state_dir": "state"}, **sections)))
        return await run_until_spent(launch, None, args=["-c", str(file), *args])

    assert (await run(1))[0] == 1
    assert (await run(1, "--workers", "2", shared_state=server.settings))[0] == 0
    assert (await run(2, shared_state=server.settings))[0] == 1
    assert (await run(3, shared_state=server.settings | {"prefix": "new"}))[0] == 1
    (tmp_path / "old.yaml").write_text(file.read_text())
    _, gateway = await run(1)
    assert "--carry-from" in gateway.logs(event="BudgetsInDoubt")[0]["reason"]
    assert run_cli("spend", "--carry-from", "old.yaml", cwd=tmp_path).returncode == 0
    assert (await run(4))[0] == 1
    assert PASSWORD not in (tmp_path / "state" / "last-start.json").read_text()


async def test_replicas_agree_on_who_charges_a_background_response(server):
    await claims_are_exclusive_and_expire(RedisDurableStore(url=server.settings["url"], prefix="test", ca_file=None))
