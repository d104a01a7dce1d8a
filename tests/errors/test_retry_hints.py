"""Every place where a provider says how long to stay away."""

from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.errors.classify import classify
from providers.errors.retry_hints import MAX_DELAY

NOW = datetime(2026, 3, 1, 12, tzinfo=UTC).timestamp()
IN_NINE_SECONDS_MS = str(int(NOW + 9) * 1000)


def delay(headers=None, status=429, **error):
    return classify(status, headers or {}, {"error": error}, NOW).retry_after


def bucket(name, remaining, reset):
    return {f"x-ratelimit-remaining-{name}": str(remaining), f"x-ratelimit-reset-{name}": reset}


def claude_bucket(name):
    return {f"anthropic-ratelimit-{name}-remaining": "0", f"anthropic-ratelimit-{name}-reset": "2026-03-01T12:00:08Z"}


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after-ms": "1500"}, 1.5),
        ({"Retry-After": "7"}, 7),
        ({"Retry-After": "0.25"}, 0.25),
        ({"Retry-After": "0"}, 0),
        ({"Retry-After": "86400"}, 86_400),
        ({"Retry-After": "Sun, 01 Mar 2026 12:00:05 GMT"}, 5),
        ({"Retry-After": "Sun, 01 Mar 2026 11:00:05 GMT", "Date": "Sun, 01 Mar 2026 11:00:00 GMT"}, 5),
        ({"x-amz-retry-after": "2500"}, 2.5),
        (bucket("tokens", 0, "120ms"), 0.12),
        (bucket("tokens", 0, "50.529s"), 50.529),
        (bucket("requests", 0, "6m0s"), 360),
        (bucket("requests", 0, "2m59.56s"), 179.56),
        (bucket("requests", 0, "1h2m3s"), 3723),
        (bucket("requests", 0, "12"), 12),
        (bucket("requests", 900, "5h") | bucket("tokens", 0, "3s"), 3),
        (bucket("requests", 0, "8s") | bucket("tokens", 0, "3s"), 8),
        *[(claude_bucket(name), 8) for name in ("requests", "tokens", "input-tokens", "output-tokens")],
        ({"x-ratelimit-reset": "4"}, 4),
        ({"X-RateLimit-Reset": IN_NINE_SECONDS_MS}, 9),
    ],
)
def test_delay_is_read_from_headers(headers, seconds):
    assert delay(headers) == pytest.approx(seconds)


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        ({"metadata": {"headers": {"X-RateLimit-Reset": IN_NINE_SECONDS_MS}}}, 9),
        ({"availability": {"retry_after": 6}}, 6),
        ({"details": [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "26s"}]}, 26),
        ({"headers": bucket("tokens", 0, "2s")}, 2),
        ({"cloudflare_error": True, "retry_after": 30}, 30),
        ({"message": "Limit 30000, Used 29000. Please try again in 6.57s. Visit"}, 6.57),
        ({"message": "Please try again in 120ms."}, 0.12),
        ({"message": "Please try again in 1m3.5s."}, 63.5),
        ({"message": "Please retry after 20 seconds."}, 20),
        ({"message": "Please retry in 45.578569677s."}, 45.578569677),
        ({"message": "Please retry after 86400 seconds."}, 86_400),
        ({"message": "Please retry after 1 second."}, 1),
        ({"details": [{"violations": []}, {"retryDelay": "0.5s"}], "message": "Please retry in 9s."}, 0.5),
    ],
)
def test_delay_is_read_from_the_body(error, seconds):
    assert delay(**error) == pytest.approx(seconds)


def test_most_exact_source_wins():
    field, message = {"availability": {"retry_after": 3}}, "try again in 4s"
    reset = bucket("tokens", 0, "5s")
    assert delay({"retry-after-ms": "1000", "Retry-After": "2", **reset}, message=message, **field) == 1
    assert delay({"Retry-After": "2", **reset}, message=message, **field) == 2
    assert delay(reset, message=message, **field) == 3
    assert delay(reset, message=message) == 4


