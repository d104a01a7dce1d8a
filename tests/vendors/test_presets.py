"""The habits of particular OpenAI-compatible vendors. A provider's name selects its preset."""

import re

import pytest

from tests.rig import HELLO, OPENAI, chain, refusal, replies, streams, wire
from tests.rig.wire import DONE, OPENING, chunk, text

FOREIGN_ID = "toolu_" + "x" * 50
CALL = {"id": FOREIGN_ID, "type": "function", "function": {"name": "weather", "arguments": "{}"}}
TOOL_LOOP = [
    *HELLO,
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": FOREIGN_ID, "content": "12 C"},
]


@chain({"name": "openai", "model": "o3"})
async def test_openai_reasoning_model_gets_the_settings_that_it_takes(route):
    assert await route.ask(TOOL_LOOP, max_tokens=50, temperature=0.2) == "from a"
    assert route.a.body["max_completion_tokens"] == 50
    assert not {"max_tokens", "temperature"} & route.a.body.keys()


@chain({"name": "mistral", "model": "mistral-large-latest", "strict": False})
async def test_mistral_gets_nine_character_ids_and_only_fields_that_it_knows(route):
    await route.ask(TOOL_LOOP, max_completion_tokens=50, seed=7, user="u1", stream=True)
    _, asked, answered = route.a.body.pop("messages")
    assert re.fullmatch("[a-zA-Z0-9]{9}", answered["tool_call_id"])
    assert asked["tool_calls"][0]["id"] == answered["tool_call_id"]
    assert route.a.body == {"model": route.a.model, "max_tokens": 50, "random_seed": 7, "stream": True}


@chain({"name": "deepseek", "model": "deepseek-chat", "strict": False}, OPENAI)
async def test_deepseek_gets_reasoning_filler_and_no_json_schema(route):
    await route.ask(TOOL_LOOP, max_completion_tokens=50)
    assert route.a.body["messages"][1]["reasoning_content"]
    assert route.a.body["max_tokens"] == 50
    structured = {"type": "json_schema", "json_schema": {"name": "out", "schema": {"type": "object"}}}
    assert await route.ask(response_format=structured) == "from b"
    assert route.calls == [1, 1]


@chain({"name": "ollama", "model": "llama3.2"})
async def test_ollama_gets_the_output_cap_that_it_heeds_and_its_lost_error_is_noticed(route):
    route.a.will(streams(text("half"), chunk()))
    error = await refusal(route.chunks(max_completion_tokens=50))
    assert error.body["error_category"] == "stream_error"
    assert route.a.body["max_tokens"] == 50


@chain({"name": "openrouter"})
async def test_openrouter_stream_is_whole_at_done(route):
    route.a.will(streams(": OPENROUTER PROCESSING\n\n", text("whole"), DONE))
    assert await route.ask(stream=True) == "whole"


FAULT = {"code": 502, "message": "The model failed"}
STREAM_FAULTS = {
    "openrouter": [chunk(finish="error", error=FAULT), DONE],
    "openrouter-in-choice": [chunk(choices=[{"index": 0, "delta": {}, "error": FAULT}]), DONE],
    "deepseek-resources": [chunk(finish="insufficient_system_resource"), DONE],
    "deepseek-aborted": [chunk(finish="aborted"), DONE],
    "groq": [chunk(finish="stop", x_groq={"error": "over_capacity"}), DONE],
    "groq-tool": [wire.data(wire.error("tool_use_failed", type="invalid_request_error"))],
    "old-llamacpp": ['error: {"code": 500, "message": "The slot failed"}\n\n', DONE],
    "bare-json": ['{\n  "error": {\n    "code": 503,\n    "message": "Overloaded"\n  }\n}\n'],
}


@pytest.mark.parametrize("vendor", STREAM_FAULTS)
async def test_fault_in_a_stream_moves_on_before_output_and_raises_after(route, vendor):
    route.a.will(streams(OPENING, *STREAM_FAULTS[vendor]), streams(text("half"), 0.05, *STREAM_FAULTS[vendor]))
    assert await route.ask(stream=True) == "from b"
    assert (await refusal(route.chunks())).body["error_category"] == "stream_error"


@pytest.mark.parametrize(
    "choice",
    [
        {"message": {"content": "half"}, "error": FAULT},
        {"message": {"content": "half"}, "finish_reason": "insufficient_system_resource"},
        {"message": {"content": "half"}, "finish_reason": "aborted"},
        {"message": {"content": None}, "finish_reason": None},
    ],
    ids=["error-beside-text", "resources", "aborted", "no-content"],
)
async def test_fault_in_a_plain_answers_choice_moves_on(route, choice):
    route.a.will(replies(200, wire.completion("", choices=[{"index": 0, **choice}])))
    assert await route.ask() == "from b"


async def test_error_is_read_whatever_its_content_type(route):
    route.a.will(replies(400, wire.error("blocked_api_access"), content_type="application/octet-stream"))
    assert await route.ask() == "from b"


async def test_null_error_field_is_no_error(route):
    plain = replies(200, wire.completion("fine", error=None))
    route.a.will(plain, streams(chunk({"content": "fine"}, "stop", error=None), DONE))
    assert [await route.ask(), await route.ask(stream=True)] == ["fine"] * 2
