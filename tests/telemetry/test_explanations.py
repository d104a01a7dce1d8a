"""The status and the metrics say why a target is skipped, and how quick it usually is."""

import pytest

from tests.rig import after, eventually, fails, hangs, says
from tests.rig.fleet import ask, file_for, first_target


async def test_status_says_why_a_circuit_is_open(launch, a, b):
    gateway = launch(file_for(a.will(fails(503)), b))
    assert (await first_target(gateway))["why"] is None
    for _ in range(3):
        await ask(gateway)
    target = await first_target(gateway)
    assert target["reason"] == "overloaded"
    assert target["why"].startswith("3 of its last 3 calls went wrong")


@pytest.mark.parametrize("workers", ["1", "2"])
async def test_usual_time_is_one_series_whichever_worker_learned_it(launch, a, b, workers):
    gateway = launch(file_for(a.will(after(0.05, says("from a"))), b), args=["--workers", workers])
    for _ in range(9):  # one of two workers has five
        await ask(gateway)
    for _ in range(6):
        [sample] = await gateway.samples("gateway_target_usual_seconds")
        assert sample.labels == {"route": "chat", "provider": a.name, "model": a.model, "mode": "plain"}
        assert sample.value >= 0.049
    assert (await first_target(gateway))["usual_seconds"] == {"plain": sample.value}


async def test_target_state_is_the_worst_over_the_routes_that_enable_it(launch, a, b):
    routes = {
        "off": [{"provider": a.name, "model": a.model, "enabled": False}, b.target],
        "hasty": {"targets": [a.target, b.target], "timeout": 0.2},
        "patient": [a.target],
    }
    gateway = launch(file_for(a.will(hangs), b, routes=routes))
    assert await gateway.metric("gateway_target_state", provider=a.name) == 0
    for _ in range(3):
        await ask(gateway, model="hasty")
    await eventually(lambda: gateway.logs(event="CircuitChanged"))
    assert await gateway.metric("gateway_target_state", provider=a.name) == 7
