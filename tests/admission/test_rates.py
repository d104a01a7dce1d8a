"""Clients and targets are held to their rates, as a client sees it."""

import asyncio
import threading

import pytest

from tests.rig import HELLO, after, eventually, fails, replies, says, wire
from tests.rig.fleet import ADMIN_KEY, ask, file_for, locked
from tests.rig.process import CLIENT_KEY
from tests.rig.route import OPENAI, chain


def using(tokens):
    return says("from a", usage={"prompt_tokens": tokens - 1, "completion_tokens": 1, "total_tokens": tokens})


def leaving(requests):
    headers = {"limit": "1000", "remaining": str(requests), "reset": "23h59m"}
    named = {f"x-ratelimit-{name}-requests": value for name, value in headers.items()}
    return replies(200, wire.completion("from a"), named)


async def post(gateway, **fields):
    body = {"model": "chat", "messages": HELLO, **fields}
    return await gateway.request("POST", "/v1/chat/completions", json=body, headers={"x-api-key": CLIENT_KEY})


@pytest.mark.parametrize("stream", [False, True])
async def test_client_is_held_to_the_tokens_that_it_really_used(launch, a, stream):
    gateway = launch(file_for(a.will(using(450)), **locked(tokens_per_minute=600)))
    options = {"stream": True, "stream_options": {"include_usage": True}} if stream else {}
    responses = [await post(gateway, max_tokens=20, **options) for _ in range(3)]
    assert [response.status for response in responses] == [200, 200, 429]
    assert (await responses[2].json())["error"]["code"] == "client_rate_limit"
    assert 30 <= int(responses[2].headers["Retry-After"]) <= 37  # 300 tokens over, and its own, at 10 a second


async def test_concurrent_burst_cannot_pass_a_clients_tokens(launch, a):
    a.will(after(release := threading.Event(), using(300)))
    gateway = launch(file_for(a, **locked(tokens_per_minute=1100)))
    burst = [asyncio.create_task(post(gateway, max_tokens=280)) for _ in range(12)]
    await eventually(lambda: sum(task.done() for task in burst) + len(a.hits) == 12)
    release.set()
    assert sorted(response.status for response in await asyncio.gather(*burst)) == [200] * 3 + [429] * 9


async def test_request_larger_than_the_allowance_passes_and_a_failed_one_is_free(launch, a):
    a.will(fails(400, "invalid_value"), fails(503), using(5000))
    gateway = launch(file_for(a, **locked(tokens_per_minute=1000)))
    large = [{"role": "user", "content": "word " * 4000}]
    assert [(await post(gateway, messages=large)).status for _ in range(4)] == [400, 503, 200, 429]


@chain(OPENAI | {"target": {"requests_per_minute": 2}}, OPENAI)
async def test_target_at_its_rate_spills_and_that_is_no_outage(route):
    assert [await route.ask() for _ in range(5)] == ["from a"] * 2 + ["from b"] * 3
    assert await route.metric("gateway_requests_total", outcome="rescued") == 0
    assert await route.metric("gateway_target_state") == 0
    assert not route.logs("ProviderFailedOver")


@chain(OPENAI | {"target": {"tokens_per_minute": 1000}}, OPENAI)
async def test_target_spills_by_the_tokens_used(route):
    route.a.will(using(480))
    assert [await route.ask() for _ in range(3)] == ["from a", "from a", "from b"]


@chain(OPENAI | {"target": {"requests_per_minute": 1}})
async def test_with_no_target_left_the_429_says_when(route):
    await route.ask()
    response = await route.post()
    assert (response.status, route.calls) == (429, [1])
    assert 55 <= int(response.headers["Retry-After"]) <= 60


@chain(OPENAI | {"target": {"tokens_per_minute": 60_000}})
async def test_with_no_target_left_a_short_wait_is_waited_out(route):
    route.a.will(using(60_300))
    assert [await route.ask(), await route.ask()] == ["from a", "from a"]
    assert await route.metric("gateway_retry_after_waits_total") == 1


async def test_routes_share_a_models_allowance_even_if_only_one_states_it(launch, a, b):
    limited = {"provider": a.name, "model": a.model, "requests_per_minute": 2}
    config = file_for(a, b, server={"admin_key": ADMIN_KEY})
    config["routes"]["other"] = [limited, b.target]
    gateway = launch(config)
    answers = [await ask(gateway, model=model) for model in ("chat", "other", "chat", "other")]
    assert answers == ["from a", "from a", "from b", "from b"]


async def test_burst_spills_once_it_has_used_what_the_headers_left(route):
    route.a.will(leaving(3), after(release := threading.Event(), leaving(0)))
    await route.ask()
    burst = asyncio.gather(*(route.ask() for _ in range(8)))
    await eventually(lambda: sum(route.calls) == 9)
    release.set()
    assert sorted(await burst) == ["from a"] * 3 + ["from b"] * 5


@chain(OPENAI)
async def test_headers_never_stop_a_routes_only_key(route):
    route.a.will(leaving(0))
    assert [await route.ask(), await route.ask()] == ["from a", "from a"]
    assert await route.metric("gateway_retry_after_waits_total") == 0


def with_token_rate(first, backup, tokens):
    config = file_for(first, backup, **locked())
    config["routes"]["chat"] = [{"provider": "a", "model": first.model, "tokens_per_minute": tokens}, backup.target]
    return config


@pytest.mark.parametrize(("kind", "calls"), [("anthropic", 6), ("openai", 2)])
async def test_cache_reads_count_only_where_the_vendor_counts_them(launch, upstream, b, kind, calls):
    usages = {
        "anthropic": {"input_tokens": 10, "cache_read_input_tokens": 9990, "output_tokens": 1},
        "openai": {"prompt_tokens": 10_000, "prompt_tokens_details": {"cached_tokens": 9990}, "completion_tokens": 1},
    }
    a = upstream.provider("a", type=kind, model="m").will(says("from a", usage=usages[kind]))
    gateway = launch(with_token_rate(a, b, 25_000))
    for _ in range(6):
        await post(gateway, messages=[{"role": "user", "content": "word " * 8000}], max_tokens=10)
    assert len(a.hits) == calls


async def test_a_cached_prompt_may_be_larger_than_the_rate(launch, upstream, b):
    usage = {"input_tokens": 100, "cache_read_input_tokens": 9900, "output_tokens": 1}
    a = upstream.provider("a", type="anthropic", model="m").will(says("from a", usage=usage))
    gateway = launch(with_token_rate(a, b, 2000))
    for _ in range(4):
        await post(gateway, messages=[{"role": "user", "content": "word " * 8000}], max_tokens=10)
    assert len(a.hits) == 4


@pytest.mark.parametrize(("kind", "calls"), [("azure", 2), ("openai", 4)])
async def test_azure_counts_the_whole_output_cap(launch, upstream, b, kind, calls):
    a = upstream.provider("a", type=kind).will(says("from a"))
    gateway = launch(with_token_rate(a, b, 25_000))
    for _ in range(4):
        await post(gateway, max_tokens=10_000)
    assert len(a.hits) == calls


@pytest.mark.parametrize("unit", ["req", "tokens"])
async def test_mistrals_headers_are_heeded(launch, a, b, unit):
    headers = {f"x-ratelimit-limit-{unit}-minute": "6", f"x-ratelimit-remaining-{unit}-minute": "0"}
    gateway = launch(file_for(a.will(replies(200, wire.completion("from a"), headers)), b))
    assert [await ask(gateway) for _ in range(2)] == ["from a", "from b"]
