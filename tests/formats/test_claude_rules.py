"""A request is fitted to what each Claude and Bedrock model takes, and keeps its prompt cache."""

import base64
import json

import pytest

from tests.rig import BEDROCK, CLAUDE, HELLO, OPENAI, chain

LONG = "Follow the house style. " * 100
HOUR = {"type": "ephemeral", "ttl": "1h"}
RELAYED = {"type": "openai", "model": "anthropic/claude-opus-5-5", "strict": False}


def claude(model):
    return CLAUDE | {"model": f"claude-{model}"}


def bedrock(model):
    return BEDROCK | {"model": model}


def case(target, *values):
    return pytest.param(*values, marks=chain(target), id=target["model"])


def closed(properties, required=None):
    required = list(properties) if required is None else required
    return {"type": "object", "properties": properties, "required": required, "additionalProperties": False}


def function(name, schema, **more):
    return {"type": "function", "function": {"name": name, "parameters": schema, "strict": True}, **more}


def text(said, mark=None):
    return {"type": "text", "text": said} | ({"cache_control": mark} if mark else {})


async def send_messages(route, refusals=0, **fields):
    body = {"model": route.name, "max_tokens": 4000, "messages": HELLO, **fields}
    reply = await route.gateway.request("POST", "/v1/messages", json=body)
    assert (reply.status, route.calls[0]) == (200, refusals + len([hit for hit in route.a.hits if not hit.refused]))
    return route.a.body


def count_marks(body):
    return json.dumps(body).count("cache_control") + json.dumps(body).count("cachePoint")


@pytest.mark.parametrize(
    "marks", [case(CLAUDE, 2), case(BEDROCK, 2), case(RELAYED, 2), case(bedrock("meta.llama4"), 0)]
)
async def test_long_conversation_translated_for_claude_is_marked(route, marks):
    if route.a.type == "openai":
        await send_messages(route, system=LONG)
    else:
        await route.ask([{"role": "system", "content": LONG}, *HELLO])
    assert count_marks(route.a.body) == marks


@pytest.mark.parametrize("marks", [case(CLAUDE, 4), case(BEDROCK, 4)])
async def test_last_four_marks_are_kept_with_their_ttl(route, marks):
    await route.ask([{"role": "user", "content": [text(f"Part {number}", HOUR) for number in range(6)]}])
    assert count_marks(route.a.body) == json.dumps(route.a.body).count('"1h"') == marks
    assert count_marks(route.a.body["messages"][0]["content"][:2]) == 0


@chain(BEDROCK)
async def test_marks_on_a_tool_and_on_the_whole_request_become_cache_points(route):
    tool = {"name": "f", "input_schema": {"type": "object"}, "cache_control": HOUR}
    sent = await send_messages(route, tools=[tool], cache_control=HOUR)
    point = {"cachePoint": {"type": "default", "ttl": "1h"}}
    assert sent["toolConfig"]["tools"][1] == sent["messages"][0]["content"][1] == point


@chain(OPENAI)
async def test_billing_stamp_and_marks_do_not_reach_other_models(route):
    sent = await send_messages(route, system=[text("x-anthropic-billing-header: cch=1;"), text(LONG, HOUR)])
    assert sent["messages"][0] == {"role": "system", "content": LONG}


@pytest.mark.parametrize(
    ("role", "refusals"), [case(claude("haiku-4-5"), "user", 1), case(claude("opus-5-5"), "system", 0)]
)
async def test_system_message_stays_in_its_place(route, role, refusals):
    sent = await send_messages(route, refusals, messages=[*HELLO, {"role": "system", "content": "Be brief"}])
    assert sent["messages"][1] == {"role": role, "content": "Be brief"}


