"""What `buffer` and `continue` promise about a stream that breaks after output."""

import asyncio
import threading

import aiohttp
import anthropic
import openai
import pytest

from tests.rig import (
    CLAUDE,
    HELLO,
    OPENAI,
    PROVIDERS,
    RESPONSES,
    Call,
    Think,
    answers,
    chain,
    eventually,
    fails,
    refusal,
    text_of,
)
from tests.rig.agents import AGENTS
from tests.rig.carry import carries_on, turns, until

TEXT = "Alpha bravo charlie delta echo foxtrot golf hotel india juliet."
SAID = "Alpha bravo charlie"
WEATHER = Call("weather", {"city": "Oslo"})
BREAKS = answers(TEXT, edit=until("charlie"))
NATIVE = {"chat": OPENAI, "responses": RESPONSES, "messages": CLAUDE}
CAPS = {"chat": "max_completion_tokens", "responses": "max_output_tokens", "messages": "max_tokens"}
SDK_ERRORS = openai.APIError, anthropic.APIError


def continuing(*providers, **settings):
    return chain(*providers, on_stream_break="continue", **settings)


def each_endpoint(*backups):
    return pytest.mark.parametrize(
        "endpoint",
        [
            pytest.param(endpoint, marks=continuing(own, *(b or own for b in backups)))
            for endpoint, own in NATIVE.items()
        ],
    )


both_modes = pytest.mark.parametrize(
    "mode", [pytest.param(mode, marks=chain(on_stream_break=mode)) for mode in ("buffer", "continue")]
)


async def ask(route, endpoint, **options):
    async with AGENTS[endpoint](route, stream=True) as agent:
        return await agent.ask("Go", **options)


@pytest.mark.parametrize(
    "prefill",
    [
        pytest.param(True, marks=continuing(OPENAI, CLAUDE), id="older claude"),
        pytest.param(False, marks=continuing(OPENAI, CLAUDE | {"model": "claude-sonnet-4-6"}), id="newer claude"),
        pytest.param(False, marks=continuing(), id="openai"),
        pytest.param(True, marks=continuing(OPENAI, OPENAI | {"settings": {"prefill": True}}), id="provider says"),
        pytest.param(False, marks=continuing(OPENAI, CLAUDE | {"target": {"prefill": False}}), id="target says"),
    ],
)
async def test_backup_gets_a_prefill_or_an_instruction_and_the_system_prompt_as_it_was(route, prefill):
    route.a.will(BREAKS), route.b.will(carries_on(TEXT))
    assert await route.ask([{"role": "system", "content": "Be brief"}, *HELLO], stream=True) == TEXT
    history = turns(route.b.hits[0])
    system = route.b.body.get("system") or history.pop(0)[1]
    assert system in ("Be brief", [{"type": "text", "text": "Be brief"}])
    assert history[:2] == [("user", "Hello"), ("assistant", SAID)]
    assert [role for role, _ in history[2:]] == ([] if prefill else ["user"])


@each_endpoint(None)
async def test_backup_that_starts_from_the_top_is_not_heard_twice(route, endpoint):
    route.a.will(BREAKS), route.b.will(answers(TEXT))
    assert (await ask(route, endpoint)).text == TEXT


@each_endpoint(None)
async def test_usage_is_summed_and_the_cap_holds_over_the_whole_answer(route, endpoint):
    route.a.will(BREAKS), route.b.will(carries_on(TEXT))
    said = await ask(route, endpoint, **{CAPS[endpoint]: 100})
    assert said.usage[:2] == (22 if endpoint == "messages" else 11, 5 + 7)
    assert route.b.body[CAPS[endpoint]] == 100 - 5


@each_endpoint(None)
async def test_cap_is_lowered_when_only_reasoning_was_seen(route, endpoint):
    route.a.will(answers(Think("I ponder this"), TEXT, edit=until("ponder"))), route.b.will(carries_on(TEXT))
    assert (await ask(route, endpoint, **{CAPS[endpoint]: 100})).text == TEXT
    assert route.b.body[CAPS[endpoint]] == 100 - 2


@continuing(OPENAI | {"target": {"timeout": 0.5}}, CLAUDE)
async def test_stall_is_a_break(route):
    route.a.will(answers(TEXT, edit=until("charlie", 60))), route.b.will(carries_on(TEXT))
    assert (await route.ask(stream=True), route.calls) == (TEXT, [1, 1])


@continuing()
async def test_answer_that_opens_with_white_space_does_not_say_it_twice(route):
    route.a.will(answers("\n\n", TEXT, edit=until("\\n"))), route.b.will(answers("\n\n", TEXT))
    assert await route.ask(stream=True) == f"\n\n{TEXT}"


