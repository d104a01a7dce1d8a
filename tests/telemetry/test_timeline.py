"""A request's log line says where its time went."""

import asyncio
import json

from gateway.timeline import Timeline
from tests.rig import HELLO, OPENAI, after, chain, eventually, fails, hangs, limited, says


async def timelines(route, count=1):
    await eventually(lambda: len(route.logs("RequestFinished")) == count)
    return [
        [step for step in line["timeline"] if step.get("wait") != "preparing"] for line in route.logs("RequestFinished")
    ]


def names(timeline):
    return [step.get("wait") or step["attempt"] for step in timeline]


@chain(retries=1)
async def test_each_wait_and_attempt_is_listed_with_its_times(route):
    route.a.will(limited(0.2), fails(503))
    route.b.will(fails(503), after(0.1, says("at last")))
    assert await route.ask(stream=True) == "at last"
    (timeline,) = await timelines(route)
    assert names(timeline) == ["rate_limit", "retry_after", "overloaded", "overloaded", "back_off", "answered"]
    assert [step["provider"] for step in timeline] == [route.a.name] * 3 + [route.b.name] * 3
    assert timeline[1]["duration_ms"] >= 150 and timeline[2]["at_ms"] >= 200
    assert 100 <= timeline[-1]["first_output_ms"] <= timeline[-1]["duration_ms"]


@chain(hedge_after=0.05)
async def test_a_hedge_is_marked(route):
    route.a.will(hangs)
    await route.ask()
    (timeline,) = await timelines(route)
    assert [(step["attempt"], step["hedge"]) for step in timeline] == [("lost_race", False), ("answered", True)]


@chain(OPENAI | {"settings": {"max_concurrency": 1}})
async def test_a_full_target_is_one_wait(route):
    route.a.will(after(0.3, says("slowly")), says("quickly"))
    await asyncio.gather(route.ask(), route.ask())
    assert sorted(map(names, await timelines(route, 2))) == [["answered"], ["full", "answered"]]


async def test_a_slow_body_is_part_of_the_total(route):
    async def body():
        yield b" "
        await asyncio.sleep(0.3)
        yield json.dumps({"model": route.name, "messages": HELLO}).encode()

    await route.gateway.request(
        "POST", "/v1/chat/completions", data=body(), headers={"content-type": "application/json"}
    )
    (timeline,) = await timelines(route)
    assert names(timeline) == ["body", "answered"]
    assert route.logs("RequestFinished")[0]["duration_ms"] >= timeline[0]["duration_ms"] >= 100


def test_looking_again_lengthens_a_wait_and_leaving_cuts_it_short():
    timeline = Timeline(arrived=100)
    timeline.waited("body", 100, 100.001)
    for second in range(101, 105):
        timeline.waited("full", second, second + 1)
    assert [step.describe() for step in timeline.finish(104.5)] == [
        {"wait": "full", "at_ms": 1000, "duration_ms": 3500}
    ]
