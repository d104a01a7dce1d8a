"""Finds how long a provider asks us to stay away, trying the most exact source first."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from providers.errors.fault import MAX_MESSAGE, Fault
from providers.wire import dig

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
    """Return seconds to wait, or None. `now` is Unix time. Bucket resets count only for a rate limit."""
    # A date is measured against the provider's own clock, so that our skew cannot shorten it.
    now = _http_date(fault.headers.get("date", "")) or now
    hints = [*_stated_delays(fault, now), _bucket_reset(fault, now) if rate_limited else None]
    return next((min(delay, MAX_DELAY) for delay in hints if delay is not None and delay >= 0), None)


def _stated_delays(fault: Fault, now: float) -> Iterator[float | None]:
    retry_after = fault.headers.get("retry-after", "")
    yield _number(fault.headers.get("retry-after-ms"), 0.001)
    yield _number(retry_after)
    date = _http_date(retry_after)
    yield date and date - now
    yield _number(fault.headers.get("x-amz-retry-after"), 0.001)
    yield _number(dig(fault.error, "availability", "retry_after"))
    yield _number(fault.error.get("retry_after"))
    for detail in fault.details:
        yield _duration(str(detail.get("retryDelay")))
    yield _delay_in_message(fault.message)


def _delay_in_message(message: str) -> float | None:
    found = _IN_MESSAGE.search(message[:MAX_MESSAGE].lower())
    if not found:
        return None
    if found["duration"]:
        return _duration(found["duration"])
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
        return _duration(value) or _timestamp(datetime.fromisoformat(value)) - now
    except (ValueError, OverflowError):
        return None


def _number(value: object, scale: float = 1.0) -> float | None:
    digits = str(value).strip()
    return float(digits) * scale if re.fullmatch(r"\d+(\.\d+)?", digits) else None


def _duration(value: str) -> float | None:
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