@each_endpoint(None)
async def test_answer_that_breaks_at_its_cap_ends_with_length(route, endpoint):
    route.a.will(answers("x " * 20 + "last", edit=until("last")))
    said = await ask(route, endpoint, **{CAPS[endpoint]: 16})
    assert (said.finish, route.calls) == ("length", [1, 0])


@continuing(RESPONSES, RESPONSES)
async def test_cap_left_below_what_the_responses_api_takes_ends_with_length(route):
    route.a.will(BREAKS), route.b.will(carries_on(TEXT))
    said = await ask(route, "responses", max_output_tokens=18)
    assert (said.text, said.finish, route.calls) == (SAID, "length", [1, 0])


@pytest.mark.parametrize(
    "_", [pytest.param(n, marks=continuing(CLAUDE, CLAUDE | {"model": f"claude-sonnet-{n}"})) for n in ("4-5", "4-6")]
)
@pytest.mark.parametrize("word", ["Hm", "charlie"])
async def test_thinking_budget_fits_the_cap_that_is_left(route, _, word):
    route.a.will(answers(Think("Hm"), TEXT, edit=until(word))), route.b.will(carries_on(TEXT))
    said = await ask(route, "messages", max_tokens=2049, thinking={"type": "enabled", "budget_tokens": 2048})
    assert said.text == TEXT
    assert "thinking" not in route.b.body or turns(route.b.hits[-1])[-1][0] == "user", "a prefill rules out thinking"


@each_endpoint(CLAUDE, OPENAI)
@pytest.mark.parametrize("second", [carries_on(TEXT, edit=until("golf")), fails(400, "invalid_request_error")])
async def test_second_break_or_a_rejected_continuation_is_passed_over(route, endpoint, second):
    route.a.will(BREAKS), route.b.will(second), route.c.will(carries_on(TEXT))
    assert ((await ask(route, endpoint)).text, route.calls) == (TEXT, [1, 1, 1])


@each_endpoint(None)
async def test_rejected_continuation_never_hides_the_first_failure(route, endpoint):
    route.a.will(BREAKS), route.b.will(fails(400, "invalid_request_error", "No prefill here"))
    with pytest.raises(SDK_ERRORS, match=r"broke off: .*ended before"):
        await ask(route, endpoint)
    assert route.calls == [1, 1] and not route.logs("StreamRescued")


@both_modes
async def test_no_part_of_a_tool_call_is_seen_when_every_target_breaks(route, mode):
    for provider in route.providers:
        provider.will(carries_on(TEXT, WEATHER, edit=until("Oslo")))
    assert "weather" not in (body := await (await route.post(stream=True)).text())
    assert "error_category" in body and route.calls == [1, 1]


@continuing()
@pytest.mark.parametrize(
    "options", [{"n": 2}, {"logprobs": True}, {"modalities": ["audio"], "audio": {"voice": "ash", "format": "pcm16"}}]
)
async def test_answer_that_cannot_be_continued_ends_in_the_error_frame(route, options):
    route.a.will(BREAKS)
    assert (await refusal(route.chunks(**options))).body["error_category"] == "stream_error"
    assert route.calls == [1, 0]


@each_endpoint(None)
async def test_structured_output_is_never_spliced(route, endpoint):
    shape = {"type": "json_schema", "schema": {"type": "object", "additionalProperties": False}}
    options = {
        "chat": {"response_format": {"type": "json_object"}},
        "responses": {"text": {"format": {"type": "json_object"}}},
        "messages": {"output_config": {"format": shape}},
    }
    route.a.will(answers('{"charlie": 1}', edit=until("charlie"))), route.b.will(answers('{"b": 2}'))
    assert (await ask(route, endpoint, **options[endpoint])).text == '{"b": 2}'
    assert turns(route.b.hits[0]) == [("user", "Go")]


@chain(on_stream_break="buffer", max_buffer_mb=0.01)
async def test_buffer_past_its_cap_flows_and_then_a_break_is_an_error(route):
    long = "word " * 300 + "last"
    route.a.will(answers(long), answers(long, edit=until("last")))
    assert await route.ask(stream=True) == long
    assert (await refusal(route.chunks())).body["error_category"] == "stream_error"
    assert route.calls == [2, 0]


@both_modes
@pytest.mark.parametrize("leaves", [False, True])
async def test_held_bytes_are_counted_and_given_back(route, mode, leaves):
    async def held():
        return await route.gateway.metric("gateway_buffered_bytes")

    async def holds_the_call():
        return await held() > 10_000

    async def holds_nothing():
        return await held() == 0

    go_on = threading.Event()
    route.a.will(answers(TEXT, Call("weather", {"city": "x" * 10_000}), edit=until("xxx", go_on)))
    route.b.will(carries_on(TEXT, WEATHER))
    asking = asyncio.create_task(route.ask(stream=True))
    await eventually(holds_the_call)
    if leaves:
        asking.cancel()
    else:
        go_on.set()
        assert await asking == TEXT
    await eventually(holds_nothing)
    assert route.calls == [1, 0 if leaves else 1]


