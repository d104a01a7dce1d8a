"""An answer that is cut or wrongly joined never ends as if it were whole."""

import aiohttp
import pytest

from gateway.proxy.streaming.seam import has_ended
from tests.proxy.streaming.test_rescue import BREAKS, SAID, TEXT
from tests.rig import CLAUDE, HELLO, OPENAI, answers, chain, refusal, streams, text_of, wire
from tests.rig.carry import carries_on, until

PREFILLS = OPENAI | {"settings": {"prefill": True}}


@chain(OPENAI, CLAUDE, CLAUDE)
@pytest.mark.parametrize("adds_nothing", [answers(" "), answers(SAID)])
async def test_backup_that_adds_nothing_to_half_a_sentence_is_passed_over(route, adds_nothing):
    route.a.will(BREAKS), route.b.will(adds_nothing), route.c.will(carries_on(TEXT))
    assert (await route.ask(stream=True), route.calls) == (TEXT, [1, 1, 1])


def test_where_a_text_can_end():
    ended = ["Done.", 'He said "no!"\n', "**Yes.**", "好。", "```\nx\n```", '{"a": 1}', "Enjoy 🎉"]
    unended = ["do NOT", "Steps:", "a,", "1. Mix.\n2.", "```\nprint('a.')\n# Done.", '{"a": {}', "Run\n```"]
    assert [text for text in ended + unended if has_ended(text)] == ended


@pytest.mark.parametrize(
    "mode",
    [pytest.param(mode, marks=chain(OPENAI | {"model": "gpt-5"}, CLAUDE)) for mode in ("auto", "error", "continue")],
)
async def test_break_after_a_stop_string_ends_the_answer_with_no_other_call(route, mode):
    route.a.will(answers(TEXT, edit=until("echo")))
    chunks = await route.chunks(stop=[" delta"], extra_headers={"x-gateway-on-stream-break": mode})
    assert (text_of(chunks), route.calls) == (SAID, [1, 0])


@chain(OPENAI | {"model": "gpt-5"}, CLAUDE)
@pytest.mark.parametrize(("stop", "heard"), [("Observation:", TEXT), ("charlie delta", "Alpha bravo ")])
async def test_text_held_for_a_stop_string_crosses_the_join(route, stop, heard):
    route.a.will(BREAKS), route.b.will(carries_on(TEXT))
    assert text_of(await route.chunks(stop=[stop])) == heard


@chain(OPENAI, PREFILLS)
async def test_text_that_shares_a_frame_with_a_broken_call_is_not_lost(route):
    call = {"index": 0, "id": "call_1", "type": "function", "function": {"name": "f", "arguments": "{"}}
    last = wire.chunk({"content": TEXT.removeprefix(SAID), "tool_calls": [call]})
    route.a.will(streams(wire.OPENING, wire.text(SAID), last)), route.b.will(carries_on(TEXT))
    assert await route.ask(stream=True) == TEXT


@chain(OPENAI, PREFILLS)
@pytest.mark.parametrize(
    ("fields", "is_spliced"),
    [
        ({"json_schema": {}}, False),
        ({"grammar": "root ::= [a-z ]+"}, False),
        ({"guided_choice": ["a"]}, False),
        ({"structured_outputs": {"regex": "a+"}}, False),
        ({"nvext": {"guided_json": {"type": "object"}}}, False),
        ({"ebnf": "root ::= 'a'"}, False),
        ({"grammar": "", "top_k": 4, "reasoning_format": "parsed", "response_format": {"type": "text"}}, True),
    ],
)
async def test_answer_under_a_servers_own_grammar_is_not_spliced(route, fields, is_spliced):
    route.a.strict = route.b.strict = False
    route.a.will(BREAKS), route.b.will(carries_on(TEXT))
    body = await (await route.post(stream=True, **fields)).text()
    assert ("stream_error" not in body, route.calls) == (is_spliced, [1, is_spliced])


@chain(OPENAI | {"target": {"override": {"grammar": "root ::= [a-z ]+"}}}, PREFILLS)
async def test_grammar_that_an_override_adds_counts_too(route):
    route.a.strict = False
    route.a.will(BREAKS)
    assert (await refusal(route.chunks())).body["error_category"] == "stream_error"


async def test_every_route_knows_that_a_server_sends_finish_reasons(launch, upstream):
    relay = upstream.provider("cutting-relay")
    cut = streams(wire.OPENING, wire.text(SAID), 0.02, wire.DONE)
    relay.will(answers(TEXT), cut)
    gateway = launch(
        {"providers": {relay.name: relay.config}, "routes": {"r": [f"{relay.name}/m"], "m*": [relay.name]}}
    )

    async def breaks(model):
        async with http.post("/v1/chat/completions", json={"model": model, "messages": HELLO, "stream": True}) as got:
            return "stream_error" in await got.text()

    async with aiohttp.ClientSession(gateway.url) as http:
        assert [await breaks(model) for model in ("r", "m", "m-other")] == [False, True, False]


async def test_restart_does_not_forget_that_a_server_sends_finish_reasons(launch, upstream, tmp_path):
    relay = upstream.provider("restarted-relay").will(answers(TEXT), streams(wire.OPENING, wire.text(SAID), wire.DONE))
    server = {"state_dir": str(tmp_path)}
    config = {"providers": {relay.name: relay.config}, "routes": {"r": [f"{relay.name}/m"]}, "server": server}
    broke = []
    for _ in range(2):
        gateway = launch(config)
        body = {"model": "r", "messages": HELLO, "stream": True}
        broke.append("stream_error" in await (await gateway.request("POST", "/v1/chat/completions", json=body)).text())
        gateway.process.terminate()
        gateway.process.wait()
    assert broke == [False, True]
