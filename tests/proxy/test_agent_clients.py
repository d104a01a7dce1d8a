"""What Codex, Claude Code and clients of Open Responses expect beyond a plain call."""

import json
import sys

import aiohttp
import pytest

from tests.rig import CLAUDE, CUT, HELLO, OPENAI, RESPONSES, answers, chain, fails, replies

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CONFIG = {"server": {"max_body_mb": 1}}
COMPACTION = {"type": "compaction", "id": "cmp_1", "encrypted_content": "summary"}
NEVER_NULL = (
    "id object created_at status model output tools tool_choice truncation parallel_tool_calls text top_p temperature"
    " presence_penalty frequency_penalty top_logprobs store background service_tier"
)
NULLABLE = (
    "completed_at incomplete_details previous_response_id instructions error reasoning usage max_output_tokens"
    " max_tool_calls metadata safety_identifier prompt_cache_key"
)


async def post_zstd(route, text):
    body = zstd.compress(json.dumps({"model": route.name, "input": text}).encode())
    return await route.gateway.request("POST", "/v1/responses", data=body, headers={"content-encoding": "zstd"})


async def test_zstd_body_is_served(route):
    assert "from a" in await (await post_zstd(route, "Hello")).text()


async def test_body_limit_counts_unpacked_bytes(route):
    assert (await post_zstd(route, "a" * 20_000_000)).status == 413
    assert route.calls == [0, 0]


async def test_websocket_is_told_to_use_http(route):
    async with aiohttp.ClientSession() as http:
        with pytest.raises(aiohttp.WSServerHandshakeError) as raised:
            await http.ws_connect(f"{route.gateway.url}/v1/responses")
    assert raised.value.status == 426


@chain(CLAUDE, RESPONSES, RESPONSES)
async def test_compacted_history_returns_to_the_provider_that_made_it(route):
    route.a.will(fails(503), answers("from a"))
    route.b.will(fails(503))
    route.c.will(replies(200, {"id": "resp_1", "object": "response.compaction", "output": [COMPACTION]}), answers("Hi"))
    compacted = await route.client.responses.compact(model=route.name, input=HELLO)
    history = [compacted.output[0].to_dict(), *HELLO]
    assert (await route.client.responses.create(model=route.name, input=history)).output_text == "Hi"
    assert [hit.path for hit in route.c.hits] == ["/v1/responses/compact", "/v1/responses"]
    assert route.calls == [1, 1, 2]


@chain(RESPONSES, CLAUDE)
async def test_input_tokens_are_counted_or_else_estimated(route):
    route.a.will(replies(200, {"object": "response.input_tokens", "input_tokens": 7}), fails(503))
    count = route.client.responses.input_tokens.count
    assert (await count(model=route.name, input="word " * 100)).input_tokens == 7
    assert 100 < (await count(model=route.name, input="word " * 100)).input_tokens < 200
    assert route.calls == [2, 0]


@chain(OPENAI)
async def test_overflow_is_in_the_words_that_make_claude_code_compact(route):
    route.a.will(fails(400, "context_length_exceeded", "Your input is over the window"))
    body = {"model": route.name, "max_tokens": 9, "messages": HELLO}
    error = (await (await route.gateway.request("POST", "/v1/messages", json=body)).json())["error"]
    assert error["message"] == "prompt is too long: Your input is over the window"


@chain(CLAUDE)
@pytest.mark.parametrize(("edit", "ending"), [(None, "completed"), (lambda frames: [*frames[:4], 0.05, CUT], "failed")])
async def test_responses_that_we_write_meet_open_responses(route, edit, ending):
    route.a.will(answers("Hi there", edit=edit))
    body = {"model": route.name, "input": "Hello", "stream": True, "tools": [{"type": "function", "name": "f"}]}
    lines = (await (await route.gateway.request("POST", "/v1/responses", json=body)).text()).splitlines()
    *payloads, last = [line.removeprefix("data: ") for line in lines if line.startswith("data: ")]
    responses = [event["response"] for event in map(json.loads, payloads) if "response" in event]
    assert (responses[-1]["status"], last) == (ending, "[DONE]")
    assert len({(response["id"], response["model"], response["created_at"]) for response in responses}) == 1
    assert responses[0]["tools"][0].keys() >= {"description", "parameters", "strict"}
    for response in responses:
        assert [name for name in NEVER_NULL.split() if response.get(name) is None] == []
        assert response.keys() >= set(NULLABLE.split())
        assert bool(response["completed_at"]) == (response["status"] == "completed")
