"""How long one target's test calls usually take, and so what a longer one means."""

from collections import deque
from statistics import median

from gateway.failover.verdict import NOTICEABLE_SECONDS

LATE_WITHOUT_BASELINE, LEAST_LATE, LEAST_SLUGGISH = 6.0, 3.0, 1.0
SAMPLES_KEPT = 20


class Baseline:
    def __init__(self) -> None:
        self.times: deque[float] = deque(maxlen=SAMPLES_KEPT)
        self.late = LATE_WITHOUT_BASELINE
        self.doubtful = self.late / 2  # from here on, a second test call is sent to confirm the first
        self.sluggish = self.late  # a crawl shows in a test call well before that is late

    def learn(self, seconds: float) -> None:
        self.times.append(seconds)
        usual = median(self.times)
        self.late = max(1.5 * usual + NOTICEABLE_SECONDS, LEAST_LATE)
        self.doubtful = max(self.late / 2, 1.25 * usual)
        self.sluggish = min(max(3 * usual, LEAST_SLUGGISH), self.late)
