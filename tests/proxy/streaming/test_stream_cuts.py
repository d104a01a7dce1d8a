"""Wherever and however a stream is cut, the client gets exactly the whole answer or an error."""

import asyncio
import itertools
import json
import random
from types import SimpleNamespace

import aiohttp
import pytest

from providers.errors import InvalidResponseException
from providers.http.reader import SseReader
from providers.wire import MALFORMED_ERRORS
from tests.formats.test_stream_properties import PAIRS, planned
from tests.rig import CUT, HELLO, PROVIDERS, Answer, Call, Gateway, Think, answers
from tests.rig.agents import AGENTS, payloads
from tests.rig.carry import carries_on
from tests.rig.wire_formats import WIRE_FORMATS, overloaded_frame

TEXT = "Oslo's fjord,\n\n  naïve 日本 skies."
PARTS = Think("Let me"), TEXT, Call("weather", {"city": "Oslo"}), Call("clock")
CALLS = [("weather", {"city": "Oslo"}), ("clock", {})]
KINDS = {"chat": "openai", "responses": "responses", "messages": "anthropic", "gemini": "gemini", "bedrock": "bedrock"}
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
NUMBERS = itertools.count()


def corrupted(frames, at, wire_format, seeded):
    frame = frames[at]
    damaged = frame[:-6] + b"?" + frame[-5:] if wire_format == "bedrock" else frame.rstrip()[:-2] + b"\n\n"
    return [*frames[:at], damaged, *frames[at + 1 :]]


MODES = ("auto", "error", "buffer", "continue")
FAULTS = {
    "reset": lambda frames, at, wire_format, seeded: [*frames[:at], 0.02, CUT],
    "eof": lambda frames, at, wire_format, seeded: frames[:at],
    "error": lambda frames, at, wire_format, seeded: [*frames[:at], overloaded_frame(wire_format)],
    "corrupt": corrupted,
    "torn": lambda frames, at, wire_format, seeded: [
        *frames[:at],
        frames[at][: seeded.randrange(1, len(frames[at]))],
        *seeded.choice([(), (0.02, CUT)]),
    ],
}


@pytest.fixture(scope="module")
def bench(upstream, tmp_path_factory):
    """Routes keep the client's model name, and each cut uses a new one, so that no circuit opens."""
    providers, config = {}, {"providers": {}, "routes": {}}
    for wire_format, place in itertools.product(WIRE_FORMATS, "ab"):
        spec = PROVIDERS[KINDS[wire_format]]
        one = providers[wire_format, place] = upstream.provider(f"{wire_format}-{place}", type=spec["type"])
        config["providers"][one.name] = one.config | spec.get("settings", {}) | {"test_calls": False}
    for first, second, mode in itertools.product(WIRE_FORMATS, WIRE_FORMATS, MODES):
        targets = [f"{first}-a", {"provider": f"{second}-b", "prefill": second in ("messages", "bedrock")}]
        config["routes"][f"{first}-{second}-{mode}-*"] = {"targets": targets, "on_stream_break": mode}
    gateway = Gateway(tmp_path_factory.mktemp("gateway"), config)
    yield SimpleNamespace(gateway=gateway, providers=providers)
    gateway.close()


async def at_every_cut(bench, wire_format, backup, mode, faults_at, check):
    """Run `check(model)` once for each frame of the primary's stream and each of `faults_at(position)`."""
    positions = range(len(Answer(PARTS).frames(wire_format)))
    cuts = {
        f"{wire_format}-{backup}-{mode}-{next(NUMBERS)}": (at, fault) for at in positions for fault in faults_at(at)
    }
    called, slots, logged = [], asyncio.Semaphore(16), len(bench.gateway.output)

    async def breaks(request, hit):
        called.append(model := hit.body.get("model") or next(m for m in cuts if f"/{m}/" in hit.path.replace(":", "/")))
        at, fault = cuts[model]
        seeded = random.Random(f"{wire_format}{backup}{mode}{at}")
        return await answers(*PARTS, edit=lambda frames: FAULTS[fault](frames, at, wire_format, seeded))(request, hit)

    async def one(model):
        async with slots:
            try:
                await check(model)
            except Exception as error:
                error.add_note(f"cut: {cuts[model]}")
                raise

    bench.providers[wire_format, "a"].will(breaks)
    bench.providers[backup, "b"].will(carries_on(*PARTS))
    for outcome in await asyncio.gather(*map(one, cuts), return_exceptions=True):
        if outcome:
            raise outcome
    assert sorted(called) == sorted(cuts)
    assert "Traceback" not in bench.gateway.output[logged:]


def heard_in_chat(events):
    choices = [choice for event in events for choice in event.get("choices", ())]
    deltas, calls = [choice["delta"] for choice in choices], {}
    for call in (call for delta in deltas for call in delta.get("tool_calls", ())):
        calls.setdefault(call["index"], [call["function"].get("name"), ""])[1] += call["function"]["arguments"]
    assert len({event["id"] for event in events if "id" in event}) <= 1
    assert sum("role" in delta for delta in deltas) == bool(deltas)
    finishes = [choice["finish_reason"] for choice in choices if choice["finish_reason"]]
    return "".join(delta.get("content") or "" for delta in deltas), list(calls.values()), finishes


