"""Rate-limit waits and open circuits: what one request learns, the next ones use."""

import asyncio
import threading

import pytest

from tests.rig import (
    CLAUDE,
    OPENAI,
    after,
    chain,
    eventually,
    fails,
    hangs,
    limited,
    refusal,
    replies,
    says,
    streams,
    wire,
)

# Event loops keep time in whole milliseconds.
TICK = 0.002
BAD_KEY = fails(401, "invalid_api_key")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    "behaviour",
    [
        limited(0.4),
        fails(429, "rate_limit_exceeded", headers={"retry-after-ms": "400"}),
        fails(429, "rate_limit_exceeded", "Please try again in 400ms."),
    ],
    ids=["seconds", "milliseconds", "message"],
)
async def test_short_delay_is_waited_out_in_full(route, behaviour, stream):
    route.a.will(behaviour, says("after the wait"))
    assert await route.ask(stream=stream) == "after the wait"
    assert route.a.hits[1].at - route.a.hits[0].at >= 0.4 - TICK
    assert route.calls == [2, 0]
    assert not route.logs("ProviderFailedOver")


@chain(CLAUDE, OPENAI)
async def test_claudes_delay_is_waited_out_too(route):
    body = wire.claude_error("rate_limit_error", "Slow down")
    route.a.will(replies(429, body, {"retry-after": "0.2"}), says("after the wait"))
    assert await route.ask() == "after the wait"


async def test_rate_limit_inside_a_200_stream_is_waited_out(route):
    frame = wire.data(wire.error("rate_limit_exceeded", "Please try again in 200ms."))
    route.a.will(streams(wire.OPENING, frame), says("after the wait"))
    assert await route.ask(stream=True) == "after the wait"


async def test_target_is_retried_only_once(route):
    route.a.will(limited(0.1))
    assert await route.ask() == "from b"
    assert route.calls == [2, 1]


@chain(max_retry_after=2)
async def test_long_delay_moves_on_and_binds_later_requests(route):
    route.a.will(limited(9), says("too early"))
    assert [await route.ask() for _ in range(3)] == ["from b"] * 3
    assert route.calls == [1, 3]


@chain(deadline=5)
async def test_delay_beyond_the_deadline_is_not_waited_for(route):
    route.a.will(limited(9))
    assert await route.ask() == "from b"
    assert route.calls == [1, 1]


@chain(max_retry_after=100)
async def test_new_requests_take_the_backup_while_one_waits(route):
    route.a.will(limited(90))
    waiting = asyncio.create_task(route.ask())
    await eventually(lambda: route.metric("gateway_retry_after_waits_total"))
    assert await route.ask() == "from b"
    assert not waiting.done()
    assert route.calls == [1, 1]
    waiting.cancel()


@pytest.mark.parametrize("delays", [(0.2, 60), (60, 0.2)])
async def test_later_of_two_ends_wins(route, delays):
    both_arrived = threading.Event()
    first, second = map(limited, delays)
    route.a.will(after(both_arrived, first), after(both_arrived, second), says("too early"))
    asking = asyncio.gather(route.ask(), route.ask())
    await eventually(lambda: len(route.a.hits) == 2)
    both_arrived.set()
    assert await asking == ["from b"] * 2
    await asyncio.sleep(0.3)
    assert await route.ask() == "from b"
    assert route.calls == [2, 3]


async def test_answer_already_in_flight_does_not_lift_a_rate_limit(route):
    release = threading.Event()
    route.a.will(after(release, says("slow")), limited(60), says("too early"))
    slow = asyncio.create_task(route.ask())
    await eventually(lambda: route.a.hits)
    assert await route.ask() == "from b"
    release.set()
    assert [await slow, await route.ask()] == ["slow", "from b"]


@chain(max_retry_after=0.05)
async def test_traffic_returns_when_the_delay_ends(route):
    route.a.will(limited(0.5), says("back"))

    async def is_back():
        return await route.ask() == "back"

    await eventually(is_back)
    assert route.a.hits[1].at - route.a.hits[0].at >= 0.5 - TICK


