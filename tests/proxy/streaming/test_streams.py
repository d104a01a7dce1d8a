"""A stream fails over unseen until its first output, and after that never ends in a clean lie."""

import asyncio
import json
import threading

import aiohttp
import openai
import pytest

from tests.rig import (
    CLAUDE,
    CUT,
    HELLO,
    OPENAI,
    after,
    chain,
    eventually,
    fails,
    refusal,
    says,
    streams,
    text_of,
    wire,
)
from tests.rig.fleet import file_for
from tests.rig.wire import DONE, ENDING, OPENING, chunk, data, text

ERROR = data(wire.error("server_error", "The engine fell over"))
CALL = {"index": 0, "id": "c1", "type": "function", "function": {"name": "f", "arguments": "{"}}
CLAUDE_FRAMES = wire.claude_frames([{"type": "text", "text": "one two"}])
CLAUDE_SILENT, CLAUDE_SPOKEN = CLAUDE_FRAMES[:3], CLAUDE_FRAMES[:5]
CLAUDE_ERROR = wire.event("error", error={"type": "overloaded_error", "message": "Overloaded"})
IMPATIENT = {"target": {"timeout": 0.5}}


def cases(**by_name):
    return pytest.mark.parametrize("steps", by_name.values(), ids=by_name.keys())


async def read_until_error(route):
    seen = []
    with pytest.raises(openai.APIError) as raised:
        async for piece in await route.chat(stream=True):
            seen.append(piece)
    assert not isinstance(raised.value, openai.APIConnectionError), "no error frame was sent"
    return seen, raised.value


@cases(
    empty=[],
    only_done=[DONE],
    opening_then_eof=[OPENING],
    opening_then_done=[OPENING, DONE],
    opening_then_cut=[OPENING, 0.05, CUT],
    opening_then_error=[OPENING, 0.05, ERROR],
    error_then_done=[ERROR, DONE],
    named_error_event=["event: error\n" + ERROR],
    filter_results_then_error=[chunk(choices=[], prompt_filter_results=[]), ERROR],
    empty_tool_calls_then_error=[chunk({"content": None, "tool_calls": []}), ERROR],
    finish_error=[OPENING, chunk(finish="error"), DONE],
    not_json=[OPENING, "data: {oops\n\n"],
    half_a_frame=[OPENING, text("lost")[:-20]],
    only_keep_alives=[": keep-alive\n\n", 0.05] * 1000,
    only_empty_deltas=[chunk({"content": ""}), 0.05] * 1000,
)
@chain(IMPATIENT, OPENAI)
async def test_failure_before_output_is_invisible(route, steps):
    route.a.will(streams(*steps))
    chunks = await route.chunks()
    assert text_of(chunks) == "from b"
    assert [c.choices[0].delta.role for c in chunks] == ["assistant", None, None, None]


@cases(
    eof=CLAUDE_SILENT,
    error=[*CLAUDE_SILENT, 0.05, CLAUDE_ERROR],
    only_pings=[*CLAUDE_SILENT, *[wire.event("ping"), 0.05] * 1000],
)
@chain(CLAUDE | IMPATIENT, OPENAI)
async def test_claudes_failure_before_output_is_invisible(route, steps):
    route.a.will(streams(*steps))
    chunks = await route.chunks()
    assert text_of(chunks) == "from b"
    assert {c.id for c in chunks} == {"chatcmpl-rig"}


async def test_total_failure_before_output_is_a_real_status(route):
    for provider in route.providers:
        provider.will(streams(OPENING, ERROR))
    error = await refusal(route.chat(stream=True))
    assert (error.status_code, len(error.body["attempts"])) == (503, 2)


@cases(
    cut=[0.05, CUT],
    eof=[],
    error=[ERROR],
    error_then_done=[ERROR + DONE],
    finish_error=[chunk(finish="error"), DONE],
    half_a_frame=[text(" three")[:-20]],
    corrupt_frame=["data: {oops\n\n", text(" four"), ENDING],
    silence=[60],
    only_keep_alives=[": keep-alive\n\n", 0.05] * 1000,
)
@chain(IMPATIENT, OPENAI)
async def test_break_after_output_raises_and_never_reaches_the_backup(route, steps):
    route.a.will(streams(OPENING, text("one"), text(" two"), *steps))
    seen, error = await read_until_error(route)
    assert text_of(seen) == "one two"
    assert not any(choice.finish_reason for piece in seen for choice in piece.choices)
    assert error.body["error_category"] == "stream_error"
    assert route.calls == [1, 0]
    [failed] = await eventually(lambda: route.logs("AgentFailed"))
    assert failed["error_category"] == "stream_error"


@cases(eof=[], cut=[0.05, CUT], error=[CLAUDE_ERROR], no_message_stop=CLAUDE_FRAMES[5:-1])
@chain(CLAUDE, OPENAI)
async def test_claudes_break_after_output_raises(route, steps):
    route.a.will(streams(*CLAUDE_SPOKEN, *steps))
    seen, error = await read_until_error(route)
    assert (text_of(seen), error.body["error_category"]) == ("one two", "stream_error")
    assert route.calls == [1, 0]


@pytest.mark.parametrize(
    "delta",
    [{"reasoning_content": "Hm"}, {"reasoning": "Hm"}, {"refusal": "No"}, {"tool_calls": [CALL]}],
    ids=lambda delta: next(iter(delta)),
)
@chain(on_stream_break="error")
async def test_any_kind_of_output_commits_the_client(route, delta):
    route.a.will(streams(OPENING, chunk(delta), 0.05, CUT))
    seen, _ = await read_until_error(route)
    assert seen[-1].choices[0].delta.to_dict() == delta
    assert route.calls == [1, 0]


