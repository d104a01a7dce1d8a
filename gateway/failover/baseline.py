"""How long one target's test calls usually take, and so what a longer one means."""

import math
from collections import deque
from statistics import median

from gateway.failover.latency import STALE_SECONDS
from gateway.failover.verdict import NOTICEABLE_SECONDS

LATE_WITHOUT_BASELINE, LEAST_LATE, LEAST_SLUGGISH = 6.0, 3.0, 1.0
SAMPLES_KEPT, ENOUGH_SAMPLES = 20, 3


class Baseline:
    def __init__(self) -> None:
        self._times: deque[float] = deque(maxlen=SAMPLES_KEPT)
        self._learned_at = -math.inf

    @property
    def has_enough_samples(self) -> bool:
        return len(self._times) >= ENOUGH_SAMPLES

    def usual(self, now: float) -> float | None:
        return median(self._times) if now - self._learned_at < STALE_SECONDS else None

    def late_after(self, now: float) -> float:
        usual = self.usual(now)
        return LATE_WITHOUT_BASELINE if usual is None else max(1.5 * usual + NOTICEABLE_SECONDS, LEAST_LATE)

    def doubtful_after(self, now: float) -> float:
        """From here on, a second test call is sent to confirm the first."""
        return max(self.late_after(now) / 2, 1.25 * (self.usual(now) or 0))

    def sluggish_after(self, now: float) -> float:
        """A crawl shows in a test call well before that is late."""
        return min(max(3 * (self.usual(now) or math.inf), LEAST_SLUGGISH), self.late_after(now))

    def learn(self, seconds: float, now: float, *, afresh: bool = False) -> None:
        if afresh or self.usual(now) is None:
            self._times.clear()
        self._times.append(seconds)
        self._learned_at = now
