"""Outages as they are met by a running gateway, and read back by `llm-gateway incidents`."""

import asyncio
import json
import signal

import pytest

from tests.real.test_shared_state import connected, store  # noqa: F401
from tests.rig import eventually, fails, hangs, limited, says
from tests.rig.fleet import ADMIN_KEY, ask, file_for, locked, status
from tests.rig.process import run_cli

DOWN = fails(503)
MILLION_IN = {"prompt_tokens": 1_000_000, "completion_tokens": 1, "total_tokens": 1_000_001}


def command(gateway, *arguments):
    return run_cli("incidents", "-c", gateway.config_file, *arguments, cwd=gateway.config_file.parent)


def stored(gateway, *arguments):
    return json.loads(command(gateway, "--json", *arguments).stdout)


async def shown(gateway, **fields):
    """The one incident on the page, once it has these fields."""

    async def found():
        incidents = (await status(gateway))["incidents"]
        assert len(incidents) <= 1
        return incidents and fields.items() <= incidents[0].items() and incidents[0]

    return await eventually(found)


async def asks(gateway, count, **options):
    return [await ask(gateway, **options) for _ in range(count)]


async def test_an_outage_is_one_incident_over_routes_and_workers_and_needs_no_key_to_read(launch, a, b):
    a.will(DOWN)
    b.will(says("from b", usage=MILLION_IN))
    file = file_for(a, b, **locked())
    file["providers"]["a"]["api_key"] = "${A_KEY}"
    chain = [
        {"provider": one.name, "model": one.model, "price": {"input": price, "output": 0}}
        for one, price in ((a, 1), (b, 3))
    ]
    file["routes"] = {"chat": chain, "code": json.loads(json.dumps(chain))}
    gateway = launch(file, args=["--workers", "2"], env={"A_KEY": a.key})
    assert await asks(gateway, 79) + await asks(gateway, 1, model="code") == ["from b"] * 80
    b.will(DOWN)
    assert all(isinstance(one, int) for one in await asyncio.gather(*(ask(gateway) for _ in range(20))))

    incident = await shown(gateway, rescued=80, failed=20)
    expected = {"provider": "a", "model": a.model, "category": "overloaded", "state": "ongoing", "ended": None}
    expected |= {"routes": ["chat", "code"], "clients": ["team"], "failed_backups": [b.target], "extra_cost": 160}
    assert {name: incident[name] for name in expected} == expected
    gateway.signal(signal.SIGINT)
    gateway.process.wait()
    assert stored(gateway) == stored(gateway, "--since", "2020-01-01") == [incident]
    assert stored(gateway, "--since", "9999-01-01") == []
    assert "80 rescued, 20 failed" in command(gateway).stdout


async def test_each_kind_of_outage_has_its_category(launch, upstream, b):
    faults = {"rate_limit": limited(30), "billing": fails(402), "auth": fails(401), "timeout": hangs}
    providers = [upstream.provider(name).will(fault) for name, fault in faults.items()]
    file = file_for(*providers, b)
    file["routes"] = {
        one.name: [{"provider": one.name, "model": one.model, "timeout": 0.3}, b.target] for one in providers
    }
    gateway = launch(file)
    await asyncio.gather(*(asks(gateway, 6, model=name) for name in faults))

    async def all_are_shown():
        return len(found := (await status(gateway))["incidents"]) == len(faults) and found

    found = {one["provider"]: (one["category"], one["rescued"]) for one in await eventually(all_are_shown)}
    assert found == {name: (name, 6) for name in faults}


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
async def test_an_outage_goes_on_and_ends_across_a_restart(launch, tmp_path, a, b, stop):
    a.will(DOWN)
    file = file_for(a, b, server={"state_dir": str(tmp_path)})
    first = launch(file)
    await asks(first, 10)
    began = (await eventually(lambda: stored(first)))[0]["began"]
    first.signal(stop)
    first.process.wait()

    second = launch(file)
    await ask(second)
    a.will(says("from a"))
    assert await ask(second) == "from a"
    second.signal(signal.SIGINT)
    second.process.wait()
    [incident] = stored(second)
    assert (incident["rescued"], incident["began"], incident["state"]) == (11, began, "ended")
    assert began < incident["last_seen"] <= incident["ended"]


async def test_two_replicas_on_a_real_redis_tell_of_one_incident(launch, store, a, b):  # noqa: F811
    await store.start()
    a.will(DOWN)
    replicas = [launch(file_for(a, b, shared_state=store.settings)) for _ in range(2)]
    for replica in replicas:
        await connected(replica, True)
    await asyncio.gather(*(asks(replica, 40) for replica in replicas))
    b.will(DOWN)
    await asyncio.gather(*(ask(replica) for replica in replicas * 10))
    seen = [await shown(replica, rescued=80, failed=20) for replica in replicas]
    for replica in replicas:
        replica.close()
    assert stored(replicas[0]) == [seen[0]] == [seen[1]]


async def test_a_game_day_a_drain_a_canary_and_bad_requests_are_no_incident(launch, upstream, a, b):
    strict, down = upstream.provider("strict").will(fails(400, "invalid_value")), upstream.provider("down").will(DOWN)
    file = file_for(a, b, strict, down, server={"admin_key": ADMIN_KEY})
    file["routes"] = {one.name: [one.target, b.target] for one in (a, strict, down)}
    file["routes"]["trial"] = [b.target, {"provider": "down", "model": "new", "canary": 0.99}]
    gateway = launch(file)
    admin = {"Authorization": f"Bearer {ADMIN_KEY}"}
    assert await asks(gateway, 5, model="a", headers={"x-gateway-skip": "a"}) == ["from b"] * 5
    await gateway.request("POST", "/admin/drain", json={"name": "a"}, headers=admin)
    assert await asks(gateway, 5, model="a") == ["from b"] * 5
    assert await asks(gateway, 5, model="strict") == [400] * 5
    assert await asks(gateway, 5, model="trial") == ["from b"] * 5
    await asks(gateway, 5, model="down")  # by the time that this shows, the others would have
    await shown(gateway, routes=["down"])


def test_a_file_that_never_ran_is_not_taken_for_a_calm_one(tmp_path):
    (tmp_path / "gateway.yaml").write_text("providers: {}")
    result = run_cli("incidents", cwd=tmp_path)
    assert result.returncode == 1
    assert "does not exist" in result.stdout
