import asyncio
import signal
import threading
from datetime import UTC, datetime

import openai
import pytest
import yaml

from gateway.clock import Clock
from gateway.spend.budgets import Budget, Budgets
from gateway.spend.ledger import Ledger, Spender
from gateway.telemetry.notify.budgets import BudgetWatch
from tests.rig import HELLO, after, eventually, fails, run_cli, says
from tests.rig.budgets import admin, charge, gauge, post, priced_file, spend_rows
from tests.rig.fleet import ask
from tests.rig.process import CLIENT_KEY

LOSS_ON_KILL_SECONDS = 1
NEWS_SECONDS = 1


async def test_a_client_past_its_budget_is_refused_until_a_reload_raises_it(launch, a):
    gateway = launch(priced_file(a, client=2))
    assert [await ask(gateway) for _ in range(2)] == ["from a"] * 2

    async with gateway.client() as client:
        with pytest.raises(openai.RateLimitError) as refused:
            await client.chat.completions.create(model="chat", messages=HELLO)
    assert refused.value.code == "insufficient_quota"
    assert refused.value.response.headers["x-should-retry"] == "false"
    assert (await post(gateway, f"other-{CLIENT_KEY}")).status == 200
    assert [await gauge(gateway, name) for name in ("budget_used", "budget_amount")] == [2, 2]

    gateway.write_config(priced_file(a, client=3))
    await eventually(lambda: gateway.logs(event="ConfigReloaded"))
    assert [await ask(gateway) for _ in range(2)] == ["from a", 429]


async def test_a_spent_provider_is_skipped_and_shows_so(launch, a, b):
    gateway = launch(priced_file(a, b, budgets={"a": 1}))
    assert [await ask(gateway) for _ in range(2)] == ["from a", "from b"]
    status = await (await admin(gateway, "/status.json")).json()
    assert status["routes"][0]["targets"][0]["state"] == "over_budget"
    assert status["budgets"][0].items() >= {"kind": "provider", "name": "a", "used": 1}.items()

    b.will(fails(503))
    response = await post(gateway)
    attempts = (await response.json())["error"]["attempts"]
    assert response.status == 503
    assert {one["provider"]: one.get("skipped") for one in attempts} == {"a": "over_budget", "b": None}
    assert len(a.hits) == 1


async def test_a_budget_that_runs_out_between_hops_stops_the_next_hop(launch, a, b):
    gateway = launch(priced_file(a, b, client=1))
    release = threading.Event()
    a.will(after(release, fails(503)))
    hopping = asyncio.create_task(post(gateway))
    await eventually(lambda: a.hits)
    a.will(says("from a"))
    assert await ask(gateway) == "from a"
    release.set()

    response = await hopping
    assert (response.status, response.headers["x-should-retry"]) == (429, "false")
    assert (await response.json())["error"]["code"] == "insufficient_quota"
    assert not b.hits


async def test_the_overshoot_is_the_calls_that_were_running_and_those_finish(launch, a):
    gateway = launch(priced_file(a, client=1))
    release = threading.Event()
    a.will(after(release, says("from a")))
    running = [asyncio.create_task(ask(gateway)) for _ in range(8)]
    await eventually(lambda: len(a.hits) == 8)
    release.set()

    assert await asyncio.gather(*running) == ["from a"] * 8
    assert await asyncio.gather(*(ask(gateway) for _ in range(8))) == [429] * 8
    assert await gauge(gateway, "budget_used") == 8


async def test_a_budget_holds_across_workers_and_a_kill(launch, a, tmp_path):
    config = priced_file(a, client=10, server={"state_dir": str(tmp_path)})
    gateway = launch(config, args=["--workers", "2"])
    assert [await ask(gateway) for _ in range(10)] == ["from a"] * 10
    await asyncio.sleep(max(NEWS_SECONDS, LOSS_ON_KILL_SECONDS))
    assert [await ask(gateway) for _ in range(10)] == [429] * 10
    gateway.close()

    assert [(row["client"], row["calls"], row["cost"]) for row in spend_rows(gateway)] == [("team", "10", "10.0")]
    assert await ask(launch(config)) == 429


