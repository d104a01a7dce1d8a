"""What a request says reaches the provider, is named as dropped, or has the target skipped."""

import json

import pytest

from tests.rig import BEDROCK, CLAUDE, GEMINI, HELLO, OPENAI, chain

SHAPE = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}
TOOL = {"name": "f", "input_schema": SHAPE}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}]}
PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "AAAA"}}
TARGETS = {"chat": OPENAI, "messages": CLAUDE, "gemini": GEMINI, "converse": BEDROCK}


def at(*names):
    return pytest.mark.parametrize("target", [pytest.param(name, marks=chain(TARGETS[name])) for name in names])


async def post(route, path, **fields):
    return await route.gateway.request("POST", f"/v1/{path}", json={"model": route.name, **fields})


async def sent(route, path, **fields):
    reply = await post(route, path, **fields)
    assert reply.status == 200, await reply.text()
    return json.dumps(route.a.hits[-1].body)


def answered(**result):
    block = {"type": "tool_result", "tool_use_id": "c", "content": "no such file"} | result
    return [*HELLO, CALL, {"role": "user", "content": [block]}]


@at(*TARGETS)
@pytest.mark.parametrize("schema", [SHAPE, {"type": "object"}, None], ids=["closed", "open", "none"])
async def test_a_formats_description_arrives(route, target, schema):
    shape = {"type": "json_schema", "name": "x", "schema": schema, "description": "A verdict"}
    assert "A verdict" in await sent(route, "responses", input="Hi", text={"format": shape})


@chain(GEMINI)
async def test_gemini_keeps_what_stands_beside_a_reference_or_clashes_in_all_of(route):
    properties = {
        "a": {"$ref": "#/$defs/word", "description": "The verb"},
        "b": {"allOf": [{"type": "string", "description": "Short"}, {"description": "Lower case"}]},
    }
    schema = {"type": "object", "properties": properties, "$defs": {"word": {"type": "string"}}}
    body = await sent(route, "messages", messages=HELLO, tools=[{"name": "f", "input_schema": schema}])
    assert all(words in body for words in ("The verb", "Short", "Lower case", '"anyOf": [{"$ref": "#/$defs/word"}]'))


@at("chat", "gemini", "converse")
async def test_a_documents_context_and_a_tools_examples_arrive(route, target):
    messages = [{"role": "user", "content": [PDF | {"context": "Only a draft"}]}]
    body = await sent(route, "messages", messages=messages, tools=[TOOL | {"input_examples": [{"a": "Lisbon"}]}])
    assert "Only a draft" in body
    assert "Lisbon" in body


@at("chat", "gemini", "converse")
@pytest.mark.parametrize("failure", [{"is_error": True}, {"status": "failed"}], ids=["is_error", "status"])
@pytest.mark.parametrize("tools", [[TOOL], []], ids=["tools", "no-tools"])
async def test_a_failed_tool_result_arrives_as_a_failure(route, target, failure, tools):
    assert "error" not in (await sent(route, "messages", messages=answered(), tools=tools)).lower()
    assert "error" in (await sent(route, "messages", messages=answered(**failure), tools=tools)).lower()


@chain(OPENAI)
async def test_a_failed_result_with_no_call_is_still_a_failure(route):
    messages = answered(is_error=True)[-1:]
    assert "Error from tool call c" in await sent(route, "messages", messages=messages)


@chain(OPENAI, GEMINI, BEDROCK)
@pytest.mark.parametrize(
    "messages",
    [
        answered(content=CALL["content"]),
        answered(status="running"),
        [CALL | {"role": "user"}, {"role": "assistant", "content": "Yes"}],
        [*HELLO, answered()[-1] | {"role": "assistant"}],
        [{"role": "user", "content": [{"type": "thinking", "thinking": "Hm", "signature": "s"}]}],
    ],
    ids=["call-in-result", "running", "user-calls", "assistant-result", "user-thinks"],
)
async def test_a_part_with_no_place_skips_the_target(route, messages):
    assert (await post(route, "messages", messages=messages)).status == 400
    assert route.calls == [0, 0, 0]


@chain(GEMINI)
async def test_settings_inside_fields_are_named_when_left_out(route):
    reply = await post(
        route,
        "messages",
        messages=[{"role": "user", "content": [PDF | {"citations": {"enabled": True}}]}],
        tools=[TOOL | {"defer_loading": True, "strict": True}],
        output_config={"task_budget": {"total": 9}},
    )
    dropped = set(reply.headers["x-gateway-dropped"].split(","))
    assert dropped == {"citations", "tools.defer_loading", "tools.strict", "output_config.task_budget"}


@chain(CLAUDE)
async def test_a_request_as_mistrals_client_writes_it_is_translated(route):
    thinking = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm"}]}
    earlier = {"role": "assistant", "content": [thinking, {"type": "text", "text": "Look both ways"}]}
    tools = [{"function": {"name": "cross", "parameters": SHAPE}}]
    body = await sent(route, "chat/completions", messages=[*HELLO, earlier, *HELLO], tools=tools)
    assert "Look both ways" in body
    assert "cross" in body
