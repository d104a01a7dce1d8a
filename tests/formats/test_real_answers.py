"""A 200 that is no answer moves on to the next target, and no good answer does."""

import asyncio
import base64
import json
import math
import struct
import threading

import aiohttp
import pytest

from tests.rig import (
    BEDROCK,
    CLAUDE,
    CUT,
    GEMINI,
    HELLO,
    OPENAI,
    RESPONSES,
    answers,
    chain,
    embeds,
    fails,
    refusal,
    replies,
    says,
    streams,
    text_of,
    wire,
)
from tests.rig.wire_formats import Call

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
every_provider = pytest.mark.parametrize(
    "_provider",
    [pytest.param(one, marks=chain(one, OPENAI)) for one in (OPENAI, RESPONSES, CLAUDE, GEMINI, BEDROCK)],
    ids=["chat", "responses", "messages", "gemini", "bedrock"],
)
every_door = pytest.mark.parametrize("door", ["chat/completions", "responses", "messages"])

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "additionalProperties": False}
WEATHER = {"name": "weather", "parameters": SCHEMA}
TOOLS = {"tools": [{"type": "function", "function": WEATHER}, {"type": "function", "function": {"name": "clock"}}]}
FORCED = TOOLS | {"tool_choice": "required"}
NAMED = TOOLS | {"tool_choice": {"type": "function", "function": {"name": "weather"}}}
JSON = {"response_format": {"type": "json_object"}}
ASKS = {
    "chat/completions": {"messages": HELLO, "json": JSON, "call": FORCED},
    "responses": {
        "input": HELLO,
        "json": {"text": {"format": {"type": "json_schema", "name": "place", "schema": SCHEMA}}},
        "call": {"tools": [{"type": "function", **WEATHER}], "tool_choice": "required"},
    },
    "messages": {
        "messages": HELLO,
        "max_tokens": 100,
        "json": {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
        "call": {"tools": [{"name": "weather", "input_schema": SCHEMA}], "tool_choice": {"type": "any"}},
    },
}
OSLO = Call("weather", {"city": "Oslo"})
PRINTED = '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>'
NO_TOKENS = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
BUFFERED = {"x-gateway-on-stream-break": "buffer"}


def user(words):
    return {"messages": [{"role": "user", "content": words}]}


def calls_with(*pieces, finish="tool_calls"):
    head = {"index": 0, "id": "c1", "type": "function", "function": {"name": "weather", "arguments": ""}}
    deltas = [head, *({"index": 0, "function": {"arguments": piece}} for piece in pieces)]
    frames = [wire.OPENING, *(wire.chunk({"tool_calls": [one]}) for one in deltas)]
    return streams(*frames, *([wire.chunk(finish=finish), wire.DONE] if finish else [30]))


def arguments_of(chunks):
    calls = [call for chunk in chunks for choice in chunk.choices for call in choice.delta.tool_calls or ()]
    return "".join(call.function.arguments or "" for call in calls)


async def after_first_text(route, *parts, finish=None, **options):
    """The first target ends its answer only once the client has seen some of it."""
    seen = threading.Event()
    route.a.will(answers(*parts, finish=finish, edit=lambda frames: [*frames[:2], seen, *frames[2:]]))
    chunks = []
    async for chunk in await route.chat(stream=True, **options):
        chunks.append(chunk)
        if text_of(chunks):
            seen.set()
    return chunks


@every_provider
@every_door
async def test_prose_in_place_of_json_or_of_a_forced_call_moves_on(route, _provider, door):
    asks = dict(ASKS[door])
    wants_json, wants_call = asks.pop("json"), asks.pop("call")
    for wanted, good in [(wants_json, '{"city": "Oslo"}'), (wants_call, OSLO)]:
        for stream in (False, True):
            body = {"model": route.name, "stream": stream, **asks, **wanted}
            route.b.will(answers(good))
            for given, served_by in [("It is in Norway.", route.b), (good, route.a)]:
                route.a.will(answers(given))
                reply = await route.gateway.request("POST", f"/v1/{door}", json=body, headers=BUFFERED)
                assert (reply.status, reply.headers["x-gateway-provider"]) == (200, served_by.name)


@both_ways
@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ({}, answers("!" * 100, finish="length")),
        ({}, answers("the " * 40 + "th", finish="length")),
        (JSON, answers('{"city":' + " \n" * 100, finish="length")),
        (TOOLS, answers("Let me look. " + PRINTED)),
        (TOOLS, answers('[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}')),
        (NAMED, answers(Call("clock"))),
    ],
    ids=["one mark", "one word", "blanks", "hermes", "mistral", "another tool"],
)
async def test_garbage_moves_on(route, stream, asked, given):
    route.a.will(given)
    route.b.will(answers(OSLO))
    reply = await route.post(BUFFERED, stream=stream, **asked)
    assert (reply.status, route.calls) == (200, [1, 1])


