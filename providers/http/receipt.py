"""What a provider's reply headers say of the call itself: its id, and the allowance that is left."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from providers.errors import Receipt
from providers.errors.retry_hints import duration_seconds

# What the vendor's support asks for. Of several, the first here is taken.
_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id", "x-goog-request-id")
_RATE_LIMIT_PREFIXES = ("x-ratelimit-", "anthropic-ratelimit-")
_LONGEST_VALUE = 200
_LONGEST_COUNT = 15

Unit = Literal["requests", "tokens", "uncached_tokens", "output_tokens"]


class Allowance(NamedTuple):
    """One of a key's rate limits at a provider."""

    unit: Unit
    remaining: int
    limit: int | None
    refill_per_second: float


class _Headers(NamedTuple):
    unit: Unit
    remaining: str
    limit: str
    reset: str = ""


def _openai(unit: Unit) -> _Headers:
    return _Headers(unit, f"x-ratelimit-remaining-{unit}", f"x-ratelimit-limit-{unit}", f"x-ratelimit-reset-{unit}")


def _mistral(unit: Unit, kind: str) -> _Headers:
    return _Headers(unit, f"x-ratelimit-remaining-{kind}-minute", f"x-ratelimit-limit-{kind}-minute")


def _anthropic(unit: Unit, kind: str) -> _Headers:
    """Its limits are for a minute, so its reset time, which depends on two clocks, is not needed."""
    return _Headers(unit, f"anthropic-ratelimit-{kind}-remaining", f"anthropic-ratelimit-{kind}-limit")


_ALLOWANCE_HEADERS = (
    _openai("requests"),
    _openai("tokens"),
    _mistral("requests", "req"),
    _mistral("tokens", "tokens"),
    _anthropic("requests", "requests"),
    _anthropic("uncached_tokens", "tokens"),
    _anthropic("uncached_tokens", "input-tokens"),
    _anthropic("output_tokens", "output-tokens"),
)


def read_receipt(headers: Mapping[str, str], scrub: Callable[[str], str]) -> Receipt:
    """`scrub` takes our secrets out of a value."""
    request_ids: dict[str, str] = {}
    rate_limits = {}
    for given_name, value in headers.items():
        name = given_name.lower()
        if name in _REQUEST_ID_HEADERS and value and _is_plain(value):
            request_ids.setdefault(name, value)
        elif name.startswith(_RATE_LIMIT_PREFIXES) and _is_plain(value):
            rate_limits[name] = scrub(value)
    request_id = scrub(request_ids[min(request_ids, key=_REQUEST_ID_HEADERS.index)]) if request_ids else None
    return Receipt(request_id, rate_limits)


def allowances(rate_limits: Mapping[str, str]) -> list[Allowance]:
    """Those that make sense. Azure sends -1 for one that it does not know, and may leave the limit out."""
    found = []
    for names in _ALLOWANCE_HEADERS:
        remaining = _count(rate_limits[names.remaining]) if names.remaining in rate_limits else None
        if remaining is None:
            continue
        if names.limit not in rate_limits:
            found.append(Allowance(names.unit, remaining, limit=None, refill_per_second=0))
            continue
        limit = _count(rate_limits[names.limit])
        if limit and remaining <= limit:
            # The reset is the time to a full refill, which tells Groq's daily limit from one for a minute.
            reset = rate_limits.get(names.reset, "")
            seconds = duration_seconds(reset) or _count(reset)
            refill = (limit - remaining) / seconds if seconds and remaining < limit else limit / 60
            found.append(Allowance(names.unit, remaining, limit, refill))
    return found


def _count(value: str) -> int | None:
    return int(value) if value.isdecimal() and len(value) <= _LONGEST_COUNT else None


def _is_plain(value: str) -> bool:
    return len(value) <= _LONGEST_VALUE and value.isascii() and value.isprintable()
