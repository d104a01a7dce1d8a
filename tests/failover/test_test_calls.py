"""What a test call carries, when none may be sent, and what it settles."""

import asyncio
import json
import re
import threading

import aiohttp
import pytest

from tests.rig import (
    GEMINI,
    HELLO,
    OPENAI,
    PROVIDERS,
    RESPONSES,
    Call,
    after,
    answers,
    chain,
    eventually,
    fails,
    hangs,
    limited,
    replies,
    run_cli,
    says,
    streams,
    wire,
)
from tests.rig.budgets import PRICE, post, priced_file, spend_rows
from tests.rig.fleet import ADMIN_KEY, ask, file_for, first_target
from tests.rig.process import CLIENT_KEY

OTHER_KEY = f"other-{CLIENT_KEY}"
CONFIG = {"clients": {"team": {"key": CLIENT_KEY}, "other": {"key": OTHER_KEY}}, "server": {"admin_key": ADMIN_KEY}}

both_modes = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
UNCLEAR = fails(404, "not_found", "No such thing")
"""A request may have caused it, so a test call follows at once."""
COUNTS = says("One, two, three")
OUT_OF_CAP = fails(
    400,
    "invalid_request_error",
    "Could not finish the message because max_tokens or model output limit was reached. "
    "Please try again with higher max_tokens.",
)


async def outcomes_of_test_calls(route):
    return [line.get("error_category") for line in await eventually(lambda: route.logs("TestCallEnded"))]


async def send(route, path, body, key=CLIENT_KEY, headers=None):
    headers = {"Authorization": f"Bearer {key}", **(headers or {})}
    return await route.gateway.request("POST", f"/v1/{path}", json={"model": route.name, **body}, headers=headers)


PRIVATE = [{"role": "user", "content": "private words"}]
PRIVATE_REQUESTS = {
    "chat/completions": {"messages": PRIVATE, "user": "private-user", "max_tokens": 900},
    "responses": {"input": PRIVATE, "instructions": "private orders", "max_output_tokens": 900},
    "messages": {"messages": PRIVATE, "system": "private orders", "max_tokens": 900},
}
PRIVATE_HEADERS = dict.fromkeys(["x-request-id", "x-gateway-agent", "user-agent", "anthropic-beta"], "private")


@both_modes
@pytest.mark.parametrize("path", PRIVATE_REQUESTS)
@pytest.mark.parametrize("_", [pytest.param(0, marks=chain(spec, OPENAI), id=name) for name, spec in PROVIDERS.items()])
async def test_test_call_is_marked_and_tiny_and_holds_nothing_of_a_clients(route, _, path, stream):
    route.a.will(UNCLEAR, on_test_call=COUNTS)
    assert (await send(route, path, PRIVATE_REQUESTS[path] | {"stream": stream}, headers=PRIVATE_HEADERS)).ok
    assert await outcomes_of_test_calls(route) == [None]
    [call] = route.a.test_calls
    assert (call.headers["x-gateway-test-call"], call.refused, call.stream) == ("1", None, stream)
    sent = f"{call.raw} {call.query} {list(call.headers.items())}"
    assert "private" not in sent and CLIENT_KEY not in sent
    assert re.findall(rb'"max\w*[tT]okens": ?(\d+)', call.raw) == [b"16"] and len(call.raw) < 400
    assert not any(hit.is_test_call for hit in route.b.hits) and route.calls == [1, 1]


async def test_client_cannot_pass_its_request_off_as_a_test_call(route):
    assert await route.ask(extra_headers={"x-gateway-test-call": "1"}) == "from a"
    assert (route.calls, route.a.test_calls) == ([1, 0], [])


@pytest.mark.fake_clock
@chain(OPENAI | {"settings": {"test_calls": False}}, OPENAI)
async def test_with_test_calls_off_real_calls_bench_a_target_and_bring_it_back(route):
    async def is_back():
        await route.gateway.skip(0.5)
        return await route.ask() == "from a"

    route.a.will(UNCLEAR)
    assert [await route.ask() for _ in range(6)] == ["from b"] * 6
    assert route.calls == [3, 6]
    route.a.will(says("from a"))
    await eventually(is_back)
    assert [await route.ask() for _ in range(5)] == ["from a"] * 5
    await eventually(lambda: [line["state"] for line in route.logs("CircuitChanged")][-1:] == ["healthy"])
    assert route.a.test_calls == []