@both_ways
@pytest.mark.parametrize(
    ("asked", "given"),
    [
        (JSON, answers('{"city": "Os', finish="length")),
        (JSON, answers("I can't", finish="content_filter")),
        (JSON | TOOLS, answers(OSLO)),
        (JSON | {"stop": ["}"]}, answers('{"city": "Oslo"')),
        (JSON | {"messages": [*HELLO, {"role": "assistant", "content": "{"}]}, answers('"city": "Oslo"}')),
        (FORCED, answers("Let me", finish="length")),
        (NAMED, answers(Call("undeclared"))),
        (user("Say ha 500 times"), answers("ha " * 40, finish="length")),
        (user("Schreib nur 'ha', immer weiter"), answers("ha " * 40, finish="length")),
        ({}, answers("ha " * 40)),
        (TOOLS | user("What does <tool_call> look like?"), answers(PRINTED)),
        (TOOLS | user("Show me a raw tool call"), answers(PRINTED)),
        (TOOLS, answers(f"```\n{PRINTED}\n```\n(an example)")),
        ({}, answers(PRINTED)),
    ],
)
async def test_good_answer_stands(route, stream, asked, given):
    route.a.will(given)
    reply = await route.post(BUFFERED, stream=stream, **asked)
    assert (reply.status, route.calls) == (200, [1, 0])


async def test_refusal_stands_in_for_json(route):
    choice = {"index": 0, "message": {"role": "assistant", "refusal": "No."}, "finish_reason": "stop"}
    route.a.will(replies(200, wire.completion("", choices=[choice])))
    assert (await route.chat(**JSON)).choices[0].message.refusal == "No."


@both_ways
async def test_last_targets_answer_stands(route, stream):
    route.a.will(fails(503))
    assert await route.ask(stream=stream, **JSON) == "from b"


@chain(CLAUDE | {"model": "claude-sonnet-5-6"})
async def test_model_that_cannot_be_forced_never_answers_with_prose(route):
    assert (await refusal(route.ask(**FORCED))).body["error_category"] == "invalid_response"


@chain({"target": {"drop": ["response_format"]}}, OPENAI)
async def test_format_that_the_target_drops_is_not_required(route):
    assert await route.ask(**JSON) == "from a"


@chain(RESPONSES, RESPONSES)
async def test_request_that_acts_keeps_its_answer(route):
    tools = [{"type": "mcp", "server_label": "shop", "server_url": "https://example.com/mcp"}]
    reply = await route.client.responses.create(model=route.name, input="Hi", tools=tools, **ASKS["responses"]["json"])
    assert (reply.output_text, route.calls) == ("from a", [1, 0])


async def test_asking_for_what_a_model_cannot_give_benches_nothing(route):
    assert [await route.ask(**JSON) for _ in range(6)] == ["from b"] * 6
    assert await route.ask() == "from a"


async def test_prose_that_has_flowed_in_place_of_json_ends_in_an_error(route):
    error = await refusal(after_first_text(route, "It is in Norway.", **JSON))
    assert "not the JSON" in error.message
    assert route.calls == [1, 0]


@pytest.mark.parametrize(("asked", "said"), [(FORCED, "It is in Norway."), (TOOLS, PRINTED)])
async def test_call_that_a_stream_lacks_comes_from_the_backup(route, asked, said):
    route.b.will(answers(OSLO))
    chunks = await after_first_text(route, said, **asked)
    assert json.loads(arguments_of(chunks)) == {"city": "Oslo"}


async def test_loop_that_has_flowed_ends_as_it_did_and_is_blamed(route):
    chunks = await after_first_text(route, "!" * 100, finish="length")
    assert (text_of(chunks), chunks[-1].choices[0].finish_reason, route.calls) == ("!" * 100, "length", [1, 0])
    assert "repeated up to the output cap" in route.gateway.output


@pytest.mark.parametrize("finish", [None, "length"], ids=["endless", "to the cap"])
async def test_blanks_in_a_call_move_on(route, finish):
    route.a.will(calls_with('{"city":', *[" \n\t "] * (50 if finish else 300), finish=finish))
    route.b.will(answers(OSLO))
    assert json.loads(arguments_of(await route.chunks(**TOOLS))) == {"city": "Oslo"}


async def test_blanks_inside_a_string_are_meant(route):
    route.a.will(calls_with('{"city": "\\"', *[" " * 50] * 100, '"}'))
    assert json.loads(arguments_of(await route.chunks(**TOOLS))) == {"city": '"' + " " * 5000}


@both_ways
async def test_notice_moves_on(route, stream):
    route.a.will(says("This service has moved. Reference 8f3a1.", usage=NO_TOKENS))
    options = {"stream_options": {"include_usage": True}} if stream else {}
    for _ in range(2):
        assert await route.ask(stream=stream, extra_headers=BUFFERED, **options) == "from b"


