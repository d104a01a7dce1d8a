"""Buckets, rate-limit headers and estimates, on a clock that the test sets."""

import base64
import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.admission.rates.estimate import input_tokens
from gateway.admission.rates.headroom import TRUSTED_SECONDS, Headroom
from gateway.state.rate_buckets import TableRateBuckets
from gateway.state.ttl_table import TtlTable
from providers.formats.endpoint import ClientRequest
from providers.http.receipt import allowances
from providers.neutral.types import Usage


def openai(kind, **values):
    return {f"x-ratelimit-{name}-{kind}": str(value) for name, value in values.items()}


def told(headers, headroom=None, now=0):
    headroom = headroom or Headroom(workers=1)
    headroom.learn(headroom.begin(0, now), allowances(headers), now, was_accepted=True)
    return headroom


@given(st.lists(st.tuples(st.floats(0, 20), st.floats(0.01, 60)), max_size=50))
def test_no_more_passes_than_a_burst_and_the_rate_and_a_stated_wait_is_exact(steps):
    buckets = TableRateBuckets(TtlTable("rates"))
    now = taken = 0
    for pause, share in steps:
        now += pause
        if wait := buckets.take({"key": share}, now):
            assert wait < 0.002 or buckets.take({"key": share}, now + wait - 0.001)
            now += wait
            assert buckets.take({"key": share}, now) == 0
        taken += share
        assert taken <= 60 + now + 0.001


def test_refusal_takes_nothing_and_a_refund_is_no_credit():
    buckets = TableRateBuckets(TtlTable("rates"))
    buckets.take({"tokens": 50}, 0)
    assert buckets.take({"requests": 60, "tokens": 20}, 0) == 10
    assert buckets.take({"requests": 60}, 0) == 0
    buckets.correct("tokens", -50, 40)
    assert [buckets.take({"tokens": 60}, 40), buckets.take({"tokens": 1}, 40)] == [0, 1]


@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        (openai("requests", limit=60, remaining=0, reset="1m0s"), 1),
        (openai("requests", limit=14400, remaining=0, reset="24h"), 6),
        (openai("tokens", limit=6000, remaining=300, reset=57), 2),
        (openai("tokens", limit=100, remaining=100, reset="0s"), 0),
        (openai("tokens", limit=-1, remaining=-1, reset=0), 0),
        (openai("tokens", limit=0, remaining=0), 0),
        (openai("tokens", limit="many", remaining="nan"), 0),
        (openai("tokens", remaining=0), TRUSTED_SECONDS),
        ({"anthropic-ratelimit-output-tokens-limit": "60", "anthropic-ratelimit-output-tokens-remaining": "0"}, 1),
    ],
)
def test_headers_say_how_long_500_tokens_must_wait(headers, wait):
    assert told(headers).wait_for(500, 0) == pytest.approx(wait)


def test_anthropics_cache_reads_use_up_nothing():
    name = "anthropic-ratelimit-input-tokens"
    headroom = told({f"{name}-limit": "100000", f"{name}-remaining": "20000"})
    assert headroom.wait_for(90_000, 0)
    headroom.used(Usage(input=90_000, cached=88_000))
    assert headroom.wait_for(90_000, 0) == 0


def test_slow_calls_old_headers_do_not_replace_newer_ones():
    headroom = Headroom(workers=1)
    slow = headroom.begin(0, 0)
    told(openai("requests", limit=60, remaining=50), headroom, now=1)
    headroom.learn(slow, allowances(openai("requests", remaining=0)), 2, was_accepted=True)
    assert headroom.wait_for(1, 2) == 0


def test_headers_that_an_answer_disproves_are_ignored_until_a_429():
    none_left = openai("requests", limit=10, remaining=0, reset="24h")
    headroom = told(none_left)
    assert [headroom.wait_for(1, 0), headroom.wait_for(1, TRUSTED_SECONDS)] == [TRUSTED_SECONDS, 0]
    assert told(none_left, headroom, now=11).wait_for(1, 11) == 0
    headroom.rate_limited()
    assert headroom.wait_for(1, 11) > 0


def test_base64_media_is_not_counted_as_text():
    def estimate(part):
        body = json.dumps({"content": ["word " * 8000, part]}).encode()
        return input_tokens(ClientRequest({}, "chat", stream=False, headers={}, received=0, wall_clock=lambda: 0), body)

    image = base64.b64encode(random.Random(1).randbytes(3_000_000)).decode()
    assert estimate({"url": f"data:image/png;base64,{image}"}) == pytest.approx(11_600, abs=50)
    assert estimate({"source": {"data": image}}) == pytest.approx(11_600, abs=50)
    assert estimate({"text": image}) > 1_000_000
