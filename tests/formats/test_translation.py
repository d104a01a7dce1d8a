"""Chat completions in front, a strict Messages API behind."""

import json

import pytest
from openai.lib.streaming.chat import ChatCompletionStreamState
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from tests.rig import CLAUDE, HELLO, OPENAI, chain, fails, refusal, replies, says, wire

pytestmark = chain(CLAUDE, OPENAI)
both_modes = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])

CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [
    {"type": "function", "function": {"name": "weather", "description": "D", "parameters": CITY}},
    {"type": "function", "function": {"name": "clock"}},
]
PIXEL = "iVBORw0KGgo="
THOUGHT = {"type": "thinking", "thinking": "Let me see", "signature": "c2lnbmVk"}


def user(*content):
    return {"role": "user", "content": content[0] if isinstance(content[0], str) else list(content)}


def text(words):
    return {"type": "text", "text": words}


def use(id, name="weather", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def tool_turn(*ids, arguments='{"city": "Oslo"}', result="12 C", content=None):
    """An assistant's calls and their results."""
    function = {"name": "weather", "arguments": arguments}
    calls = [{"id": id, "type": "function", "function": function} for id in ids]
    results = [{"role": "tool", "tool_call_id": id, "content": result} for id in ids]
    return [{"role": "assistant", "content": content, "tool_calls": calls}, *results]


def schema_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "out", "strict": True, "schema": schema}}


def blocks(body, kind):
    lists = (m["content"] for m in body["messages"] if isinstance(m["content"], list))
    return [block for content in lists for block in content if block["type"] == kind]


async def answer(route, stream, messages=HELLO, **options):
    """The whole completion, checked against the SDK's types and put together by the SDK."""
    if not stream:
        return ChatCompletion.model_validate((await route.chat(messages, **options)).to_dict())
    state = ChatCompletionStreamState()
    chunks = await route.chunks(messages, stream_options={"include_usage": True}, **options)
    for chunk in chunks:
        state.handle_chunk(ChatCompletionChunk.model_validate(chunk.to_dict()))
    assert len({chunk.id for chunk in chunks}) == 1
    assert sum(bool(c.finish_reason) for chunk in chunks for c in chunk.choices) == 1
    return state.current_completion_snapshot


async def test_system_and_developer_messages_become_the_system_prompt(route):
    messages = [
        {"role": "system", "content": "first rule"},
        {"role": "developer", "content": [text("second rule")]},
        *HELLO,
    ]
    assert await route.ask(messages) == "from a"
    system = json.dumps(route.a.body["system"])
    assert system.index("first rule") < system.index("second rule")
    assert [message["role"] for message in route.a.body["messages"]] == ["user"]
    assert (route.a.hits[0].path, route.a.body["model"]) == ("/v1/messages", route.a.model)


