"""Every hop and every failure shows in the reply's headers, the log and the metrics."""

import asyncio
import threading

import pytest

from tests.rig import CLAUDE, HELLO, OPENAI, after, chain, embeds, eventually, fails, limited, refusal, says

EVENTS = ("ProviderFailedOver", "AgentFailedOver", "AgentFailed")


def pick(records, *fields):
    return [tuple(record[field] for field in fields) for record in records]


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@chain(OPENAI, {"model": "second"}, {"model": "org/third"})
async def test_each_hop_is_reported_once(route, stream):
    a, b, c = route.providers
    a.will(fails(503))
    b.will(fails(402))

    reply = await route.post({"x-request-id": "run-7", "x-gateway-agent": "bot"}, stream=stream)

    told = [reply.headers[f"x-gateway-{name}"] for name in ("provider", "model", "attempts")]
    assert (told, reply.headers["x-request-id"]) == ([c.name, "org/third", "3"], "run-7")
    await eventually(lambda: len(route.logs("AgentFailedOver")) == 2)
    hops = route.logs("ProviderFailedOver")
    assert pick(hops, "provider", "model", "to_provider", "to_model") == [
        (a.name, a.model, b.name, b.model),
        (b.name, b.model, c.name, c.model),
    ]
    assert pick(hops, "error_category", "exception") == [
        ("overloaded", "ProviderOverloadedException"),
        ("billing", "InsufficientCreditsException"),
    ]
    view = "provider", "model", "error_category"
    assert pick(route.logs("AgentFailedOver"), *view) == pick(hops, *view)
    assert set(pick(route.logs(), "run_id", "agent_id")) == {("run-7", "bot")}
    second_hop = {"provider": b.name, "to_provider": c.name, "category": "billing"}
    assert await route.metric("gateway_provider_failed_over_total", **second_hop) == 1
    assert await route.metric("gateway_agent_failed_over_total", agent="bot") == 2
    assert await route.metric("gateway_agent_failed_total") == 0


async def test_agent_failed_comes_once_and_last(route):
    for provider in route.providers:
        provider.will(fails(503))
    error = await refusal(route.ask())
    [failed] = await eventually(lambda: route.logs("AgentFailed"))
    assert tuple(line["event"] for line in route.logs() if line["event"] in EVENTS) == EVENTS
    assert pick([failed], "error_category", "is_retryable") == [("overloaded", True)]
    assert pick(failed["attempts"], "provider") == [(route.a.name,), (route.b.name,)]
    assert failed["run_id"] == error.body["run_id"] == error.response.headers["x-request-id"]
    assert failed["agent_id"] == route.name
    labels = {"agent": route.name, "category": "overloaded"}
    assert await route.metric("gateway_agent_failed_total", **labels) == 1


async def test_bad_request_is_a_failure_without_a_hop(route):
    route.a.will(fails(400, "invalid_value"))
    await refusal(route.ask())
    [failed] = await eventually(lambda: route.logs("AgentFailed"))
    assert pick([failed], "error_category", "is_retryable") == [("invalid_request", False)]
    assert not route.logs("ProviderFailedOver")


@chain(OPENAI, OPENAI, OPENAI)
async def test_hop_names_the_target_that_is_really_tried_next(route):
    route.a.will(fails(503))
    route.b.will(limited(60))
    await route.ask()
    await route.ask()
    await eventually(lambda: len(route.logs("ProviderFailedOver")) == 3)
    assert route.logs("ProviderFailedOver")[-1]["to_provider"] == route.c.name


async def test_each_request_gets_an_id_and_one_log_line(route):
    ids = [(await route.post(stream=stream)).headers["x-request-id"] for stream in (False, True)]
    await eventually(lambda: len(route.logs()) >= 2)
    assert [line["run_id"] for line in route.logs()] == ids
    assert len(set(ids)) == 2


async def test_traffic_living_on_a_backup_shows_in_the_metrics(route):
    route.a.will(limited(60))
    for _ in range(3):
        await route.ask()
    assert await route.metric("gateway_requests_total", outcome="rescued") == 3
    assert await route.metric("gateway_attempts_total", provider=route.a.name, outcome="rate_limit") == 1
    assert await route.metric("gateway_attempts_total", provider=route.b.name, outcome="success") == 3
    assert await route.metric("gateway_targets_skipped_total", provider=route.a.name) == 2
    assert await route.metric("gateway_provider_failed_over_total") == 1


