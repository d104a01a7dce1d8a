"""A failed answer never passes as whole, a healthy one is never killed, and nothing in it vanishes."""

import json

import anthropic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.formats.chat.tool_calls import ToolCalls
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
    fails,
    refusal,
    replies,
    says,
    streams,
    wire,
)
from tests.rig.wire import DONE, ENDING, OPENING, chunk, data, text

both_ways = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
PAGE, IMAGE = "https://example.com/page", "iVBORw0KGgo="
TOOL_LOOP = [
    *HELLO,
    {
        "role": "assistant",
        "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "f", "arguments": "{}"}}],
    },
    {"role": "tool", "tool_call_id": "c1", "content": "Done"},
]


def gemini_says(*parts, finish="STOP", **fields):
    candidate = {"content": {"role": "model", "parts": list(parts)}, "finishReason": finish, **fields}
    return either({"candidates": [candidate], "usageMetadata": {"promptTokenCount": 5}})


def either(reply, frames=None):
    def behaviour(request, hit):
        return (streams(*frames or [data(reply)]) if hit.stream else replies(200, reply))(request, hit)

    return behaviour


def calls(arguments, finish="tool_calls"):
    call = {"index": 0, "id": "c1", "type": "function", "function": {"name": "f", "arguments": arguments}}
    choice = {"index": 0, "message": {"role": "assistant", "tool_calls": [call]}, "finish_reason": finish}
    frames = [OPENING, chunk({"tool_calls": [call]}), chunk(finish=finish), DONE]
    return either(wire.completion("", choices=[choice]), frames)


async def message(route, stream=False, messages=HELLO):
    async with route.gateway.anthropic() as client:
        if not stream:
            return await client.messages.create(model=route.name, messages=messages, max_tokens=99)
        async with client.messages.stream(model=route.name, messages=messages, max_tokens=99) as events:
            return await events.get_final_message()


async def response(route, stream=False, history=HELLO):
    if not stream:
        return await route.client.responses.create(model=route.name, input=history)
    async with route.client.responses.stream(model=route.name, input=history) as events:
        return await events.get_final_response()


async def completion(route, stream=False):
    if not stream:
        return await route.chat()
    async with route.client.chat.completions.stream(model=route.name, messages=HELLO) as events:
        return await events.get_final_completion()


@both_ways
@chain(on_stream_break="buffer")
@pytest.mark.parametrize("reason", ["network_error", "TIMEOUT", "never_heard_of"])
async def test_answer_that_ends_in_an_unknown_way_goes_to_the_backup(route, stream, reason):
    route.a.will(says("half an", finish=reason))
    assert await route.ask(stream=stream) == "from b"
    assert await route.metric("gateway_attempts_total", outcome="invalid_response") == 1


@both_ways
@pytest.mark.parametrize(
    ("reason", "told"), [("MAX_TOKENS", "max_tokens"), ("SAFETY", "refusal"), ("end_turn", "end_turn")]
)
async def test_another_vendors_finish_reason_keeps_its_meaning_behind_a_relay(route, stream, reason, told):
    route.a.will(says("half an", finish=reason))
    assert (await message(route, stream)).stop_reason == told


@both_ways
@chain(GEMINI, OPENAI, on_stream_break="buffer")
async def test_only_stop_is_a_normal_end_at_gemini(route, stream):
    for reason, told in ("CONTINUATION", "max_tokens"), ("ESCALATION", "refusal"):
        route.a.will(gemini_says({"text": "half an"}, finish=reason))
        assert (await message(route, stream)).stop_reason == told
    for reason in "NO_IMAGE", "FINISH_REASON_UNSPECIFIED", "PUP_LIMITED_DISABLED":
        route.a.will(gemini_says({"text": "half an"}, finish=reason))
        assert await route.ask(stream=stream) == "from b"
    assert await route.metric("gateway_attempts_total", outcome="auth") == 1