async def test_output_that_shares_a_packet_with_the_error_is_never_doubled(route):
    route.a.will(streams(OPENING + text("one") + ERROR))
    body = await (await route.post(stream=True)).text()
    assert ('"one"' in body) != (route.calls == [1, 1])


async def test_error_frame_has_the_form_that_every_sdk_raises_on(route):
    route.a.will(streams(OPENING, text("one"), 0.05, ERROR, DONE))
    body = await (await route.post(stream=True)).text()
    *_, last, rest = body.split("\n\n")
    name, payload = last.split("\n")
    assert (name, rest) == ("event: error", "")
    assert json.loads(payload.removeprefix("data:"))["error"]["message"]
    assert "[DONE]" not in body


async def test_stream_with_one_of_two_choices_unfinished_is_not_whole(route):
    second = chunk(choices=[{"index": 1, "delta": {"content": "b"}, "finish_reason": None}])
    route.a.will(streams(OPENING, text("a"), second, chunk(finish="stop")))
    error = await refusal(route.chunks(n=2))
    assert error.body["error_category"] == "stream_error"


async def test_empty_answer_with_a_finish_reason_is_an_answer(route):
    route.a.will(says("", finish="length"))
    assert (await route.chunks())[-1].choices[0].finish_reason == "length"
    assert route.calls == [1, 0]


async def test_frames_pass_through_byte_for_byte(route):
    frames = [
        chunk(choices=[], prompt_filter_results=[]),
        OPENING,
        chunk({"content": "é\u2028世界"}, vendor={"n": 1.50}),
        chunk(finish="stop"),
        chunk(choices=[{"index": 0, "content_filter_results": {}}]),
        chunk(choices=[], usage=wire.USAGE),
        DONE,
    ]
    route.a.will(streams(*frames))
    reply = await route.post(stream=True, stream_options={"include_usage": True})
    assert reply.content_type == "text/event-stream"
    assert await reply.text() == "".join(frames)


async def test_usage_chunk_goes_only_to_a_client_that_asked(route):
    assert all(piece.choices for piece in await route.chunks())
    asked = await route.chunks(stream_options={"include_usage": True})
    assert asked[-1].usage.total_tokens == 18


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"], ids=["lf", "crlf", "cr"])
async def test_stream_may_be_split_anywhere(route, newline):
    raw = (OPENING + text("é世🙂") + ENDING).replace("\n", newline).encode()
    route.a.will(streams(*(s for i in range(0, len(raw), 7) for s in (raw[i : i + 7], 0.001))))
    assert await route.ask(stream=True) == "é世🙂"


async def test_large_event_is_delivered(route):
    route.a.will(says("x" * 2**21))
    assert len(await route.ask(stream=True)) == 2**21


@chain(timeout=0.8, deadline=0.8)
async def test_flowing_stream_outlives_timeout_and_deadline(route):
    route.a.will(streams(OPENING, *[text("x"), 0.1] * 12, ENDING))
    assert await route.ask(stream=True) == "x" * 12


@chain(first_output_timeout=0.5)
async def test_first_output_timeout_bounds_only_the_first_output(route):
    route.a.will(streams(OPENING, 60), streams(OPENING, text("one"), 0.8, text(" two"), ENDING))
    assert await route.ask(stream=True) == "from b"
    assert await route.ask(stream=True) == "one two"


async def test_output_is_live_and_a_departed_reader_closes_the_call(route):
    route.a.will(streams(text("one"), 600))
    async with await route.chat(stream=True) as stream:
        assert text_of([await anext(stream)]) == "one"
        assert not route.a.hits[0].ended
    await eventually(lambda: route.a.hits[0].ended)
    assert await route.metric("gateway_agent_failed_total") == 0
    assert route.calls == [1, 0]


@chain(timeout=1)
async def test_slow_reader_holds_the_provider_back_without_timing_it_out(route):
    frame, count = text("x" * 2**16).encode(), 1000
    route.a.will(streams(*[frame] * count, ENDING))
    url = f"{route.gateway.url}/v1/chat/completions"
    body = {"model": route.name, "messages": HELLO, "stream": True}
    async with aiohttp.ClientSession() as http, http.post(url, json=body) as reply:
        await asyncio.sleep(1.3)
        assert route.a.hits[0].sent < len(frame) * count / 2
        received = await reply.read()
    assert received.count(b"data: ") == count + 2
    assert received.endswith(DONE.encode())


async def test_long_wait_is_kept_alive_and_still_fails_over(launch_in_process, a, b):
    """One request is rescued after its 200 has gone out; the other gets an error frame."""
    release = threading.Event()
    a.will(after(release, fails(503)), on_test_call=says("One, two"))
    b.will(says("rescued"), fails(503))
    gateway = await launch_in_process(file_for(a, b))

    async def outcome(stream):
        try:
            return text_of([piece async for piece in stream])
        except openai.APIError as error:
            return error.body["error_category"]

    async with gateway.client(timeout=60) as client:
        create = client.chat.completions.create
        opening = asyncio.gather(*(create(model="chat", messages=HELLO, stream=True) for _ in range(2)))
        await eventually(lambda: len(a.hits) == 2)
        await gateway.skip(2.5)
        await eventually(lambda: gateway.logs(event="TestCallEnded"))
        await gateway.skip(12.5)
        opened = await opening
        assert b.hits == []
        release.set()
        assert sorted([await outcome(stream) for stream in opened]) == ["overloaded", "rescued"]


@chain(OPENAI | {"settings": {"preset": "vllm"}}, OPENAI)
async def test_done_with_no_finish_reason_is_a_break_from_a_server_known_to_send_one(route):
    route.a.will(streams(OPENING, text("one"), 0.05, DONE))
    _, error = await read_until_error(route)
    assert error.body["error_category"] == "stream_error"