SETTINGS = {
    "max_tokens": ({"max_tokens": 50}, {"max_tokens": 50}),
    "max_completion_tokens": ({"max_completion_tokens": 60}, {"max_tokens": 60}),
    "zero-temperature": ({"temperature": 0}, {"temperature": 0}),
    "high-temperature": ({"temperature": 1.8}, {"temperature": 1}),
    "top_p": ({"top_p": 0.5}, {"top_p": 0.5}),
    "one-stop": ({"stop": "END"}, {"stop_sequences": ["END"]}),
    "stops": ({"stop": ["a", "b"]}, {"stop_sequences": ["a", "b"]}),
    "required": ({"tools": TOOLS, "tool_choice": "required"}, {"tool_choice": {"type": "any"}}),
    "none": ({"tools": TOOLS, "tool_choice": "none"}, {"tool_choice": {"type": "none"}}),
    "named": (
        {"tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "clock"}}},
        {"tool_choice": {"type": "tool", "name": "clock"}},
    ),
    "serial": (
        {"tools": TOOLS, "parallel_tool_calls": False},
        {"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}},
    ),
}


@pytest.mark.parametrize("name", SETTINGS)
async def test_settings_keep_their_meaning(route, name):
    options, expected = SETTINGS[name]
    route.a.will(says("from a", use("toolu_1", "clock")))
    assert await route.ask(**options) == "from a"
    assert {field: route.a.body.get(field) for field in expected} == expected


ASSISTANT = {"role": "assistant", "content": "Hi"}
AWKWARD = {
    "foreign-ids": {"messages": [*HELLO, *tool_turn("functions.weather:0", "functions.weather.0")]},
    "ids-reused-each-turn": {"messages": [*HELLO, *tool_turn("call_0"), *tool_turn("call_0")]},
    "empty-text-beside-calls": {"messages": [*HELLO, *tool_turn("a", content="")]},
    "empty-arguments": {"messages": [*HELLO, *tool_turn("a", arguments="")]},
    "empty-result": {"messages": [*HELLO, *tool_turn("a", result="")]},
    "result-in-parts": {"messages": [*HELLO, *tool_turn("a", result=[text("x"), text(" ")])]},
    "text-after-results": {"messages": [*HELLO, *tool_turn("a", "b"), user("And now?")]},
    "blank-turn": {"messages": [*HELLO, ASSISTANT | {"content": " \n"}, *HELLO]},
    "blank-part": {"messages": [user(text(""), text("Hi"))]},
    "blank-system": {"messages": [{"role": "system", "content": ""}, *HELLO]},
    "late-system": {"messages": [*HELLO, ASSISTANT, {"role": "system", "content": "S"}, *HELLO]},
    "echoed-nulls": {"messages": [*HELLO, ASSISTANT | {"tool_calls": None, "audio": None}, *HELLO]},
    "null-settings": dict.fromkeys(["temperature", "stop", "max_tokens", "n", "tool_choice"]),
    "harmless-defaults": {"n": 1, "logprobs": False, "presence_penalty": 0, "user": "u1"},
    "text-format": {"response_format": {"type": "text"}},
    "temperature-and-top_p": {"temperature": 0.5, "top_p": 0.9},
    "choice-without-tools": {"tools": [], "tool_choice": "auto", "parallel_tool_calls": False},
    "thinking-with-temperature": {"reasoning_effort": "high", "temperature": 0.2},
    "thinking-with-small-cap": {"reasoning_effort": "high", "max_completion_tokens": 500},
    "thinking-with-forced-tool": {"reasoning_effort": "low", "tool_choice": "required"},
    "thinking-in-foreign-loop": {"reasoning_effort": "low", "messages": [*HELLO, *tool_turn("a")]},
}


@pytest.mark.parametrize("name", AWKWARD)
async def test_request_that_openai_accepts_is_made_valid_for_claude(route, name):
    route.a.will(says(use("toolu_1", city="Oslo")))
    reply = await route.post(**{"tools": TOOLS} | AWKWARD[name])
    assert reply.status == 200, await reply.text()
    assert route.calls == [1, 0]


async def test_client_is_told_of_what_was_left_out(route):
    reply = await route.post(seed=1, frequency_penalty=0.5, vendor_field=True)
    assert reply.headers["x-gateway-provider"] == route.a.name
    assert set(reply.headers["x-gateway-dropped"].split(",")) == {"seed", "frequency_penalty", "vendor_field"}


@chain(CLAUDE | {"model": "claude-opus-4-7"})
async def test_newer_claude_gets_no_sampling_and_adaptive_thinking(route):
    assert await route.ask(temperature=0.3, top_p=0.9) == "from a"
    assert await route.ask(reasoning_effort="high") == "from a"
    assert route.a.body["thinking"]["type"] == "adaptive"


async def test_tools_and_parallel_results_arrive_whole(route):
    await route.ask([*HELLO, *tool_turn("a", "b", content="Checking")], tools=TOOLS)
    body = route.a.body
    assert body["tools"][0] == {"name": "weather", "description": "D", "input_schema": CITY}
    assert [message["role"] for message in body["messages"]] == ["user", "assistant", "user"]
    calls = [use("a", city="Oslo"), use("b", city="Oslo")]
    assert body["messages"][1]["content"] == [text("Checking"), *calls]
    assert ["12 C" in json.dumps(block) for block in blocks(body, "tool_result")] == [True, True]


async def test_longer_history_begins_with_the_same_translation(route):
    history = [*HELLO, *tool_turn("functions.weather:0")]
    await route.ask(history, tools=TOOLS)
    await route.ask([*history, *tool_turn("functions.weather:0")], tools=TOOLS)
    shorter, longer = (hit.body["messages"] for hit in route.a.hits)
    assert longer[: len(shorter)] == shorter


async def test_images_and_pdfs_arrive_in_order(route):
    link, pdf = "https://example.invalid/cat.png", "data:application/pdf;base64,JVBERi0="
    parts = [
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}},
        {"type": "image_url", "image_url": {"url": link, "detail": "low"}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": pdf}},
    ]
    await route.ask([user(*parts)])
    assert [(b["type"], b["source"]) for b in route.a.body["messages"][0]["content"]] == [
        ("image", {"type": "base64", "media_type": "image/png", "data": PIXEL}),
        ("image", {"type": "url", "url": link}),
        ("document", {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0="}),
    ]


@both_modes
async def test_structured_output_is_enforced_by_claude(route, stream):
    schema = CITY | {"additionalProperties": False}
    route.a.will(says('{"city": "Oslo"}'))
    said = await route.ask(response_format=schema_format(schema), stream=stream)
    assert json.loads(said) == {"city": "Oslo"}
    assert route.a.body["output_config"]["format"] == {"type": "json_schema", "schema": schema}


async def test_schema_beyond_claudes_subset_is_still_answered(route):
    fields = {
        "minimum": {"type": "integer", "minimum": 1},
        "tags": {"type": "array", "minItems": 2, "items": {"oneOf": [{"type": "string"}, {"type": "null"}]}},
    }
    schema = {"type": "object", "properties": fields, "additionalProperties": False}
    route.a.will(says("{}"))
    assert await route.ask(response_format=schema_format(schema)) == "{}"
    assert route.a.body["output_config"]["format"]["schema"]["properties"].keys() == fields.keys()


async def test_json_mode_is_not_dropped_silently(route):
    served_by = await route.ask(response_format={"type": "json_object"})
    assert served_by == "from b" or "json" in route.a.hits[0].raw.decode().lower()


@both_modes
async def test_tool_calls_come_back_in_openais_form(route, stream):
    content = "Let me check", use("toolu_1", city="São Paulo"), use("toolu_2", "clock")
    route.a.will(says(*content, finish="tool_use"))
    [choice] = (await answer(route, stream, tools=TOOLS)).choices
    assert (choice.message.content, choice.finish_reason) == ("Let me check", "tool_calls")
    calls = choice.message.tool_calls
    assert [(c.id, c.function.name, json.loads(c.function.arguments)) for c in calls] == [
        ("toolu_1", "weather", {"city": "São Paulo"}),
        ("toolu_2", "clock", {}),
    ]


@both_modes
async def test_stop_reasons_become_finish_reasons(route, stream):
    expected = {
        "end_turn": "stop",
        "stop_sequence": "stop",
        "pause_turn": "length",
        "max_tokens": "length",
        "model_context_window_exceeded": "length",
        "refusal": "content_filter",
    }
    route.a.will(*(says("x", finish=stop) for stop in expected))
    seen = {stop: (await answer(route, stream)).choices[0].finish_reason for stop in expected}
    assert seen == expected


@both_modes
async def test_prompt_tokens_include_the_cached_ones(route, stream):
    cache = {"cache_read_input_tokens": 100, "cache_creation_input_tokens": 20}
    route.a.will(says("x", usage={"input_tokens": 3, "output_tokens": 7, **cache}))
    usage = (await answer(route, stream)).usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (123, 7, 130)
    assert usage.prompt_tokens_details.cached_tokens == 100


@both_modes
async def test_reasoning_is_asked_for_and_kept_apart_from_the_answer(route, stream):
    route.a.will(says(THOUGHT, "Forty-two"))
    message = (await answer(route, stream, reasoning_effort="medium")).choices[0].message
    assert route.a.body["thinking"]["type"] == "enabled"
    assert (message.reasoning_content, message.content) == ("Let me see", "Forty-two")


@both_modes
async def test_unknown_block_from_claude_does_not_spoil_the_answer(route, stream):
    route.a.will(says({"type": "novelty", "detail": 1}, "Hi"))
    assert await route.ask(stream=stream) == "Hi"


async def test_tool_loop_goes_from_claude_to_openai_and_back(route):
    first = says(THOUGHT, use("toolu_" + "x" * 50, city="Oslo"), finish="tool_use")
    route.a.will(first, fails(503), says("Done"))
    second = tool_turn("functions.weather:1")[0]
    choice = {"index": 0, "message": second, "finish_reason": "tool_calls"}
    route.b.will(replies(200, wire.completion("", choices=[choice])))
    history = list(HELLO)
    for _ in range(2):
        message = (await route.chat(history, tools=TOOLS, reasoning_effort="low")).choices[0].message
        result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "12 C"}
        history += [message, result]
    assert await route.ask(history, tools=TOOLS, reasoning_effort="low") == "Done"
    assert route.calls == [3, 1]
    assert blocks(route.a.body, "thinking") == [THOUGHT]
    assert THOUGHT["signature"].encode() not in route.b.hits[0].raw


AUDIO = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
INEXPRESSIBLE = {
    "n": {"n": 9},
    "logprobs": {"logprobs": True},
    "logit_bias": {"logit_bias": {"50256": -100}},
    "audio": {"messages": [user(AUDIO)]},
    "modalities": {"modalities": ["text", "audio"]},
    "file": {"messages": [user({"type": "file", "file": {"file_id": "file-1"}})]},
    "custom": {"tools": [{"type": "custom", "custom": {"name": "sql"}}]},
}


@pytest.mark.parametrize("feature", INEXPRESSIBLE)
async def test_target_that_cannot_express_a_request_is_skipped_with_a_reason(route, feature):
    route.b.will(says("from b"), fails(503))
    assert await route.ask(**INEXPRESSIBLE[feature]) == "from b"
    skipped, _ = (await refusal(route.ask(**INEXPRESSIBLE[feature]))).body["attempts"]
    assert skipped["provider"] == route.a.name
    assert feature in json.dumps(list(skipped.values()))
    assert route.calls == [0, 2]
    assert await route.metric("gateway_provider_failed_over_total") == 0


@chain(CLAUDE)
async def test_request_that_no_target_can_express_is_a_400(route):
    error = await refusal(route.ask(logprobs=True))
    assert (error.status_code, error.body["is_retryable"]) == (400, False)
    assert "logprobs" in error.body["message"]


@chain(CLAUDE)
async def test_nonsense_that_must_be_translated_is_a_400_not_a_crash(route):
    nonsense = [
        {"messages": None},
        {"messages": "Hello"},
        {"messages": [7]},
        {"messages": [{"content": "no role"}]},
        {"messages": [{"role": "user", "content": 7}]},
        {"messages": [user({"type": "image_url"})]},
        {"messages": [user({"type": "image_url", "image_url": {"url": "data:"}})]},
        {"messages": [user({"type": "text", "text": 7})]},
        {"messages": [{"role": "tool", "content": "no id"}]},
        {"messages": [*HELLO, {"role": "assistant", "tool_calls": [{}]}]},
        {"tools": [{"type": "function"}]},
        {"tools": TOOLS, "tool_choice": 7},
        {"temperature": "hot"},
        {"max_tokens": "many", "reasoning_effort": "low"},
        {"stop": [7]},
        {"response_format": {"type": "json_schema"}},
    ]
    statuses = [(fields, (await route.post(**fields)).status) for fields in nonsense]
    assert [pair for pair in statuses if pair[1] != 400] == []


@pytest.mark.parametrize(
    "body",
    [{}, wire.claude_message(None), wire.claude_message([{"type": "tool_use"}])],
    ids=["empty", "null-content", "hollow-block"],
)
async def test_senseless_reply_from_claude_moves_on(route, body):
    route.a.will(replies(200, body))
    assert await route.ask() == "from b"


@both_modes
async def test_failed_schema_enforcement_is_no_answer(route, stream):
    route.a.will(says(finish="schema_enforcement_failed"))
    assert await route.ask(stream=stream) == "from b"


async def test_claudes_complaint_arrives_in_openais_envelope(route):
    route.a.will(replies(400, wire.claude_error("invalid_request_error", "prompt is too long")))
    error = await refusal(route.ask())
    assert (error.status_code, error.body["error_category"]) == (400, "context_overflow")
    assert "prompt is too long" in error.body["message"]