@both_ways
@chain(CLAUDE, OPENAI, on_stream_break="buffer")
async def test_claudes_new_stop_reason_reaches_only_its_own_clients(route, stream):
    route.a.will(says("so far", finish="next_years_pause"))
    assert (await message(route, stream)).stop_reason == "next_years_pause"
    assert await route.ask(stream=stream) == "from b"
    route.a.will(says("so far", finish="server_timeout"))
    assert (await message(route, stream)).content[0].text == "from b"


@both_ways
@pytest.mark.parametrize(
    "ask",
    [
        pytest.param(ask, marks=chain(first, OPENAI), id=f"{ask.__name__}-{first['type']}")
        for ask in (completion, message, response)
        for first in (OPENAI, RESPONSES, CLAUDE, GEMINI, BEDROCK)
    ],
)
async def test_empty_answer_goes_to_the_backup(route, stream, ask):
    route.a.will(answers())
    assert "from b" in (await ask(route, stream)).model_dump_json(warnings=False)


@both_ways
async def test_model_may_say_nothing_where_the_request_invites_it(route, stream):
    route.a.will(says(""))
    assert await route.ask(TOOL_LOOP, stream=stream) == ""
    assert await route.ask(stop=["\n"], stream=stream) == ""
    assert route.calls == [2, 0]


@chain(OPENAI)
async def test_with_nobody_left_an_empty_answer_stands_only_if_the_model_spent_tokens_on_it(route):
    route.a.will(says(""), says("", usage={"prompt_tokens": 5, "completion_tokens": 0, "total_tokens": 5}))
    assert await route.ask() == ""
    assert (await refusal(route.ask(TOOL_LOOP))).body["error_category"] == "invalid_response"


@both_ways
@chain(on_stream_break="buffer")
@pytest.mark.parametrize("arguments", ['{"city": "Os', '{"a": 1}{"a": 2}', "city=Oslo"], ids=["cut", "glued", "text"])
async def test_tool_arguments_that_are_not_json_go_to_the_backup(route, stream, arguments):
    route.a.will(calls(arguments))
    assert await route.ask(stream=stream) == "from b"
    assert (await message(route, stream)).content[0].text == "from b"


@both_ways
async def test_output_cap_explains_cut_arguments(route, stream):
    route.a.will(calls('{"city": "Os', finish="length"))
    assert ((await message(route, stream)).stop_reason, route.calls) == ("max_tokens", [1, 0])


@chain(CLAUDE, OPENAI, on_stream_break="buffer")
async def test_claudes_cut_arguments_go_to_the_backup(route):
    frames = wire.claude_frames([{"type": "tool_use", "id": "t", "name": "f", "input": {"city": "Oslo"}}], "tool_use")
    route.a.will(streams(*(frame for frame in frames if "Oslo" not in frame)))
    assert (await message(route, stream=True)).content[0].text == "from b"


@chain(RESPONSES, OPENAI)
async def test_response_with_cut_arguments_goes_to_the_backup(route):
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"city'}
    route.a.will(replies(200, {"id": "resp_1", "status": "completed", "output": [call]}))
    assert (await response(route)).output_text == "from b"


@given(st.dictionaries(st.text('{}"\\a'), st.text('{}"\\a')), st.integers(1, 5))
def test_call_is_complete_exactly_when_its_object_closes(arguments, size):
    whole, tools = json.dumps(arguments), ToolCalls()
    for start in range(0, len(whole), size):
        tools.add({"index": 0, "function": {"name": "f", "arguments": whole[start : start + size]}})
        assert tools.are_complete() == (start + size >= len(whole))
    assert tools.arguments() == [whole]


@pytest.mark.parametrize("noise", ["null", ": keepalive", "ping", '"keep-alive"', "{}", '{"type": "heartbeat"}'])
async def test_noise_is_no_break_and_is_not_passed_on(route, noise):
    frames = [OPENING, text("all"), text(" of it"), ENDING]
    route.a.will(streams(*(step for frame in frames for step in (f"data: {noise}\n\n", frame))))
    assert await (await route.post(stream=True)).text() == "".join(frames)


