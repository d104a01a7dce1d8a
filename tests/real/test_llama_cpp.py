"""The official SDK, through the gateway, to two real llama.cpp servers."""

import asyncio
import itertools
import uuid
from dataclasses import dataclass, field

import openai
import pytest

from tests.real.llama import MODEL, PROGRAM, LlamaServer
from tests.real.services import require
from tests.rig import eventually

QUESTION = [{"role": "user", "content": "What is the capital of France?"}]
PATIENCE_S = 120


@dataclass
class Exchange:
    """What one client has seen so far."""

    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)
    provider: str | None = None
    text: str = ""
    finish_reason: str | None = None

    async def ask(self, client, *, stream, max_tokens=12, **options):
        response = await client.chat.completions.with_raw_response.create(
            model="chat",
            messages=QUESTION,
            temperature=0,
            max_tokens=max_tokens,
            stream=stream,
            extra_headers={"x-request-id": self.run_id},
            **options,
        )
        self.provider = response.headers.get("x-gateway-provider")  # not known yet if a heartbeat came first
        if stream:
            async for chunk in response.parse():
                for choice in chunk.choices:
                    self.text += choice.delta.content or ""
                    self.finish_reason = choice.finish_reason or self.finish_reason
        else:
            (choice,) = response.parse().choices
            self.text, self.finish_reason = choice.message.content, choice.finish_reason
        return self

    def assert_answered(self, *, by):
        assert self.provider in by
        assert "Paris" in self.text
        assert self.finish_reason in ("stop", "length")


@pytest.fixture
async def servers(tmp_path):
    for need in (PROGRAM, MODEL):
        require(need, install="scripts/install-llama")
    async with (
        LlamaServer(tmp_path / "first.log", slots=1) as first,
        LlamaServer(tmp_path / "second.log", slots=4) as second,
    ):
        yield first, second


@pytest.fixture
def gateway(servers, launch):
    first, second = servers
    providers = {
        "first": {"type": "openai", "base_url": f"{first.url}/v1"},
        "second": {"type": "anthropic", "base_url": second.url},
    }
    route = {"targets": ["first/smol", "second/smol"], "timeout": PATIENCE_S, "on_stream_break": "error"}
    return launch({"providers": providers, "routes": {"chat": route}})


@pytest.fixture
async def client(gateway):
    async with gateway.client(timeout=PATIENCE_S) as sdk:
        yield sdk


async def test_back_to_back_streams_stay_on_the_first_server(client, gateway):
    # llama.cpp drops its connection after a stream, although it promised to keep it alive.
    for _ in range(10):
        exchange = await Exchange().ask(client, stream=True, max_tokens=2)
        assert (exchange.provider, exchange.finish_reason) == ("first", "length")
    assert await gateway.metric("gateway_provider_failed_over_total") == 0


async def test_traffic_survives_a_crash_and_returns_after_the_restart(servers, gateway, client):
    first, _ = servers
    for stream in (False, True):
        (await Exchange().ask(client, stream=stream)).assert_answered(by={"first"})

    cut, waiting = await crash_under_traffic(first, client)

    assert cut.provider == "first"
    assert cut.finish_reason is None
    (failure,) = await eventually(lambda: gateway.logs(event="AgentFailed"))
    assert (failure["run_id"], failure["error_category"]) == (cut.run_id, "stream_error")
    assert gateway.logs(event="ProviderFailedOver", run_id=cut.run_id) == []
    for exchange in waiting:
        exchange.assert_answered(by={"second"})
        await assert_one_hop_logged(gateway, exchange)
    hops = await gateway.metric("gateway_provider_failed_over_total", to_provider="second")
    assert hops == len(waiting)

    for stream in (False, True):
        (await Exchange().ask(client, stream=stream)).assert_answered(by={"second"})

    # Traffic goes on meanwhile, so it may also meet the 503 of a server that is still loading.
    await asyncio.gather(first.start(), keep_asking_until_served_by_first(client))

    for stream in (False, True):
        (await Exchange().ask(client, stream=stream)).assert_answered(by={"first"})
    assert await gateway.metric("gateway_agent_failed_total") == 1
    assert "Traceback" not in gateway.output


