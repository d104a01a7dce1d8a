"""A failure harms nothing outside its scope, a test call settles what is unclear, and some calls are never raced."""

import asyncio
import json
import threading
from collections import Counter

import pytest

from tests.rig import (
    OPENAI,
    RESPONSES,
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
)
from tests.rig.fleet import ask, file_for, first_target

POISON = [{"role": "user", "content": "poison"}]
UNKNOWN_REFUSAL = fails(400, "tenant_frozen", "This workspace is frozen")
TITAN = {"type": "bedrock", "model": "amazon.titan-embed-text-v2:0", "strict": False}


def with_keys(count):
    return OPENAI | {"strict": False, "settings": {"api_key": [f"sk-key-{n}-{'0' * 20}" for n in range(count)]}}


def only_for(word, behaviour):
    """Do `behaviour` for a request that holds the word, and answer any other."""

    async def choose(request, hit):
        is_chosen = word in hit.raw.decode() + hit.headers.get("Authorization", "")
        return await (behaviour if is_chosen else says("from a"))(request, hit)

    return choose


async def primary(route):
    status = await (await route.gateway.request("GET", "/status.json")).json()
    return next(one for one in status["routes"] if one["name"] == route.name)["targets"][0]


@chain(with_keys(4), OPENAI)
async def test_four_limited_keys_leave_the_backup_its_turn(route):
    route.a.will(limited(1))
    assert await route.ask() == "from b"
    assert route.calls == [5, 1]


@chain(OPENAI, OPENAI, OPENAI, retries=3)
async def test_retries_leave_the_last_backup_its_turn(route):
    route.a.will(fails(503))
    route.b.will(fails(503))
    assert await route.ask() == "from c"
    assert sum(route.calls) == 8


@chain(with_keys(3), OPENAI)
async def test_two_limited_keys_leave_the_third_in_use(route):
    async def only_the_third_has_room(request, hit):
        return await (says("from a") if "key-2" in hit.headers["Authorization"] else limited())(request, hit)

    route.a.will(only_the_third_has_room)
    assert [await route.ask() for _ in range(10)] == ["from a"] * 10


async def hang_until_degraded(route):
    route.a.will(hangs)
    for _ in range(3):
        assert await route.ask() == "from b"
    assert (await primary(route))["state"] == "degraded"


@chain(OPENAI | {"target": {"timeout": 0.2}}, OPENAI)
async def test_briefly_limited_backup_is_waited_for_rather_than_a_hung_primary(route):
    await hang_until_degraded(route)
    route.b.will(limited(0.5), says("from b"))
    first = asyncio.create_task(route.ask())
    await eventually(lambda: route.logs("RetryAfterWaited"))
    assert await asyncio.gather(first, route.ask(), route.ask()) == ["from b"] * 3
    assert len(route.a.hits) == 3


@chain(OPENAI | {"target": {"timeout": 0.2}}, OPENAI | {"settings": {"max_concurrency": 1}})
async def test_full_backup_is_waited_for_rather_than_a_hung_primary(route):
    await hang_until_degraded(route)
    route.b.will(after(0.1, says("from b")))
    assert await asyncio.gather(*(route.ask() for _ in range(4))) == ["from b"] * 4
    assert len(route.a.hits) == 3


async def test_403_for_one_model_spares_the_others(launch, a, b):
    a.will(only_for("barred", fails(403, "forbidden", "No access")))
    gateway = launch(file_for(a, b, routes={"barred": [f"{a.name}/barred", b.target], "chat": [a.target, b.target]}))
    assert await ask(gateway, model="barred") == "from b"
    await eventually(lambda: gateway.logs(event="TestCallEnded"))
    assert (await first_target(gateway))["state"] == "auth"
    assert await ask(gateway) == "from a"


@pytest.mark.parametrize(
    "failure",
    [
        replies(403, "<html>Blocked by the firewall</html>", content_type="text/html"),
        fails(500),
        fails(500, message='Could not process "try again in 24 hours"'),
    ],
    ids=["firewall", "500", "quoted delay"],
)
async def test_prompt_that_always_fails_harms_no_other_request(route, failure):
    route.a.will(only_for("poison", failure))
    assert [await route.ask(POISON) for _ in range(6)] == ["from b"] * 6
    await eventually(lambda: route.logs("TestCallEnded"))
    assert (await primary(route))["state"] == "healthy"
    assert await route.ask() == "from a"


async def test_another_routes_short_timeout_harms_only_that_route(launch, a, b):
    a.will(after(0.4, says("from a")))
    targets = [a.target, b.target]
    gateway = launch(file_for(a, b, routes={"hasty": {"targets": targets, "timeout": 0.2}, "chat": targets}))
    assert [await ask(gateway, model="hasty") for _ in range(4)] == ["from b"] * 4
    assert await ask(gateway) == "from a"


async def test_429_whose_body_stalls_keeps_its_delay(route):
    async def stalls(request, hit):
        request.transport.write(b"HTTP/1.1 429 Too Many Requests\r\nRetry-After: 600\r\nContent-Length: 99\r\n\r\n{")
        await hangs(request, hit)

    route.a.will(stalls)
    assert await route.ask() == "from b"
    assert (await primary(route))["seconds_left"] > 500


