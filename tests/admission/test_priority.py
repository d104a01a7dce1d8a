"""Low-priority requests give way to normal ones, as clients see it."""

import asyncio

from tests.rig import HELLO, OPENAI, after, chain, eventually, fails, limited, says

LOW = {"x-gateway-priority": " Low"}
KEYS = {"batch": "batch-key-0123456789abcdef", "chat": "chat-key-0123456789abcdef"}


@chain(OPENAI, OPENAI | {"settings": {"max_concurrency": 3}}, max_retry_after=0.1)
async def test_chats_are_answered_while_an_eager_batch_fills_the_backup(route):
    route.a.will(fails(503))
    route.b.will(after(0.25, says("from b")))
    batch, is_done = [], False

    async def work():
        while not is_done:
            batch.append(await route.post(LOW))

    workers = asyncio.gather(*(work() for _ in range(9)))
    await eventually(lambda: len(route.b.hits) >= 3)
    chats = [(await route.post()).status for _ in range(4)]
    is_done = True
    await workers
    assert chats == [200] * 4
    assert {reply.status for reply in batch} == {200, 429}
    assert all(int(reply.headers["retry-after"]) >= 1 for reply in batch if reply.status == 429)
    assert sum(reply.status == 200 for reply in batch) > 3


@chain(OPENAI)
async def test_the_delay_that_a_low_request_drew_binds_only_low_ones(route):
    route.a.will(limited(300), says("from a"))
    for _ in range(2):
        refused = await route.post(LOW)
        assert refused.status == 429 and int(refused.headers["retry-after"]) > 290
    assert (await route.ask(), route.calls) == ("from a", [2])


async def test_an_unknown_priority_is_refused(route):
    reply = await route.post({"x-gateway-priority": "high"})
    assert reply.status == 400 and "'low' or 'normal'" in (await reply.json())["error"]["message"]
    assert route.calls == [0, 0]


async def test_a_low_client_cannot_raise_itself_and_gives_way_at_max_requests(launch, a):
    a.will(after(0.6, says("slowly")), says("quickly"))
    gateway = launch(
        {
            "server": {"max_requests": 1},
            "providers": {"a": a.config},
            "routes": {"chat": {"targets": [{"provider": "a", "model": a.model}]}},
            "clients": {"batch": {"key": KEYS["batch"], "priority": "low"}, "chat": KEYS["chat"]},
        }
    )

    async def status(client):
        headers = {"authorization": f"Bearer {KEYS[client]}", "x-gateway-priority": "normal"}
        body = {"model": "chat", "messages": HELLO}
        return (await gateway.request("POST", "/v1/chat/completions", json=body, headers=headers)).status

    first = asyncio.create_task(status("batch"))
    await eventually(lambda: a.hits)
    assert await asyncio.gather(status("batch"), status("chat"), first) == [429, 200, 200]
