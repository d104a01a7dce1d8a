"""Each feature at each endpoint and provider. The table in docs/how-it-works/translation.md is what is expected."""

import base64
import json
from pathlib import Path

import anthropic
import openai
import pytest

from tests.rig import (
    BEDROCK,
    CLAUDE,
    CUT,
    GEMINI,
    HELLO,
    OPENAI,
    PROVIDERS,
    RESPONSES,
    Answer,
    Call,
    Think,
    answers,
    chain,
    fails,
    replies,
    streams,
    wire,
)
from tests.rig.agents import AGENTS, CITY
from tests.rig.wire_formats import overloaded_frame

SDK_ERRORS = (openai.APIError, anthropic.APIError)
DATA = base64.b64encode(b"some media").decode()
PNG, PDF, URL = f"data:image/png;base64,{DATA}", f"data:application/pdf;base64,{DATA}", "https://example.com/a.png"
SHAPE = {"type": "object", "properties": {"verdict": {"const": "yes"}, "score": {"type": "integer", "minimum": 1}}}
SHAPE |= {"required": ["verdict", "score"], "additionalProperties": False}
FORMAT = {"name": "answer", "schema": SHAPE, "strict": True}
PATCH = {"type": "custom", "name": "patch", "format": {"type": "grammar", "syntax": "lark", "definition": "start: X"}}
NAMESPACE = {"type": "namespace", "name": "crm", "description": "Customers"}
NAMESPACE["tools"] = [{"type": "function", "name": "find", "parameters": CITY}]
SEARCH = {
    "chat": {"web_search_options": {}},
    "responses": {"tools": [{"type": "web_search"}]},
    "messages": {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
}


def source(kind, mime):
    return {"content": [{"type": kind, "source": {"type": "base64", "media_type": mime, "data": DATA}}]}


def tool_image(endpoint):
    if endpoint == "responses":
        call = {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"}
        result = {"type": "function_call_output", "call_id": "c", "output": [{"type": "input_image", "image_url": PNG}]}
        return {"history": [call, result]} | AGENTS[endpoint].tools("look")
    call = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "look", "input": {}}]}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c"} | source("image", "image/png")]}
    return {"history": [call, result]} | AGENTS[endpoint].tools("look")


# For each feature: signs of which one must reach the provider, and how each endpoint that has it asks for it.
FEATURES = {
    "Tools": (["weather"], {endpoint: agent.tools("weather") for endpoint, agent in AGENTS.items()}),
    "Forced tool choice": (
        ['"tool_choice"', '"toolChoice"', '"allowedFunctionNames"'],
        {
            "chat": AGENTS["chat"].tools("f") | {"tool_choice": {"type": "function", "function": {"name": "f"}}},
            "responses": AGENTS["responses"].tools("f") | {"tool_choice": {"type": "function", "name": "f"}},
            "messages": AGENTS["messages"].tools("f") | {"tool_choice": {"type": "tool", "name": "f"}},
        },
    ),
    "Custom tools": (
        ["patch"],
        {"chat": {"tools": [{"type": "custom", "custom": {"name": "patch"}}]}, "responses": {"tools": [PATCH]}},
    ),
    "Namespaced tools": (["find"], {"responses": {"tools": [NAMESPACE]}}),
    "Hosted tools": (["web_search", "googleSearch"], SEARCH),
    "Images": (
        [DATA],
        {
            "chat": {"content": [{"type": "image_url", "image_url": {"url": PNG}}]},
            "responses": {"content": [{"type": "input_image", "image_url": PNG}]},
            "messages": source("image", "image/png"),
        },
    ),
    "Images by URL": (
        [URL],
        {
            "chat": {"content": [{"type": "image_url", "image_url": {"url": URL}}]},
            "responses": {"content": [{"type": "input_image", "image_url": URL}]},
            "messages": {"content": [{"type": "image", "source": {"type": "url", "url": URL}}]},
        },
    ),
    "Images in tool results": ([DATA], {endpoint: tool_image(endpoint) for endpoint in ("responses", "messages")}),
    "PDFs": (
        [DATA],
        {
            "chat": {"content": [{"type": "file", "file": {"filename": "a_b.pdf", "file_data": PDF}}]},
            "responses": {"content": [{"type": "input_file", "filename": "a_b.pdf", "file_data": PDF}]},
            "messages": source("document", "application/pdf"),
        },
    ),
    "Audio input": (
        [DATA],
        {"chat": {"content": [{"type": "input_audio", "input_audio": {"data": DATA, "format": "wav"}}]}},
    ),
    "Structured output": (
        ["verdict"],
        {
            "chat": {"response_format": {"type": "json_schema", "json_schema": FORMAT}},
            "responses": {"text": {"format": {"type": "json_schema", **FORMAT}}},
            "messages": {
                "output_config": {
                    "format": {
                        "type": "json_schema",
                        "schema": {**SHAPE, "properties": {"verdict": {"type": "string"}}, "required": ["verdict"]},
                    }
                }
            },
        },
    ),
    "Reasoning effort": (['effort"', '"thinking'], {endpoint: agent.thinking() for endpoint, agent in AGENTS.items()}),
    "Stop strings": (["HALT"], {"chat": {"stop": ["HALT"]}, "messages": {"stop_sequences": ["HALT"]}}),
}
COLUMNS = {"openai": 1, "responses": 2, "azure": 2, "azure-dated": 2, "anthropic": 3, "gemini": 4, "vertex": 4}
COLUMNS["bedrock"] = 5

