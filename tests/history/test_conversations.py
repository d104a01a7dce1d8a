"""A conversation that names its past by id goes on at any target, whole or not at all."""

import asyncio
import json
import secrets
import sqlite3

import pytest

from tests.formats.test_stored import TEAMS
from tests.rig import (
    CLAUDE,
    HELLO,
    OPENAI,
    RESPONSES,
    Call,
    Think,
    answers,
    chain,
    eventually,
    fails,
    refusal,
    replies,
    says,
    streams,
    wire,
)

STORES = RESPONSES | {"strict": False}
DOWN = fails(503)
WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object", "properties": {}}, "strict": False}
both_ways = pytest.mark.parametrize("stream", [False, True])


def stores(text, **fields):
    async def behaviour(request, hit):
        content = [{"type": "output_text", "text": text, "annotations": []}]
        message = {"type": "message", "id": f"msg_{secrets.token_hex(8)}", "role": "assistant", "content": content}
        response = {"id": f"resp_{secrets.token_hex(16)}", "status": "completed", "output": [message]} | fields
        if not hit.body.get("stream"):
            return await replies(200, response)(request, hit)
        events = [
            wire.event("response.created", response=response | {"output": []}),
            wire.event("response.output_text.delta", item_id=message["id"], delta=text),
            wire.event("response.completed", response=response),
        ]
        return await streams(*events)(request, hit)

    return behaviour


async def turn(client, said, after=None, *, model="chat", stream=False, **options):
    if after:
        options["previous_response_id"] = after.id
    response = await client.responses.create(model=model, input=said, stream=stream, **options)
    return [event async for event in response][-1].response if stream else response


def talk(route, said, after=None, **options):
    return turn(route.client, said, after, model=route.name, **options)


def by_reference(*responses):
    named = [{"type": "item_reference", "id": item.id} for response in responses for item in response.output]
    return [*HELLO, *named, {"role": "user", "content": "And then?"}]


def was_sent(provider, *texts):
    """Each of them once, and in this order."""
    sent = json.dumps(provider.body)
    assert [sent.count(text) for text in texts] == [1] * len(texts), sent
    return sorted(texts, key=sent.index) == list(texts)


def file_for(*providers, storing=(), **sections):
    entries = {one.name: one.config | {"responses": one in storing} for one in providers}
    return {"providers": entries, "routes": {"chat": [one.target for one in providers]}, **sections}


@chain(STORES, CLAUDE)
@both_ways
async def test_conversation_moves_to_the_backup_and_comes_home(route, stream):
    route.a.will(stores("A1"), stores("A2"), DOWN, stores("A4"))
    first = await talk(route, "Q1", instructions="Old rules", stream=stream)
    second = await talk(route, "Q2", first, stream=stream)
    assert (route.a.body["input"], route.a.body["previous_response_id"][:5]) == ("Q2", "resp_")
    third = await talk(route, "Q3", second, instructions="New rules", stream=stream)
    assert was_sent(route.b, "Q1", "A1", "Q2", "A2", "Q3")
    assert (third.previous_response_id, third.store) == (second.id, True)
    assert "Old rules" not in json.dumps(route.b.body)
    fourth = await talk(route, "Q4", third, stream=stream)
    assert was_sent(route.a, "Q1", "A1", "Q2", "A2", "Q3", "from b", "Q4")
    assert not route.a.body.keys() & {"previous_response_id", "instructions"}
    assert fourth.previous_response_id == third.id


@chain(STORES, CLAUDE)
@both_ways
async def test_references_move_and_come_home(route, stream):
    route.a.will(stores("A1"), DOWN, stores("A3"))
    first = await talk(route, HELLO, stream=stream)
    second = await talk(route, by_reference(first), stream=stream)
    assert was_sent(route.b, "A1", "And then?")
    await talk(route, by_reference(first, second), stream=stream)
    assert was_sent(route.a, "A1", "from b", "And then?")
    route.a.will(DOWN)
    await talk(route, "Q3", second)
    assert was_sent(route.b, "A1", "And then?", "from b", "Q3")


@chain(STORES, STORES)
async def test_references_to_two_providers_are_written_out(route):
    route.a.will(stores("A1"), DOWN, stores("A3")), route.b.will(stores("B2"))
    first, second = await talk(route, HELLO), await talk(route, HELLO)
    await talk(route, by_reference(first, second))
    assert was_sent(route.a, "A1", "B2")


@pytest.mark.parametrize(
    "_",
    [
        pytest.param(0, marks=chain(RESPONSES, CLAUDE)),
        pytest.param(1, marks=chain(CLAUDE, RESPONSES)),
        pytest.param(2, marks=chain(RESPONSES, RESPONSES)),
    ],
)
async def test_tool_loop_with_reasoning_moves(route, _):
    route.a.will(answers(Think("Hm"), Call("weather", {"city": "Oslo"})), DOWN)
    first = await talk(route, "Q1", tools=[WEATHER])
    result = {"type": "function_call_output", "call_id": first.output[-1].call_id, "output": "Sleet"}
    assert (await talk(route, [result], first, tools=[WEATHER])).output_text == "from b"
    assert was_sent(route.b, "Q1", "Oslo", "Sleet")
    assert not any(hit.refused for hit in route.b.hits)


