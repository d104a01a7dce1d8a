"""What rates are counted in. Each use runs up a debt of its share of a minute, which time pays off.

A minute's debt is the limit. This is a token bucket held in one number, which adds up across processes.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext

from gateway.state.ttl_table import TtlTable

MINUTE = 60.0
_ROUNDING_ERROR = 1e-6

Shares = Mapping[str, float]  # seconds, by the name of the rate


class Debts(ABC):
    def wait_for(self, shares: Shares, now: float) -> float:
        """Seconds until there is room for all the shares, or 0."""
        excess = max(self._owed(key, now) + share - MINUTE for key, share in shares.items())
        return excess if excess > _ROUNDING_ERROR else 0

    def take(self, shares: Shares, now: float) -> float:
        """Take all the shares and return 0, or take none and return the wait."""
        with self._locked(now) as locked_at:
            wait = self.wait_for(shares, locked_at)
            if not wait:
                for key, share in shares.items():
                    self._add(key, share, locked_at)
            return wait

    def correct(self, key: str, seconds: float, now: float) -> None:
        """Add to a debt whatever the limit, or give some back."""
        if seconds:
            with self._locked(now) as locked_at:
                self._add(key, seconds, locked_at)

    def _locked(self, now: float) -> AbstractContextManager[float]:
        """It gives a time that is no earlier than any given before, though `now` was read before the wait."""
        return nullcontext(now)

    @abstractmethod
    def _owed(self, key: str, now: float) -> float: ...

    @abstractmethod
    def _add(self, key: str, seconds: float, now: float) -> None: ...


class ProcessDebts(Debts):
    """For a gateway that is one process."""

    def __init__(self, table: TtlTable) -> None:
        self._table = table

    def _owed(self, key: str, now: float) -> float:
        debt = self._table.get(key, now)
        return debt.until - now if debt else 0

    def _add(self, key: str, seconds: float, now: float) -> None:
        self._table.post(key, "", seconds, now, "add")
