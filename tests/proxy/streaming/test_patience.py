"""Quiet streams: heartbeats keep the client, and a model that reasons keeps its turn. Both run on shortened limits."""

import anthropic
import pytest

from tests.proxy.streaming.test_rescue import NATIVE, TEXT, WEATHER
from tests.rig import HELLO, Think, answers, text_of
from tests.rig.carry import until
from tests.rig.process import CLIENT_KEY

SHORT_LIMITS = """
from gateway.proxy.streaming import caller, downstream
downstream.KEEP_ALIVE_SECONDS = 0.05
caller.SILENCE = caller.Limit(0.6, "silence")
"""


@pytest.fixture
def start(launch, upstream, tmp_path):
    def start(endpoint, primary, backup, **settings):
        (tmp_path / "sitecustomize.py").write_text(SHORT_LIMITS)
        spec = NATIVE[endpoint]
        providers = [upstream.provider(f"{tmp_path.name[-12:]}-{place}", type=spec["type"]) for place in "ab"]
        providers[0].will(primary)
        providers[1].will(backup)
        config = {
            "providers": {one.name: one.config | spec.get("settings", {}) for one in providers},
            "routes": {"r": {"targets": [one.target for one in providers]} | settings},
        }
        return launch(config, env={"PYTHONPATH": str(tmp_path)})

    return start


SLOW_THEN_BREAKS_IN_CALL = answers(TEXT, WEATHER, edit=lambda frames: [0.2, *until("Oslo", 0.2)(frames)])


@pytest.mark.parametrize("wire_format", ["chat", "responses"])
async def test_responses_helper_takes_heartbeats_before_and_between_two_providers(start, wire_format):
    gateway = start(wire_format, SLOW_THEN_BREAKS_IN_CALL, answers(WEATHER))
    async with gateway.client() as client, client.responses.stream(model="r", input="Go", store=False) as stream:
        events = [event async for event in stream]
        final = await stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    assert [event.type for event in events[:2]] == ["response.created", "keepalive"]
    assert events[0].response.id == final.id
    assert (final.output_text, final.output[-1].name) == (TEXT, "weather")


async def test_stored_response_keeps_its_providers_id_after_a_slow_start(start):
    gateway = start("responses", answers(TEXT, WEATHER, edit=lambda frames: [0.2, *frames]), answers(TEXT))
    async with gateway.client() as client, client.responses.stream(model="r", input="Go") as stream:
        final = await stream.get_final_response()
    assert final.id.startswith("resp_gw1")


async def test_messages_helper_takes_pings_before_and_between_two_providers(start):
    gateway = start("messages", SLOW_THEN_BREAKS_IN_CALL, answers(WEATHER))
    request = {"model": "r", "messages": HELLO, "max_tokens": 100}
    async with anthropic.AsyncAnthropic(base_url=gateway.url, api_key=CLIENT_KEY) as client:
        async with client.messages.stream(**request) as stream:
            text, call = (await stream.get_final_message()).content
        async with client.messages.with_streaming_response.create(**request, stream=True) as raw:
            assert (await raw.read()).startswith(b"event: ping\n")
    assert (text.text, call.input) == (TEXT, {"city": "Oslo"})


@pytest.mark.parametrize(("settings", "heard"), [({}, TEXT), ({"timeout": 0.6}, "from backup")])
async def test_silence_in_reasoning_is_a_break_only_under_a_written_timeout(start, settings, heard):
    def pause(frames):
        before = until("ponder")(frames)
        return [*before, 1.2, *frames[len(before) :]]

    gateway = start("chat", answers(Think("I ponder"), TEXT, edit=pause), answers("from backup"), **settings)
    async with gateway.client() as client:
        stream = await client.chat.completions.create(model="r", messages=HELLO, stream=True)
        assert text_of([chunk async for chunk in stream]) == heard
