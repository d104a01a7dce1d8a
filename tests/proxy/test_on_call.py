"""Before an outage an operator learns whether the backups will hold, and during one what to tell the vendor."""

import asyncio

import pytest

from tests.rig import CLAUDE, HELLO, OPENAI, RESPONSES, chain, eventually, fails, hangs, refusal, replies, wire


def rehearsals(route, outcome, provider=None):
    return route.metric("gateway_rehearsals_total", provider=(provider or route.b).name, outcome=outcome)


@chain(OPENAI, CLAUDE)
async def test_dry_run_is_always_on_and_calls_nobody(route):
    await route.ask()
    await route.post(logprobs=True)
    await eventually(lambda: rehearsals(route, "unsupported"))
    assert (await rehearsals(route, "expressible"), route.calls) == (1, [2, 0])
    [line] = await eventually(lambda: route.logs("Rehearsed"))
    assert "logprobs" in line["reason"]


@chain(OPENAI, CLAUDE | {"settings": {"preset": "anthropic"}})
async def test_dry_run_knows_a_request_that_is_too_long(route):
    route.a.will(replies(200, wire.completion("Hi", usage={"prompt_tokens": 5_000_000, "completion_tokens": 1})))

    async def is_found():
        await route.ask()
        await asyncio.sleep(0.2)
        return route.logs("Rehearsed")

    assert (await eventually(is_found))[0]["reason"] == "they are too long"


@pytest.mark.parametrize("stream", [False, True])
@chain(OPENAI, CLAUDE, OPENAI, rehearse=1)
async def test_real_sample_goes_to_each_backup_with_a_tiny_cap_and_is_thrown_away(route, stream):
    route.c.will(fails(400, "context_length_exceeded"))
    assert await route.ask(stream=stream, max_tokens=4000) == "from a"
    await eventually(lambda: rehearsals(route, "answered"))
    await eventually(lambda: rehearsals(route, "context_overflow", route.c))
    assert (route.b.body["max_tokens"], route.b.body.get("stream")) == (16, None)
    assert not route.logs("ProviderFailedOver") and not route.logs("AgentFailed")
    assert await route.metric("gateway_attempts_total") == 1


async def test_hanging_backup_delays_nobody_and_holds_a_bounded_number_of_calls(launch, a, b):
    b.will(hangs)
    route = {"targets": [a.target, b.target], "rehearse": 1}
    async with launch({"providers": {"a": a.config, "b": b.config}, "routes": {"chat": route}}).client() as client:
        for _ in range(60):
            await client.chat.completions.create(model="chat", messages=HELLO)
    await eventually(lambda: b.hits)
    assert len(a.hits) == 60 and len(b.hits) <= 32


@chain(RESPONSES | {"strict": False}, RESPONSES | {"strict": False}, rehearse=1)
async def test_request_that_acts_is_never_repeated_and_none_is_stored(launch, route):
    config = {"providers": route.provider_config, "routes": {"own": route.config}}
    async with (gateway := launch(config)).client() as client:
        tool = {"type": "mcp", "server_label": "shop", "server_url": "http://127.0.0.1:9"}
        await client.responses.create(model="own", input="Buy it", tools=[tool])
        await client.responses.create(model="own", input="Hello", store=True)
    await eventually(lambda: gateway.metric("gateway_rehearsals_total", outcome="answered"))
    assert [(hit.body["input"], hit.body["store"]) for hit in route.b.hits] == [("Hello", False)]


async def test_skip_treats_a_provider_as_down_and_blames_nobody(route):
    for _ in range(4):
        reply = await route.post({"x-gateway-skip": f" {route.a.name.upper()} ", "x-gateway-session": "s"})
        assert reply.headers["x-gateway-provider"] == route.b.name
    assert await route.ask(extra_headers={"x-gateway-session": "s"}) == "from a"
    assert not route.logs("ProviderFailedOver")


async def test_skip_shows_what_an_outage_would_do(route):
    route.b.will(fails(400, "context_length_exceeded"))
    error = await refusal(route.ask(extra_headers={"x-gateway-skip": route.a.name}))
    assert (error.status_code, [one.get("skipped") for one in error.body["attempts"]]) == (503, ["requested", None])


async def test_skip_with_a_typing_error_is_refused(route):
    assert ((await route.post({"x-gateway-skip": "opnai"})).status, route.calls) == (400, [0, 0])


async def test_skip_needs_leave_and_the_log_names_who_authenticated(launch, a, b):
    keys = {"ops": "ops-key-0123456789", "app": "app-key-0123456789"}
    clients = {"ops": {"key": keys["ops"], "may_skip": True}, "app": keys["app"]}
    gateway = launch(
        {"providers": {"a": a.config, "b": b.config}, "routes": {"chat": [a.target, b.target]}, "clients": clients}
    )
    statuses = []
    for key in keys.values():
        headers = {"authorization": f"Bearer {key}", "x-gateway-skip": "a", "x-gateway-agent": "someone-else"}
        body = {"model": "chat", "messages": HELLO}
        statuses.append((await gateway.request("POST", "/v1/chat/completions", json=body, headers=headers)).status)
    [refused] = await eventually(lambda: gateway.logs(event="RequestRefused"))
    [finished] = gateway.logs(event="RequestFinished")
    assert (statuses, finished["client"], refused["client"]) == ([200, 403], "ops", "app")


async def test_providers_request_id_code_and_param_reach_the_client_and_the_log(route):
    detail = {"message": "Oops", "code": "engine_down", "param": "model"}
    route.a.will(replies(503, {"error": detail}, {"x-request-id": "req_a"}))
    headers = {"request-id": "req_b", "x-ratelimit-remaining-tokens": "7", "set-cookie": "no=1"}
    route.b.will(replies(200, wire.completion("Hi"), headers), fails(503))
    reply = await route.post()
    assert (reply.headers["x-gateway-provider-request-id"], reply.headers["x-ratelimit-remaining-tokens"]) == (
        "req_b",
        "7",
    )
    assert "set-cookie" not in reply.headers
    [finished] = await eventually(lambda: route.logs("RequestFinished"))
    [hop] = route.logs("ProviderFailedOver")
    first = (await refusal(route.ask())).body["attempts"][0]
    for told in (hop, first):
        assert (told["provider_request_id"], told["code"], told["param"]) == ("req_a", "engine_down", "model")
    assert finished["provider_request_id"] == "req_b"
