"""A conversation keeps its target, and a request is not run twice at once."""

import asyncio
import threading

import pytest

from gateway.state.ttl_table import SharedTables
from tests.rig import HELLO, OPENAI, after, chain, eventually, fails, refusal, says, streams, text_of, wire

SESSION = {"extra_headers": {"x-gateway-session": "one"}}
ONCE = {"extra_headers": {"Idempotency-Key": "order-1"}}


async def ask(client, **options):
    reply = await client.chat.completions.create(model="chat", messages=HELLO, **options)
    return reply.choices[0].message.content


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("session", [SESSION, {"prompt_cache_key": "one"}], ids=["header", "prompt_cache_key"])
async def test_session_stays_on_its_backup_while_others_return(route, session, stream):
    route.a.will(fails(503), says("from a"))
    assert [await route.ask(stream=stream, **session) for _ in range(2)] == ["from b", "from b"]
    assert [await route.ask(), await route.ask(prompt_cache_key="two")] == ["from a", "from a"]


async def test_session_leaves_a_target_that_fails(route):
    route.a.will(fails(503), says("from a"))
    route.b.will(says("from b"), fails(503), says("from b"))
    assert [await route.ask(**SESSION) for _ in range(3)] == ["from b", "from a", "from a"]


@chain(OPENAI, OPENAI, session_ttl=0.3)
async def test_even_a_busy_session_returns_to_the_first_choice(route):
    route.a.will(fails(503), says("from a"))

    async def returned():
        return await route.ask(**SESSION) == "from a"

    assert not await returned()
    await eventually(returned)


@chain(OPENAI, OPENAI, session_ttl=0)
async def test_sessions_can_be_turned_off(route):
    route.a.will(fails(503), says("from a"))
    assert [await route.ask(**SESSION) for _ in range(2)] == ["from b", "from a"]


@chain(*[{"target": {"priority": 1}, "settings": {"api_key": ["first-key", "second-key"]}}] * 2)
async def test_session_keeps_one_target_and_key_where_traffic_is_shared(route):
    for _ in range(10):
        await route.ask(**SESSION)
    assert sorted(route.calls) == [0, 10]
    assert len({hit.headers["authorization"] for hit in route.a.hits + route.b.hits}) == 1


async def test_reordering_wins_over_a_session_and_other_edits_do_not(launch, upstream):
    a, b, c = (upstream.provider(name).will(says(f"from {name}")) for name in "abc")
    a.will(fails(503), says("from a"))
    providers = {one.name: one.config for one in (a, b, c)}
    gateway = launch({"providers": providers, "routes": {"chat": ["a/m", "b/m", "c/m"]}})

    async def reload(*targets):
        before = len(gateway.logs(event="ConfigReloaded"))
        gateway.write_config({"providers": providers, "routes": {"chat": {"timeout": 9, "targets": list(targets)}}})
        await eventually(lambda: len(gateway.logs(event="ConfigReloaded")) > before)

    async with gateway.client() as client:
        assert await ask(client, **SESSION) == "from b"
        await reload("a/m", "b/m", "c/m")
        assert await ask(client, **SESSION) == "from b"
        await reload("c/m", "a/m", "b/m")
        assert await ask(client, **SESSION) == "from c"


def test_session_table_forgets_its_oldest_past_ten_thousand():
    table = SharedTables().sessions
    for number in range(10_001):
        table.post(str(number), "seat", 300, now=0)
    assert (len(table.entries), table.get("0", 0), table.get("1", 0).value) == (10_000, None, "seat")


@pytest.mark.parametrize("ending", [says("done"), fails(400, "invalid_value")], ids=["answer", "error"])
async def test_twin_of_a_running_request_gets_a_409_and_reaches_no_provider(route, ending):
    route.a.will(after(release := threading.Event(), ending), says("again"))
    first = asyncio.create_task(route.ask(**ONCE))
    await eventually(lambda: route.a.hits)
    for _ in range(2):
        error = await refusal(route.ask(**ONCE))
        assert (error.status_code, error.code, route.calls) == (409, "idempotency_key_in_use", [1, 0])
    assert await route.ask(extra_headers={"Idempotency-Key": "order-2"}) == "again"
    release.set()
    await asyncio.gather(first, return_exceptions=True)
    assert await route.ask(**ONCE) == "again"


async def test_key_is_held_while_a_stream_flows_and_freed_when_its_client_leaves(route):
    route.a.will(streams(wire.text("Hel"), threading.Event()), says("again"))
    stream = await route.chat(stream=True, **ONCE)
    assert text_of([await anext(stream)]) == "Hel"
    assert (await refusal(route.ask(**ONCE))).status_code == 409
    await stream.close()
    await eventually(lambda: route.a.hits[0].ended)
    assert await route.ask(**ONCE) == "again"


async def test_clients_share_neither_sessions_nor_idempotency_keys(launch, upstream):
    a = upstream.provider("a").will(fails(503), says("from a"))
    b = upstream.provider("b").will(says("from b"), after(release := threading.Event(), says("from b")))
    config = {"providers": {"a": a.config, "b": b.config}, "routes": {"chat": [a.target, b.target]}}
    gateway = launch(config | {"clients": {"one": "key-of-one", "two": "key-of-two"}})
    same = {"prompt_cache_key": "shared", **ONCE}
    async with gateway.client(api_key="key-of-one") as one, gateway.client(api_key="key-of-two") as two:
        await ask(one, **same)
        running = asyncio.create_task(ask(one, **same))
        await eventually(lambda: len(b.hits) == 2)
        assert await ask(two, **same) == "from a"
        release.set()
        assert await running == "from b"
