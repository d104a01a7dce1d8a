"""Every call that used anything is charged once, to the client that authenticated."""

import asyncio

import pytest

from tests.rig.behaviours import CUT, answers, fails, hangs, replies, says
from tests.rig.process import eventually
from tests.rig.route import CLAUDE, HELLO, chain

PRICE = {"input": 2, "output": 10, "cached_input": 0.5, "cache_write": 4}
PRICED = {"target": {"price": PRICE}}
LONG = [{"role": "user", "content": "so many words " * 1000}]  # about 3,500 tokens
USUAL_COST = (11 * 2 + 7 * 10) / 1e6


async def finished(route):
    await eventually(lambda: route.logs("RequestFinished"))
    (line,) = route.logs("RequestFinished")
    return line


def failover_cost(route, purpose):
    return route.metric("gateway_failover_cost_total", purpose=purpose)


@chain(PRICED, PRICED)
async def test_a_refused_call_is_free_and_the_backup_is_a_cost_of_failover(route):
    route.a.will(fails(503))
    await route.ask()
    line = await finished(route)
    assert (line["cost"], line["estimated"]) == (pytest.approx(USUAL_COST), False)
    assert await route.metric("gateway_tokens_total", provider=route.a.name) == 0
    assert await failover_cost(route, "backup") == pytest.approx(USUAL_COST)


@chain(PRICED | {"listening": False}, PRICED)
async def test_a_call_that_never_connected_is_free(route):
    await route.ask(LONG)
    assert (await finished(route))["input_tokens"] == 11


@chain(CLAUDE | PRICED)
async def test_cache_reads_and_writes_have_their_own_prices(route):
    usage = {"input_tokens": 10, "output_tokens": 5, "cache_read_input_tokens": 200, "cache_creation_input_tokens": 30}
    route.a.will(says("Hi", usage=usage))
    await route.ask()
    assert (await finished(route))["cost"] == pytest.approx((10 * 2 + 5 * 10 + 200 * 0.5 + 30 * 4) / 1e6)


@chain(CLAUDE | {"model": "claude-sonnet-4-6"})
async def test_a_one_hour_cache_write_costs_more_than_a_five_minute_one(route):
    writes = {"ephemeral_5m_input_tokens": 100, "ephemeral_1h_input_tokens": 200}
    usage = {"input_tokens": 10, "output_tokens": 5, "cache_creation_input_tokens": 300, "cache_creation": writes}
    route.a.will(says("Hi", usage=usage))
    await route.ask()
    expected = (10 * 3 + 5 * 15 + 100 * 3.75 + 200 * 6) / 1e6
    assert await eventually(lambda: route.metric("gateway_cost_total")) == pytest.approx(expected)


@chain(PRICED)
async def test_cached_tokens_that_the_prompt_count_leaves_out_are_added(route):
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "prompt_tokens_details": {"cached_tokens": 200}}
    route.a.will(says("Hi", usage=usage))
    await route.ask()
    line = await finished(route)
    assert (line["input_tokens"], line["cost"]) == (210, pytest.approx((10 * 2 + 5 * 10 + 200 * 0.5) / 1e6))


@pytest.mark.parametrize("stream", [False, True])
@chain(PRICED)
async def test_an_answer_with_no_usage_is_estimated(route, stream):
    text = "internationally " * 250
    choice = {"index": 0, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
    route.a.will(says(text) if stream else replies(200, {"choices": [choice]}))
    await route.ask(LONG, stream=stream)
    line = await finished(route)
    assert line["estimated"]
    assert (line["input_tokens"], line["output_tokens"]) == pytest.approx((3500, 1000), rel=0.1)
    assert await route.metric("gateway_estimated_cost_total") == pytest.approx(line["cost"])


@chain(PRICED, PRICED, on_stream_break="buffer")
async def test_a_broken_stream_is_charged_for_its_input_and_the_output_seen(route):
    route.a.will(answers("one two three four five six", edit=lambda frames: [*frames[:3], 0.05, CUT]))
    await route.ask(LONG, stream=True)
    await finished(route)
    assert await route.metric("gateway_tokens_total", provider=route.a.name, kind="output") > 0
    assert await failover_cost(route, "failed") == pytest.approx(3500 * 2 / 1e6, rel=0.05)


@chain(PRICED, PRICED, hedge_after=0.05)
async def test_an_overtaken_call_is_charged_as_a_lost_race(route):
    route.a.will(hangs)
    await route.ask(LONG)
    line = await finished(route)
    lost = await failover_cost(route, "lost_race")
    assert lost == pytest.approx(3500 * 2 / 1e6, rel=0.05)
    assert line["cost"] == pytest.approx(lost + USUAL_COST)


@chain(PRICED)
async def test_an_abandoned_call_is_charged_but_not_to_failover(route):
    route.a.will(hangs)
    asking = asyncio.create_task(route.ask(LONG))
    await eventually(lambda: route.a.hits)
    asking.cancel()
    assert (await finished(route))["cost"] == pytest.approx(3500 * 2 / 1e6, rel=0.05)
    assert await route.metric("gateway_failover_cost_total") == 0


async def test_a_client_pays_for_its_own_calls_and_nobody_for_a_rehearsal(launch, upstream):
    main, spare = (upstream.provider(name).will(says("Hi")) for name in ("paid-main", "paid-spare"))
    targets = [{"provider": one.name, "model": one.model, "price": PRICE} for one in (main, spare)]
    config = {
        "server": {"admin_key": "the-key-of-the-admin"},
        "clients": {"search": {"key": "the-key-of-the-search-team"}},
        "providers": {one.name: one.config for one in (main, spare)},
        "routes": {"chat": {"targets": targets, "rehearse": 1}},
    }
    gateway = await asyncio.to_thread(launch, config)
    headers = {"Authorization": "Bearer the-key-of-the-search-team", "x-gateway-agent": "someone-else"}
    await gateway.request("POST", "/v1/chat/completions", json={"model": "chat", "messages": HELLO}, headers=headers)

    async def read_spend():
        reply = await gateway.request("GET", "/status.json", headers={"Authorization": "Bearer the-key-of-the-admin"})
        return (await reply.json())["spend"]

    async def is_rehearsed():
        return (await read_spend())["failover_cost"]

    await eventually(is_rehearsed)
    spend = await read_spend()
    assert spend["failover_cost"] == pytest.approx({"rehearsal": USUAL_COST})
    assert {one["name"]: one["cost"] for one in spend["clients"]} == pytest.approx(
        {"search": USUAL_COST, "": USUAL_COST}
    )


async def test_the_first_call_to_a_model_gets_the_catalogs_price_even_at_shutdown(launch, upstream):
    claude = upstream.provider("listed", type="anthropic").will(says("Hi"))
    config = {"providers": {"listed": claude.config | {"preset": "anthropic"}}, "routes": {"claude-*": ["listed"]}}
    gateway = await asyncio.to_thread(launch, config)
    await gateway.request("POST", "/v1/chat/completions", json={"model": "claude-sonnet-4-6", "messages": HELLO})
    gateway.process.terminate()
    await eventually(lambda: gateway.logs(event="RequestFinished"))
    (line,) = gateway.logs(event="RequestFinished")
    assert line["cost"] == pytest.approx((11 * 3 + 7 * 15) / 1e6)