async def test_server_that_counts_no_tokens_still_answers(route):
    async def echoes(request, hit):
        return await says(hit.body["messages"][-1]["content"], usage=NO_TOKENS)(request, hit)

    route.a.will(echoes)
    assert [await route.ask() for _ in range(3)] == ["Hello"] * 3


@chain({"model": "embedder"}, {"model": "embedder"})
@pytest.mark.parametrize("encoding", ["float", "base64"])
@pytest.mark.parametrize(
    "vector",
    [[0.0, -0.0], [0.5, None], [0.5, math.nan], [0.5, "NaN"], struct.pack("<2f", 0.5, math.nan), bytes(8)],
    ids=["zero", "null", "nan", "nan as text", "packed nan", "packed zero"],
)
async def test_vector_that_means_nothing_moves_on(route, vector, encoding):
    written = base64.b64encode(vector).decode() if isinstance(vector, bytes) else vector
    route.a.will(replies(200, {"data": [{"index": 0, "embedding": written}]}))
    route.b.will(embeds([0.0, 2**-20]))
    reply = await route.client.embeddings.create(model=route.name, input="Hi", encoding_format=encoding)
    assert (len(reply.data), route.calls) == (1, [1, 1])


async def test_blank_input_may_have_a_zero_vector(route):
    route.a.will(embeds([0.0, 0.0]))
    assert (await route.client.embeddings.create(model=route.name, input="")).data[0].embedding == [0, 0]


async def test_bare_ranking_gets_the_usual_shape(route):
    route.a.will(replies(200, [{"index": 1, "score": 0.75, "document": "Oslo"}]))
    body = {"model": route.name, "query": "Norway", "documents": ["Rome", "Oslo"]}
    reply = await route.gateway.request("POST", "/v1/rerank", json=body)
    assert await reply.json() == {"results": [{"index": 1, "relevance_score": 0.75, "document": {"text": "Oslo"}}]}


@both_ways
async def test_backups_reply_gets_the_usual_shape(route, stream):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}, {"type": "text", "text": "Hi"}]
    whole = replies(200, {"choices": [{"message": {"content": parts}, "finish_reason": "eos"}]})
    route.a.will(fails(503))
    route.b.will(streams(wire.chunk({"content": parts}), wire.chunk(finish="eos"), wire.DONE) if stream else whole)
    if stream:
        chunks = await route.chunks()
        assert (text_of(chunks), chunks[-1].choices[0].finish_reason) == ("Hi", "stop")
    else:
        reply = await route.chat()
        [choice] = reply.choices
        assert (reply.object, choice.index, choice.finish_reason) == ("chat.completion", 0, "stop")
        assert (choice.message.role, choice.message.content) == ("assistant", "Hi")


@chain(OPENAI, CLAUDE)
async def test_backups_message_gets_the_usual_shape(route):
    route.a.will(fails(503))
    route.b.will(replies(200, {"content": [{"type": "tool_use", "name": "clock"}], "stop_reason": "end_turn"}))
    async with route.gateway.anthropic() as client:
        reply = await client.messages.create(model=route.name, messages=HELLO, max_tokens=100)
    assert (reply.role, reply.stop_reason, reply.usage.input_tokens) == ("assistant", "tool_use", 0)
    assert (bool(reply.content[0].id), reply.content[0].input) == (True, {})


@chain(OPENAI, RESPONSES)
async def test_backups_response_gets_the_usual_shape(route):
    route.a.will(fails(503))
    route.b.will(replies(200, {"id": "resp_1", "status": "completed", "output": [{"content": "Hi"}]}))
    reply = await route.client.responses.create(model=route.name, input="Hello")
    assert (reply.object, reply.output_text, reply.output[0].content[0].annotations) == ("response", "Hi", [])


@chain(CLAUDE, OPENAI)
async def test_cap_too_small_for_a_backup_is_a_cut_answer(route):
    route.a.will(fails(503))
    route.b.will(fails(400, None, "Could not finish the message because max_tokens or model output limit was reached."))
    assert (await route.chat(max_tokens=1)).choices[0].finish_reason == "length"


@pytest.mark.parametrize("ending", [b"rest", CUT], ids=["whole", "cut"])
async def test_speech_flows_as_it_is_made(route, ending):
    heard = threading.Event()
    route.a.will(streams(b"first", heard, ending, content_type="audio/pcm"))
    body = {"model": route.name, "input": "Hi", "voice": "alloy"}
    headers = {"authorization": f"Bearer {route.client.api_key}"}
    async with (
        aiohttp.ClientSession() as http,
        http.post(f"{route.client.base_url}audio/speech", json=body, headers=headers) as reply,
    ):
        assert await asyncio.wait_for(reply.content.readany(), 5) == b"first"
        heard.set()
        if ending is CUT:
            with pytest.raises(aiohttp.ClientPayloadError):
                await reply.read()
        else:
            assert await reply.read() == b"rest"
    assert route.calls == [1, 0]
