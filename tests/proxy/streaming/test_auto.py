"""What a client gets, with default settings, when a stream breaks after output."""

import pytest

from tests.proxy.streaming.test_rescue import BREAKS, NATIVE, SDK_ERRORS, TEXT, WEATHER, ask
from tests.rig import CLAUDE, OPENAI, PROVIDERS, Think, answers, chain, fails, refusal, streams, wire
from tests.rig.agents import AGENTS
from tests.rig.carry import carries_on, turns, until

BREAKS_IN_CALL = answers(TEXT, WEATHER, edit=until("Oslo"))
FILTERED_IN_STREAM = b'data: {"error": {"code": "content_policy_violation", "message": "The safety system"}}\n\n'
ONE_CALL = [("weather", {"city": "Oslo"})]


def each_endpoint(*backups, **settings):
    cases = [pytest.param(endpoint, marks=chain(own, *backups, **settings)) for endpoint, own in NATIVE.items()]
    return pytest.mark.parametrize("endpoint", cases)


async def ask_with_tool(route, endpoint, **options):
    async with AGENTS[endpoint](route, stream=True) as agent:
        return await agent.ask("Go", **agent.tools("weather"), **options)


@each_endpoint(OPENAI)
async def test_after_only_reasoning_the_next_target_starts_afresh(route, endpoint):
    route.a.will(answers(Think("I do ponder this"), TEXT, edit=until("ponder")))
    route.b.will(answers("Another answer."))
    assert (await ask(route, endpoint)).text == "Another answer."
    assert turns(route.b.hits[0]) == [("user", "Go")]


@pytest.mark.parametrize(
    "endpoint",
    [
        pytest.param(endpoint, marks=chain(own, PROVIDERS[backup]), id=f"{endpoint}-{backup}")
        for endpoint, own in NATIVE.items()
        for backup in ("responses", "anthropic", "gemini", "bedrock")
    ],
)
async def test_after_a_break_in_a_call_the_next_target_supplies_only_the_calls(route, endpoint):
    route.a.will(BREAKS_IN_CALL)
    route.b.will(answers("Let me see.", WEATHER))
    said = await ask_with_tool(route, endpoint)
    assert (said.text, said.calls, said.finish) == (TEXT, ONE_CALL, "tool_calls")
    assert turns(route.b.hits[0]) == [("user", "Go")]


@each_endpoint(OPENAI, OPENAI)
async def test_backup_that_makes_no_call_adds_a_paragraph_and_one_that_breaks_adds_nothing(route, endpoint):
    route.a.will(BREAKS_IN_CALL)
    route.b.will(BREAKS)
    route.c.will(answers("It rains."))
    said = await ask_with_tool(route, endpoint)
    assert (said.text, said.calls, said.finish) == (f"{TEXT}\n\nIt rains.", [], "stop")


@each_endpoint(OPENAI)
async def test_forced_call_that_was_partly_seen_ends_in_the_error_frame(route, endpoint):
    route.a.will(answers(WEATHER, edit=until("Oslo")))
    with pytest.raises(SDK_ERRORS, match="broke off"):
        await ask_with_tool(route, endpoint, tool_choice={"type": "any"} if endpoint == "messages" else "required")
    assert route.calls == [1, 0]


@each_endpoint(OPENAI, CLAUDE)
async def test_only_a_target_that_takes_a_prefill_carries_a_text_on(route, endpoint):
    route.a.will(BREAKS)
    route.c.will(carries_on(TEXT))
    assert ((await ask(route, endpoint)).text, route.calls) == (TEXT, [1, 0, 1])


@each_endpoint(OPENAI)
async def test_text_that_nobody_can_carry_on_ends_in_the_error_frame(route, endpoint):
    route.a.will(BREAKS)
    with pytest.raises(SDK_ERRORS, match="broke off"):
        await ask(route, endpoint)
    assert route.calls == [1, 0]


@chain(OPENAI, OPENAI | {"settings": {"prefill": True}}, CLAUDE)
@pytest.mark.parametrize(
    "refuses",
    [
        fails(400, "content_policy_violation", "Rejected by the safety system"),
        streams(wire.OPENING, wire.chunk({"content": " delta"}), FILTERED_IN_STREAM),
    ],
    ids=["at once", "in mid-stream"],
)
async def test_rescuers_refusal_of_the_content_reaches_the_client(route, refuses):
    route.a.will(BREAKS)
    route.b.will(refuses)
    assert "safety system" in (await refusal(route.chunks())).message
    assert route.calls == [1, 1, 0]


@each_endpoint(CLAUDE, failover_on=["rate_limit"])
async def test_narrow_failover_on_holds_in_mid_stream(route, endpoint):
    route.a.will(BREAKS)
    with pytest.raises(SDK_ERRORS, match="broke off"):
        await ask(route, endpoint)
    assert route.calls == [1, 0]


@chain(OPENAI, OPENAI | {"settings": {"prefill": True}})
@pytest.mark.parametrize(
    "options",
    [{"n": 2}, {"response_format": {"type": "json_object"}}, {"extra_headers": {"x-gateway-on-stream-break": "error"}}],
)
async def test_answer_that_must_be_one_models_own_is_not_spliced(route, options):
    route.a.will(BREAKS)
    assert (await refusal(route.chunks(**options))).body["error_category"] == "stream_error"
    assert route.calls == [1, 0]


async def test_target_whose_streams_end_in_a_named_failure_is_soon_passed_by(route):
    route.a.will(streams(wire.OPENING, wire.chunk({"content": "Half"}), wire.chunk(finish="network_error"), wire.DONE))
    for _ in range(10):
        await route.post(stream=True)
    assert len(route.a.hits) < 10
    assert await route.ask(stream=True) == "from b"
