"""A slow target is outrun, within a budget, and never blamed for losing."""

import asyncio
import threading

import pytest

from tests.rig import CLAUDE, OPENAI, after, chain, eventually, fails, hangs, refusal, says, streams
from tests.rig.carry import carries_on, until
from tests.rig.wire import OPENING

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
SINGLE = OPENAI | {"settings": {"max_concurrency": 1}}


async def status(route):
    return await (await route.gateway.request("GET", "/status", headers={"Accept": "application/json"})).json()


async def state_of_primary(route):
    return next(one for one in (await status(route))["routes"] if one["name"] == route.name)["targets"][0]["state"]


def all_closed(route):
    return all(hit.ended for provider in route.providers for hit in provider.hits)


@both_ways
@chain(OPENAI, CLAUDE, hedge_after=0.05)
async def test_first_output_wins_and_the_loser_is_closed_and_not_blamed(route, stream):
    route.a.will(streams(OPENING, 60) if stream else hangs)
    assert [await route.ask(stream=stream) for _ in range(4)] == ["from b"] * 4
    await eventually(lambda: all_closed(route) and len(route.logs("RequestHedged")) == 4)
    assert route.calls == [4, 4] and await state_of_primary(route) == "healthy"
    assert all(event["won"] for event in route.logs("RequestHedged"))
    assert [hop["error_category"] for hop in route.logs("ProviderFailedOver")] == ["timeout"] * 4
    assert await route.metric("gateway_hedges_total", provider=route.a.name) == 4
    assert ("RequestHedged", route.name) in [(e["event"], e.get("route")) for e in (await status(route))["events"]]


@both_ways
@chain(hedge_after=10)
async def test_prompt_target_is_not_hedged(route, stream):
    assert (await route.ask(stream=stream), route.calls) == ("from a", [1, 0])


@both_ways
@chain(hedge_after=0.05)
@pytest.mark.parametrize("hedge", [hangs, fails(503), fails(400, "invalid_request_error")])
async def test_slow_or_failing_hedge_costs_the_request_nothing(route, stream, hedge):
    go_on = threading.Event()
    route.a.will(after(go_on, says("from a"))), route.b.will(hedge)
    asking = asyncio.create_task(route.ask(stream=stream))
    await eventually(lambda: route.b.hits and (hedge is hangs or route.b.hits[0].ended))
    go_on.set()
    assert await asking == "from a"
    await eventually(lambda: all_closed(route) and route.logs("RequestHedged"))
    assert [event["won"] for event in route.logs("RequestHedged")] == [False]


@both_ways
@chain(OPENAI, OPENAI, OPENAI, hedge_after=0.05)
async def test_search_goes_on_when_both_racers_fail(route, stream):
    go_on = threading.Event()
    route.a.will(after(go_on, fails(503))), route.b.will(after(go_on, after(0.1, fails(503))))
    asking = asyncio.create_task(route.ask(stream=stream))
    await eventually(lambda: route.b.hits)
    go_on.set()
    assert (await asking, route.calls) == ("from c", [1, 1, 1])


@chain(hedge_after=0.05, on_stream_break="continue")
async def test_loser_can_still_finish_a_winner_that_breaks(route):
    text = "Alpha bravo charlie delta echo."
    route.a.will(hangs, carries_on(text)), route.b.will(carries_on(text, edit=until("charlie")))
    assert (await route.ask(stream=True), route.calls) == (text, [2, 1])


@chain(hedge_after=0.02)
async def test_slowdown_cannot_double_the_bill(route):
    route.a.will(after(0.4, says("from a")))
    await asyncio.gather(*(route.ask() for _ in range(30)))
    assert route.calls[0] == 30 and 5 <= route.calls[1] <= 8  # a burst of five, and one for every ten requests


@both_ways
@chain(SINGLE, SINGLE, hedge_after=0.05)
async def test_client_that_leaves_mid_race_closes_both_calls_and_frees_their_slots(route, stream):
    route.a.will(hangs), route.b.will(hangs, says("from b"))
    asking = asyncio.create_task(route.ask(stream=stream))
    await eventually(lambda: route.calls == [1, 1])
    asking.cancel()
    await eventually(lambda: all_closed(route))
    assert [await route.ask(stream=stream) for _ in range(2)] == ["from b"] * 2
    assert route.calls == [3, 3] and not route.logs("AgentFailed")


@chain(hedge_after=0.05, timeout=0.3)
async def test_two_hanging_racers_end_in_one_timeout(route):
    route.a.will(hangs), route.b.will(hangs)
    assert (await refusal(route.ask())).status_code == 504
    assert route.calls == [1, 1]


@pytest.mark.fake_clock
@chain(OPENAI | {"target": {"timeout": 0.3}}, OPENAI)
async def test_hang_is_probed_by_test_calls_and_the_primary_comes_back(route):
    async def is_back():
        await asyncio.sleep(0.1)
        return await route.ask() == "from a"

    go_on = threading.Event()
    route.a.will(after(go_on, says("from a")))
    await asyncio.gather(*(route.ask() for _ in range(3)))
    assert await state_of_primary(route) == "degraded"
    assert await route.ask() == "from b"
    await route.gateway.skip(4.5)  # most of the pause before a probe
    await eventually(lambda: route.a.test_calls)
    assert (await route.ask(stream=True), route.calls) == ("from b", [3, 5])
    go_on.set()
    await eventually(is_back)
    assert [await route.ask() for _ in range(6)] == ["from a"] * 6
    assert await state_of_primary(route) == "healthy"