async def test_wait_is_counted_and_is_no_hop(route):
    route.a.will(limited(0.5), says("after the wait"))
    await route.ask(stream=True)
    await eventually(lambda: route.metric("gateway_request_duration_seconds_count"))
    assert await route.metric("gateway_retry_after_waits_total", provider=route.a.name) == 1
    assert await route.metric("gateway_provider_failed_over_total") == 0
    assert await route.metric("gateway_request_duration_seconds_sum") >= 0.49
    assert await route.metric("gateway_first_output_seconds_sum") >= 0.49


@chain(max_retry_after=0)
async def test_targets_state_is_one_series_that_returns_to_healthy(route):
    async def state():
        [sample] = await route.gateway.samples("gateway_target_state", provider=route.a.name)
        return sample.value

    async def is_healthy():
        return await state() == 0

    assert await is_healthy()
    route.a.will(limited(1.5))
    await route.ask()
    assert await state() == 2
    assert await eventually(is_healthy)


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize(
    "backup",
    [
        pytest.param("openai", marks=chain(OPENAI, {"settings": {"preset": "openai"}})),
        pytest.param("claude", marks=chain(OPENAI, CLAUDE)),
    ],
)
async def test_tokens_are_credited_to_the_provider_that_served(route, backup, stream):
    route.a.will(fails(503))
    reply = await route.post(stream=stream)
    assert ("prompt_tokens" in await reply.text()) is not stream
    await eventually(lambda: route.metric("gateway_tokens_total"))
    assert await route.metric("gateway_tokens_total", provider=route.b.name, kind="input") == 11
    assert await route.metric("gateway_tokens_total", provider=route.b.name, kind="output") == 7
    assert await route.metric("gateway_tokens_total", provider=route.a.name) == 0


async def test_embedding_tokens_are_counted(route):
    route.a.will(embeds([1.0]))
    await route.client.embeddings.create(model=route.name, input="x")
    assert await route.metric("gateway_tokens_total", kind="input") == 2


async def test_requests_in_flight_fall_however_they_end(route):
    async def in_flight(count):
        return await route.gateway.metric("gateway_requests_in_flight") == count

    release = threading.Event()
    route.a.will(after(release, says("hi")))
    staying, leaving = (asyncio.create_task(route.ask()) for _ in range(2))
    await eventually(lambda: in_flight(2))
    leaving.cancel()
    await eventually(lambda: in_flight(1))
    release.set()
    await staying
    await eventually(lambda: in_flight(0))
    assert await route.metric("gateway_requests_total", outcome="stopped") == 1
    assert await route.metric("gateway_requests_total", outcome="answered") == 1


async def test_odd_header_values_break_neither_logs_nor_metrics(route):
    route.a.will(fails(503))
    odd = 'é"\\{' + "x" * 4000
    assert (await route.post({"x-gateway-agent": odd, "x-request-id": odd})).status == 200
    await eventually(lambda: route.logs("AgentFailedOver"))
    samples = await route.gateway.samples("gateway_agent_failed_over_total", route=route.name)
    assert sum(sample.value for sample in samples) == 1
    assert max(len(sample.labels["agent"]) for sample in samples) < 1000


async def test_clients_cannot_grow_the_metrics_without_bound(launch, upstream):
    provider = upstream.provider("any-model").will(fails(400, "invalid_value"))
    gateway = launch({"providers": {"p": provider.config}, "routes": {"gpt-*": ["p"]}})

    async def series_after(numbers):
        for n in numbers:
            for model in (f"gpt-{n}", f"unknown-{n}"):
                body, headers = {"model": model, "messages": HELLO}, {"x-gateway-agent": f"a{n}"}
                await gateway.request("POST", "/v1/chat/completions", json=body, headers=headers)
        text = await (await gateway.request("GET", "/metrics")).text()
        return {line.rpartition(" ")[0] for line in text.splitlines()}

    assert await series_after(range(105)) == await series_after(range(105, 115))
    assert await gateway.metric("gateway_agent_failed_total", agent="other") >= 15
    assert await gateway.metric("gateway_agent_failed_total") == 115
