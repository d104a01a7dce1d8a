"""A request reaches each model in a shape that the model takes."""

import pytest

from tests.rig import GEMINI, HELLO, VERTEX, chain, says

SCHEMA = {"type": "object", "properties": {"items": {"type": "array"}}}
CHAT_TOOL = {"type": "function", "function": {"name": "label", "parameters": SCHEMA}}
CLAUDE_TOOL = {"name": "label", "input_schema": SCHEMA}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def at(model, preset=None):
    return chain({"model": model, "strict": False, "settings": {"preset": preset} if preset else {}})


async def as_claude(route, status=200, **fields):
    body = {"model": route.name, "max_tokens": 100, "messages": HELLO, **fields}
    reply = await route.gateway.request("POST", "/v1/messages", json=body)
    assert reply.status == status, await reply.text()
    return reply


@pytest.mark.parametrize(
    ("asked", "sent"),
    [
        pytest.param("minimal", "low", marks=at("gpt-5.1")),
        pytest.param("none", "minimal", marks=at("gpt-5-mini")),
        pytest.param("max", "high", marks=at("o3")),
        pytest.param("none", "none", marks=at("gpt-6-sol")),
        pytest.param("none", "low", marks=at("gpt-6.2-sol")),
        pytest.param("none", "low", marks=at("gpt-8.1-astra")),
        pytest.param("minimal", "low", marks=at("some-model", "groq")),
        pytest.param("minimal", "minimal", marks=at("some-model")),
    ],
)
async def test_an_effort_becomes_the_nearest_that_the_model_has(route, asked, sent):
    await route.ask(reasoning_effort=asked)
    assert route.a.body["reasoning_effort"] == sent


@pytest.mark.parametrize(
    "sent", [pytest.param("none", marks=at("gpt-6-luna")), pytest.param(None, marks=at("gpt-5.5"))]
)
async def test_tools_outrank_reasoning_where_there_is_only_chat(route, sent):
    reply = await as_claude(route, tools=[CLAUDE_TOOL], thinking={"type": "adaptive"})
    assert route.a.body.get("reasoning_effort") == sent
    assert "reasoning_effort" in reply.headers["x-gateway-dropped"]


@pytest.mark.parametrize(
    ("refused", "kept"),
    [
        pytest.param({"n": 1}, {"seed": 1}, marks=at("gpt-6-luna")),
        pytest.param({"presence_penalty": 1}, {"temperature": 0.5}, marks=at("grok-4.7", "xai")),
        pytest.param({}, {"presence_penalty": 1}, marks=at("grok-4-fast-non-reasoning", "xai")),
        pytest.param({"prompt_cache_key": "k", "verbosity": "low"}, {"seed": 1}, marks=at("m", "groq")),
        pytest.param({"service_tier": "flex"}, {"logprobs": True, "top_k": 3}, marks=at("m", "mistral")),
    ],
)
async def test_only_fields_that_the_model_refuses_are_left_out(route, refused, kept):
    await route.post(**refused, **kept)
    assert not refused.keys() & route.a.body.keys()
    assert kept.items() <= route.a.body.items()


@at("gpt-5.4")
async def test_an_array_gets_items_from_either_endpoint(route):
    await route.ask(tools=[CHAT_TOOL])
    await as_claude(route, tools=[CLAUDE_TOOL])
    schemas = [hit.body["tools"][0]["function"]["parameters"] for hit in route.a.hits]
    assert [schema["properties"]["items"] for schema in schemas] == [{"type": "array", "items": {}}] * 2


@pytest.mark.parametrize("model", [pytest.param(name, marks=at(name)) for name in ("gpt-6-luna", "grok-4.7")])
@pytest.mark.parametrize("stream", [False, True])
async def test_the_gateway_enforces_stop_strings_for_a_model_that_refuses_them(route, model, stream):
    route.a.will(says("one, two END three"))
    assert await route.ask(stop=[" END"], stream=stream) == "one, two"
    assert "stop" not in route.a.body


@chain({"model": "gpt-5.4", "settings": {"responses": True}})
async def test_more_tools_than_chat_takes_go_through_responses(route):
    for count in (128, 129):
        await as_claude(route, tools=[CLAUDE_TOOL | {"name": f"tool{index}"} for index in range(count)])
    assert [hit.wire_format for hit in route.a.hits] == ["chat", "responses"]


@at("kimi-k3")
async def test_kimi_gets_reasoning_content_with_a_call_and_no_empty_list_of_calls(route):
    call = {"id": "c", "type": "function", "function": {"name": "label", "arguments": "{}"}}
    chatter = {"role": "assistant", "content": "Hi"}
    loop = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "done"}]
    await route.ask([*HELLO, chatter | {"tool_calls": []}, *HELLO, *loop])
    assert route.a.body["messages"][1] == chatter
    assert route.a.body["messages"][3]["reasoning_content"]


@at("Qwen/Qwen3.6-27B", "vllm")
async def test_qwen_gets_one_system_message_and_loses_no_instruction(route):
    opening = [{"role": "developer", "content": "A"}, {"role": "system", "content": [{"type": "text", "text": "B"}]}]
    await route.ask([*opening, *HELLO, {"role": "system", "content": "C"}])
    expected = [{"role": "system", "content": "A\n\nB"}, *HELLO, {"role": "user", "content": "C"}]
    assert route.a.body["messages"] == expected


@pytest.mark.parametrize(
    "cap",
    [
        pytest.param(65_536, marks=chain(GEMINI)),
        pytest.param(100_000, marks=chain(GEMINI | {"model": "gemini-4-argon"})),
    ],
)
async def test_only_older_geminis_have_their_cap_lowered(route, cap):
    await route.ask(max_tokens=100_000)
    assert route.a.body["generationConfig"]["maxOutputTokens"] == cap


@pytest.mark.parametrize("told", [pytest.param(True, marks=chain(GEMINI)), pytest.param(False, marks=chain(VERTEX))])
async def test_a_web_search_becomes_googles(route, told):
    await as_claude(route, tools=[CLAUDE_TOOL, SEARCH])
    assert route.a.body["tools"][1] == {"googleSearch": {}}
    assert ("toolConfig" in route.a.body) == told


@chain(GEMINI)
async def test_a_search_of_given_domains_is_never_widened(route):
    reply = await as_claude(route, tools=[CLAUDE_TOOL, SEARCH | {"allowed_domains": ["example.com"]}])
    assert len(route.a.body["tools"]) == 1
    assert "tools.web_search" in reply.headers["x-gateway-dropped"]


@pytest.mark.parametrize(
    "sent",
    [
        pytest.param({"tools": [{"type": "openrouter:web_search"}]}, marks=at("m", "openrouter")),
        pytest.param({"web_search_options": {}}, marks=at("sonar-pro")),
    ],
)
async def test_a_web_search_becomes_a_chat_servers_own(route, sent):
    await as_claude(route, tools=[SEARCH])
    assert sent.items() <= route.a.body.items()
