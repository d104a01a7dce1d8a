"""Finds how long a provider asks us to stay away, trying the most exact source first."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from itertools import islice
from typing import NamedTuple

from providers.errors.fault import MAX_MESSAGE, Fault
from providers.wire import Json

MAX_DELAY = 86_400.0

_NUMBER = r"\d{1,16}(?:\.\d{1,16})?"
_UNITS = {"ms": 0.001, "s": 1.0, "m": 60.0, "h": 3600.0}
_UNIT_WORDS = {"millisecond": 0.001, "sec": 1.0, "min": 60.0, "hour": 3600.0}
_PART = rf"({_NUMBER})(ms|s|m|h)"
_DURATION = re.compile(rf"(?:{_PART}){{1,4}}")
_IN_MESSAGE = re.compile(
    rf"(?:try again|retry) (?:in|after) (?:(?P<duration>{_DURATION.pattern})\b"
    rf"|(?P<amount>{_NUMBER}) ?(?P<unit>millisecond|sec|min|hour))"
)
# From the first quotation mark to the last, since a quote can hold more of them, and all that follows a label.
_QUOTED = re.compile(
    r"""(?<!\w)(["'`])(?:.*\1(?!\w)|.*)|“.*|\{.*"""
    r"|\b(?:prompt|input|content|request|body|text|said)(?: was| is)? ?[:=].*",
    re.DOTALL,
)
# Matched against a field's name in lower case, without its separators.
_DELAY_FIELD = re.compile(
    r"(?:ratelimit|quota|limit)?(?:(?P<reset>resets?)(?:in|after|delay)?|retry(?:in|after|delay))"
    r"(?:s|secs?|seconds|(?P<ms>ms|millis|milliseconds)|(?P<minutes>mins?|minutes))?"
)
_TIME_FIELD = re.compile(r"(?:ratelimit|quota|limit)?(?:(?P<reset>resets?)|retry)(?:at|time|timestamp|date)(?:ms|utc)?")
_REQUEST_FIELDS = ("input", "request", "body", "messages", "prompt")
MAX_FIELDS = 100  # of one object


class _Bucket(NamedTuple):
    """The two headers that describe one of a vendor's rate limits."""

    remaining: str
    reset: str


_BUCKETS = [
    *(_Bucket(f"x-ratelimit-remaining-{kind}", f"x-ratelimit-reset-{kind}") for kind in ("requests", "tokens")),
    *(
        _Bucket(f"anthropic-ratelimit-{kind}-remaining", f"anthropic-ratelimit-{kind}-reset")
        for kind in ("requests", "tokens", "input-tokens", "output-tokens")
    ),
]


def retry_delay(fault: Fault, now: float, *, rate_limited: bool = True) -> float | None:
    """Return seconds to wait, or None. `now` is Unix time. Resets and prose count only for a rate limit."""
    # A date is measured against the provider's own clock, so that our skew cannot shorten it.
    now = _http_date(fault.headers.get("date", "")) or now
    hints = list(_delays_in_headers(fault, now))
    for layer in fault.layers:
        hints += _delays_in_body(layer, now, rate_limited=rate_limited)
    if rate_limited:
        hints += [_delay_in_message(layer.message) for layer in fault.layers]
        hints.append(_bucket_reset(fault, now))
    return next((min(delay, MAX_DELAY) for delay in hints if delay is not None and delay >= 0), None)


def _delays_in_headers(fault: Fault, now: float) -> Iterator[float | None]:
    retry_after = fault.headers.get("retry-after", "")
    yield _number(fault.headers.get("retry-after-ms"), 0.001)
    yield _number(retry_after)
    date = _http_date(retry_after)
    yield date and date - now
    yield _number(fault.headers.get("x-amz-retry-after"), 0.001)


def _delays_in_body(fault: Fault, now: float, *, rate_limited: bool) -> list[float | None]:
    """Any field named like `retry_after` or `resets_at`. A delay beats a time, which depends on two clocks."""
    delays = []
    times = []
    for name, value in _fields(fault):
        found = _DELAY_FIELD.fullmatch(name) or _TIME_FIELD.fullmatch(name)
        if not found or (found["reset"] and not rate_limited):
            continue
        if found.re is _TIME_FIELD:
            times.append(_reset(value, now))
        elif found["ms"]:
            delays.append(_number(value, 0.001))
        elif found["minutes"]:
            delays.append(_number(value, 60))
        else:
            delays.append(_reset(value, now))
    return delays + times


def _fields(fault: Fault) -> Iterator[tuple[str, str]]:
    """The plain values in the error, beside it and one level down."""
    objects: list[Json] = []
    for parent in (fault.error, *fault.details[:MAX_FIELDS], fault.envelope):
        children = (value for name, value in islice(parent.items(), MAX_FIELDS) if name not in _REQUEST_FIELDS)
        objects += [parent, *(child for child in children if isinstance(child, dict))]
    for fields in objects:
        for name, value in islice(fields.items(), MAX_FIELDS):
            if isinstance(value, str | int | float):
                yield name.lower().replace("_", "").replace("-", ""), str(value)


def _delay_in_message(message: str) -> float | None:
    found = _IN_MESSAGE.search(_QUOTED.sub(" ", message[:MAX_MESSAGE].lower()))
    if not found:
        return None
    if found["duration"]:
        return duration_seconds(found["duration"])
    return _number(found["amount"], _UNIT_WORDS[found["unit"]])


def _bucket_reset(fault: Fault, now: float) -> float | None:
    """A bucket with room left says nothing of this refusal, and Groq's request bucket is a daily one."""
    headers = fault.headers
    spent = []
    unknown = []
    for bucket in _BUCKETS:
        delay = _reset(headers.get(bucket.reset, ""), now)
        if not delay:
            continue
        left = _number(headers.get(bucket.remaining))
        named_in_error = bucket.reset.rpartition("-")[2] in fault.codes
        if left == 0 or named_in_error:
            spent.append(delay)
        elif left is None:
            unknown.append(delay)
    if spent:
        return max(spent)
    return _reset(headers.get("x-ratelimit-reset", ""), now) or min(unknown, default=None)


def _reset(value: str, now: float) -> float | None:
    """Read a duration, seconds, Unix time in seconds or milliseconds, or RFC 3339. Zero means unknown."""
    number = _number(value)
    if number is not None:
        if number > 1e12:
            return number / 1000 - now
        return number - now if number > 1e9 else number
    try:
        return duration_seconds(value) or _timestamp(datetime.fromisoformat(value)) - now
    except (ValueError, OverflowError):
        return None


def _number(value: object, scale: float = 1.0) -> float | None:
    digits = str(value).strip()
    return float(digits) * scale if re.fullmatch(r"\d+(\.\d+)?", digits) else None


def duration_seconds(value: str) -> float | None:
    if not _DURATION.fullmatch(value):
        return None
    return sum(float(amount) * _UNITS[unit] for amount, unit in re.findall(_PART, value))


def _http_date(value: str) -> float | None:
    try:
        return _timestamp(parsedate_to_datetime(value))
    except (ValueError, OverflowError):
        return None


def _timestamp(moment: datetime) -> float:
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
