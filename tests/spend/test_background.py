"""A background response is charged once, whatever becomes of it."""

import asyncio
import json
import secrets
import time

import pytest
from aiohttp import web

from gateway.proxy.background import records
from gateway.state.sqlite import SqliteDurableStore
from tests.rig import eventually, streams
from tests.rig.budgets import gauge, priced_file, spend_rows
from tests.rig.process import CLIENT_KEY

USAGE = {"input_tokens": 11, "output_tokens": 5000}
REPORT = {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "Done"}]}


class Researcher:
    """A provider whose responses all have one status, which the test sets."""

    def __init__(self, status):
        self.status = status

    async def __call__(self, request, hit):
        if hit.path.endswith("/responses"):
            queued = self.response(f"resp_{secrets.token_hex(8)}", "queued")
            if hit.stream:
                return await streams(event("response.created", queued), *self.rest(queued["id"]))(request, hit)
            return web.json_response(queued)
        own_id = hit.path.removesuffix("/cancel").rpartition("/")[2]
        if self.status == "lost":
            return web.json_response({"error": {"message": "Not found"}}, status=404)
        if hit.method == "DELETE":
            self.status = "lost"
            return web.json_response({"id": own_id, "deleted": True})
        if hit.path.endswith("/cancel"):
            self.status = "cancelled"
        if "stream=true" in hit.query:
            return await streams(*self.rest(own_id))(request, hit)
        return web.json_response(self.response(own_id, self.status))

    def rest(self, own_id):
        delta = {"type": "response.output_text.delta", "delta": "Done"}
        is_done = self.status == "completed"
        return [
            f"event: {delta['type']}\ndata: {json.dumps(delta)}\n\n",
            event("response.completed", self.response(own_id, "completed")) if is_done else 30,
        ]

    def response(self, own_id, status):
        return {
            "id": own_id,
            "object": "response",
            "status": status,
            "background": True,
            "output": [REPORT] if status == "completed" else [],
            "usage": USAGE if status in ("completed", "failed") else None,
            "error": {"code": "server_error", "message": "It broke"} if status == "failed" else None,
        }


def event(kind, response):
    return f"event: {kind}\ndata: {json.dumps({'type': kind, 'response': response})}\n\n"


@pytest.fixture
def provider(upstream):
    return upstream.provider("a", strict=False).will(Researcher("in_progress"))


@pytest.fixture
def work(provider):
    return provider.script[0]


@pytest.fixture
def config(provider, tmp_path):
    config = priced_file(provider, client=100, server={"state_dir": str(tmp_path)})
    config["providers"]["a"]["responses"] = True
    return config


async def call(gateway, method, path="", key=CLIENT_KEY, **options):
    return await gateway.request(method, f"/v1/responses{path}", headers={"x-api-key": key}, **options)


async def begin(gateway, **options):
    return await call(gateway, "POST", json={"model": "chat", "input": "Research", "background": True}, **options)


async def begun(gateway):
    return (await (await begin(gateway)).json())["id"]


async def charges(gateway):
    """The calls, how many were estimated, and their output tokens."""
    async with asyncio.timeout(10):
        while not await gauge(gateway, "budget_used"):
            await asyncio.sleep(0.05)
    await asyncio.sleep(0.5)  # for a second charge to show, and for both to be saved
    [row] = spend_rows(gateway)
    return int(row["calls"]), int(row["estimated_calls"]), int(row["output_tokens"])


@pytest.mark.parametrize("status", ["completed", "failed"])
async def test_one_that_nobody_fetches(launch, config, work, status):
    work.status = status
    gateway = launch(config)
    await begin(gateway)
    assert await charges(gateway) == (1, 0, 5000)


async def test_one_that_is_fetched_at_two_gateways_at_once(launch, config, work):
    first = launch(config)
    response_id = await begun(first)
    second = launch(config)
    await call(second, "GET", f"/{response_id}")
    work.status = "completed"
    replies = await asyncio.gather(*(call(one, "GET", f"/{response_id}") for one in (first, second) * 5))
    assert {reply.status for reply in replies} == {200}
    assert await charges(first) == (1, 0, 5000)


async def test_one_that_outlives_its_gateway(launch, config, work):
    killed = launch(config)
    await begin(killed)
    killed.close()
    work.status = "completed"
    assert await charges(launch(config)) == (1, 0, 5000)


@pytest.mark.parametrize("is_left", [False, True])
async def test_one_that_is_streamed_and_resumed(launch, config, work, is_left):
    work.status = "in_progress" if is_left else "completed"
    gateway = launch(config)
    async with gateway.client() as client:
        async with await client.responses.create(model="chat", input="Research", background=True, stream=True) as flow:
            response_id = (await anext(flow)).response.id
        work.status = "completed"
        resumed = await client.responses.retrieve(response_id, stream=True)
        assert [one.type async for one in resumed][-1] == "response.completed"
    assert await charges(gateway) == (1, 0, 5000)


async def test_one_that_is_deleted_unread(launch, config, work):
    gateway = launch(config)
    response_id = await begun(gateway)
    work.status = "completed"
    assert (await call(gateway, "DELETE", f"/{response_id}")).status == 200
    assert await charges(gateway) == (1, 0, 5000)


@pytest.mark.parametrize(("method", "action"), [("DELETE", ""), ("POST", "/cancel")])
async def test_one_that_is_ended_with_no_usage_is_estimated(launch, config, method, action):
    gateway = launch(config)
    assert (await call(gateway, method, f"/{await begun(gateway)}{action}")).status == 200
    assert (await charges(gateway))[:2] == (1, 1)


async def test_one_that_its_provider_loses_is_estimated_by_its_time(launch, config, work):
    work.status = "lost"
    gateway = launch(config)
    await begin(gateway)
    calls, estimated, output = await charges(gateway)
    assert (calls, estimated) == (1, 1) and 100 < output < 500


async def test_one_is_charged_though_the_store_fails(launch, config, work, tmp_path):
    (tmp_path / "state.sqlite3").mkdir()
    work.status = "completed"
    gateway = launch(config)
    await begin(gateway)
    assert await charges(gateway) == (1, 0, 5000)


async def test_a_client_with_a_budget_can_have_only_ten_running(launch, config, work, provider):
    gateway = launch(config)
    replies = await asyncio.gather(*(begin(gateway) for _ in range(10)))
    assert {reply.status for reply in replies} == {200}
    refused = await begin(gateway)
    assert (refused.status, (await refused.json())["error"]["code"]) == (429, "too_many_background_responses")
    assert {(await begin(gateway, key=f"other-{CLIENT_KEY}")).status for _ in range(11)} == {200}

    work.status = "completed"
    await eventually(lambda: provider.hits[-1].method == "GET")
    assert (await begin(gateway)).status == 200


async def test_one_that_has_spent_the_budget_stops_the_next(launch, config, work):
    config["clients"]["team"]["budget"]["amount"] = 1
    work.status = "completed"
    gateway = launch(config)
    assert (await begin(gateway)).status == 200
    assert (await (await begin(gateway)).json())["error"]["code"] == "insufficient_quota"


async def claims_are_exclusive_and_expire(store):
    kept, now = records.Records(store), time.time()
    assert [await kept.claim("new", who, now) for who in ("one", "two", "one")] == [True, False, True]
    await kept.claim("old", "one", now - records.CLAIM_SECONDS - 5)
    await kept.forget_old_claims(now)
    assert [await kept.is_claimed(name) for name in ("new", "old")] == [True, False]
    await store.close()


async def test_claims_in_sqlite(tmp_path):
    await claims_are_exclusive_and_expire(SqliteDurableStore(tmp_path))
