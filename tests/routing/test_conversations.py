"""A conversation stays with the peer and key that hold its prompt cache, with no header of ours."""

import json
from collections import Counter

import pytest

from gateway.routing.conversations import conversation_id
from providers.formats.registry import all_endpoints
from tests.rig import HELLO, OPENAI, chain, fails, says

RULES = "Rules. " * 900
SYSTEM = {"role": "system", "content": RULES}
ANSWER = {"role": "assistant", "content": "Done."}
MARK = {"cache_control": {"type": "ephemeral"}}
IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
PEER = OPENAI | {"target": {"priority": 1}}
KEYS = OPENAI | {"settings": {"api_key": ["first-key", "second-key", "third-key"]}}


def user(content):
    return {"role": "user", "content": content}


def identify(path="chat/completions", headers=None, client="", **body):
    endpoint = all_endpoints()[f"/v1/{path}"]
    request = endpoint.read(json.dumps({"model": "m", **body}).encode(), headers or {}, lambda: 0)
    return conversation_id(client, endpoint, request)


def test_moving_cache_marks_and_later_turns_leave_a_conversation_the_same():
    marked = [{"type": "text", "text": RULES, **MARK}]
    task = {"type": "text", "text": "Task"}
    assert identify("messages", system=RULES, messages=[user("Task")]) == identify(
        "messages", system=marked, messages=[user([task | MARK]), ANSWER, *HELLO]
    )
    assert identify("messages", system=RULES, messages=[user([task, IMAGE | MARK])]) == identify(
        "messages", system=RULES, messages=[user([task, dict(reversed(IMAGE.items()))]), ANSWER, user([task | MARK])]
    )
    call = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
    first = identify("responses", instructions=RULES, input="Task")
    assert first
    assert first == identify("responses", instructions=RULES, input=[user([task | {"type": "input_text"}]), call])


@pytest.mark.parametrize("shared", [[], [user("The project's notes")], [ANSWER]], ids=["none", "context", "greeting"])
def test_conversations_that_share_only_their_start_differ(shared):
    assert identify(messages=[SYSTEM, *shared, user("One")]) != identify(messages=[SYSTEM, *shared, user("Two")])


def test_each_client_has_its_own_conversations():
    assert identify(client="one", messages=[SYSTEM, *HELLO]) != identify(client="two", messages=[SYSTEM, *HELLO])


@pytest.mark.parametrize(
    "named",
    [
        lambda name: {"headers": {"x-claude-code-session-id": name}},
        lambda name: {"headers": {"session-id": name}},
        lambda name: {"prompt_cache_key": name},
        lambda name: {"metadata": {"user_id": json.dumps({"device_id": "d", "session_id": name})}},
        lambda name: {"metadata": {"user_id": f"user_1_account__session_{name}"}},
    ],
)
def test_an_apps_own_session_id_outlasts_a_rewritten_history(named):
    first = identify("messages", messages=HELLO, **named("one"))
    assert first == identify("messages", system=RULES, messages=[user("A summary")], **named("one"))
    assert first != identify("messages", messages=HELLO, **named("two"))


def test_a_request_with_no_cache_to_keep_or_of_the_wrong_shape_is_in_no_conversation():
    assert identify(messages=HELLO, metadata={"user_id": "a-person"}) is None
    assert identify("embeddings", input=RULES) is None
    for history in (None, 7, {"role": "user"}, [RULES], [{"role": 7}]):
        assert identify("messages", system=RULES, messages=history) is None


@chain(KEYS)
async def test_each_conversation_keeps_one_key_and_all_keys_are_used(route):
    homes = set()
    for number in range(40):
        history = [SYSTEM, user(f"Case {number}")]
        await route.ask(messages=history)
        await route.ask(messages=[*history, ANSWER, *HELLO])
        [key] = {hit.headers["authorization"] for hit in route.a.hits[-2:]}
        homes.add(key)
    assert len(homes) == 3


@chain(PEER, PEER, session_ttl=0)
async def test_without_sessions_one_conversation_is_spread(route):
    assert {await route.ask(messages=[SYSTEM, *HELLO]) for _ in range(30)} == {"from a", "from b"}


async def test_replicas_agree_weights_hold_and_only_a_failed_peers_conversations_move(launch, upstream):
    peers = [upstream.provider(name).will(says(name)) for name in "abc"]
    weights = {"a": 1, "b": 1, "c": 4}
    config = {
        "providers": {peer.name: peer.config for peer in peers},
        "routes": {"chat": [{"provider": name, "priority": 1, "weight": weights[name]} for name in weights]},
    }

    async def homes(gateway):
        async with gateway.client() as client:
            replies = [
                await client.chat.completions.create(model="chat", messages=[SYSTEM, user(f"Case {number}")])
                for number in range(90)
            ]
        return [reply.choices[0].message.content for reply in replies]

    one, two = launch(config), launch(config)
    before = await homes(one)
    assert 48 <= Counter(before)["c"] <= 72
    peers[2].will(fails(503))
    after = await homes(two)
    assert after == await homes(one)
    assert all(old in (new, "c") for old, new in zip(before, after, strict=True))
    assert {new for old, new in zip(before, after, strict=True) if old == "c"} == {"a", "b"}


@chain(PEER, PEER)
async def test_conversation_that_only_the_gateway_stores_keeps_its_peer(route):
    for number in range(8):
        reply = await route.client.responses.create(model=route.name, input=[SYSTEM, user(f"Case {number}")])
        home = reply.output_text
        for _ in range(3):
            reply = await route.client.responses.create(model=route.name, input="More", previous_response_id=reply.id)
            assert reply.output_text == home
