"""The token buckets of clients' and targets' rates, by name.

Each counts in seconds and holds a minute, whatever its rate: at 600 requests a minute, a request's share is 0.1 s.
So a process can record what another spent without knowing the limit.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from gateway.state.token_bucket import TokenBucket
from gateway.state.ttl_table import TtlTable

MINUTE = 60.0

Shares = Mapping[str, float]  # seconds, by the name of the rate


class RateBuckets(ABC):
    def wait_for(self, shares: Shares, now: float) -> float:
        """Seconds until there is room for all the shares, or 0."""
        return max(self._bucket(key, now).wait_for(share, now) for key, share in shares.items())

    def take(self, shares: Shares, now: float) -> float:
        """Take all the shares and return 0, or take none and return the wait."""
        with self._locked(now) as locked_at:
            wait = self.wait_for(shares, locked_at)
            if not wait:
                for key, share in shares.items():
                    self._spend(key, share, locked_at)
            return wait

    def correct(self, key: str, seconds: float, now: float) -> None:
        """Spend more even if that overdraws the bucket, or refund some if `seconds` is negative."""
        if seconds:
            with self._locked(now) as locked_at:
                self._spend(key, seconds, locked_at)

    def _locked(self, now: float) -> AbstractContextManager[float]:
        """It gives a time that is no earlier than any given before, though `now` was read before the wait."""
        return nullcontext(now)

    def _bucket(self, key: str, now: float) -> TokenBucket:
        return TokenBucket(rate=1, capacity=MINUTE, full_at=self._full_at(key, now))

    @abstractmethod
    def _full_at(self, key: str, now: float) -> float: ...

    @abstractmethod
    def _spend(self, key: str, seconds: float, now: float) -> None: ...


class TableRateBuckets(RateBuckets):
    """For a gateway that is one process."""

    def __init__(self, table: TtlTable) -> None:
        self._table = table

    def _full_at(self, key: str, now: float) -> float:
        entry = self._table.get(key, now)
        return entry.until if entry else now

    def _spend(self, key: str, seconds: float, now: float) -> None:
        self._table.post(key, "", seconds, now, "add")
