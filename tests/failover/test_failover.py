"""Which failures move a request on, and what the client is told when nobody can answer."""

import asyncio

import pytest

from tests.rig import (
    CLAUDE,
    CUT,
    OPENAI,
    after,
    chain,
    eventually,
    fails,
    hangs,
    limited,
    refusal,
    replies,
    resets,
    says,
    streams,
    wire,
)

both_modes = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
OVERFLOW = fails(400, "context_length_exceeded", "This model's maximum context length is 8 tokens")
FILTERED = fails(400, "content_policy_violation", "Rejected by the safety system")
HALF_A_BODY = '{"id": "x", "choices": [{"index": 0, "message": {"content": "hal'

# category: (behaviour, the status if it ends the request, whether a retry may help)
FAILURES = {
    "rate_limit": (limited(), 429, True),
    "overloaded": (fails(500), 503, True),
    "connection": (resets, 502, True),
    "billing": (fails(429, "insufficient_quota", headers={"Retry-After": "1"}), 502, False),
    "auth": (fails(401, "invalid_api_key"), 502, False),
    "model_unavailable": (fails(404, "model_not_found"), 502, False),
    "invalid_response": (replies(200, HALF_A_BODY), 502, True),
}


async def test_first_target_serves_while_it_is_well(route):
    assert [await route.ask() for _ in range(3)] == ["from a"] * 3
    assert route.calls == [3, 0]


@chain(OPENAI, OPENAI, CLAUDE, OPENAI)
async def test_targets_are_tried_in_order(route):
    route.a.will(fails(503))
    route.b.will(fails(402))
    assert await route.ask() == "from c"
    assert route.calls == [1, 1, 1, 0]
    assert route.a.hits[0].at < route.b.hits[0].at < route.c.hits[0].at


@both_modes
@pytest.mark.parametrize("category", FAILURES)
async def test_failoverable_error_moves_on_after_one_call(route, category, stream):
    route.a.will(FAILURES[category][0])
    assert await route.ask(stream=stream) == "from b"
    assert route.calls == [1, 1]


@pytest.mark.parametrize("category", FAILURES)
@chain(OPENAI)
async def test_last_failure_is_one_honest_error(route, category):
    behaviour, status, retryable = FAILURES[category]
    route.a.will(behaviour)
    error = await refusal(route.ask(extra_headers={"x-request-id": "r1", "x-gateway-agent": "bot"}))
    assert error.status_code == status
    assert (error.response.headers.get("x-should-retry") != "false") is retryable
    assert {"message", "type", "param", "code"} <= error.body.keys()
    told = [error.body[k] for k in ("error_category", "is_retryable", "run_id", "agent_id")]
    assert told == [category, retryable, "r1", "bot"]
    [attempt] = error.body["attempts"]
    assert (attempt["provider"], attempt["model"]) == (route.a.name, route.a.model)
    assert category in attempt.values()


@pytest.mark.parametrize(
    "behaviour",
    [
        pytest.param(replies(200, wire.error(502, type="x")), id="error-body"),
        pytest.param(replies(200, wire.completion("", choices=[])), id="no-choices"),
        pytest.param(replies(200, wire.completion("par", "error")), id="finish-error"),
        pytest.param(replies(200, "<html>Welcome</html>", content_type="text/html"), id="html"),
        pytest.param(replies(200, ""), id="empty"),
        pytest.param(replies(200, "[]"), id="array"),
        pytest.param(replies(200, "null"), id="null"),
        pytest.param(replies(200, b'{"choices": "\xff"}'), id="not-utf-8"),
        pytest.param(replies(200, "{}", {"Content-Encoding": "gzip"}), id="bad-gzip"),
        pytest.param(streams(HALF_A_BODY, CUT, content_type="application/json"), id="cut"),
    ],
)
async def test_a_200_without_an_answer_moves_on(route, behaviour):
    route.a.will(behaviour)
    assert await route.ask() == "from b"
    assert route.calls == [1, 1]


@chain({"listening": False}, OPENAI)
async def test_refused_connection_moves_on(route):
    assert await route.ask() == "from b"


@both_modes
@pytest.mark.parametrize(
    ("behaviour", "status", "category", "phrase"),
    [
        (fails(400, "invalid_value", "Invalid schema"), 400, "invalid_request", "Invalid schema"),
        (fails(422, "invalid_value", "No tool named x"), 422, "invalid_request", "No tool named x"),
        (OVERFLOW, 400, "context_overflow", "maximum context length"),
        (FILTERED, 400, "content_filter", "safety system"),
    ],
    ids=["400", "422", "overflow", "filter"],
)
async def test_the_requests_own_fault_stays_put(route, behaviour, status, category, phrase, stream):
    route.a.will(behaviour)
    error = await refusal(route.ask(stream=stream))
    assert (error.status_code, error.body["error_category"]) == (status, category)
    assert phrase in error.body["message"]
    assert error.body["is_retryable"] is False
    assert route.calls == [1, 0]


async def test_providers_code_and_param_reach_the_client(route):
    detail = {"message": "Bad", "type": "invalid_request_error", "param": "n", "code": "too_big"}
    route.a.will(replies(400, {"error": detail}))
    error = await refusal(route.ask())
    assert (error.code, error.param) == ("too_big", "n")