@pytest.mark.parametrize("value", ["", "soon", "-5", "nan", "inf", "Sun, 01 Mar 2020 12:00:00 GMT"])
def test_senseless_hint_gives_way_to_the_next(value):
    assert delay({"Retry-After": value}) is None
    assert delay({"Retry-After": value}, message="try again in 4s") == 4


@pytest.mark.parametrize("headers", [bucket("tokens", -1, "0"), bucket("requests", 900, "5h")], ids=["unknown", "room"])
def test_bucket_that_is_not_spent_is_no_hint(headers):
    assert delay(headers) is None


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ({"x-ratelimit-limit-tokens": "-1", "x-ratelimit-reset-tokens": "0", "x-ratelimit-reset-requests": "0"}, ""),
        ({}, "Resource exhausted. Please try again later."),
        ({"x-amzn-errortype": "ThrottlingException"}, "Too many tokens, please wait before trying again."),
    ],
    ids=["azure", "vertex", "bedrock"],
)
def test_no_delay_is_invented_where_a_cloud_gives_none(headers, message):
    assert delay(headers, message=message) is None


@pytest.mark.parametrize(
    ("status", "headers", "message"),
    [(529, {"Retry-After": "2"}, ""), (429, {"retry-after-ms": "2000"}, "The system is experiencing high demand")],
    ids=["bedrock", "azure"],
)
def test_overloaded_cloud_is_given_the_time_it_asks_for(status, headers, message):
    assert delay(headers, status, message=message) == 2


def test_overload_heeds_a_stated_delay_but_no_bucket():
    assert delay({"Retry-After": "3"}, 503) == 3
    assert delay(bucket("tokens", 0, "5s"), 503) is None


@given(
    st.sampled_from(["retry-after", "retry-after-ms", "x-ratelimit-reset", "x-ratelimit-reset-tokens", "date"]),
    st.text("0123456789.-:+TZhmse ,") | st.integers().map(str) | st.datetimes().map(datetime.isoformat),
)
def test_any_header_gives_a_bounded_delay_or_none(name, value):
    assert 0 <= (delay({name: value}) or 0) <= MAX_DELAY


@pytest.mark.parametrize(
    "error",
    [
        {"resets_in_seconds": 9},
        {"resets_at": NOW + 9},
        {"resets_at": NOW + 500, "resets_in_seconds": "9"},
        {"resetAt": "2026-03-01T12:00:09Z"},
        {"metadata": {"retry_after_ms": 9000}},
        {"details": [{"metadata": {"quotaResetDelay": "9s"}}]},
        {"metadata": {"raw": '{"error": {"resets_in_seconds": 9}}'}},
        {"metadata": {"raw": "Please try again in 9s."}},
        {"message": 'litellm.RateLimitError: GroqException - {"error": {"message": "Try again in 9s"}}. Group=chat'},
        {"message": "OpenAIException - Error code: 429 - {'error': {'resets_in_seconds': 9, 'param': None}}"},
        {"message": "You've hit the limit of `llama` for 'org'. Try again in 9s."},
    ],
)
def test_reset_is_found_under_any_usual_name_and_inside_a_relays_error(error):
    assert delay(**error) == pytest.approx(9)


@pytest.mark.parametrize(
    "error",
    [
        {"message": 'Limited while reading "he said "try again in 24 hours" twice"'},
        {"message": "Limited while reading 'it's late, try again in 24 hours"},
        {"message": "Limited. Prompt: try again in 24 hours"},
        {"message": 'Limited while reading {"error": {"retry_after": 86400}}'},
        {"input": {"retry_after": 86400}},
    ],
)
def test_quote_of_the_request_is_no_hint(error):
    assert delay(**error) is None


def test_prose_and_resets_count_only_on_a_rate_limit():
    assert delay(status=500, message="Try again in 24 hours", resets_in_seconds=600) is None


def test_429_that_speaks_of_overload_is_still_read_for_its_delay():
    assert delay(message="The system is experiencing high demand. Please retry after 9 seconds.") == 9