async def test_text_in_place_of_an_event_is_a_break(route):
    route.a.will(streams(OPENING, text("half an"), 0.05, "data: upstream connect error\n\n", DONE))
    assert (await refusal(route.chunks())).body["error_category"] == "stream_error"


async def test_done_alone_ends_an_answer_until_the_server_has_shown_that_it_states_a_reason(route):
    bare = streams(OPENING, text("all of it"), 0.05, DONE)
    route.a.will(bare, says("with a reason"), bare)
    assert (await route.chunks())[-1].choices[0].finish_reason == "stop"
    assert await route.ask(stream=True) == "with a reason"
    assert (await refusal(route.chunks())).body["error_category"] == "stream_error"


@chain(CLAUDE | {"model": "acme-large"}, OPENAI)
async def test_stop_reason_is_enough_from_a_server_that_is_not_claude(route):
    route.a.will(streams(*wire.claude_frames([{"type": "text", "text": "all of it"}])[:-1]))
    assert await route.ask(stream=True) == "all of it"
    body = {"model": route.name, "messages": HELLO, "max_tokens": 9, "stream": True}
    assert (await (await route.gateway.request("POST", "/v1/messages", json=body)).text()).count("message_stop\n") == 1


@chain(CLAUDE, OPENAI, timeout=0.5)
@pytest.mark.parametrize("ping", [wire.event("ping"), ": working\n\n"], ids=["event", "comment"])
async def test_pings_keep_a_long_tool_argument_alive(route, ping):
    frames = wire.claude_frames([{"type": "tool_use", "id": "t", "name": "f", "input": {"city": "Oslo"}}], "tool_use")
    route.a.will(streams(*frames[:5], *[ping, 0.05] * 25, *frames[5:]))
    assert (await message(route, stream=True)).content[0].input == {"city": "Oslo"}


@chain(CLAUDE, OPENAI)
async def test_whole_answer_inside_message_start_is_read(route):
    call = {"type": "tool_use", "id": "t", "name": "f", "input": {"a": 1}}
    opening = wire.event("message_start", message=wire.claude_message([call], "tool_use"))
    route.a.will(streams(opening, wire.event("message_stop")))
    [call] = (await completion(route, stream=True)).choices[0].message.tool_calls
    assert json.loads(call.function.arguments) == {"a": 1}


@both_ways
@chain(failover_on=["auth", "content_filter", "overloaded"])
async def test_order_to_stop_goes_to_the_client_and_nowhere_else(route, stream):
    route.a.will(fails(403, "misalignment_policy_violation", "Stopped"), says("from a"))
    error = await refusal(route.ask(stream=stream))
    assert (error.status_code, error.code, error.body["is_retryable"]) == (403, "misalignment_policy_violation", False)
    assert (await route.ask(), route.calls) == ("from a", [2, 0])


@pytest.mark.parametrize("mode", ["error", "buffer", "continue"])
async def test_order_to_stop_in_mid_stream_is_never_continued(route, mode):
    route.a.will(streams(OPENING, text("I will"), 0.05, data(wire.error("misalignment_policy_violation", "Stopped"))))
    error = await refusal(route.chunks(extra_headers={"x-gateway-on-stream-break": mode}))
    assert (error.code, error.body["is_retryable"], route.calls) == ("misalignment_policy_violation", False, [1, 0])


@chain(RESPONSES, OPENAI)
@pytest.mark.parametrize(
    ("code", "category"), [("bio_policy", "content_filter"), ("image_too_large", "invalid_request")]
)
async def test_response_that_failed_through_the_requests_fault_stays_put(route, code, category):
    route.a.will(replies(200, {"id": "resp_1", "status": "failed", "error": {"code": code, "message": "No"}}))
    assert ((await refusal(response(route))).body["error_category"], route.calls) == (category, [1, 0])


