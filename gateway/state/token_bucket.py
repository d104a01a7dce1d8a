import math
from dataclasses import dataclass

_ROUNDING_ERROR = 1e-6


@dataclass(slots=True)
class TokenBucket:
    """Holds up to `capacity` tokens, gains `rate` of them in each unit of time, and starts full.

    Time is any number that rises: seconds, or a count of requests. The whole state is the time at which the bucket is
    full again, so processes can share a bucket by sharing one number.
    """

    rate: float
    capacity: float
    full_at: float = -math.inf

    def tokens(self, now: float) -> float:
        """Below zero while the bucket is overdrawn."""
        return self.capacity - max(self.full_at - now, 0) * self.rate

    def wait_for(self, amount: float, now: float) -> float:
        """The time until the bucket holds `amount`, or 0."""
        wait = (amount - self.tokens(now)) / self.rate
        return wait if wait > _ROUNDING_ERROR else 0

    def has(self, amount: float, now: float) -> bool:
        return not self.wait_for(amount, now)

    def take(self, amount: float, now: float) -> bool:
        """Spend `amount` if the bucket holds it, and return whether it did."""
        if not self.has(amount, now):
            return False
        self.spend(amount, now)
        return True

    def spend(self, amount: float, now: float) -> None:
        """Spend `amount` even if that overdraws the bucket."""
        self.full_at = max(self.full_at, now) + amount / self.rate

    def refund(self, amount: float) -> None:
        """What does not fit in the bucket is lost."""
        self.full_at -= amount / self.rate