@chain(failover_on=["context_overflow", "content_filter"])
async def test_failover_on_decides_what_moves(route):
    route.a.will(OVERFLOW, FILTERED, fails(503))
    assert [await route.ask(), await route.ask()] == ["from b"] * 2
    assert (await refusal(route.ask())).status_code == 503
    assert route.calls == [3, 2]


@both_modes
@pytest.mark.parametrize("finish", ["stop", "length", "content_filter"])
async def test_what_a_model_says_is_never_an_error(route, finish, stream):
    said = '{"error": {"code": "insufficient_quota"}} 429 data: [DONE] "finish_reason":"error"'
    route.a.will(says(said, finish=finish), on_test_call=says("One, two, three"))
    last = (await route.chunks())[-1] if stream else await route.chat()
    assert last.choices[0].finish_reason == finish
    assert await route.ask(stream=stream) == said
    assert route.calls == [2, 0]


@pytest.mark.parametrize("order", [1, -1])
async def test_mixed_failures_report_the_one_likeliest_to_clear(route, order):
    first, second = route.providers[::order]
    first.will(fails(402))
    second.will(fails(503))
    error = await refusal(route.ask())
    assert (error.status_code, error.body["is_retryable"]) == (503, True)
    assert [a["provider"] for a in error.body["attempts"]] == [route.a.name, route.b.name]


@chain(CLAUDE, OPENAI)
async def test_failed_attempt_leaves_no_trace_in_the_next(route):
    route.a.will(fails(503))
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": "Hi"}]
    assert await route.ask(messages, temperature=1.7) == "from b"
    assert route.b.body == {"model": route.b.model, "messages": messages, "temperature": 1.7}


@chain(retries=2)
async def test_retries_stay_on_the_target_first(route):
    route.a.will(fails(503), fails(503), says("third time"))
    assert await route.ask() == "third time"
    assert route.calls == [3, 0]
    assert not route.logs("ProviderFailedOver")


@pytest.mark.parametrize("behaviour", [hangs, fails(402), fails(401)], ids=["timeout", "402", "401"])
@chain({"target": {"timeout": 0.3}}, OPENAI, retries=2)
async def test_retries_are_not_spent_where_they_cannot_help(route, behaviour):
    route.a.will(behaviour)
    assert await route.ask() == "from b"
    assert route.calls == [1, 1]


@both_modes
@chain(OPENAI)
async def test_dead_pooled_connection_is_redialled_without_blame(route, stream):
    await route.ask()
    route.a.will(resets, says("redialled"))
    assert await route.ask(stream=stream) == "redialled"
    warm, dead, fresh = (hit.peer for hit in route.a.hits)
    assert warm == dead != fresh


@chain(OPENAI, OPENAI, OPENAI, max_attempts=2)
async def test_max_attempts_bounds_the_search(route):
    route.a.will(fails(503))
    route.b.will(fails(503))
    assert (await refusal(route.ask())).status_code == 503
    assert route.calls == [1, 1, 0]


@both_modes
@chain(OPENAI, timeout=0.3)
async def test_timeout_is_a_504_that_names_the_setting(route, stream):
    route.a.will(hangs)
    error = await refusal(route.ask(stream=stream))
    assert (error.status_code, error.body["error_category"]) == (504, "timeout")
    assert "timeout" in error.body["message"]
    await eventually(lambda: route.a.hits[0].ended)


@chain({"target": {"timeout": 30}}, OPENAI, timeout=0.1)
async def test_targets_timeout_beats_the_routes(route):
    route.a.will(after(0.4, says("worth the wait")))
    assert await route.ask() == "worth the wait"


@chain({"target": {"timeout": 0.4}}, OPENAI)
async def test_blank_lines_do_not_extend_a_plain_answers_timeout(route):
    route.a.will(streams(*["\n", 0.05] * 1000, content_type="application/json"))
    assert await route.ask() == "from b"


@chain(OPENAI, deadline=0.4)
async def test_deadline_ends_the_search(route):
    route.a.will(hangs)
    error = await refusal(route.ask())
    assert error.status_code == 504
    assert "deadline" in error.body["message"]


@both_modes
async def test_departed_client_closes_the_call_and_blames_nobody(route, stream):
    route.a.will(hangs)
    for count in range(1, 5):
        asking = asyncio.create_task(route.ask(stream=stream))
        await eventually(lambda count=count: len(route.a.hits) == count)
        asking.cancel()
        await eventually(lambda: route.a.hits[-1].ended)
    route.a.will(says("still first"))
    assert await route.ask() == "still first"
    assert route.calls == [5, 0]
    assert await route.metric("gateway_agent_failed_total") == 0


async def test_request_that_comes_back_is_refused_as_a_loop(launch, upstream):
    async def forwards_to_the_gateway(request, hit):
        headers = {k: v for k, v in hit.headers.items() if k.lower() != "host"}
        reply = await gateway.request("POST", hit.path, data=hit.raw, headers=headers)
        codes.append((await reply.json())["error"]["code"])
        return await replies(reply.status, await reply.text())(request, hit)

    codes = []
    relay = upstream.provider("relay", model="chat").will(forwards_to_the_gateway)
    gateway = launch({"providers": {"relay": relay.config}, "routes": {"chat": [relay.target]}})
    body = {"model": "chat", "messages": [{"role": "user", "content": "Hi"}]}
    reply = await gateway.request("POST", "/v1/chat/completions", json=body)
    assert reply.status >= 400
    assert "base_url leads back" in (await reply.json())["error"]["message"]
    assert codes == ["loop_detected"]
