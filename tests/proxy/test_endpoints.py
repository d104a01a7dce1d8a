"""The endpoint: what passes through it, and what it turns away."""

import asyncio
import gzip
import json
import threading

import pytest

from tests.rig import (
    CLAUDE,
    HELLO,
    OPENAI,
    after,
    chain,
    embeds,
    eventually,
    fails,
    refusal,
    replies,
    says,
    streams,
    wire,
)

CONFIG = {"server": {"max_body_mb": 2}}
CHAT = "/v1/chat/completions"
JSON = {"Content-Type": "application/json"}
LENIENT = {"strict": False}
SMALL, ADA = {"model": "text-embedding-3-small"}, {"model": "text-embedding-ada-002"}


def spaced(spec, name):
    return spec | {"target": {"vector_space": name}}


async def embed(route, inputs=("x", "y"), **options):
    reply = await route.client.embeddings.create(model=route.name, input=inputs, **options)
    return [row.embedding for row in reply.data]


async def complaint(reply):
    """The status and message of an error, which must be in OpenAI's envelope."""
    error = (await reply.json())["error"]
    assert {"message", "type", "param", "code"} <= error.keys()
    return reply.status, error["message"]


@chain(LENIENT)
async def test_only_the_model_changes_on_the_way_through(route):
    answer = json.dumps(wire.completion("hi", vendor_field=[1]), indent=3)
    route.a.will(replies(200, answer))
    odd = f'{{"model": "{route.name}", "big": 123456789012345678901234567890, "exact": 1.10}}'
    sent = f'{{"vendor": {odd}, "messages": [], "model": "{route.name}"}}'
    reply = await route.gateway.request("POST", CHAT, data=sent, headers=JSON)
    assert await reply.text() == answer
    assert route.a.body == json.loads(sent) | {"model": route.a.model}
    assert odd.encode() in route.a.hits[0].raw


@pytest.mark.parametrize(
    "fields",
    ['"model": "dear", "model": "ROUTE"', '"model": "ROUTE", "mod\\u0065l": "ROUTE"'],
    ids=["repeated", "escaped"],
)
async def test_second_model_field_cannot_choose_the_providers_model(route, fields):
    sent = f'{{{fields.replace("ROUTE", route.name)}, "messages": []}}'
    reply = await route.gateway.request("POST", CHAT, data=sent, headers=JSON)
    pairs = [pair for hit in route.a.hits for pair in json.loads(hit.raw, object_pairs_hook=list)]
    models = {value for name, value in pairs if name == "model"}
    assert (reply.status, models) in [(200, {route.a.model}), (400, set())]


async def test_compressed_answer_is_readable(route):
    packed = gzip.compress(json.dumps(wire.completion("unpacked")).encode())
    route.a.will(replies(200, packed, {"Content-Encoding": "gzip"}))
    assert await route.ask() == "unpacked"


async def test_blank_lines_may_come_before_a_plain_answer(route):
    route.a.will(replies(200, "\n\n" + json.dumps(wire.completion("at last"))))
    assert await route.ask() == "at last"


@pytest.mark.parametrize("stream", [False, True])
async def test_connections_to_a_provider_are_reused(route, stream):
    for _ in range(10):
        await route.ask(stream=stream)
    assert len({hit.peer for hit in route.a.hits}) <= 5


async def test_concurrent_calls_meet_no_hidden_cap(route):
    release = threading.Event()
    route.a.will(after(release, says("hi")))
    asking = asyncio.gather(*(route.post() for _ in range(130)))
    await eventually(lambda: len(route.a.hits) == 130)
    release.set()
    assert {reply.status for reply in await asking} == {200}


@pytest.mark.parametrize("encoding", [{}, {"encoding_format": "float"}], ids=["base64", "float"])
@pytest.mark.parametrize("behaviour", [fails(503), embeds([1.0], missing=1)], ids=["503", "short"])
@chain(SMALL, SMALL)
async def test_embeddings_move_between_targets_of_one_model(route, behaviour, encoding):
    route.a.will(behaviour)
    route.b.will(embeds([0.5, 2.0]))
    assert await embed(route, **encoding) == [[0.5, 2.0]] * 2


@pytest.mark.parametrize(("inputs", "count"), [("text", 1), ([5, 6, 7], 1), ([[5, 6, 7], [8]], 2), (["a"] * 3, 3)])
@chain(SMALL)
async def test_every_form_of_embedding_input_is_counted_right(route, inputs, count):
    route.a.will(embeds([1.0]))
    assert len(await embed(route, inputs)) == count


@chain(SMALL, ADA)
async def test_embeddings_never_mix_models_even_once_the_first_is_passed_by(route):
    route.a.will(fails(503))
    route.b.will(embeds([2.0]))
    for _ in range(5):
        assert (await refusal(embed(route))).status_code == 503
    assert not route.b.hits


@chain(spaced(SMALL, "ours"), ADA, spaced({"model": "my-deployment"}, "ours"))
async def test_declared_vector_space_joins_two_model_names(route):
    route.a.will(fails(503))
    route.c.will(embeds([3.0]))
    assert await embed(route) == [[3.0]] * 2
    assert route.calls == [1, 0, 1]


