"""No request can cost more than its size and the stated limits allow, or make the gateway fail."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.formats.conversation import MAX_TRANSLATED_PARTS, MAX_TRANSLATED_TOOLS
from providers.wire import last_item, limits, split_fields
from tests.rig import BEDROCK, CLAUDE, GEMINI, HELLO, OPENAI, RESPONSES, chain

JSON = {"content-type": "application/json"}
TARGETS = {"chat": OPENAI, "responses": RESPONSES, "messages": CLAUDE, "gemini": GEMINI, "converse": BEDROCK}
HISTORY_FIELDS = {"chat/completions": "messages", "responses": "input", "messages": "messages"}

at_each_target = pytest.mark.parametrize(
    "target", [pytest.param(name, marks=chain(spec | {"strict": False})) for name, spec in TARGETS.items()]
)


async def post(route, path, body, **replacements):
    """`replacements` put JSON text, which Python may be unable to write, in the place of marker strings."""
    text = json.dumps({"model": route.name} | body, separators=(",", ":"))
    for marker, replacement in replacements.items():
        text = text.replace(f'"{marker}"', replacement)
    return await route.gateway.request("POST", f"/v1/{path}", data=text.encode(), headers=JSON)


def arrays(levels):
    return "[" * levels + "]" * levels


def with_schema(path, schema):
    """A request with the schema as both a strict tool and the answer's format."""
    tool, shape = {"name": "f", "parameters": schema, "strict": True}, {"name": "x", "schema": schema}
    if path == "messages":
        tools = [{"name": "f", "input_schema": schema, "strict": True}]
        return {"messages": HELLO, "max_tokens": 9, "tools": tools, "output_config": {"format": {"schema": schema}}}
    if path == "responses":
        text = {"format": shape | {"type": "json_schema"}}
        return {"input": HELLO, "tools": [tool | {"type": "function"}], "text": text}
    wanted = {"type": "json_schema", "json_schema": shape}
    return {"messages": HELLO, "tools": [{"type": "function", "function": tool}], "response_format": wanted}