async def test_a_stop_loses_nothing(launch, a):
    gateway = launch(priced_file(a))
    await ask(gateway)
    gateway.signal(signal.SIGINT)
    await asyncio.to_thread(gateway.process.wait)
    assert [row["calls"] for row in spend_rows(gateway)] == ["1"]


async def test_no_rehearsal_goes_to_a_spent_provider(launch, upstream, a, b):
    c = upstream.provider("c").will(says("from c"))
    gateway = launch(priced_file(a, b, c, budgets={"b": 0}, defaults={"rehearse": 1}))
    await ask(gateway)
    await eventually(lambda: c.hits)
    assert not b.hits


async def test_no_test_call_goes_to_a_spent_provider(launch, a, b):
    gateway = launch(priced_file(a, b, budgets={"a": 1}))
    release = threading.Event()
    a.will(after(release, says("from a")))
    spending = asyncio.create_task(ask(gateway))
    await eventually(lambda: a.hits)
    unclear = threading.Event()
    a.will(after(unclear, fails(400, code=None, message="No")))
    refused = asyncio.create_task(ask(gateway))
    await eventually(lambda: len(a.hits) == 2)
    release.set()
    await spending
    unclear.set()

    assert await refused == 400
    assert len(a.hits) == 2


async def test_a_model_that_a_client_names_needs_a_price_under_a_budget(launch, a):
    config = priced_file(a, client=100)
    config["providers"]["a"]["preset"] = "openai"
    config["providers"]["a"]["responses"] = False
    gateway = launch(config | {"routes": {"*": ["a"]}})

    response = await post(gateway, model="nobody-lists-this")
    assert response.status == 400
    assert "no known price" in await response.text()
    assert not a.hits
    assert (await post(gateway, model="gpt-4o-mini")).status == 200
    assert await gauge(gateway, "budget_used") > 0


@pytest.mark.parametrize("budgets", [{"client": 5}, {"budgets": {"a": 5}}])
def test_a_budget_over_an_unpriced_target_fails_the_check(tmp_path, a, budgets):
    file = tmp_path / "gateway.yaml"
    file.write_text(yaml.safe_dump(priced_file(a, **budgets) | {"routes": {"chat": [a.target]}}))
    result = run_cli("check", "--config", file, cwd=tmp_path)
    assert result.returncode == 1
    assert f"cannot count {a.target} in route 'chat'" in result.stdout
    assert not (tmp_path / ".local").exists()


def moment(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    ("per", "first", "last"),
    [("day", "2026-12-31", "2026-12-31"), ("week", "2026-12-28", "2027-01-03"), ("month", "2028-02-01", "2028-02-29")],
)
def test_a_budget_covers_its_calendar_period(per, first, last):
    ledger = Ledger("writer")
    ledger.listen(charge(cost=100), moment(first) - 1)
    ledger.listen(charge(cost=1), moment(first))

    def used_at(wall):
        budgets = Budgets(ledger, Clock(wall=lambda: wall))
        budgets.configure({Spender("client", "team"): Budget(5, per)}, {})
        return budgets.uses()[0].used

    assert [used_at(moment(last) + seconds) for seconds in (86_399, 86_400)] == [1, 0]


def test_each_threshold_is_told_once_and_not_again_after_a_restart():
    ledger = Ledger("writer")
    budgets = Budgets(ledger, Clock(wall=lambda: 0))
    budgets.configure({Spender("client", "team"): Budget(1, "day")}, {})
    told = []
    watch = BudgetWatch(budgets, lambda notice: told.append((notice.event, notice.fields["used"])))
    for _ in range(12):
        watch.review()
        ledger.listen(charge(cost=0.1), 0)
    restarted = BudgetWatch(budgets, told.append)
    restarted.review()
    restarted.review()
    assert told == [("BudgetNearlySpent", 0.8), ("BudgetSpent", 1)]
