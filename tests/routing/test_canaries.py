"""A canary goes first for its share of conversations, and is nobody's backup."""

import pytest

from gateway.config.document import ConfigError
from gateway.routing.canaries import drawn_canary
from gateway.state.drains import is_emptied
from tests.config.test_changes import load
from tests.formats.test_stored import STORES, create, stores
from tests.rig import CUT, OPENAI, after, chain, eventually, fails, limited, refusal, says
from tests.routing.test_labels import PROVIDERS


def canary(share, provider=OPENAI):
    return provider | {"target": {"canary": share}}


@chain(OPENAI, canary("50%"), OPENAI)
async def test_conversations_are_shared_and_stay_and_none_is_on_a_backup(route):
    async def answers():
        return [await route.ask(extra_headers={"x-gateway-session": f"s{number}"}) for number in range(30)]

    first = await answers()
    assert set(first) == {"from a", "from b"}
    assert await answers() == first
    assert {await route.ask() for _ in range(30)} == {"from a", "from b"}
    assert await route.metric("gateway_requests_on_backup_total") == 0
    assert await route.metric("gateway_route_targets") == 2


@chain(canary(0), OPENAI, OPENAI, hedge_after=0.2, rehearse=1, on_stream_break="buffer")
async def test_it_is_no_backup_for_a_rehearsal_a_rescue_a_hedge_or_a_last_resort(route):
    assert await route.ask() == "from b"
    await eventually(lambda: route.c.hits)
    for trouble in (says("Half", CUT), after(5, says("late")), fails(503)):
        route.b.will(trouble)
        assert await route.ask(stream=True) == "from c"
    route.c.will(fails(503))
    assert (await refusal(route.ask())).status_code == 503
    assert not route.a.hits


@chain(canary(1), OPENAI, OPENAI, retries=3, max_attempts=1, failover_on=["timeout"])
@pytest.mark.parametrize(
    "trouble",
    [
        fails(503),
        limited(5),
        fails(400, "invalid_request_error", "Unknown field"),
        fails(400, "content_filter", "Filtered by the content management policy"),
        fails(400, "context_length_exceeded", "The maximum context length is 8 tokens"),
        says("", finish="content_filter"),
    ],
)
@pytest.mark.parametrize("stream", [False, True])
async def test_its_failure_or_refusal_costs_the_client_nothing(route, trouble, stream):
    route.a.will(trouble)
    assert await route.ask(stream=stream) == "from b"
    assert route.calls == [1, 1, 0]
    assert not route.logs("RetryAfterWaited")
    assert await route.metric("gateway_requests_on_backup_total") == 0


@chain(STORES, canary(0.5, STORES))
async def test_a_stored_conversation_stays_where_it_began(route):
    route.a.will(stores)
    route.b.will(stores)
    for _ in range(20):
        before = route.calls
        first = await create(route.client, route.name)
        await create(route.client, route.name, previous_response_id=first.id)
        await route.client.responses.retrieve(first.id)
        assert sorted(now - then for now, then in zip(route.calls, before, strict=True)) == [0, 3]
    assert all(route.calls)


@chain(STORES, canary(1, STORES))
async def test_a_request_that_could_not_be_sent_again_is_kept_from_it(route):
    route.a.will(stores)
    tool = {"type": "mcp", "server_label": "x", "server_url": "http://127.0.0.1:1", "require_approval": "never"}
    await create(route.client, route.name, tools=[tool])
    assert route.calls == [1, 0]


def test_an_included_route_keeps_its_canary_only_where_it_leads(tmp_path):
    text = "routes: {a: [{provider: eu, model: new, canary: 0.05}, us/m], b: ['route:a', eu/m], c: [eu/m, 'route:a']}"
    routes = load(tmp_path, PROVIDERS + text).router.routes
    assert [str(one) for one in routes["c"].targets] == ["eu/m", "us/m"]
    assert [str(one) for one in routes["b"].usual_targets] == ["us/m", "eu/m"]
    assert 400 < sum(bool(drawn_canary(routes["b"], b"%d" % number)) for number in range(10_000)) < 600


def test_a_drain_cannot_count_on_it_to_carry_the_route(tmp_path):
    route = load(tmp_path, PROVIDERS + "routes: {a: [us/m, {provider: eu, canary: 0.1}]}").router.routes["a"]
    assert is_emptied(route, {"us"})
    assert not is_emptied(route, {"eu"})


@pytest.mark.parametrize(
    ("targets", "said"),
    [
        ("{provider: eu, canary: 0.1}", "has only canaries"),
        ("us, {provider: eu, canary: 5}", "such as 0.05 or 5%"),
        ("us, {provider: eu, canary: }", "has no value"),
        ("us, {provider: eu, canary: 0.1, priority: 1}", "remove its priority"),
        ("us, {provider: eu, canary: 0.6}, {provider: us, model: n, canary: 0.6}", "more than 1"),
    ],
)
def test_mistakes_are_named(tmp_path, targets, said):
    with pytest.raises(ConfigError, match=said):
        load(tmp_path, PROVIDERS + f"routes: {{a: [{targets}]}}")