def heard_in_responses(events):
    def of(kind):
        return [event for event in events if event["type"] == f"response.{kind}"]

    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert len({event["response"]["id"] for event in events if "response" in event}) == len(of("created")) <= 1
    assert [event["output_index"] for event in of("output_item.added")] == list(range(len(of("output_item.added"))))
    calls = {e["item"]["id"]: [e["item"]["name"], ""] for e in of("output_item.added") if "name" in e["item"]}
    for event in of("function_call_arguments.delta"):
        calls[event["item_id"]][1] += event["delta"]
    text = "".join(event["delta"] for event in of("output_text.delta"))
    return text, list(calls.values()), ["tool_calls" for _ in of("completed")]


def heard_in_messages(events):
    text, calls, opened, open_block = "", [], 0, None
    for position, event in enumerate(events):
        assert (event["type"] == "message_start") == (position == 0) or event["type"] == "error"
        if event["type"] == "content_block_start":
            assert (event["index"], open_block) == (opened, None)
            open_block, opened = opened, opened + 1
            calls += [[event["content_block"]["name"], ""]] if "name" in event["content_block"] else []
        elif event["type"] == "content_block_stop":
            assert event["index"] == open_block
            open_block = None
        elif event["type"] == "content_block_delta":
            assert event["index"] == open_block
            text += event["delta"].get("text", "")
            if "partial_json" in event["delta"]:
                calls[-1][1] += event["delta"]["partial_json"]
    reasons = [event["delta"]["stop_reason"] for event in events if event["type"] == "message_delta"]
    return text, calls, [reason.replace("tool_use", "tool_calls") for reason in reasons]


HEARD = {"chat": heard_in_chat, "responses": heard_in_responses, "messages": heard_in_messages}


def other_than(endpoint, wire_format):
    """The endpoint's own format if the primary's is foreign to it, so that both directions are spliced."""
    return (
        endpoint
        if wire_format != endpoint
        else {"chat": "messages", "responses": "gemini", "messages": "chat"}[endpoint]
    )


@pytest.mark.parametrize(("endpoint", "wire_format"), PAIRS)
@pytest.mark.parametrize("mode", MODES)
async def test_client_gets_the_whole_answer_or_an_error_wherever_the_stream_is_cut(bench, mode, endpoint, wire_format):
    body = {"input": HELLO} if endpoint == "responses" else {"messages": HELLO, "max_tokens": 4096}

    async def check(model):
        async with http.post(PATHS[endpoint], json=body | {"model": model, "stream": True}) as response:
            assert response.status == 200, await response.text()
            events = payloads(await response.read())
        text, calls, finishes = HEARD[endpoint](events)
        if "error" in events[-2 if endpoint == "responses" else -1]:
            assert mode in ("error", "auto") and TEXT.startswith(text) and not finishes
            assert mode == "error" or (text and not calls)
        else:
            assert (text, finishes) == (TEXT, ["tool_calls"])
            assert [(name, json.loads(arguments or "{}")) for name, arguments in calls] == CALLS

    async with aiohttp.ClientSession(bench.gateway.url) as http:
        await at_every_cut(bench, wire_format, other_than(endpoint, wire_format), mode, lambda _: FAULTS, check)


@pytest.mark.parametrize(("endpoint", "wire_format"), PAIRS)
@pytest.mark.parametrize("same_wire_format", [True, False])
async def test_official_sdk_adds_a_spliced_stream_up_to_the_whole_answer(
    bench, endpoint, wire_format, same_wire_format
):
    async def check(model):
        async with AGENTS[endpoint](SimpleNamespace(name=model, gateway=bench.gateway), stream=True) as agent:
            said = await agent.ask("Go", **agent.tools("weather", "clock"))
        assert (said.text, said.calls, said.finish) == (TEXT, CALLS, "tool_calls")

    backup, faults = wire_format if same_wire_format else other_than(endpoint, wire_format), list(FAULTS)
    await at_every_cut(bench, wire_format, backup, "continue", lambda at: [faults[(at + same_wire_format) % 5]], check)


@pytest.mark.parametrize("wire_format", WIRE_FORMATS)
def test_cut_at_any_byte_reads_like_a_cut_between_frames(wire_format):
    """This is why one seeded cut inside each frame is enough over sockets."""
    plan = planned("responses", wire_format)

    def read(data):
        reader, frames = plan.reader(plan.draft), []
        try:
            frames += reader.feed(data)
            if isinstance(reader, SseReader) and not reader.whole:
                frames += reader.feed(b"\n\n")
            frames += () if reader.whole else reader.end()
        except (InvalidResponseException, *MALFORMED_ERRORS):
            return [frame.raw for frame in frames], False
        return [frame.raw for frame in frames], True

    before = b""
    for frame in Answer(PARTS).frames(wire_format):
        shorter, longer = read(before), read(before + frame)
        for size in range(1, len(frame)):
            frames, whole = got = read(before + frame[:size])
            assert got in (shorter, longer) or (not whole and frames == shorter[0][: len(frames)]), frame[:size]
        before += frame
    assert longer[1]