def leaving(requests):
    headers = {"limit": "1000", "remaining": str(requests), "reset": "23h59m"}
    return replies(200, wire.completion("from a"), {f"x-ratelimit-{k}-requests": v for k, v in headers.items()})


def with_budget(amount):
    return chain(
        OPENAI | {"settings": {"budget": {"amount": amount, "per": "month"}}, "target": {"price": PRICE}}, OPENAI
    )


def with_rate(**rate):
    return chain(OPENAI | {"target": rate}, OPENAI)


COSTS_100 = says("from a", usage={"prompt_tokens": 1100, "completion_tokens": 1, "total_tokens": 1101})


@pytest.mark.parametrize(
    ("first", "test_calls"),
    [
        pytest.param(limited(60), 0, id="cooldown"),
        pytest.param(COSTS_100, 0, marks=with_rate(requests_per_minute=6), id="near its requests"),
        pytest.param(COSTS_100, 0, marks=with_rate(tokens_per_minute=2000), id="near its tokens"),
        pytest.param(COSTS_100, 1, marks=with_rate(requests_per_minute=60), id="far from its rate"),
        pytest.param(leaving(50), 0, id="low headers"),
        pytest.param(leaving(900), 1, id="high headers"),
        pytest.param(COSTS_100, 0, marks=with_budget(50), id="past its budget"),
        pytest.param(COSTS_100, 1, marks=with_budget(500), id="within its budget"),
    ],
)
async def test_test_call_is_sent_only_where_there_is_room_to_spare(route, first, test_calls):
    """Three calls that are already under way fail, after the first has used up the room."""
    answer_first, fail_the_rest = threading.Event(), threading.Event()
    route.a.will(after(answer_first, first), after(fail_the_rest, UNCLEAR))
    asking = asyncio.create_task(route.ask(max_tokens=5))
    await eventually(lambda: route.a.hits)
    rest = asyncio.gather(*(route.ask(max_tokens=5) for _ in range(3)))
    await eventually(lambda: len(route.a.hits) == 4)
    answer_first.set()
    await asking
    fail_the_rest.set()
    assert await rest == ["from b"] * 3
    await eventually(lambda: route.logs("CircuitChanged"))
    assert len(route.a.test_calls) == test_calls


def with_four_keys(model):
    keys = [f"sk-key-{n}-{'0' * 20}" for n in range(4)]
    return chain({"model": model, "strict": False, "settings": {"api_key": keys}}, OPENAI)


@pytest.mark.parametrize(
    "count",
    [pytest.param(4, marks=with_four_keys("gpt-4o-mini")), pytest.param(2, marks=with_four_keys("sonar-pro"))],
    ids=["by the token", "by the request"],
)
async def test_model_that_is_priced_by_the_request_gets_few(route, count):
    route.a.will(fails(403, "forbidden", "No access"), on_test_call=COUNTS)
    assert (await route.ask(), route.calls) == ("from b", [4, 1])
    await eventually(lambda: sum(bool(call.ended) for call in route.a.test_calls) >= count)
    assert len(route.a.test_calls) == count


@both_modes
@chain(OPENAI | {"model": "gpt-5"}, OPENAI)
async def test_reasoning_that_uses_up_the_tiny_cap_is_a_pass(route, stream):
    route.a.will(UNCLEAR, says("from a"), on_test_call=OUT_OF_CAP)
    assert await route.ask(stream=stream) == "from b"
    assert await outcomes_of_test_calls(route) == [None]
    assert await route.ask(stream=stream) == "from a"


def test_reasoning_that_uses_up_the_tiny_cap_passes_the_live_check(tmp_path, upstream):
    reasoner = upstream.provider("reasoner", model="gpt-5").will(OUT_OF_CAP)
    (tmp_path / "file.yaml").write_text(json.dumps(file_for(reasoner)))
    result = run_cli("check", "--live", "--config", "file.yaml", cwd=tmp_path)
    assert (result.returncode, len(reasoner.test_calls)) == (0, 1)
    assert "ok   reasoner/gpt-5" in result.stdout


