"""A call that is closed early is charged for what its provider bills."""

import asyncio

import openai
import pytest

from tests.rig import HELLO, after, eventually, hangs, streams, wire
from tests.rig.budgets import gauge, post, priced_file, spend_rows

USAGE = {"prompt_tokens": 11, "completion_tokens": 5000}


async def leave_after_first_word(gateway):
    async with (
        gateway.client() as client,
        await client.chat.completions.create(model="chat", messages=HELLO, stream=True) as flow,
    ):
        async for chunk in flow:
            if chunk.choices[0].delta.content:
                return


async def only_row(gateway, provider="a"):
    async with asyncio.timeout(5):
        while not await gauge(gateway, "budget_used"):
            await asyncio.sleep(0.05)
    await asyncio.sleep(0.4)  # until it is saved
    rows = [row for row in spend_rows(gateway) if row["client"] == "team" and row["provider"] == provider]
    [row] = rows
    return int(row["calls"]), int(row["estimated_calls"]), int(row["output_tokens"])


async def test_a_left_stream_is_read_on_for_its_usage(launch, a):
    ending = [wire.chunk(finish="stop"), wire.data({"choices": [], "usage": USAGE}), wire.DONE]
    a.will(streams(wire.OPENING, wire.text("42"), 0.4, *ending))
    config = priced_file(a, client=100)
    config["clients"]["team"]["tokens_per_minute"] = 1000
    gateway = launch(config)
    await leave_after_first_word(gateway)
    assert await only_row(gateway) == (1, 0, 5000)
    assert (await post(gateway)).status == 429


@pytest.mark.parametrize(("model", "least", "most"), [("o3", 20, 100), ("gpt-4o-mini", 1, 1)])
async def test_one_that_goes_on_is_closed_and_its_reasoning_estimated(launch, upstream, model, least, most):
    a = upstream.provider("a", model=model).will(streams(wire.OPENING, 1.5, wire.text("42"), 30))
    gateway = launch(priced_file(a, client=100))
    await leave_after_first_word(gateway)
    await eventually(lambda: gateway.logs(event="RequestFinished"))
    assert not a.hits[0].ended, "the request ends without waiting for the provider"
    calls, estimated, output = await only_row(gateway)
    assert (calls, estimated) == (1, 1) and least <= output <= most
    await eventually(lambda: a.hits[0].ended)


async def test_a_left_plain_call_is_estimated_up_to_its_cap(launch, a):
    gateway = launch(priced_file(a.will(hangs), client=100))
    async with gateway.client(timeout=1.5) as client:
        with pytest.raises(openai.APITimeoutError):
            await client.chat.completions.create(model="chat", messages=HELLO, max_tokens=10)
    assert await only_row(gateway) == (1, 1, 10)


async def test_a_call_that_lost_a_hedge_is_estimated_by_its_time(launch, a, b):
    b.will(after(1.2, b.script[0]))
    gateway = launch(priced_file(a.will(hangs), b, client=100, defaults={"hedge_after": 0.3}))
    assert (await post(gateway)).status == 200
    calls, estimated, output = await only_row(gateway)
    assert (calls, estimated) == (1, 1) and 20 <= output <= 100


async def test_a_left_stream_that_may_have_spent_the_budget_is_waited_for(launch, a):
    ending = [wire.chunk(finish="stop"), wire.data({"choices": [], "usage": USAGE}), wire.DONE]
    config = priced_file(a.will(streams(wire.OPENING, wire.text("42"), 0.6, *ending)), client=1)
    config["routes"]["chat"][0]["price"] = {"input": 0, "output": 1000}
    gateway = launch(config)
    await leave_after_first_word(gateway)
    await eventually(lambda: gateway.logs(event="RequestFinished"))
    assert (await post(gateway)).status == 429
