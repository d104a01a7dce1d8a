"""Claude at Vertex, Bedrock and Azure gets a Messages request as Anthropic's own SDK would send it there."""

import json

import anthropic
import pytest

from providers.vendors.bedrock import Bedrock
from providers.vendors.vendor import VendorSettings
from tests.rig import CLAUDE, CUT, HELLO, Call, Think, answers, chain, replies
from tests.rig.wire_formats import overloaded_frame

OPUS = "claude-opus-4-8"
CLOUDS = {
    "vertex": {"type": "vertex", "model": f"{OPUS}@1", "settings": {"project": "rig", "location": "europe-west4"}},
    "bedrock": {"type": "bedrock", "model": f"anthropic.{OPUS}-v1"},
    "azure": {"type": "azure", "model": OPUS},
}
BEDROCK = CLOUDS["bedrock"]
BETA = "interleaved-thinking-2025-05-14"
WEATHER = {"name": "weather", "input_schema": {"type": "object"}}
each_cloud = pytest.mark.parametrize("cloud", [pytest.param(name, marks=chain(one)) for name, one in CLOUDS.items()])


@pytest.fixture
async def client(route):
    async with anthropic.AsyncAnthropic(base_url=route.gateway.url, api_key="unused", max_retries=0) as made:
        yield made


def direct_client(provider):
    if provider.type == "vertex":
        place = {"project_id": "rig", "region": "europe-west4"}
        return anthropic.AsyncAnthropicVertex(base_url=f"{provider.url}/v1", access_token=provider.key, **place)
    if provider.type == "bedrock":
        return anthropic.AsyncAnthropicBedrock(base_url=provider.url, api_key=provider.key, aws_region="eu-west-1")
    return anthropic.AsyncAnthropicFoundry(base_url=f"{provider.url}/anthropic", api_key=provider.key)


def assert_same_request(provider):
    direct, through_gateway = provider.hits
    assert (through_gateway.path, through_gateway.body) == (direct.path, direct.body)
    for name in ("anthropic-beta", "authorization", "x-api-key"):
        assert through_gateway.headers.get(name) == direct.headers.get(name)


async def converse(client, model, stream, messages=HELLO, **options):
    request = {"model": model, "max_tokens": 2000, "messages": messages, **options}
    if not stream:
        return await client.messages.create(**request)
    async with client.messages.stream(**request) as events:
        return await events.get_final_message()


@each_cloud
@pytest.mark.parametrize("stream", [False, True])
async def test_request_and_answer_match_those_of_the_sdk_for_that_cloud(route, client, cloud, stream):
    route.a.will(answers(Think("Hm"), "Ünïcode", Call("weather", {"city": "Oslo"})))
    options = {"tools": [WEATHER], "metadata": {"user_id": "u"}, "extra_headers": {"anthropic-beta": BETA}}
    async with direct_client(route.a) as direct:
        wanted = await converse(direct, route.a.model, stream, **options)
    got = await converse(client, route.name, stream, **options)
    assert got.to_dict() == wanted.to_dict()
    assert_same_request(route.a)


@pytest.mark.parametrize(
    "cloud",
    [
        pytest.param(name, marks=chain(one))
        for name, one in (CLOUDS | {"bedrock": BEDROCK | {"model": "anthropic.claude-opus-4-6-v1"}}).items()
    ],
)
async def test_tokens_are_counted_by_the_cloud(route, client, cloud):
    route.a.will(replies(200, {"inputTokens" if cloud == "bedrock" else "input_tokens": 42}))
    async with direct_client(route.a) as direct:
        await direct.messages.count_tokens(model=route.a.model, messages=HELLO)
    assert (await client.messages.count_tokens(model=route.name, messages=HELLO)).input_tokens == 42
    assert_same_request(route.a)


@chain(BEDROCK)
async def test_tokens_are_estimated_for_a_model_that_bedrocks_runtime_cannot_count(route, client):
    reply = await client.messages.with_raw_response.count_tokens(model=route.name, messages=HELLO)
    assert "x-gateway-estimated" in reply.headers
    assert route.calls == [0]


@each_cloud
async def test_what_only_anthropic_takes_stays_behind(route, client, cloud):
    stamp = {"type": "text", "text": "x-anthropic-billing-header: cch=1a2b3;"}
    brief = {"type": "text", "text": "Be brief"}
    headers = {"anthropic-beta": f"only-at-anthropic-2026-01-01, {BETA}"}
    reply = await client.messages.with_raw_response.create(
        model=route.name, max_tokens=9, messages=HELLO, system=[stamp, brief], extra_headers=headers, inference_geo="us"
    )
    assert reply.headers["x-gateway-dropped"] == "inference_geo,anthropic-beta"
    assert route.a.body["system"] == [stamp, brief]
    assert BETA in (route.a.hits[0].headers.get("anthropic-beta"), *route.a.body.get("anthropic_beta", ()))


@chain(CLAUDE)
async def test_anthropic_gets_its_billing_stamp(route, client):
    system = "x-anthropic-billing-header: cch=1a2b3;\nBe brief"
    await converse(client, route.name, False, system=system)
    assert route.a.body["system"] == system


@each_cloud
@pytest.mark.parametrize("stream", [False, True])
async def test_chat_client_reaches_claude_at_each_cloud(route, cloud, stream):
    assert await route.ask(stream=stream) == "from a"


@chain(BEDROCK, CLAUDE, on_stream_break="buffer")
@pytest.mark.parametrize("ending", [CUT, overloaded_frame("bedrock"), b"damage" * 9], ids=["cut", "error", "damage"])
async def test_broken_invoke_stream_fails_over(route, client, ending):
    route.a.will(answers("Half an answer", edit=lambda frames: [*frames[:4], ending]))
    assert (await converse(client, route.name, True)).content[0].text == "from b"


@chain(BEDROCK)
async def test_reasoning_that_came_through_converse_goes_back_through_invoke(route, client):
    route.a.will(answers(Think("Hm"), Call("weather")), answers("Sunny"))
    search = {"type": "web_search_20250305", "name": "web_search"}  # which Bedrock lacks, so this one is translated
    first = await converse(client, route.name, False, tools=[WEATHER, search])
    assert first.content[0].signature.startswith("gwseal1_")
    result = {"type": "tool_result", "tool_use_id": first.content[1].id, "content": "Sun"}
    history = [*HELLO, {"role": "assistant", "content": first.content}, {"role": "user", "content": [result]}]
    await converse(client, route.name, False, history, tools=[WEATHER])
    assert [hit.path.rpartition("/")[2] for hit in route.a.hits] == ["converse", "invoke"]
    assert route.a.body["messages"][1]["content"][0]["thinking"] == "Hm"
    assert "gwseal1_" not in json.dumps(route.a.body)


@chain(BEDROCK | {"target": {"override": {"guardrailConfig": {"guardrailIdentifier": "g", "guardrailVersion": "1"}}}})
async def test_target_that_overrides_converse_fields_stays_on_converse(route, client):
    await converse(client, route.name, False)
    assert route.a.hits[0].path.endswith("/converse")


def test_sovereign_region_has_its_own_domain():
    unset = dict.fromkeys(("base_url", "api_version", "profile", "project", "location", "credentials_file"))
    settings = VendorSettings(has_key=True, headers={}, environ={}, region="eusc-de-east-1", **unset)
    assert Bedrock.configure(settings).base_url == "https://bedrock-runtime.eusc-de-east-1.amazonaws.eu"