async def test_test_call_is_charged_to_its_provider_and_to_no_client(launch, a, b):
    a.will(UNCLEAR, on_test_call=COUNTS)
    gateway = launch(priced_file(a, b))
    assert (await post(gateway)).ok
    await eventually(lambda: gateway.logs(event="TestCallEnded"))
    gateway.process.terminate()
    gateway.process.wait()
    costs = {(row["client"], row["provider"]): float(row["cost"]) for row in spend_rows(gateway)}
    assert costs == pytest.approx({("", "a"): 1, ("team", "b"): 1})


@chain(OPENAI | {"settings": {"max_concurrency": 1}}, OPENAI)
async def test_test_call_that_hangs_gives_its_slot_to_a_client(route):
    route.a.will(UNCLEAR, says("from a"), on_test_call=hangs)
    assert await route.ask() == "from b"
    [hanging] = await eventually(lambda: route.a.test_calls)
    assert await route.ask() == "from a"
    await eventually(lambda: hanging.ended)


async def test_hang_with_no_history_is_hedged_and_a_long_answer_is_not(launch_in_process, upstream, a, b):
    finish = threading.Event()
    a.will(hangs)
    writer = upstream.provider("writer").will(after(finish, says("at length")), on_test_call=COUNTS)
    routes = {"chat": [a.target, b.target], "long": [writer.target, b.target]}
    gateway = await launch_in_process(file_for(a, b, writer, routes=routes))
    long_answer = asyncio.create_task(ask(gateway, model="long"))
    hung = asyncio.create_task(asyncio.wait_for(ask(gateway), 15))
    await eventually(lambda: a.hits and writer.hits)
    await gateway.skip(2.5)
    await eventually(lambda: a.test_calls and gateway.logs(event="TestCallEnded", route="long"))
    await gateway.skip(3)
    await eventually(lambda: len(a.test_calls) == 2)
    await gateway.skip(2.5)
    assert await hung == "from b"
    assert await ask(gateway) == "from b"
    finish.set()
    assert await long_answer == "at length"
    assert [len(one) for one in (a.hits, a.test_calls, writer.test_calls, b.hits)] == [1, 2, 1, 2]


async def test_stream_that_freezes_in_its_text_counts_but_a_pause_in_a_call_or_a_slow_reader_does_not(launch, upstream):
    thaw = threading.Event()
    text = "Alpha bravo charlie delta echo"
    scripts = {
        "unread": streams(wire.OPENING, *[wire.text("word " * 20_000)] * 60, wire.ENDING),
        "composing": answers(Call("f", {"text": text}), edit=lambda frames: [*frames[:3], thaw, *frames[3:]]),
        "frozen": answers(text, edit=lambda frames: [*frames[:3], thaw, *frames[3:]]),
    }
    providers = [upstream.provider(name).will(*[says(text)] * 6, one) for name, one in scripts.items()]
    for provider in providers:
        provider.on_test_call = COUNTS
    gateway = launch(file_for(*providers, routes={one.name: [one.target] for one in providers}))

    async def read(name, once=None):
        body = {"model": name, "messages": HELLO, "stream": True}
        async with http.post(f"{gateway.url}/v1/chat/completions", json=body) as response:
            while once and not once.is_set():
                await asyncio.sleep(0.05)
            return (await response.read()).endswith(wire.DONE.encode())

    async with aiohttp.ClientSession() as http:
        assert all([await read(name) for name in scripts for _ in range(6)])
        reading = []
        for provider in providers:  # the frozen ones begin last, so the others have waited longer
            reading += [asyncio.create_task(read(provider.name, thaw)) for _ in range(10)]
            await eventually(lambda provider=provider: len(provider.hits) == 16)
        await eventually(lambda: gateway.logs(event="CircuitChanged"))
        thaw.set()
        assert all(await asyncio.gather(*reading))
    assert [(line["route"], line["scope"]) for line in gateway.logs(event="CircuitChanged")] == [("frozen", "streams")]


