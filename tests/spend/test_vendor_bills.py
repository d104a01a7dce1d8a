"""A call costs what its vendor bills. The rates here are those of the catalog, per million tokens."""

import random

import pytest

from gateway.spend.pricing import cost_of
from providers.formats.chat.reply import read_usage as chat_usage
from providers.formats.gemini.reply import decode as gemini_answer
from providers.formats.media.usage import reported as media_usage
from providers.formats.messages.usage import read_usage as messages_usage
from providers.formats.responses.usage import read_usage as responses_usage
from tests.rig.behaviours import replies, says
from tests.rig.route import CLAUDE, VERTEX, chain
from tests.spend.test_charges import PRICED, finished
from tests.spend.test_pricing import targets  # noqa: F401

WHEN = 1_798_761_600
SONNET = CLAUDE | {"model": "claude-sonnet-4-6"}
TOKENS = {"input_tokens": 1000, "output_tokens": 100}
CHAT_TOKENS = {"prompt_tokens": 1000, "completion_tokens": 100}
ON_SONNET = (1000 * 3 + 100 * 15) / 1e6
ON_OPUS = (1000 * 5 + 100 * 25) / 1e6
STEPS = [
    {"type": "compaction"} | TOKENS,
    {"type": "advisor_message", "model": "claude-opus-4-6"} | TOKENS,
    {"type": "message"} | TOKENS,
]


def preset(name, model):
    return {"type": "openai", "model": model, "settings": {"preset": name}}


async def cost(route):
    line = await finished(route)
    return pytest.approx(line["cost"])


@pytest.fixture
def price(targets):  # noqa: F811
    return lambda target, usage: cost_of(usage, targets(target)[0], WHEN)


@chain(SONNET)
@pytest.mark.parametrize("stream", [False, True])
async def test_compaction_and_an_advisor_are_paid_for_each_at_its_own_price(route, stream):
    route.a.will(says("Hi", usage=TOKENS | {"iterations": STEPS}))
    await route.ask(stream=stream)
    assert await cost(route) == 2 * ON_SONNET + ON_OPUS
    assert await route.metric("gateway_tokens_total", kind="input") == 3000


@chain(SONNET | PRICED)
async def test_no_dollars_are_mixed_into_a_price_from_the_file(route):
    more = {"iterations": STEPS, "cost": 7, "inference_geo": "us", "server_tool_use": {"web_search_requests": 3}}
    route.a.will(says("Hi", usage=TOKENS | more))
    await route.ask()
    assert await cost(route) == 3 * (1000 * 2 + 100 * 10) / 1e6
    line = await finished(route)
    assert (line["input_tokens"], line["estimated"]) == (3000, True)


@chain(SONNET)
async def test_several_choices_keep_their_searches_and_their_geography(route):
    route.a.will(says("Hi", usage=TOKENS | {"inference_geo": "us", "server_tool_use": {"web_search_requests": 3}}))
    await route.ask(n=2)
    assert await cost(route) == 2 * 1.1 * (ON_SONNET + 0.03)


@chain(VERTEX | {"model": "claude-sonnet-4-6"})
async def test_claude_in_a_region_of_vertex_costs_a_tenth_more(route):
    await route.ask()
    assert await cost(route) == 1.1 * (11 * 3 + 7 * 15) / 1e6