async def test_reset_inside_a_relays_error_binds(route):
    wrapped = json.dumps({"error": {"type": "usage_limit_reached", "resets_in_seconds": 600}})
    route.a.will(replies(429, {"error": {"message": "Provider returned error", "metadata": {"raw": wrapped}}}))
    assert await route.ask() == "from b"
    assert (await primary(route))["seconds_left"] > 500


async def embeds_its_number(request, hit):
    return await replies(200, {"embedding": [float(hit.body["inputText"]), 1], "inputTextTokenCount": 1})(request, hit)


async def embed_numbers(route, count):
    reply = await route.client.embeddings.create(model=route.name, input=[str(n) for n in range(count)])
    assert [row.embedding for row in reply.data] == [[n, 1] for n in range(count)]


@chain(TITAN | {"settings": {"max_concurrency": 1}}, timeout=1)
async def test_each_call_of_a_split_batch_has_its_own_timeout(route):
    route.a.will(after(0.3, embeds_its_number))
    await embed_numbers(route, 5)


@chain(TITAN | {"settings": {"max_concurrency": 1}})
async def test_split_batch_keeps_its_answered_parts(route):
    route.a.will(embeds_its_number, embeds_its_number, limited(0.05), embeds_its_number)
    await embed_numbers(route, 4)
    assert Counter(hit.body["inputText"] for hit in route.a.hits) == {"0": 1, "1": 1, "2": 2, "3": 1}


@chain(TITAN | {"settings": {"max_concurrency": 3}})
async def test_split_batch_uses_all_the_free_slots(route):
    go_on = threading.Event()
    route.a.will(after(go_on, embeds_its_number))
    embedding = asyncio.create_task(embed_numbers(route, 9))
    await eventually(lambda: route.calls == [3])
    go_on.set()
    await embedding


async def test_dead_account_that_answers_an_unknown_400_fails_over(route):
    route.a.will(UNKNOWN_REFUSAL)
    assert [await route.ask() for _ in range(3)] == ["from b"] * 3
    assert (route.calls, len(route.a.test_calls)) == ([1, 3], 1)
    assert "test call" in (await primary(route))["why"]
    assert await route.metric("gateway_test_calls_total", outcome="invalid_request") == 1


async def test_bad_requests_share_one_test_call_which_is_counted(route):
    route.a.will(only_for("poison", UNKNOWN_REFUSAL))
    assert [(await refusal(route.ask(POISON))).status_code for _ in range(5)] == [400] * 5
    assert (route.calls, len(route.a.test_calls)) == ([5, 0], 1)
    assert await route.metric("gateway_test_calls_total", provider=route.a.name, outcome="success") == 1
    assert await route.metric("gateway_tokens_total", kind="input") > 0


async def test_refusal_that_names_a_part_of_the_request_needs_no_test_call(route):
    route.a.will(fails(400, "unheard_of", "messages.1.content: Field required"))
    assert (await refusal(route.ask())).status_code == 400
    assert (route.calls, route.a.test_calls) == ([1, 0], [])


@chain(RESPONSES | {"strict": False}, RESPONSES | {"strict": False}, hedge_after=0.05)
@pytest.mark.parametrize(
    ("fields", "calls"),
    [
        ({}, [1, 1]),
        ({"tools": [{"type": "mcp", "server_label": "shop", "server_url": "https://shop.invalid"}]}, [1, 0]),
        ({"tools": [{"type": "image_generation"}]}, [1, 0]),
        ({"conversation": "conv_1"}, [1, 0]),
        ({"background": True}, [1, 0]),
    ],
    ids=["ordinary", "mcp", "image tool", "conversation", "background"],
)
async def test_request_that_acts_at_the_provider_is_never_raced(route, fields, calls):
    route.a.will(after(0.5, says("from a")))
    await route.client.responses.create(model=route.name, input="Hello", **fields)
    assert route.calls == calls


@chain(hedge_after=0.05)
@pytest.mark.parametrize(
    ("path", "answer"),
    [
        ("images/generations", replies(200, {"created": 1, "data": [{"b64_json": "AAAA"}]})),
        ("audio/speech", replies(200, b"ID3", content_type="audio/mpeg")),
    ],
    ids=["image", "speech"],
)
async def test_media_generation_is_never_raced(route, path, answer):
    route.a.will(after(0.5, answer))
    body = {"model": route.name, "prompt": "A cat", "input": "A cat", "voice": "alloy"}
    response = await route.gateway.request("POST", f"/v1/{path}", json=body)
    assert (response.status, route.calls) == (200, [1, 0])


@chain(hedge_after="auto")
async def test_backup_answers_within_the_timeout_that_the_client_states(route):
    route.a.will(hangs)
    assert await route.ask(timeout=3) == "from b"
    [hedge] = await eventually(lambda: route.logs("RequestHedged"))
    assert hedge["reason"].startswith("no answer in")


@chain(hedge_after="off")
async def test_hedging_can_be_turned_off(route):
    route.a.will(after(1, says("from a")))
    response = await route.post(headers={"x-stainless-read-timeout": "1"})
    assert (response.status, route.calls) == (200, [1, 0])


@chain(first_output_timeout=0.2)
async def test_first_output_timeout_spares_the_last_target(route):
    route.a.will(streams(60))
    route.b.will(after(0.6, says("from b")))
    assert await route.ask(stream=True) == "from b"
    assert [hop["error_category"] for hop in route.logs("ProviderFailedOver")] == ["timeout"]