LAX_RESPONSES = chain(RESPONSES | {"strict": False}, RESPONSES | {"strict": False})
NO_SCOPE = fails(401, "missing_scope", "You have insufficient permissions for this operation.")
UNREADY = {"code": 400, "message": "The File abc is not in an ACTIVE state", "status": "FAILED_PRECONDITION"}


@pytest.mark.parametrize(
    ("path", "body", "failure"),
    [
        pytest.param(
            "responses",
            {"input": "own", "tools": [{"type": "mcp", "server_label": "x", "server_url": "https://shop.invalid"}]},
            fails(424, "http_error", "Error retrieving tool list from MCP server: 'x'"),
            marks=LAX_RESPONSES,
            id="dead MCP server",
        ),
        pytest.param(
            "responses",
            {"input": "own", "tools": [{"type": "file_search", "vector_store_ids": ["vs_1"]}]},
            fails(404, "invalid_request_error", "Vector store with id ['vs_1'] not found."),
            marks=LAX_RESPONSES,
            id="deleted vector store",
        ),
        pytest.param(
            "chat/completions",
            {"messages": [{"role": "user", "content": "own"}]},
            replies(400, {"error": UNREADY}),
            marks=chain(GEMINI, OPENAI),
            id="unready file",
        ),
        pytest.param(
            "images/generations",
            {"prompt": "own"},
            NO_SCOPE,
            id="missing scope",
        ),
        pytest.param(
            "completions",
            {"prompt": "own"},
            fails(
                404, "invalid_request_error", "This is a chat model and not supported in the v1/completions endpoint."
            ),
            id="wrong endpoint",
        ),
        pytest.param("embeddings", {"input": "own"}, fails(404, "not_found", "Not Found"), id="absent endpoint"),
        pytest.param(
            "moderations",
            {"input": "own"},
            NO_SCOPE,
            id="missing scope of a tiny call",
        ),
    ],
)
@pytest.mark.parametrize("has_answered", [True, False], ids=["in use", "just started"])
async def test_one_clients_own_failure_benches_nothing_for_another(route, path, body, failure, has_answered):
    async def fails_for_its_cause(request, hit):
        is_caused = b'"own"' in hit.raw or not hit.wire_format
        return await (failure if is_caused else says("from a"))(request, hit)

    route.a.will(fails_for_its_cause)
    route.b.will(fails(400, "invalid_value"))  # which benches nothing, so that a is never used as a last resort
    if has_answered:
        assert await route.ask() == "from a"
    for _ in range(5):
        await send(route, path, body, key=OTHER_KEY)
    assert any(b'"own"' in hit.raw for hit in route.a.hits)
    await eventually(lambda: all(call.ended for call in route.a.test_calls))
    route.b.will(says("from b"))
    assert [await route.ask() for _ in range(3)] == ["from a"] * 3


async def test_key_that_lacks_the_scope_for_one_model_stays_in_use_for_the_others(launch, a, b):
    async def lacks_embeddings(request, hit):
        return await (says("from a") if hit.body["model"] == a.model else NO_SCOPE)(request, hit)

    a.will(lacks_embeddings)
    gateway = launch(file_for(a, b, routes={"embed": [f"{a.name}/embedder"], "chat": [a.target, b.target]}))
    assert (await gateway.request("POST", "/v1/embeddings", json={"model": "embed", "input": "a"})).status == 502
    await eventually(lambda: gateway.logs(event="TestCallEnded"))
    assert (await first_target(gateway))["state"] == "auth"
    assert await ask(gateway) == "from a"


@both_modes
async def test_provider_whose_every_answer_is_empty_is_skipped(route, stream):
    route.a.will(says(""))
    assert [await route.ask(stream=stream) for _ in range(3)] == ["from b"] * 3
    await eventually(lambda: route.logs("CircuitChanged"))
    assert (await route.ask(stream=stream), route.calls) == ("from b", [3, 4])


@both_modes
@pytest.mark.parametrize("empty", [0, 1], ids=["listed first", "listed last"])
@chain(*[OPENAI | {"target": {"priority": 1}}] * 2)
async def test_between_two_peers_nobody_gets_the_empty_answer(route, empty, stream):
    route.providers[empty].will(says(""))
    assert {await route.ask(stream=stream) for _ in range(30)} == {"from a" if empty else "from b"}
    assert route.providers[empty].hits
