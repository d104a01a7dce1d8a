"""Two clients, or two users of one client, never meet in a table that outlives their requests."""

import asyncio
import threading

import pytest

from tests.rig import CLAUDE, HELLO, OPENAI, Call, Think, after, answers, chain, eventually, fails, refusal, says

CONFIG = {
    "clients": {
        "search": {"key": "key-of-search"},
        "billing": {"key": "key-of-billing"},
        **{name: {"key": f"key-of-{name}", "requests_per_minute": 1} for name in ("slow", "slower")},
    }
}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object", "properties": {}}}}]
RANDOM_ID = "toolu_01A09q90qw90lq917835lq9"


async def ask(route, client, messages=HELLO, **options):
    completions = route.client.with_options(api_key=f"key-of-{client}").chat.completions
    return await completions.create(model=route.name, messages=messages, **options)


async def first_turn(route, client, thought, call_id, stream=False):
    """Return the id that the client is given for the call."""
    route.a.will(answers(*([Think(thought)] if thought else []), Call("weather", {"city": "Oslo", "day": 1}, call_id)))
    reply = await ask(route, client, tools=TOOLS, reasoning_effort="low", stream=stream)
    if not stream:
        return reply.choices[0].message.tool_calls[0].id
    calls = [call async for chunk in reply for choice in chunk.choices for call in choice.delta.tool_calls or ()]
    return calls[0].id


async def next_prompt(route, client, call_id, before=HELLO, name="weather", arguments='{"day":1, "city":"Oslo"}'):
    """What the provider is sent when the client has kept only the call."""
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}
    turn = [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call_id, "content": "Rain"}]
    route.a.will(answers("Done"))
    await ask(route, client, before + turn, tools=TOOLS, reasoning_effort="low")
    return route.a.hits[-1].raw.decode()


@chain(CLAUDE)
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("recurring", ["functions.weather:0", "call_0", "call_00000000000000000001"])
async def test_users_with_one_key_prompt_and_call_id_each_get_their_own_reasoning(route, recurring, stream):
    thoughts = ("Of Ann", "Of Bob", "")
    ids = [await first_turn(route, "search", thought, recurring, stream) for thought in thoughts]
    for own, call_id in zip(thoughts, ids, strict=True):
        prompt = await next_prompt(route, "search", call_id)
        assert [thought for thought in thoughts[:2] if thought in prompt] == ([own] if own else [])


@chain(CLAUDE)
async def test_knowing_a_calls_id_brings_its_reasoning_into_no_other_conversation(route):
    assert await first_turn(route, "search", "Private", RANDOM_ID) == RANDOM_ID
    assert "Private" not in await next_prompt(route, "billing", RANDOM_ID)
    for change in (
        {"before": [{"role": "user", "content": "Another matter"}]},
        {"before": [{"role": "system", "content": "You serve Bob"}, *HELLO]},
        {"name": "clock"},
        {"arguments": '{"city": "Rome", "day": 1}'},
    ):
        assert "Private" not in await next_prompt(route, "search", RANDOM_ID, **change)
    await first_turn(route, "billing", "Planted", RANDOM_ID)
    prompt = await next_prompt(route, "search", RANDOM_ID)
    assert "Private" in prompt
    assert "Planted" not in prompt


@chain(CLAUDE)
async def test_nothing_is_put_back_when_an_id_that_looks_random_recurs(route):
    for thought in ("Thought of Ann", "Thought of Bob"):
        await first_turn(route, "search", thought, RANDOM_ID)
    assert "Thought of" not in await next_prompt(route, "search", RANDOM_ID)


@chain(CLAUDE, CLAUDE)
async def test_client_cannot_change_the_issuer_of_anothers_reasoning(route):
    signed = {"type": "thinking", "thinking": "Hmm", "signature": "one-signature"}
    route.a.will(says(signed, "One"), fails(503), says("Three"))
    route.b.will(says(signed, "Two"))
    history = [*HELLO, {"role": "assistant", "content": [signed, {"type": "text", "text": "One"}]}, *HELLO]
    thinking = {"type": "enabled", "budget_tokens": 1024}
    for client, messages in ("search", HELLO), ("billing", HELLO), ("search", history):
        async with route.gateway.anthropic(api_key=f"key-of-{client}") as sdk:
            await sdk.messages.create(model=route.name, max_tokens=2000, messages=messages, thinking=thinking)
    assert route.calls == [3, 1]
    assert b"one-signature" in route.a.hits[-1].raw


async def test_session_name_is_a_clients_own(route):
    route.a.will(fails(503), says("from a"))
    session = {"extra_headers": {"x-gateway-session": "shared"}}
    replies = [await ask(route, client, **session) for client in ("search", "billing", "search")]
    assert [reply.choices[0].message.content for reply in replies] == ["from b", "from a", "from b"]


@chain(OPENAI)
async def test_idempotency_key_is_a_clients_own(route):
    release, key = threading.Event(), {"extra_headers": {"idempotency-key": "shared"}}
    route.a.will(after(release, says("held")), says("free"))
    held = asyncio.create_task(ask(route, "search", **key))
    await eventually(lambda: route.a.hits)
    assert (await ask(route, "billing", **key)).choices[0].message.content == "free"
    assert (await refusal(ask(route, "search", **key))).status_code == 409
    release.set()
    await held


async def test_client_cannot_spend_anothers_rate_by_taking_its_name(route):
    await ask(route, "slow", extra_headers={"x-gateway-agent": "slower"})
    await ask(route, "slower")
    assert (await refusal(ask(route, "slow"))).status_code == 429


async def test_remembered_route_and_its_namesake_stay_closed_to_a_limited_client(launch, a, b):
    config = {"providers": {"a": a.config, "b": b.config}, "routes": {"chat": [a.target], "Chat": [b.target]}}
    clients = {"free": "key-of-free", "limited": {"key": "key-of-limited", "routes": ["chat"]}}
    gateway = launch(config | {"clients": clients, "allow_chains": True})
    async with gateway.client(api_key="key-of-free") as free, gateway.client(api_key="key-of-limited") as limited:
        for model in ("Chat", b.target):
            await free.chat.completions.create(model=model, messages=HELLO)
            assert (await refusal(limited.chat.completions.create(model=model, messages=HELLO))).status_code == 403
        await limited.chat.completions.create(model="CHAT", messages=HELLO)
    assert (len(a.hits), len(b.hits)) == (1, 2)


@chain(OPENAI)
async def test_error_that_quotes_one_clients_prompt_is_not_shown_to_the_next(route):
    route.a.will(fails(429, "rate_limit_exceeded", "Too fast for: a private matter", {"Retry-After": "60"}))
    await refusal(ask(route, "search"))
    assert "private" not in (await refusal(ask(route, "billing"))).response.text