@pytest.mark.parametrize(
    ("asked", "thinking", "effort"),
    [
        case(claude("opus-5-5"), {"thinking": {"type": "disabled"}}, None, "low"),
        case(claude("opus-5"), {"thinking": {"type": "between_tools"}}, "disabled", None),
        case(claude("sonnet-5-5"), {"thinking": {"type": "between_tools"}}, "between_tools", None),
        case(claude("sonnet-5-5"), {"thinking": {"type": "disabled"}}, "between_tools", None),
        case(
            claude("opus-5"), {"thinking": {"type": "disabled"}, "output_config": {"effort": "max"}}, "disabled", "high"
        ),
        case(claude("opus-4-6"), {"output_config": {"effort": "xhigh"}}, None, "high"),
    ],
)
async def test_thinking_and_effort_are_the_nearest_that_the_model_has(route, asked, thinking, effort):
    sent = await send_messages(route, **asked)
    assert (sent.get("thinking", {}).get("type"), sent.get("output_config", {}).get("effort")) == (thinking, effort)


@chain(claude("sonnet-5"))
async def test_small_cap_is_not_spent_on_thinking_that_nobody_asked_for(route):
    await route.ask(max_tokens=20)
    assert route.a.body["thinking"] == {"type": "disabled"}


TREE = closed({"root": {"$ref": "#/$defs/node"}}) | {"$defs": {"node": closed({"next": {"$ref": "#/$defs/node"}})}}
LOOSE = closed({f"field{number}": {"type": "string"} for number in range(13)}, required=[])


@chain(CLAUDE)
async def test_tools_beyond_the_limits_of_enforcement_go_without_it(route):
    reply = await route.post(tools=[function("tree", TREE), function("one", LOOSE), function("two", LOOSE)])
    assert reply.headers["x-gateway-dropped"] == "tools.strict"
    assert [tool.get("strict") for tool in route.a.body["tools"]] == [None, True, None]


@chain(CLAUDE)
async def test_pattern_is_enforced_and_a_type_moves_into_its_choices(route):
    either = {"type": "string", "anyOf": [{"pattern": "^a+$"}, {"enum": ["b"]}]}
    await route.ask(tools=[function("f", closed({"code": either}))])
    choices = [{"type": "string", "pattern": "^a+$"}, {"type": "string", "enum": ["b"]}]
    assert route.a.body["tools"][0]["input_schema"]["properties"]["code"] == {"anyOf": choices}


@pytest.mark.parametrize(
    "schema",
    [
        pytest.param(TREE, marks=chain(CLAUDE, OPENAI)),
        pytest.param(closed({}), marks=chain(bedrock("us.amazon.nova-pro-v1:0"), OPENAI)),
    ],
)
async def test_required_format_goes_to_a_target_that_can_enforce_it(route, schema):
    wanted = {"type": "json_schema", "json_schema": {"name": "x", "schema": schema, "strict": True}}
    assert await route.ask(response_format=wanted) == "from b"
    assert route.calls == [0, 1]


@pytest.mark.parametrize(
    ("asked", "dropped"),
    [
        case(bedrock("us.anthropic.claude-opus-4-7"), {"tools": [function("f", closed({}))]}, "tools.strict"),
        case(bedrock("us.openai.gpt-5.6"), {"temperature": 0.5}, "temperature"),
    ],
)
async def test_bedrock_is_spared_what_its_model_refuses(route, asked, dropped):
    reply = await route.post(**asked)
    assert (reply.status, reply.headers["x-gateway-dropped"], route.calls) == (200, dropped, [1])


@pytest.mark.parametrize("label", [case(CLAUDE, '"image/jpeg"'), case(BEDROCK, '"jpeg"')])
async def test_image_is_labelled_by_its_bytes(route, label):
    jpeg = base64.b64encode(b"\xff\xd8\xff\xe0" + bytes(20)).decode()
    image = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{jpeg}"}}
    await route.ask([{"role": "user", "content": [image]}])
    assert label in json.dumps(route.a.body)


@chain(CLAUDE)
async def test_web_search_becomes_anthropics_own(route):
    place = {"type": "approximate", "approximate": {"city": "Oslo"}}
    assert await route.ask(web_search_options={"user_location": place}) == "from a"
    (tool,) = route.a.body["tools"]
    assert (tool["type"], tool["user_location"]) == ("web_search_20250305", {"type": "approximate", "city": "Oslo"})