endpoints = pytest.mark.parametrize("endpoint", AGENTS)
modes = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])


def each(*names, **more):
    return pytest.mark.parametrize("name", [pytest.param(n, marks=chain(PROVIDERS[n] | more)) for n in names])


def documented(endpoint, name):
    lines = (Path(__file__).parents[2] / "docs/how-it-works/translation.md").read_text().splitlines()
    table = lines[next(i for i, line in enumerate(lines) if line.startswith("| Feature |")) + 2 :]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in table[: table.index("")]]
    return {row[0]: endpoint[0].upper() in row[COLUMNS[name]].split() for row in rows}


@endpoints
@pytest.mark.parametrize(
    "name",
    [
        # A model that has every feature of its format, so that the table is about formats.
        pytest.param(n, marks=chain(one | {"model": "o3-mini"} if one["type"] in ("openai", "azure") else one))
        for n, one in PROVIDERS.items()
    ],
)
async def test_table_of_features_is_true(route, endpoint, name):
    found = dict.fromkeys(FEATURES, False)
    async with AGENTS[endpoint](route) as agent:
        for feature, (signs, ways) in FEATURES.items():
            if endpoint not in ways:
                continue
            options, before = dict(ways[endpoint]), route.calls
            agent.history = [{"role": "user", "content": options.pop("content", "Go")}, *options.pop("history", ())]
            try:
                await agent.turn(**options)
            except SDK_ERRORS:
                assert (agent.response.status_code, route.calls) == (400, before), (feature, agent.response.text)
            else:
                assert any(sign.encode() in route.a.hits[-1].raw for sign in signs), f"{feature} was lost silently"
                found[feature] = True
    assert found == documented(endpoint, name)


@endpoints
@chain(BEDROCK, BEDROCK)
async def test_hosted_tool_skips_a_target_with_a_reason(route, endpoint):
    async with AGENTS[endpoint](route) as agent:
        with pytest.raises(SDK_ERRORS):
            await agent.ask("Go", **SEARCH[endpoint])
    attempts = agent.response.json()["error"]["attempts"]
    assert route.calls == [0, 0]
    assert ["web_search" in json.dumps(attempt) for attempt in attempts] == [True, True]