@both_ways
@chain(GEMINI, OPENAI, on_stream_break="buffer")
async def test_generated_image_reaches_the_client_and_can_be_sent_back(route, stream):
    image = {"inlineData": {"mimeType": "image/png", "data": IMAGE}}
    route.a.will(gemini_says({"text": "Here"}, image))
    said = (await completion(route, stream)).choices[0].message
    assert said.images[0]["image_url"]["url"] == f"data:image/png;base64,{IMAGE}"
    await route.chat([*HELLO, {"role": "assistant", "content": said.content, "images": said.images}, *HELLO])
    assert image in route.a.body["contents"][1]["parts"]

    drawn = (await response(route, stream)).output[-1]
    assert (drawn.type, drawn.result) == ("image_generation_call", IMAGE)
    await response(route, history=[*HELLO, drawn.to_dict(), *HELLO])
    assert image in route.a.body["contents"][1]["parts"]


@both_ways
@chain(GEMINI)
@pytest.mark.parametrize("mime", ["image/png", "audio/L16"])
async def test_output_that_the_clients_format_cannot_carry_is_an_error(route, stream, mime):
    route.a.will(gemini_says({"inlineData": {"mimeType": mime, "data": IMAGE}}))
    with pytest.raises(anthropic.APIStatusError, match="cannot carry"):
        await message(route, stream)


async def test_empty_fields_are_not_taken_for_output(route):
    route.a.will(cites(audio={"data": "", "id": ""}, function_call={"name": "", "arguments": ""}))
    assert (await message(route)).content[0].text == "Cited"


def cites(reply=None, **said):
    choice = {"index": 0, "message": {"role": "assistant", "content": "Cited", **said}, "finish_reason": "stop"}
    frames = [chunk(choice["message"], **reply or {}), chunk(finish="stop", **reply or {}), DONE]
    return either(wire.completion("", choices=[choice], **reply or {}), frames)


@both_ways
@pytest.mark.parametrize(
    "behaviour",
    [
        cites({"citations": [PAGE]}),
        cites(annotations=[{"type": "url_citation", "url_citation": {"url": PAGE, "title": "A page"}}]),
        cites(executed_tools=[{"search_results": {"results": [{"url": PAGE}]}}]),
    ],
    ids=["perplexity", "openrouter", "groq"],
)
async def test_citations_reach_the_other_endpoints_once(route, stream, behaviour):
    route.a.will(behaviour)
    assert [one.url for one in (await response(route, stream)).output[0].content[0].annotations] == [PAGE]
    assert [one.url for one in (await message(route, stream)).content[0].citations] == [PAGE]


@both_ways
@chain(GEMINI, CLAUDE)
async def test_geminis_sources_reach_the_client_and_do_not_spoil_the_history_for_claude(route, stream):
    route.a.will(gemini_says({"text": "Cited"}, groundingMetadata={"groundingChunks": [{"web": {"uri": PAGE}}]}))
    [annotation] = (await completion(route, stream)).choices[0].message.annotations
    assert (annotation.url_citation.url, annotation.url_citation.end_index) == (PAGE, len("Cited"))
    [block] = (await message(route, stream)).content
    route.a.will(fails(503))
    said = {"type": "text", "text": block.text, "citations": [one.to_dict() for one in block.citations]}
    await message(route, messages=[*HELLO, {"role": "assistant", "content": [said]}, *HELLO])
    assert route.b.body["messages"][1]["content"] == [{"type": "text", "text": "Cited"}]


@pytest.mark.parametrize("first", [pytest.param(one, marks=chain(one)) for one in (OPENAI, RESPONSES)])
async def test_broken_response_ends_in_response_failed(route, first):
    route.a.will(answers("one two three four", edit=lambda frames: [*frames[:-5], 0.05, CUT]))
    body = {"model": route.name, "input": "Hello", "instructions": "Be brief. " * 500, "stream": True}
    raw = await (await route.gateway.request("POST", "/v1/responses", json=body)).text()
    events = [json.loads(line.removeprefix("data: ")) for line in raw.splitlines() if line.startswith("data: {")]
    assert [event["type"] for event in events[-2:]] == ["error", "response.failed"]
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    failed = events[-1]["response"]
    assert (failed["id"], failed["status"]) == (events[0]["response"]["id"], "failed")
    assert "broke off" in failed["error"]["message"]