@chain({"type": "openai", "settings": {"stream_usage": True}})
@pytest.mark.parametrize(
    "stated",
    [
        {"cost": 0.5},
        {"cost": {"total_cost": 0.5}},
        {"cost_in_usd_ticks": 5_000_000_000},
        {"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.4}},
    ],
)
async def test_a_stated_cost_is_believed(route, stated):
    route.a.will(says("Hi", usage=CHAT_TOKENS | stated))
    await route.ask(stream=True)
    assert await cost(route) == 0.5


@chain(preset("openai", "tts-1"))
async def test_speech_is_paid_for_by_the_character(route):
    route.a.will(replies(200, b"sound", content_type="audio/mpeg"))
    await route.client.audio.speech.create(model=route.name, input="a" * 1000, voice="alloy")
    assert await cost(route) == 0.015


@chain(preset("openai", "whisper-1"))
@pytest.mark.parametrize(("usage", "seconds"), [({"type": "duration", "seconds": 120}, 120), (None, 10)])
async def test_a_transcript_is_paid_for_by_the_second(route, usage, seconds):
    route.a.will(replies(200, {"text": "Hi", "usage": usage}))
    await route.client.audio.transcriptions.create(model=route.name, file=("a.mp3", bytes(160_000)))
    assert await cost(route) == seconds * 0.006 / 60
    assert (await finished(route))["estimated"] == (usage is None)


@chain(preset("openai", "gpt-image-1"))
async def test_images_without_usage_are_estimated(route):
    route.a.will(replies(200, {"data": [{"b64_json": "AAAA"}] * 2}))
    await route.client.images.generate(model=route.name, prompt="four", n=2)
    assert await cost(route) == (5 + 2 * 1056 * 40) / 1e6


def test_seconds_are_not_free_under_a_price_for_tokens(price):
    target = {"provider": "own", "model": "m", "price": {"input": 1}}
    found = price(target, media_usage("audio/transcriptions", {"seconds": 50}))
    assert (found.amount, found.is_estimate) == (pytest.approx(0.001), True)


def test_a_rerankers_total_is_input():
    assert media_usage("rerank", {"total_tokens": 50}).input == 50


def test_the_tier_that_was_served_sets_the_price(price):
    usual, flex, new = (price("openai/gpt-5", chat_usage(CHAT_TOKENS, None, tier)) for tier in ("default", "flex", "x"))
    assert (flex.amount, flex.is_estimate) == (pytest.approx(usual.amount / 2), False)
    assert (new.amount, new.is_estimate) == (usual.amount, True)


def test_fast_claude_costs_double(price):
    usual, fast = (messages_usage(TOKENS | {"speed": speed}, None) for speed in ("standard", "fast"))
    target = "anthropic/claude-opus-5-6"
    assert price(target, fast).amount == pytest.approx(2 * price(target, usual).amount)


def test_a_name_that_is_not_listed_is_priced_as_the_model_that_answered(price):
    usage = chat_usage(CHAT_TOKENS, "gpt-5")
    assert price("openai/our-deployment", usage) == price("openai/gpt-5", usage) is not None


def test_mistrals_audio_is_input_and_is_paid_for_once(price):
    usage = chat_usage(CHAT_TOKENS | {"total_tokens": 1475, "prompt_audio_seconds": 60})
    assert (usage.input, usage.output) == (1375, 100)
    assert price("mistral/voxtral-small-latest", usage).amount == pytest.approx(0.004 + (100 + 30) / 1e6)


def test_hosted_tools_are_paid_for_and_an_unlisted_fee_is_an_estimate(price):
    def with_items(*items):
        return price("openai/gpt-5", responses_usage({"usage": TOKENS, "output": list(items)}))

    search, page = ({"type": "web_search_call", "action": {"type": kind}} for kind in ("search", "open_page"))
    searched, drew = with_items(search, page), with_items({"type": "image_generation_call"})
    assert (searched.amount - with_items().amount, searched.is_estimate) == (pytest.approx(0.01), False)
    assert (drew.amount - with_items().amount, drew.is_estimate) == (pytest.approx(0.04), True)


def test_geminis_image_tokens_have_their_own_rate(price):
    counts = {"candidatesTokenCount": 1000, "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 1000}]}
    usage = gemini_answer({"candidates": [{"finishReason": "STOP"}], "usageMetadata": counts}).usage
    assert price("gemini/gemini-2.5-flash-image", usage).amount == pytest.approx(0.03)


def test_odd_usage_neither_crashes_nor_poisons_a_budget(targets):  # noqa: F811
    odd = [-5, 10**11, 10**400, 1e300, float("nan"), float("inf"), "7", True, None, [], [1], {}, {"a": 1}, 0, 2.5, 900]
    details = {"audio_tokens": 9, "cached_tokens": 9, "text_tokens": 9, "image_tokens": 9, "reasoning_tokens": 9}
    by_kind = [{"modality": "AUDIO", "tokenCount": 9}, {"modality": "IMAGE", "tokenCount": 9}]
    whole = TOKENS | CHAT_TOKENS | {"total_tokens": 1200, "prompt_audio_seconds": 3, "iterations": STEPS}
    whole |= {f"{side}_tokens_details": details for side in ("prompt", "completion", "input", "output")}
    whole |= {f"{side}TokensDetails": by_kind for side in ("prompt", "candidates", "cache")}
    whole |= {"promptTokenCount": 99, "candidatesTokenCount": 99, "cachedContentTokenCount": 30, "cost": None}
    rng = random.Random(1)

    def spoil(value):
        if isinstance(value, dict):
            return {name: rng.choice(odd) if rng.random() < 0.15 else spoil(inner) for name, inner in value.items()}
        return [spoil(inner) for inner in value] if isinstance(value, list) else value

    models = targets(
        "openai/gpt-audio", "openai/gpt-image-1", "gemini/gemini-2.5-flash", "mistral/voxtral-small-latest"
    )
    for _ in range(200):
        usage = spoil(whole)
        stated_cost = 900 if usage["cost"] == 900 else 0
        for read in (
            chat_usage(usage),
            messages_usage(usage, rng.choice(odd)),
            responses_usage({"usage": usage, "output": rng.choice(odd)}),
            media_usage("images/generations", usage),
            media_usage("audio/transcriptions", usage, rng.choice(odd)),
            gemini_answer({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}).usage,
        ):
            assert 0 <= cost_of(read, rng.choice(models), WHEN).amount < 5 + stated_cost, usage