@chain(STORES, CLAUDE)
@both_ways
async def test_provider_that_has_lost_the_past_is_sent_it(route, stream):
    lost = fails(400, "previous_response_not_found", "Previous response with id 'resp_1' not found.")
    route.a.will(stores("A1"), lost, stores("A2"))
    await talk(route, "Q2", await talk(route, "Q1"), stream=stream)
    assert was_sent(route.a, "Q1", "A1", "Q2")
    assert route.calls == [3, 0]


@chain(STORES)
async def test_server_that_says_it_stores_nothing_is_not_trusted_with_an_id(route):
    route.a.will(stores("A1", store=False))
    await talk(route, "Q2", await talk(route, "Q1"))
    assert was_sent(route.a, "Q1", "A1", "Q2")


@chain(STORES, CLAUDE)
@pytest.mark.parametrize("why", [{"store": False}, {"conversation": "conv_1"}, {"previous_response_id": "resp_out"}])
async def test_history_that_the_gateway_has_not_seen_whole_does_not_move(route, why):
    route.a.will(stores("A1"), DOWN)
    error = await refusal(talk(route, "Q2", await talk(route, "Q1", **why)))
    assert f"stored only at provider '{route.a.name}'" in error.body["message"]
    assert (error.status_code, route.calls) == (503, [2, 0])


@chain(STORES, CLAUDE)
async def test_id_that_a_server_issues_twice_names_neither_conversation(route):
    route.a.will(stores("A1", id="resp_1"), stores("A2", id="resp_1"), DOWN)
    first, _ = await talk(route, "Mine"), await talk(route, "Yours")
    await asyncio.sleep(0.3)
    assert (await refusal(talk(route, "Q2", first))).status_code == 503
    assert not route.b.hits


@chain(STORES, CLAUDE)
async def test_background_response_moves_once_it_has_been_fetched(route):
    job = {"id": "resp_job", "background": True}
    route.a.will(stores("", **job, status="queued", output=[]), DOWN, stores("A1", **job), DOWN)
    first = await talk(route, "Q1", background=True)
    assert (await refusal(talk(route, "Q2", first))).status_code == 503
    await route.client.responses.retrieve(first.id)
    await asyncio.sleep(0.3)
    await talk(route, "Q2", first)
    assert was_sent(route.b, "Q1", "A1", "Q2")


@chain(OPENAI)
async def test_own_copy_is_fetched_listed_and_deleted(route):
    responses = route.client.responses
    first = await talk(route, "Q1")
    second = await talk(route, "Q2", first)
    assert await responses.retrieve(second.id) == second
    listed = [item.content[0].text async for item in responses.input_items.list(second.id, limit=2)]
    assert listed == ["Q2", "from a", "Q1"]
    await responses.delete(first.id)
    assert (await refusal(responses.retrieve(first.id))).status_code == 404
    for call in (talk(route, "Q3", second), talk(route, by_reference(first))):
        assert (await refusal(call)).code == "previous_response_not_found"
    assert route.calls == [2]


@chain(STORES, CLAUDE)
async def test_copy_answers_for_a_provider_that_is_down_until_it_is_deleted(route):
    route.a.will(stores("A1"), DOWN, replies(200, {"deleted": True}), DOWN)
    first = await talk(route, "Q1")
    assert (await route.client.responses.retrieve(first.id)).output_text == "A1"
    await route.client.responses.delete(first.id)
    for call in (route.client.responses.retrieve(first.id), talk(route, "Q2", first), talk(route, by_reference(first))):
        assert (await refusal(call)).status_code == 503
    assert not route.b.hits


@pytest.mark.parametrize(
    "_", [pytest.param(0, marks=chain(CLAUDE, STORES)), pytest.param(1, marks=chain(OPENAI, CLAUDE))]
)
async def test_any_target_compacts_and_any_other_reads_the_result(route, _):
    route.a.will(says("A1"), says("The gist"), DOWN)
    first = await talk(route, "Q1")
    compacted = await route.client.responses.compact(model=route.name, previous_response_id=first.id)
    assert was_sent(route.a, "Q1", "A1", "Write a summary")
    assert (compacted.object, [item.type for item in compacted.output]) == (
        "response.compaction",
        ["message", "compaction"],
    )
    await talk(route, [*compacted.to_dict(warnings=False)["output"], {"role": "user", "content": "Q2"}])
    assert was_sent(route.b, "Q1", "The gist", "Q2")


@chain(STORES)
@pytest.mark.parametrize("status", [404, 405, 501])
async def test_responses_server_with_no_compact_writes_a_summary(route, status):
    route.a.will(stores("A1"), replies(status, {"detail": "Not Found"}), says("The gist"))
    compacted = await route.client.responses.compact(
        model=route.name, previous_response_id=(await talk(route, "Q1")).id
    )
    assert was_sent(route.a, "Q1", "A1", "Write a summary")
    assert compacted.output[-1].type == "compaction"