@endpoints
@chain(BEDROCK, BEDROCK | {"target": {"drop": ["tools.web_search", "web_search_options"]}})
async def test_hosted_tool_is_dropped_where_the_file_says_so(route, endpoint):
    async with AGENTS[endpoint](route) as agent:
        assert (await agent.ask("Go", **SEARCH[endpoint])).text == "from b"
    assert "web_search" in agent.response.headers["x-gateway-dropped"]


@modes
@pytest.mark.parametrize("in_input", [False, True], ids=["in tools", "in an input item"])
@each("openai", "anthropic", "gemini", "bedrock")
async def test_custom_and_namespaced_tools_come_back_as_they_were_declared(route, name, in_input, stream):
    declared = {"tools": [PATCH, NAMESPACE]}
    options = {} if in_input else declared
    route.a.will(answers(Call("patch", {"input": '+ "a"\n'}), Call("crm__find", {"city": "Oslo"})), answers("Done"))
    async with AGENTS["responses"](route, stream) as agent:
        agent.history = [{"type": "additional_tools", "role": "developer", **declared}] * in_input + HELLO
        said = await agent.turn(**options)
        assert said.calls == [("patch", '+ "a"\n'), ("find", {"city": "Oslo"})]
        assert [call.get("namespace") for call in agent.calls] == [None, "crm"]
        agent.results("patched", "found")
        await agent.turn(**options)
    assert route.a.hits[-1].raw.count(b'"crm__find"') >= 2
    assert b"start: X" in route.a.hits[-1].raw


@modes
@each("openai", "gemini", "bedrock")
async def test_tool_name_that_a_provider_would_refuse_is_turned_back(route, name, stream):
    async def calls_its_tool(request, hit):
        alias = next(word for word in hit.raw.decode().split('"') if "read_file" in word)
        return await answers(Call(alias))(request, hit)

    route.a.will(calls_its_tool)
    async with AGENTS["messages"](route, stream) as agent:
        assert (await agent.ask("Go", **agent.tools("1" * 70 + "/read.file"))).calls == [("1" * 70 + "/read.file", {})]


@modes
@each("openai", "responses", "gemini")
async def test_stop_string_beyond_the_vendors_limit_is_enforced_and_named(route, name, stream):
    route.a.will(answers("one two three four", Call("late")))
    async with AGENTS["messages"](route, stream) as agent:
        said = await agent.ask("Go", stop_sequences=[*"ABCDE", "o thr"])
    assert (said.text, said.calls) == ("one tw", [])
    assert (agent.reply.stop_reason, agent.reply.stop_sequence) == ("stop_sequence", "o thr")


@endpoints
@modes
@chain(GEMINI)
async def test_total_failure_is_a_status_in_the_endpoints_own_envelope(route, endpoint, stream):
    route.a.will(fails(503))
    async with AGENTS[endpoint](route, stream) as agent:
        with pytest.raises(agent.sdk.APIStatusError) as raised:
            await agent.ask("Go")
    body = agent.response.json()
    shape = anthropic.types.ErrorResponse if endpoint == "messages" else openai.types.ErrorObject
    shape.model_validate(body if endpoint == "messages" else body["error"])
    assert (raised.value.status_code, body["error"]["error_category"]) == (503, "overloaded")


@endpoints
@each("openai", "responses", "anthropic", "gemini", "bedrock")
async def test_stream_that_breaks_after_output_makes_the_sdk_raise(route, endpoint, name):
    async def breaks(request, hit):
        ending = [overloaded_frame(hit.wire_format)] if len(route.a.hits) == 1 else [0.02, CUT]
        return await answers("word " * 20, edit=lambda frames: frames[:10] + ending)(request, hit)

    route.a.will(breaks)
    async with AGENTS[endpoint](route, stream=True) as agent:
        for _ in range(2):
            with pytest.raises(agent.sdk.APIError, match="broke off"):
                await agent.ask("Go")
            assert agent.response.status_code == 200


