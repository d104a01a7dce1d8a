"""What a refusal teaches changes only the same client's requests, with the same value in the same place."""

import pytest

from tests.failover.test_refusals import LAX, TOOL, refuses
from tests.rig import chain, fails

CONFIG = {"clients": {name: {"key": f"key-of-{name}"} for name in ("red", "blue")}}
FORMAT = {"type": "json_schema", "json_schema": {"name": "x", "strict": True, "schema": {}}}


async def dropped(route, client, **fields):
    reply = await route.post({"authorization": f"Bearer key-of-{client}"}, **fields)
    assert reply.status == 200
    return reply.headers.get("x-gateway-dropped")


@pytest.mark.parametrize(
    ("client", "fields", "is_changed"),
    [("red", {}, True), ("blue", {}, False), ("red", {"max_tokens": 9000}, False), ("red", {"stream": True}, False)],
    ids=["same", "other-client", "other-value", "stream"],
)
@chain(LAX, LAX)
async def test_what_is_learned_reaches_only_its_like(route, client, fields, is_changed):
    route.a.will(fails(503))
    route.b.will(refuses(bool, "max_tokens must be at most 4096"), refuses(lambda body: False, ""))
    assert await dropped(route, "red", max_tokens=8000) == "max_tokens"
    assert bool(await dropped(route, client, **{"max_tokens": 8000} | fields)) == is_changed


@chain(LAX, LAX)
async def test_refusal_of_a_tools_strict_leaves_the_required_format_strict(route):
    route.a.will(fails(503))
    route.b.will(refuses(lambda body: "strict" in body["tools"][0]["function"], "strict: not permitted", then="{}"))
    assert await dropped(route, "red", response_format=FORMAT, tools=[TOOL]) == "strict"
    assert route.b.body["response_format"] == FORMAT


@chain(LAX, LAX)
async def test_refusal_of_one_stream_option_leaves_the_usage_on(route):
    route.a.will(fails(503))
    route.b.will(refuses(lambda body: "odd" in body["stream_options"], "Unknown parameter: 'stream_options.odd'."))
    assert await dropped(route, "red", stream=True, stream_options={"include_usage": True, "odd": True}) == "odd"
    assert route.b.body["stream_options"] == {"include_usage": True}
