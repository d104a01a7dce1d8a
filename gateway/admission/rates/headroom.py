"""What one key has left at one model: what its last rate-limit headers said, less the calls begun since. No I/O."""

import math
from typing import NamedTuple

from providers.http.receipt import Allowance, Unit
from providers.neutral.types import Usage

TRUSTED_SECONDS = 10
DISTRUSTED_SECONDS = 300


class Mark(NamedTuple):
    """The totals as a call began. Its headers are taken to cover that call and those before it."""

    requests: int
    tokens: int
    time: float
    defies_headers: bool = False  # they left it no room, but had grown too old to stop it


class Headroom:
    def __init__(self, workers: int) -> None:
        self._workers = workers  # the others are taken to call as much as this one
        self._requests = 0
        self._tokens = 0
        self._uncached_share = 1.0
        self._allowances: list[Allowance] = []
        self._as_of = Mark(requests=0, tokens=0, time=0)
        self._trusted_until = -math.inf
        self._distrusted_until = -math.inf

    def wait_for(self, tokens: int, now: float) -> float:
        """Seconds until there is room for a call, or 0."""
        if not self._distrusted_until <= now < self._trusted_until:
            return 0
        return min(self._time_to_refill(tokens, now), self._trusted_until - now)

    def is_low(self, now: float) -> bool:
        refill_seconds = now - self._as_of.time
        return self._distrusted_until <= now < self._as_of.time + 60 and any(
            allowance.remaining + refill_seconds * allowance.refill_per_second < max((allowance.limit or 0) / 10, 3)
            for allowance in self._allowances
        )

    def begin(self, tokens: int, now: float) -> Mark:
        defies_headers = now >= self._trusted_until and self._time_to_refill(tokens, now) > 0
        self._requests += 1
        self._tokens += tokens
        return Mark(self._requests, self._tokens, now, defies_headers)

    def learn(self, mark: Mark, allowances: list[Allowance], now: float, *, was_accepted: bool) -> None:
        if mark.requests < self._as_of.requests:
            return
        self._allowances = allowances
        self._as_of = mark
        self._trusted_until = now + TRUSTED_SECONDS
        # Headers that always say "none left" would otherwise let one call through for each time that they expire.
        if was_accepted and mark.defies_headers and self._time_to_refill(1, now) > TRUSTED_SECONDS:
            self._distrusted_until = now + DISTRUSTED_SECONDS

    def rate_limited(self) -> None:
        self._distrusted_until = -math.inf

    def used(self, usage: Usage) -> None:
        if usage.input:
            self._uncached_share = max(1 - usage.cached / usage.input, 0)

    def _time_to_refill(self, tokens: int, now: float) -> float:
        requests_since = self._requests - self._as_of.requests
        tokens_since = self._tokens - self._as_of.tokens
        longest = 0.0
        for allowance in self._allowances:
            needed = min(max(self._amount(allowance.unit, 1, tokens), 1), allowance.limit or math.inf)
            spent = self._amount(allowance.unit, requests_since, tokens_since) * self._workers
            refilled = (now - self._as_of.time) * allowance.refill_per_second
            missing = needed + spent - allowance.remaining - refilled
            if missing > 1e-6:
                refill = allowance.refill_per_second
                longest = max(longest, missing / refill if refill else math.inf)
        return longest

    def _amount(self, unit: Unit, requests: int, tokens: int) -> float:
        if unit == "tokens":
            return tokens
        if unit == "uncached_tokens":
            return tokens * self._uncached_share
        return requests  # and as output is not known beforehand, one token of it for each