@chain(OPENAI, CLAUDE)
async def test_summary_that_is_cut_short_is_no_answer(route):
    route.a.will(says("The gi", finish="length"))
    await route.client.responses.compact(model=route.name, input=HELLO)
    assert route.calls == [1, 1]


@both_ways
async def test_id_from_a_server_that_stores_nothing_is_not_sent_to_it_after_a_restart(launch, a, tmp_path, stream):
    config = file_for(a, storing=[a], server={"state_dir": str(tmp_path)})
    a.will(stores("A1", store=False))
    before = launch(config)
    async with before.client() as client:
        first = await turn(client, "Q1", stream=stream)
        await client.responses.retrieve(first.id)  # which waits until the copy is written
    before.close()
    async with launch(config).client() as client:
        await turn(client, "Q2", first)
    assert was_sent(a, "Q1", "A1", "Q2")


async def test_copy_is_its_clients_own_outlives_a_restart_and_shows_no_prompt(launch, a, tmp_path):
    config = file_for(a, clients=TEAMS, server={"state_dir": str(tmp_path)})
    before = launch(config)
    async with before.client(api_key="key-of-search") as owner:
        first = await turn(owner, "A private matter")
        await owner.responses.retrieve(first.id)
    before.close()
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("history*"))
    assert not any(secret.encode() in stored for secret in ("private", "from a", first.id, first.output[0].id))
    gateway = launch(config)
    async with gateway.client(api_key="key-of-search") as owner, gateway.client(api_key="key-of-billing") as other:
        calls = turn(other, "Q2", first), turn(other, by_reference(first)), other.responses.delete(first.id)
        assert [error.status_code for error in await asyncio.gather(*map(refusal, calls))] == [400, 400, 404]
        await turn(owner, "Q2", first)
    assert was_sent(a, "A private matter", "from a", "Q2")


async def go_on_at_once(clients, provider, turns):
    """Each turn has a new connection, so that any worker may get it."""
    last = None
    for number in range(turns):
        client = clients[number % len(clients)]
        last = await turn(client, f"<{number}>", last, stream=number % 3 == 0, extra_headers={"connection": "close"})
    assert was_sent(provider, *(f"<{number}>" for number in range(turns)))


async def test_next_turn_finds_the_last_on_any_worker(launch, a):
    async with launch(file_for(a, server={"workers": 2})).client() as client:
        await go_on_at_once([client], a, 30)


async def test_turn_whose_copy_has_expired_is_left_to_its_provider(launch, a, b):
    a.strict = False
    a.will(stores("A1"), DOWN, stores("A3"), DOWN)
    gateway = launch(file_for(a, b, storing=[a]))
    async with gateway.client() as client:
        first = await turn(client, "Q1")
        second = await turn(client, "Q2", first)
        await client.responses.retrieve(second.id)
        await asyncio.sleep(0.1)
        with sqlite3.connect(next(gateway.config_file.parent.rglob("history.sqlite3"))) as store:
            store.execute("UPDATE uses SET used = 1 WHERE name IN (SELECT parent FROM records)")
        store.close()
        await turn(client, "Q3", second)
        assert was_sent(a, "Q2", "from b", "Q3")
        assert first.id.endswith(a.body["previous_response_id"])
        assert (await refusal(turn(client, "Q3", second))).status_code == 503
    assert len(b.hits) == 1


async def test_broken_store_is_reported_and_leaves_the_providers_own_path(launch, a, b, tmp_path):
    (tmp_path / "history.sqlite3").write_text("not a database" * 100)
    a.strict = False
    a.will(stores("A1"), stores("A2"), DOWN)
    gateway = launch(file_for(a, b, storing=[a], server={"state_dir": str(tmp_path)}))
    async with gateway.client() as client:
        second = await turn(client, "Q2", await turn(client, "Q1"))
        assert (await refusal(turn(client, "Q3", second))).status_code == 503
        assert not b.hits
        at_backup = await turn(client, "Q1")
        assert "store cannot be reached" in (await refusal(turn(client, "Q2", at_backup))).body["message"]
        await eventually(lambda: gateway.logs(event="DurableStoreChanged", up=False))
        (tmp_path / "history.sqlite3").unlink()
        await eventually(lambda: gateway.logs(event="DurableStoreChanged", up=True))
        await turn(client, "Q3", second)
    assert was_sent(b, "Q1", "A1", "Q2", "A2", "Q3")


async def test_nothing_is_kept_with_a_ttl_of_zero(launch, a, tmp_path):
    async with launch(file_for(a, server={"history_ttl": 0, "state_dir": str(tmp_path)})).client() as client:
        first = await turn(client, "Q1")
        assert (first.store, (await refusal(turn(client, "Q2", first))).status_code) == (False, 400)
    assert not list(tmp_path.glob("history*"))


async def test_past_is_no_larger_than_a_body_may_be(launch, a):
    a.will(says("word " * 2000))
    async with launch(file_for(a, server={"max_body_mb": 1})).client() as client:
        assert (await refusal(turn(client, by_reference(*[await turn(client, "Q1")] * 200)))).status_code == 413
        many = [{"id": f"msg_gw0{number}"} for number in range(20_001)]
        assert (await refusal(turn(client, many))).code == "request_too_complex"