@pytest.mark.filterwarnings("ignore:deprecated")
@chain(OPENAI, CLAUDE, OPENAI)
async def test_completions_fail_over_past_a_target_that_has_none(route):
    route.a.will(fails(503), streams(wire.data(wire.legacy_completion("", None))))
    create = route.client.completions.create
    assert (await create(model=route.name, prompt="Once")).choices[0].text == "from c"
    stream = await create(model=route.name, prompt="Once", stream=True)
    assert "".join([piece.choices[0].text async for piece in stream]) == "from c"
    assert [hit.path for hit in route.c.hits] == ["/v1/completions"] * 2
    assert not route.b.hits


async def test_models_lists_the_routes(route, routes):
    listed = [model async for model in route.client.models.list()]
    assert {model.id for model in listed} == {each.name for each in routes.values()}
    assert all(type(model).model_validate(model.to_dict()) for model in listed)


async def test_healthz_needs_no_provider(route):
    assert (await route.gateway.request("GET", "/healthz")).status == 200
    assert route.calls == [0, 0]


BAD_BODIES = {
    "empty": b"",
    "cut": b'{"model": "ROUTE", "messages": [',
    "trailing": b'{"model": "ROUTE", "messages": []} x',
    "bad-inner-value": b'{"model": "ROUTE", "messages": [{"role": nope}]}',
    "array": b"[]",
    "null": b"null",
    "no-model": b'{"messages": []}',
    "model-not-text": b'{"model": ["ROUTE"], "messages": []}',
    "model-not-utf-8": b'{"model": "\xff", "messages": []}',
    "key-not-utf-8": b'{"model": "ROUTE", "\xff": []}',
    "broken-escape": b'{"model": "\\ud8", "messages": []}',
    "stream-not-boolean": b'{"model": "ROUTE", "messages": [], "stream": "yes"}',
    "deep": b'{"model": "ROUTE", "messages": ' + b"[" * 900_000 + b"]" * 900_000 + b"}",
}


@pytest.mark.parametrize("name", BAD_BODIES)
async def test_malformed_body_is_a_400_that_reaches_nobody(route, name):
    body = BAD_BODIES[name].replace(b"ROUTE", route.name.encode())
    reply = await route.gateway.request("POST", CHAT, data=body, headers=JSON)
    assert (await complaint(reply))[0] == 400
    assert route.calls == [0, 0]


@pytest.mark.parametrize("value", ["soon", "-1", "0", "nan"])
async def test_senseless_timeout_header_is_a_400(route, value):
    status, message = await complaint(await route.post({"x-gateway-timeout": value}))
    assert status == 400
    assert "x-gateway-timeout" in message


async def test_unknown_model_is_a_404_that_lists_the_routes(route):
    status, message = await complaint(await route.post(model="no-such-model"))
    assert status == 404
    assert "no-such-model" in message
    assert "route0" in message


async def test_with_a_file_a_client_cannot_name_its_own_chain(route):
    assert (await route.post(model=route.a.target)).status == 404
    assert route.calls == [0, 0]


@pytest.mark.parametrize(("method", "path", "status"), [("POST", "/v1/x", 404), ("GET", CHAT, 405)])
async def test_wrong_path_or_method_is_told_in_the_envelope(gateway, method, path, status):
    assert (await complaint(await gateway.request(method, path)))[0] == status


@pytest.mark.parametrize("how", ["sized", "chunked", "gzip"])
async def test_body_over_the_limit_is_a_413_that_names_the_setting(route, how):
    messages = [{"role": "user", "content": "x" * 3 * 2**20}]
    body = json.dumps({"model": route.name, "messages": messages}).encode()
    options = {"sized": {}, "chunked": {"chunked": True}, "gzip": {"compress": "gzip"}}[how]

    reply = await route.gateway.request("POST", CHAT, data=body, headers=JSON, **options)

    status, message = await complaint(reply)
    assert status == 413
    assert "max_body_mb" in message
    assert route.calls == [0, 0]


async def test_body_under_the_limit_is_served(route):
    assert await route.ask([{**HELLO[0], "content": "x" * 1_500_000}]) == "from a"


@pytest.mark.parametrize(
    ("start", "content_type"),
    [(b'{"choices": "', "application/json"), (b"data: ", "text/event-stream")],
    ids=["reply", "event"],
)
async def test_endless_reply_is_dropped_at_a_cap(route, start, content_type):
    route.a.will(streams(start, *[b"x" * 2**20] * 400, 600, content_type=content_type))
    assert await route.ask(stream=content_type == "text/event-stream") == "from b"
    assert route.a.hits[0].sent < 400 * 2**20


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
async def test_half_an_emoji_in_a_request_or_an_answer_loses_neither(route, stream):
    cut, mended = "\ude42 \\ud83d 🙂 \ud83d", "\ufffd \\ud83d 🙂 \ufffd"
    piece = f"data: {json.dumps({'choices': [{'index': 0, 'delta': {'content': cut}}]})}\n\n"
    route.a.will(streams(wire.OPENING, piece, wire.ENDING) if stream else replies(200, wire.completion(cut)))
    reply = await route.post(messages=[{"role": "user", "content": cut}], stream=stream)
    assert json.dumps(mended) in await reply.text()
    assert (route.calls, route.a.body["messages"][0]["content"]) == ([1, 0], mended)