async def test_frozen_primary_fails_no_request_with_default_settings(servers, launch):
    """The stream that is flowing at the freeze waits out the 60 s that make a silence a break."""
    first, second = servers
    providers = {
        "first": {"preset": "llamacpp", "base_url": f"{first.url}/v1"},
        "second": {"preset": "llamacpp", "base_url": f"{second.url}/v1"},
    }
    gateway = launch({"providers": providers, "routes": {"chat": ["first/smol", "second/smol"]}})
    flowing = Exchange()
    waiting = [Exchange() for _ in range(4)]
    async with gateway.client(timeout=PATIENCE_S, max_retries=0) as client, asyncio.TaskGroup() as traffic:
        for stream in (False, True) * 3:
            (await Exchange().ask(client, stream=stream)).assert_answered(by={"first"})
        traffic.create_task(flowing.ask(client, stream=True, max_tokens=100, extra_body={"ignore_eos": True}))
        await eventually(lambda: flowing.text)
        first.freeze()
        for exchange, stream in zip(waiting, itertools.cycle((False, True))):
            traffic.create_task(exchange.ask(client, stream=stream))

    flowing.assert_answered(by={"first"})
    (rescue,) = await eventually(lambda: gateway.logs(event="StreamRescued"))
    assert (rescue["run_id"], rescue["to_provider"]) == (flowing.run_id, "second")
    for exchange in waiting:
        exchange.assert_answered(by={"second", None})
    assert await gateway.metric("gateway_agent_failed_total") == 0


async def test_a_backup_with_a_small_context_shows_as_uncovered_before_any_outage(launch, tmp_path):
    for need in (PROGRAM, MODEL):
        require(need, install="scripts/install-llama")
    async with (
        LlamaServer(tmp_path / "large.log") as large,
        LlamaServer(tmp_path / "small.log", context_per_slot=256) as small,
    ):
        providers = {
            "large": {"type": "openai", "base_url": f"{large.url}/v1"},
            "small": {"type": "openai", "base_url": f"{small.url}/v1"},
        }
        route = {"targets": ["large/smol", "small/smol"], "rehearse": 1, "hedge_after": "off"}
        gateway = launch({"providers": providers, "routes": {"chat": route}})
        long_question = [{"role": "user", "content": "France is a country in Europe. " * 45 + QUESTION[0]["content"]}]
        async with gateway.client(timeout=PATIENCE_S) as client:
            for messages in (QUESTION, long_question):
                await client.chat.completions.create(model="chat", messages=messages, temperature=0, max_tokens=2)

        def rehearsed(outcome):
            return gateway.metric("gateway_rehearsals_total", route="chat", provider="small", outcome=outcome)

        assert await eventually(lambda: rehearsed("answered")) == 1
        assert await eventually(lambda: rehearsed("context_overflow")) == 1
        assert await gateway.metric("gateway_requests_total", outcome="answered") == 2
        assert await gateway.metric("gateway_attempts_total", provider="small") == 0


async def crash_under_traffic(server, client):
    """Kill `server` while one stream is flowing and four requests queue behind it, unanswered."""
    cut, waiting = Exchange(), [Exchange() for _ in range(4)]

    async def be_cut_midway():
        endless = {"max_tokens": 900, "extra_body": {"ignore_eos": True}}
        with pytest.raises(openai.APIError) as raised:
            await cut.ask(client, stream=True, **endless)
        assert raised.value.body["error_category"] == "stream_error"

    async def all_are_queued():
        return await server.queued() == len(waiting)

    async with asyncio.TaskGroup() as traffic:
        traffic.create_task(be_cut_midway())
        await eventually(lambda: cut.text)
        for exchange, stream in zip(waiting, itertools.cycle((False, True))):
            traffic.create_task(exchange.ask(client, stream=stream))
        await eventually(all_are_queued)
        server.kill()
    return cut, waiting


async def assert_one_hop_logged(gateway, exchange):
    def logged(event):
        return eventually(lambda: gateway.logs(event=event, run_id=exchange.run_id))

    (hop,) = await logged("ProviderFailedOver")
    (callers_view,) = await logged("AgentFailedOver")
    assert (hop["provider"], hop["to_provider"]) == ("first", "second")
    assert hop["error_category"] == callers_view["error_category"] == "connection"


async def keep_asking_until_served_by_first(client):
    async with asyncio.timeout(PATIENCE_S):
        for stream in itertools.cycle((False, True)):
            exchange = await Exchange().ask(client, stream=stream)
            exchange.assert_answered(by={"first", "second"})
            if exchange.provider == "first":
                return
