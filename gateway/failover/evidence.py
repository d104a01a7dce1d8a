"""Tells a run of failures from bad luck."""

import math
from collections import deque
from typing import NamedTuple

# Minus the logarithm of a chance: about 6 in a million. Whatever is less likely than that is taken for an outage.
UNLIKELY = 12.0

LEAST_USUAL_SHARE = 0.01  # so three failures in a row are enough for a target that never fails
FAILURES_KEPT = 30
CALLS_FOR_A_HABIT = 100
CALLS_REMEMBERED = 20_000


class Streak(NamedTuple):
    failures: int
    calls: int


class Evidence:
    """One circuit's recent failures, and its habit. It begins at the first failure."""

    def __init__(self, least_share: float) -> None:
        """Failures that are rarer than `least_share` never count, however sure it is that they have increased."""
        self._least_share = least_share
        self._calls = 0
        self._recent: deque[int] = deque(maxlen=FAILURES_KEPT)  # the number of each call that failed
        self._habit_calls = 0.0
        self._habit_failures = 0.0

    def succeeded(self) -> None:
        self._calls += 1
        self._habit_calls += 1

    def failed(self) -> Streak | None:
        """Return the longest run of recent calls that has too many failures for chance, if there is one."""
        self._recent.append(self._calls)
        self._calls += 1
        self._habit_calls += 1
        self._habit_failures += 1
        if self._habit_calls > CALLS_REMEMBERED:
            self._habit_failures *= CALLS_REMEMBERED / 2 / self._habit_calls
            self._habit_calls = CALLS_REMEMBERED / 2
        for index, first in enumerate(self._recent):
            streak = Streak(failures=len(self._recent) - index, calls=self._calls - first)
            if self._is_unlikely(streak):
                return streak
        return None

    def dismiss(self) -> None:
        """The recent failures are explained, and say nothing of the habit either."""
        self._habit_failures = max(self._habit_failures - len(self._recent), 0)
        self._recent.clear()

    def _is_unlikely(self, streak: Streak) -> bool:
        share = streak.failures / streak.calls
        usual = self._usual_share(streak)
        if share < self._least_share or share <= usual:
            return False
        surprise = streak.failures * math.log(share / usual)
        if successes := streak.calls - streak.failures:
            surprise += successes * math.log((1 - share) / (1 - usual))
        return surprise >= UNLIKELY

    def _usual_share(self, streak: Streak) -> float:
        """Three times the share before the streak, so that a busy route's ordinary bad luck never adds up."""
        calls_before = self._habit_calls - streak.calls
        if calls_before < CALLS_FOR_A_HABIT:
            return LEAST_USUAL_SHARE
        before = (self._habit_failures - streak.failures) / calls_before
        return max(LEAST_USUAL_SHARE, min(3 * before, self._least_share / 2))
