"""Weights, several keys, concurrency caps and the operator's own error rules."""

import asyncio
import threading

import pytest

from tests.rig import OPENAI, after, chain, eventually, fails, limited, refusal, says

KEYS = ["sk-the-first-key", "sk-the-second-key"]
CAPPED = {"settings": {"max_concurrency": 1}}
RULES = [
    {"status": 400, "phrase": "Wallet (empty)", "category": "billing"},
    {"status": 418, "category": "overloaded"},
    {"phrase": "your own fault", "category": "invalid_request"},
]


@chain({"target": {"priority": 1, "weight": 4}}, {"target": {"priority": 1}}, OPENAI)
async def test_targets_of_one_priority_share_by_weight_and_back_each_other_up(route):
    for _ in range(100):
        await route.post()
    heavy, light, backup = route.calls
    assert heavy > light > backup == 0
    route.a.will(fails(503))
    assert {await route.ask() for _ in range(5)} == {"from b"}


@chain({"target": {"priority": 2}}, {"target": {"priority": 1, "enabled": False}}, {"target": {"priority": 1}})
async def test_lowest_enabled_priority_goes_first(route):
    assert await route.ask() == "from c"
    assert route.calls == [0, 0, 1]


@chain({"settings": {"api_key": KEYS}}, OPENAI)
@pytest.mark.parametrize("trouble", [limited(60), fails(401, "invalid_api_key"), fails(402)], ids=["429", "401", "402"])
async def test_each_key_has_its_own_rest(route, trouble):
    route.a.will(trouble, says("from a"))
    assert {await route.ask() for _ in range(6)} == {"from a"}
    resting, *later = (hit.headers["Authorization"].removeprefix("Bearer ") for hit in route.a.hits)
    assert set(later) == set(KEYS) - {resting}


@chain({"settings": {"api_key": KEYS}})
async def test_requests_are_spread_over_the_keys(route):
    for _ in range(30):
        await route.post()
    assert {hit.headers["Authorization"] for hit in route.a.hits} == {f"Bearer {key}" for key in KEYS}


@chain(CAPPED, CAPPED, max_retry_after=0.2)
@pytest.mark.parametrize("stream", [False, True])
async def test_full_provider_spills_to_the_next_and_all_full_is_a_503(route, stream):
    release, running = threading.Event(), []
    for provider in route.providers:
        provider.will(after(release, provider.script[0]))
        running.append(asyncio.create_task(route.ask(stream=stream)))
        await eventually(lambda provider=provider: provider.hits)
    error = await refusal(route.ask())
    assert (error.status_code, error.response.headers.get("Retry-After")) == (503, "1")
    release.set()
    assert await asyncio.gather(*running) == ["from a", "from b"]
    assert await route.ask() == "from a"
    assert not route.logs("ProviderFailedOver")


@chain({"settings": {"errors": RULES}})
@pytest.mark.parametrize(
    ("status", "message", "category"),
    [
        (400, "Sorry: wallet (EMPTY)", "billing"),
        (400, "Bad temperature", "invalid_request"),
        (503, "Wallet (empty)", "overloaded"),
        (418, "Teapot", "overloaded"),
        (500, "It is your own fault", "invalid_request"),
    ],
)
async def test_own_status_or_phrase_decides_the_category(route, status, message, category):
    route.a.will(fails(status, "odd", message), says("to a test call"))
    assert (await refusal(route.ask())).body["error_category"] == category