def with_call(path, arguments):
    """A request whose history has one tool call and its result."""
    if path == "messages":
        call = {"type": "tool_use", "id": "c", "name": "f", "input": json.loads(arguments)}
        result = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "done"}]}
        history = [{"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    elif path == "responses":
        call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": arguments}
        history = [call, {"type": "function_call_output", "call_id": "c", "output": "done"}]
    else:
        call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": arguments}}
        history = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": "ok"}]
    return with_schema(path, {"type": "object", "properties": {}}) | {HISTORY_FIELDS[path]: HELLO + history}


WRAPPERS = [
    lambda inner: {"type": "array", "prefixItems": [inner]},
    lambda inner: {"type": "array", "items": inner, "maxItems": 3},
    lambda inner: {"type": "object", "properties": {"a": inner}, "required": ["a"]},
    lambda inner: {"anyOf": [inner, {"type": "null"}]},
    lambda inner: {"anyOf": [{"type": "null"}], "oneOf": [inner]},
    lambda inner: {"allOf": [inner, {"pattern": '\\"'}], "pattern": "a"},
    lambda inner: {"allOf": [{"properties": {"a": inner}}], "properties": {"a": {"const": '"'}}},
    lambda inner: {"$ref": "#/$defs/a", "$defs": {"a": {"type": "null"}}, "anyOf": [inner]},
    lambda inner: {"not": inner, "description": '"\\'},
]


@at_each_target
@pytest.mark.parametrize("path", HISTORY_FIELDS)
async def test_what_is_sent_is_bounded_by_what_came(route, path, target):
    dice = random.Random(f"{path} {target}")
    for wrappers in [[one] for one in WRAPPERS] + [dice.sample(WRAPPERS, 3) for _ in range(12)]:
        schema = {"type": "string", "pattern": '"' * 20}
        for _ in range(dice.randrange(28, 60)):
            schema = dice.choice(wrappers)(schema)
        body = with_call(path, json.dumps(schema)) | with_schema(path, schema | {"properties": {"z": {}}})
        body[HISTORY_FIELDS[path]] = with_call(path, json.dumps(schema))[HISTORY_FIELDS[path]] * dice.randrange(1, 4)

        reply = await post(route, path, body)

        assert reply.status == 200 or "cannot enforce the JSON schema" in await reply.text()
        assert len(route.a.hits[-1].raw if reply.status == 200 else "") < 3 * len(json.dumps(body))
    assert route.a.hits


@at_each_target
@pytest.mark.parametrize("path", HISTORY_FIELDS)
async def test_the_deepest_legal_schema_is_translated(route, path, target):
    schema = {"type": "string"}
    for _ in range(limits.MAX_DEPTH - 10):
        schema = {"items": schema}
    reply = await post(route, path, with_schema(path, {"type": "object", "properties": {"a": schema}}))
    assert reply.status == 200, await reply.text()


@pytest.mark.parametrize("path", [*HISTORY_FIELDS, "completions", "embeddings", "moderations"])
@pytest.mark.parametrize("levels", [limits.MAX_DEPTH + 1, 5000, 400_000])
async def test_nesting_past_the_limit_is_refused_wherever_it_is(route, path, levels):
    history = HISTORY_FIELDS.get(path, "input")
    places = [
        ({history: HELLO, "extra": "DEEP"}, 1),
        ({history: [{"role": "user", "content": "DEEP"}]}, 3),
        ({history: [{"role": "user", "content": "Hi", "extra": "DEEP"}]}, 3),
        ({history: [{"role": "assistant", "tool_calls": [{"id": "c", "extra": "DEEP"}]}]}, 5),
    ]
    for body, above in places:
        reply = await post(route, path, body, DEEP=arrays(levels - above))
        assert reply.status == 400
        assert "more than 256 levels" in await reply.text()
    assert route.calls == [0, 0]


@chain(OPENAI | {"strict": False})
async def test_nesting_at_the_limit_and_brackets_in_text_pass(route):
    messages = [{"role": "user", "content": '\\"[{,' * 300_000}]
    reply = await post(route, "chat/completions", {"messages": messages, "x": "DEEP"}, DEEP=arrays(255))
    assert reply.status == 200
    assert route.a.hits[0].body["messages"] == messages


TOO_MANY = {
    "250,000 objects and arrays": lambda: {"messages": [{}] * limits.MAX_CONTAINERS},
    "1,250,000 strings": lambda: {"messages": HELLO, "stop": [""] * limits.MAX_STRINGS},
    "500,000 fields": lambda: {"messages": HELLO, "metadata": dict.fromkeys(range(limits.MAX_NAMES))},
    "2,500,000 values": lambda: {"messages": HELLO, "stop": [0] * limits.MAX_VALUES},
    "500,000 digits": lambda: {"messages": HELLO, "seed": [10**4000] * 130},
    "1,000 fields": lambda: {str(number): 0 for number in range(limits.MAX_FIELDS)},
}


@pytest.mark.parametrize("limit", TOO_MANY)
async def test_counts_past_a_limit_are_refused(route, limit):
    reply = await post(route, "chat/completions", TOO_MANY[limit]())
    error = (await reply.json())["error"]
    assert (reply.status, error["code"]) == (400, "request_too_complex")
    assert limit in error["message"]
    assert route.calls == [0, 0]


@chain(CLAUDE, GEMINI, BEDROCK)
@pytest.mark.parametrize(
    ("arguments", "calls"), [(arrays(300), 1), (json.dumps({"a": [[]] * 130_000}), 2)], ids=["deep", "many"]
)
async def test_json_inside_tool_arguments_has_the_same_limits(route, arguments, calls):
    body = with_call("chat/completions", arguments)
    reply = await post(route, "chat/completions", body | {"messages": body["messages"] * calls})
    assert reply.status == 400
    assert "arguments" in await reply.text()
    assert route.calls == [0, 0, 0]


@chain(GEMINI, CLAUDE)
@pytest.mark.parametrize("stops", [[f"stop{n}" for n in range(106)], [*"vwxyz", "x" * 1001]], ids=["many", "long"])
async def test_a_target_is_skipped_for_more_stop_strings_than_the_gateway_enforces(route, stops):
    assert await route.ask(stop=stops) == "from b"


@chain(CLAUDE, OPENAI | {"strict": False})
@pytest.mark.parametrize(
    ("name", "item", "count"),
    [
        ("messages", HELLO[0], MAX_TRANSLATED_PARTS + 1),
        ("tools", {"type": "function", "function": {"name": "f"}}, MAX_TRANSLATED_TOOLS + 1),
    ],
)
async def test_what_is_too_long_to_translate_still_passes_in_its_own_format(route, name, item, count):
    reply = await post(route, "chat/completions", {"messages": HELLO} | {name: [item] * count})
    assert (reply.status, route.calls) == (200, [0, 1])


def test_last_item_is_read_from_arrays_only():
    fields = split_fields(b'{"list": [1e400, {"a": 2}], "empty": [], "text": "ab"}') | {"parsed": [1, 2]}
    names = ["list", "parsed", "empty", "text", "missing"]
    assert [last_item(fields, name) for name in names] == [{"a": 2}, 2, None, None, None]


@chain(GEMINI | {"model": "gemini-embedding-001"})
async def test_dimensions_of_any_size_are_not_copied_for_each_input(route):
    reply = await post(route, "embeddings", {"input": ["a"] * 100, "dimensions": "9" * 1000})
    assert (reply.status, route.calls) == (400, [0])


VALUES = st.recursive(
    st.none() | st.text(alphabet='a"\\[]{},\n', max_size=6),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('"\\[', max_size=3), inner, max_size=3),
)


def depth_of(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(depth_of, value.values() if isinstance(value, dict) else value), default=0)


@given(VALUES, st.integers(0, 40))
def test_depth_is_exact_wherever_a_window_ends(value, overhang):
    room = limits.MAX_DEPTH - depth_of(value)

    def nested(levels):
        return (("[" * levels).ljust(2**18 - overhang) + json.dumps(value) + "]" * levels).encode()

    limits.check_json(nested(room))
    with pytest.raises(limits.LimitError):
        limits.check_json(nested(room + 1))


ODD_VALUES = ["1e400", "-1e400", "9" * 30, "9" * 5000, "-1", "1.5", "true", "null", '""', '"x"', "[]", "[[1]]", "{}"]
ODD_VALUES += ['{"type":1e400}', '{"type":[]}', '[{"type":"thinking","thinking":"t","signature":"s"}]']
SETTINGS = {
    "n": 1,
    "temperature": 1,
    "max_tokens": 2000,
    "max_output_tokens": 2000,
    "stop": ["a"],
    "stop_sequences": ["a"],
    "tool_choice": {"type": "function", "name": "f"},
    "stream_options": {"include_usage": True},
    "thinking": {"type": "enabled", "budget_tokens": 1024},
    "reasoning": {"effort": "low"},
    "reasoning_effort": "low",
    "prompt_cache_key": "k",
    "include": [],
    "metadata": {},
    "logprobs": False,
    "previous_response_id": None,
    "dimensions": 3,
    "encoding_format": "float",
    "stream_format": "audio",
}


def each_place(value):
    """Copies of `value`, each with one part of it, at any depth, replaced by "ODD"."""
    for key in list(value) if isinstance(value, dict) else range(len(value)):
        inner = each_place(value[key]) if isinstance(value[key], dict | list) else []
        for replacement in ["ODD", *inner]:
            copy = value.copy()
            copy[key] = replacement
            yield copy


@at_each_target
@pytest.mark.parametrize(
    "path", [*HISTORY_FIELDS, "messages/count_tokens", "completions", "embeddings", "images/generations"]
)
async def test_no_odd_value_is_a_fault_of_the_gateway(route, path, target):
    dice = random.Random(f"{path} {target}")
    conversation = path.removesuffix("/count_tokens")
    body = with_call(conversation, "{}") if conversation in HISTORY_FIELDS else {"input": ["a"], "prompt": ["a"]}
    for odd in [*each_place(body), *(body | setting for setting in each_place(SETTINGS))]:
        fields = {name: value for name, value in odd.items() if name in body or "ODD" in str(value)}
        for value in ("1e400", dice.choice(ODD_VALUES)):
            stream = dice.random() < 0.5
            reply = await post(route, path, fields | {"stream": stream}, ODD=value)
            assert "internal_error" not in await reply.text(), (fields, value, stream)
            assert reply.status != 500, (fields, value, stream)


@chain(OPENAI | {"strict": False})
@pytest.mark.parametrize("name", ["n", "response_format"])
async def test_a_number_out_of_range_reaches_the_provider_as_written(route, name):
    await post(route, "chat/completions", {"messages": HELLO, "stream": True, name: "ODD"}, ODD="1e400")
    assert f'"{name}":1e400'.encode() in route.a.hits[0].raw
