"""Chat and Messages clients reach a model through Responses where it needs that, or keeps more there."""

import json

import pytest

from providers.formats.responses.answer import AnswerReader, decode
from providers.neutral.types import Citation, Text, ToolArguments, ToolCall
from tests.rig import AZURE, CLAUDE, CUT, HELLO, RESPONSES, Answer, Call, Think, answers, chain, fails, refusal
from tests.rig.wire_formats import signature

GPT = RESPONSES | {"model": "gpt-5.6"}
CODEX = RESPONSES | {"model": "gpt-5.3-codex"}
ALWAYS_REASONS = RESPONSES | {"model": "gpt-6-astra"}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}, "days": {"type": "array"}}}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]
CLAUDE_TOOLS = [{"name": "weather", "input_schema": SCHEMA}]
LOOKS_UP = (Think("Hmm"), "One moment", Call("weather", {"city": "Oslo"}))

both_modes = pytest.mark.parametrize("stream", [False, True])


async def claude_message(route, messages=HELLO, *, stream=False, **options):
    async with route.gateway.anthropic() as client:
        request = {"model": route.name, "max_tokens": 4000, "messages": messages, **options}
        if not stream:
            return await client.messages.create(**request)
        async with client.messages.stream(**request) as events:
            return await events.get_final_message()


def kinds(items):
    return [item.get("type") or item["role"] for item in items]


@chain(CLAUDE, GPT)
@both_modes
async def test_thinking_agent_finishes_its_tool_loop_at_gpt(route, stream):
    route.a.will(fails(503))
    route.b.will(answers(*LOOKS_UP), answers("Mild"))
    options = {"tools": CLAUDE_TOOLS, "thinking": {"type": "enabled", "budget_tokens": 2048}, "stream": stream}
    first = await claude_message(route, **options)
    assert (first.stop_reason, first.content[-1].input) == ("tool_use", {"city": "Oslo"})
    result = {"type": "tool_result", "tool_use_id": first.content[-1].id, "content": "12 C"}
    said = [block.to_dict(exclude_none=True) for block in first.content]
    history = [*HELLO, {"role": "assistant", "content": said}, {"role": "user", "content": [result]}]
    assert (await claude_message(route, history, **options)).content[0].text == "Mild"
    sent = route.b.body
    assert kinds(sent["input"]) == ["user", "reasoning", "assistant", "function_call", "function_call_output"]
    assert sent["input"][1]["encrypted_content"] == signature(route.b.name)
    assert (sent["store"], sent["include"]) == (False, ["reasoning.encrypted_content"])
    assert sent["tools"][0]["strict"] is False


@chain(GPT, GPT)
async def test_reasoning_returns_to_its_issuer_alone_even_if_the_client_left_it_out(route):
    route.a.will(answers(Think("Hmm"), Call("weather")), fails(503))
    call = (await route.chat(tools=TOOLS)).choices[0].message.tool_calls[0]
    turn = {"role": "assistant", "tool_calls": [call.to_dict()]}
    history = [*HELLO, turn, {"role": "tool", "tool_call_id": call.id, "content": "12 C"}]
    assert await route.ask(history, tools=TOOLS) == "from b"
    assert "reasoning" in kinds(route.a.body["input"])
    assert "reasoning" not in kinds(route.b.body["input"])


@pytest.mark.parametrize(
    ("options", "wire_format"),
    [
        pytest.param({}, "chat", marks=chain(GPT)),
        pytest.param({"tools": TOOLS}, "responses", marks=chain(GPT)),
        pytest.param({"tools": TOOLS, "reasoning_effort": "none"}, "chat", marks=chain(GPT)),
        pytest.param(
            {"tools": TOOLS}, "chat", marks=chain(GPT | {"target": {"override": {"reasoning_effort": "none"}}})
        ),
        pytest.param({"web_search_options": {}}, "responses", marks=chain(GPT)),
        pytest.param({"web_search_options": {}}, "chat", marks=chain(GPT | {"model": "gpt-5-search-api"})),
        pytest.param({}, "responses", marks=chain(CODEX)),
        pytest.param({"functions": [TOOLS[0]["function"]]}, "responses", marks=chain(GPT)),
        pytest.param({"tools": TOOLS, "reasoning_effort": "none"}, "responses", marks=chain(ALWAYS_REASONS)),
        pytest.param({"tools": TOOLS}, "chat", marks=chain(RESPONSES)),
        pytest.param({"tools": TOOLS, "reasoning_effort": "low"}, "responses", marks=chain(RESPONSES)),
        pytest.param({"tools": TOOLS, "reasoning_effort": "low", "n": 2}, "chat", marks=chain(RESPONSES)),
        pytest.param({"tools": TOOLS, "reasoning_effort": "low", "seed": 1}, "chat", marks=chain(RESPONSES)),
    ],
)
async def test_chat_leaves_its_format_only_for_a_reason(route, options, wire_format):
    assert await route.ask(**options) == "from a"
    assert [hit.wire_format for hit in route.a.hits] == [wire_format]