async def test_all_limited_for_long_is_a_429_that_calls_nobody(route):
    route.a.will(limited(500))
    route.b.will(limited(100))
    for _ in range(2):
        error = await refusal(route.ask())
        assert (error.status_code, error.body["error_category"]) == (429, "rate_limit")
        assert 70 < float(error.response.headers["retry-after"]) <= 100
        assert route.calls == [1, 1]


async def test_all_limited_waits_for_the_soonest(route):
    route.a.will(limited(500))
    route.b.will(limited(0.1), limited(0.6), says("soonest"))
    assert (await refusal(route.ask())).status_code == 429
    assert await route.ask() == "soonest"
    assert route.b.hits[2].at - route.b.hits[1].at >= 0.6 - TICK
    assert route.calls == [1, 3]


async def test_three_failures_in_a_row_open_the_circuit(route):
    route.a.will(fails(503))
    assert [await route.ask() for _ in range(6)] == ["from b"] * 6
    assert route.calls == [3, 6]
    assert await route.metric("gateway_provider_failed_over_total") == 3


@pytest.mark.fake_clock
async def test_test_calls_probe_for_recovery_and_traffic_returns(route):
    release = threading.Event()
    route.a.will(*[fails(503)] * 3, after(release, says("back")))
    assert [await route.ask() for _ in range(4)] == ["from b"] * 4
    await route.gateway.skip(4.5)  # most of the pause before a probe
    await eventually(lambda: route.a.test_calls)
    assert await asyncio.gather(*(route.ask() for _ in range(4))) == ["from b"] * 4
    assert (route.calls, len(route.a.test_calls)) == ([3, 8], 1)
    release.set()
    await eventually(lambda: [line["state"] for line in route.logs("CircuitChanged")][-1:] == ["healthy"])
    assert await asyncio.gather(*(route.ask() for _ in range(4))) == ["back"] * 4


@pytest.mark.parametrize(("failure", "failures"), [(fails(503), 3), (fails(402), 1), (BAD_KEY, 1)])
async def test_target_in_cooldown_is_tried_when_nothing_better_is_left(route, failure, failures):
    route.a.will(*[failure] * failures, says("worth a try"))
    for _ in range(failures + 1):
        assert await route.ask() == "from b"
    route.b.will(fails(503))
    assert await route.ask() == "worth a try"


@pytest.mark.parametrize(
    ("behaviour", "pauses_other_models"),
    [(fails(402), True), (BAD_KEY, True), (limited(60), False)],
    ids=["billing", "auth", "rate-limit"],
)
async def test_cooldown_reaches_other_routes(launch, upstream, behaviour, pauses_other_models):
    first = upstream.provider("first").will(behaviour, says("first"))
    spare = upstream.provider("spare").will(says("spare"))
    chains = {"one": "first/big", "same-model": "first/big", "other-model": "first/small"}
    gateway = launch(
        {
            "providers": {"first": first.config, "spare": spare.config},
            "routes": {name: [target, spare.target] for name, target in chains.items()},
        }
    )
    served = []
    for name in chains:
        body = {"model": name, "messages": [{"role": "user", "content": "Hi"}]}
        reply = await gateway.request("POST", "/v1/chat/completions", json=body)
        served.append(reply.headers["x-gateway-provider"])
    assert served == ["spare", "spare", "spare" if pauses_other_models else "first"]


async def test_bad_requests_never_count_against_a_provider(route):
    route.a.will(*[fails(400, "invalid_value")] * 6, says("still first"))
    assert [(await route.post()).status for _ in range(6)] == [400] * 6
    assert await route.ask() == "still first"


async def test_callers_own_short_timeout_never_counts_against_a_provider(route):
    route.a.will(hangs)
    await asyncio.gather(*(route.post({"x-gateway-timeout": "0.3"}) for _ in range(5)))
    route.a.will(says("still first"))
    assert await route.ask() == "still first"