async def test_buffer_sends_keep_alives_and_still_restarts_unseen(launch, upstream, tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "from gateway.proxy.streaming import downstream\ndownstream.KEEP_ALIVE_SECONDS = 0.05\n"
    )
    go_on, first, second = threading.Event(), upstream.provider("quiet"), upstream.provider("spare")
    first.will(answers(TEXT, edit=until("charlie", go_on)))
    route = {"targets": [first.target, second.target], "on_stream_break": "buffer"}
    config = {"providers": {"quiet": first.config, "spare": second.config}, "routes": {"r": route}}
    gateway = launch(config, env={"PYTHONPATH": str(tmp_path)})
    body = {"model": "r", "messages": HELLO, "stream": True}
    async with aiohttp.ClientSession(gateway.url) as http, http.post("/v1/chat/completions", json=body) as response:
        assert await response.content.readexactly(28) == b": keep-alive\n\n" * 2
        await eventually(lambda: first.hits and first.hits[0].sent)
        go_on.set()
        assert "hello" in (rest := await response.text()) and "Alpha" not in rest


@continuing()
@pytest.mark.parametrize(("mode", "heard"), [("buffer", "from b"), ("Continue", f"{SAID}from b"), ("error", None)])
async def test_header_chooses_the_mode_for_one_request(route, mode, heard):
    route.a.will(BREAKS)
    asking = route.chunks(extra_headers={"x-gateway-on-stream-break": mode})
    if heard:
        assert text_of(await asking).replace(" ", "") == heard.replace(" ", "")
    else:
        assert (await refusal(asking)).body["error_category"] == "stream_error"


async def test_unknown_mode_is_refused_before_any_call(route):
    response = await route.post({"x-gateway-on-stream-break": "pray"}, stream=True)
    assert (response.status, response.content_type, route.calls) == (400, "application/json", [0, 0])


@pytest.mark.parametrize("word", ["ponder", "charlie"])
@pytest.mark.parametrize(
    "endpoint",
    [
        pytest.param(endpoint, marks=continuing(own, PROVIDERS[backup]), id=f"{endpoint}-{backup}")
        for endpoint, own in NATIVE.items()
        for backup in ("responses", "anthropic", "gemini", "bedrock")
    ],
)
async def test_both_providers_accept_the_turn_after_a_spliced_answer(route, endpoint, word):
    parts = Think("I ponder this"), TEXT, WEATHER
    route.a.will(answers(*parts, edit=until(word)), answers("from a"), fails(503))
    route.b.will(carries_on(*parts), answers("from b"))
    async with AGENTS[endpoint](route, stream=True) as agent:
        options = agent.tools("weather") | agent.thinking()
        assert (await agent.ask("Go", **options)).text == TEXT
        agent.results("Rain")
        history = agent.history
        for expected in ("from a", "from b"):
            agent.history = list(history)
            assert (await agent.turn(**options)).text == expected
    assert [hit.refused for provider in route.providers for hit in provider.hits if hit.refused] == []


@continuing(RESPONSES, RESPONSES)
async def test_spliced_response_is_written_out_as_a_previous_response(route):
    route.a.will(BREAKS), route.b.will(carries_on(TEXT))
    async with route.client.responses.stream(model=route.name, input="Go") as stream:
        spliced = await stream.get_final_response()
    route.a.will(answers("Next"))
    await route.client.responses.create(model=route.name, input="On", previous_response_id=spliced.id)
    assert (spliced.output_text, route.calls) == (TEXT, [2, 1])
    assert "previous_response_id" not in route.a.body
    assert route.a.body["input"][1]["content"][0]["text"] == TEXT


@both_modes
async def test_rescue_shows_in_events_metrics_and_status(route, mode):
    route.a.will(BREAKS), route.b.will(carries_on(TEXT))
    assert await route.ask(stream=True) == TEXT
    (event,) = await eventually(lambda: route.logs("StreamRescued"))
    assert (event["provider"], event["to_provider"], event["mode"]) == (route.a.name, route.b.name, mode)
    assert len(route.logs("ProviderFailedOver")) == 1 and not route.logs("AgentFailed")
    assert await route.metric("gateway_streams_rescued_total", provider=route.a.name, mode=mode) == 1
    status = await (await route.gateway.request("GET", "/status", headers={"Accept": "application/json"})).json()
    assert ("StreamRescued", route.name) in [(one["event"], one.get("route")) for one in status["events"]]