@chain(CODEX)
async def test_model_without_chat_is_not_called_with_what_responses_cannot_express(route):
    assert (await refusal(route.ask(n=2))).status_code == 400
    assert route.calls == [0]


@chain(CODEX)
@both_modes
async def test_chat_keeps_its_settings_in_responses(route, stream):
    route.a.will(answers("One. Two. Three."))
    settings = {"service_tier": "flex", "prompt_cache_key": "k", "verbosity": "low", "reasoning_effort": "xhigh"}
    assert await route.ask(stream=stream, stop=[" Two"], max_tokens=5, **settings) == "One."
    sent = route.a.body
    assert (sent["service_tier"], sent["prompt_cache_key"], sent["max_output_tokens"]) == ("flex", "k", 16)
    assert (sent["text"], sent["reasoning"]) == ({"verbosity": "low"}, {"effort": "xhigh"})


@chain(AZURE | {"model": "gpt-5.3-codex"})
async def test_later_system_message_keeps_its_place_and_role(route):
    await route.ask([*HELLO, {"role": "system", "content": "Be brief"}, *HELLO])
    assert kinds(route.a.body["input"]) == ["user", "system", "user"]


@chain(GPT)
async def test_web_search_becomes_openais_own(route):
    search = {"type": "web_search_20250305", "name": "web_search", "allowed_domains": ["a.example"], "max_uses": 2}
    await claude_message(route, tools=[search])
    assert route.a.body["tools"] == [{"type": "web_search", "filters": {"allowed_domains": ["a.example"]}}]
    assert route.a.body["max_tool_calls"] == 2


@chain(GPT, GPT)
async def test_stream_that_breaks_in_a_call_is_rescued(route):
    route.a.will(answers(*LOOKS_UP, edit=lambda frames: [*frames[:-4], 0.05, CUT]))
    route.b.will(answers(*LOOKS_UP))
    message = await claude_message(route, tools=CLAUDE_TOOLS, stream=True)
    assert [block.type for block in message.content] == ["thinking", "text", "tool_use"]
    assert (message.content[1].text, message.content[2].input) == ("One moment", {"city": "Oslo"})
    assert route.calls == [1, 1]


def read(frames):
    return [event for frame in AnswerReader().feed(b"".join(frames)) for event in frame.events]


def calls_in(events):
    calls = []
    for event in events:
        if type(event) is ToolCall:
            calls.append(event.arguments)
        elif type(event) is ToolArguments:
            calls[-1] += event.text
    return [json.loads(arguments) for arguments in calls]


@pytest.mark.parametrize(
    "left_out", [(), (b".delta",), (b'"delta": " there"',), (b"item.done",), (b".delta", b"output_item")]
)
def test_output_is_read_once_whichever_events_a_server_leaves_out(left_out):
    frames = Answer(["Hi there", Call("f", {"a": 1}), Call("f", {"b": 2})]).frames("responses")
    events = read(frame for frame in frames if not any(kind in frame for kind in left_out))
    assert "".join(event.text for event in events if type(event) is Text) == "Hi there"
    assert calls_in(events) == [{"a": 1}, {"b": 2}]


def test_interleaved_calls_keep_their_own_arguments():
    frames = Answer([Call("f", {"a": 1}), Call("f", {"b": 2})]).frames("responses")
    first, second = ([frame for frame in frames if b'"output_index": %d' % index in frame] for index in (0, 1))
    assert calls_in(read([*first[:2], *second, *first[2:], frames[-1]])) == [{"a": 1}, {"b": 2}]


def test_citation_points_into_the_joined_text():
    response = Answer(["Looking.", "It is mild."]).whole("responses")
    note = {"type": "url_citation", "url": "https://a.example", "title": "A", "start_index": 6, "end_index": 10}
    response["output"][1]["content"][0]["annotations"] = [note]
    events = decode(response).events
    said = "".join(event.text for event in events if type(event) is Text)
    assert [said[event.start : event.end] for event in events if type(event) is Citation] == ["mild"]