@modes
@pytest.mark.parametrize(
    ("endpoint", "header"),
    [
        pytest.param("messages", "anthropic-beta", marks=chain(CLAUDE | {"strict": False}, GEMINI)),
        pytest.param("responses", "openai-beta", marks=chain(RESPONSES | {"strict": False}, GEMINI)),
    ],
)
async def test_same_format_passes_bytes_and_beta_headers_and_no_other_gets_them(route, endpoint, header, stream):
    history = '[ {"role": "user",  "content": "caf\\u00e9", "novel": 1.50} ]'
    key = "input" if endpoint == "responses" else "messages"
    body = f'{{"model": "{route.name}", "{key}": {history}, "novel": [1e3], "stream": {json.dumps(stream)}}}'
    answer = Answer([Think("Hmm"), "Hello"])
    frames = answer.frames(endpoint)
    route.a.will(streams(*frames) if stream else replies(200, answer.whole(endpoint) | {"novel": 1}), fails(503))

    def post():
        return route.gateway.request("POST", f"/v1/{endpoint}", data=body, headers={header: "new-thing"})

    got, hit = await (await post()).text(), route.a.hits[0]
    assert history.encode() in hit.raw and b"[1e3]" in hit.raw and hit.headers[header] == "new-thing"
    assert b"".join(frames[2:-1]).decode() in got if stream else json.loads(got)["novel"] == 1
    assert "novel" in (await post()).headers["x-gateway-dropped"]
    assert header not in route.b.hits[0].headers


def piece(arguments, name=None, **fields):
    return {**fields, "function": {"arguments": arguments} | ({"name": name} if name else {})}


A, B, HEAD, TAIL = '{"city": "Oslo"}', '{"city": "Rome"}', '{"city": ', '"Oslo"}'
ODD_STREAMS = {
    "no index": [piece(HEAD, "f", id="a"), piece(TAIL), piece(B, "g", id="b")],
    "no ids": [piece(A, "f", index=0), piece(B, "g", index=1)],
    "neither": [piece(A, "f"), piece(B, "g")],
    "index always 0": [piece(A, "f", index=0, id="a"), piece(B, "g", index=0, id="b")],
    "index always 0 and no ids": [piece(A, "f", index=0), piece(B, "g", index=0)],
    "index from 1": [piece(A, "f", index=1, id="a"), piece(B, "g", index=2, id="b")],
    "one id for all": [piece(A, "f", index=0, id="a"), piece(B, "g", index=1, id="a")],
    "all the same": [piece(A, "f", index=0, id="a"), piece(B, "g", index=0, id="a")],
    "interleaved": [piece(HEAD, "f", index=0, id="a"), piece(B, "g", index=1, id="b"), piece(TAIL, index=0)],
    "head repeated": [piece(HEAD, "f", index=0, id="a"), piece(TAIL, "f", index=0, id="a"), piece(B, "g", index=1)],
    "new id each time": [piece(HEAD, "f", index=0, id="a"), piece(TAIL, index=0, id="z"), piece(B, "g", index=1)],
    "name comes late": [piece(HEAD, index=0, id="a"), piece(TAIL, "f", index=0), piece(B, "g", index=1, id="b")],
    "object arguments": [piece(json.loads(A), "f", index=0, id="a"), piece(json.loads(B), "g", index=1, id="b")],
    "null type": [piece(A, "f", index=0, id="a", type=None), piece(B, "g", index=1, id="b", type="")],
}


@endpoints
@chain(OPENAI)
async def test_streamed_tool_calls_come_out_right_whatever_the_vendor_sent(route, endpoint):
    async with AGENTS[endpoint](route, stream=True) as agent:
        for oddity, deltas in ODD_STREAMS.items():
            chunks = [wire.chunk({"tool_calls": [delta]}) for delta in deltas]
            for ending in (wire.ENDING, wire.DONE):
                route.a.will(streams(wire.OPENING, *chunks, ending))
                said = await agent.ask("Go")
                assert (said.calls, said.finish) == ([("f", json.loads(A)), ("g", json.loads(B))], "tool_calls"), oddity
                assert len(set(agent.call_ids)) == 2 and "aa" not in agent.call_ids, oddity
