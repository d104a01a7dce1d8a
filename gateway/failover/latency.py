"""What one route has lately seen of one target's speed, and what follows: when a call is slow, late or stalled."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from enum import Enum
from typing import NamedTuple

from msgspec import Struct

from gateway.failover.evidence import UNLIKELY

LATE_WITHOUT_HISTORY = 60.0
SLOW_WITHOUT_HISTORY = 5.0
MARGIN = 2.0  # a shorter delay is not worth a second call, however quick the target usually is
HEADROOM = 1.4

FEWEST_SAMPLES = 5
SAMPLES_KEPT = 300
# From this many on, samples are spaced out, so that a busy route's history spans a minute and not a second.
DENSE_SAMPLES, SAMPLE_SPACING = 100, 0.2
# A call that is late this early in a history may only be the first of its kind.
OPENING_SECONDS, OPENING_CALLS = 15.0, 10
DOUBT_SECONDS = 120.0
LATE_BY_CHANCE = 0.01


class Measure(Enum):
    ANSWER = "answer"
    FIRST_OUTPUT = "first_output"
    FLOW = "flow"  # from a stream's first output to its next few lines, or its end


class Thresholds(NamedTuple):
    usual: float | None  # None while there is no history
    unusual: float  # before this, not even many unanswered calls make a stall
    slow: float
    late: float

    @property
    def overdue(self) -> float:
        """A call that has waited this long is taken to hang."""
        return max(LATE_WITHOUT_HISTORY, 2 * self.late)


class Wait(Struct, eq=False):
    """One call's wait for one measure."""

    pace: "Pace"
    began: float
    is_opening: bool
    ended: float | None = None
    answered: bool = False
    was_late: bool = False
    was_counted: bool = False  # as evidence against its target

    def seconds(self, now: float) -> float:
        return (now if self.ended is None else self.ended) - self.began

    def explain(self, now: float) -> str:
        return self.pace.explain(f"{_MISSING[self.pace.measure]} in {self.seconds(now):.1f} s")


_MISSING = {Measure.ANSWER: "no answer", Measure.FIRST_OUTPUT: "no output", Measure.FLOW: "hardly any output"}


class Pace:
    def __init__(self, measure: Measure, now: float) -> None:
        self.measure = measure
        self.latest_answered = -math.inf  # when the newest call that has been answered began
        self._last_answer_at = -math.inf
        self.last_lost_race = -math.inf
        self.last_learned = now
        self._open: dict[Wait, None] = {}  # oldest first
        self._samples = array("f")  # oldest first; a tenth of the size of a list of floats
        self._sorted = array("f")
        self._thresholds: Thresholds | None = None
        self._history_began = now
        self._calls = 0
        self._opening_calls = 0
        self._late_opening_calls = 0
        self._unconfirmed: list[float] = []

    def begin(self, now: float) -> Wait:
        self._calls += 1
        is_opening = self._calls <= OPENING_CALLS or now - self._history_began < OPENING_SECONDS
        self._opening_calls += is_opening
        wait = Wait(self, now, is_opening)
        self._open[wait] = None
        return wait

    def end(self, wait: Wait, now: float, *, answered: bool) -> None:
        del self._open[wait]
        wait.ended = now
        wait.answered = answered
        if answered:
            self._last_answer_at = now
            self.latest_answered = max(self.latest_answered, wait.began)

    def learn_if_confirmed(self, seconds: float) -> None:
        """For a time that may be the start of an outage. The next ordinary one shows that it was not."""
        if len(self._unconfirmed) < SAMPLES_KEPT:
            self._unconfirmed.append(seconds)

    def drop_unconfirmed(self) -> None:
        self._unconfirmed.clear()

    def learn(self, seconds: float, now: float) -> None:
        if self._unconfirmed:
            self._add(self._unconfirmed.pop(0))
        if len(self._samples) < DENSE_SAMPLES or now - self.last_learned >= SAMPLE_SPACING:
            self._add(seconds)
            self.last_learned = now

    def forget(self, now: float) -> None:
        """The work has changed, so what was learned would make every call look late."""
        del self._samples[:]
        self._thresholds = None
        self._history_began = self.last_learned = now
        self._calls = self._opening_calls = self._late_opening_calls = 0
        self._unconfirmed.clear()

    def note_late(self, wait: Wait) -> None:
        if wait.is_opening and not wait.was_late:
            wait.was_late = True
            self._late_opening_calls += 1

    def is_trusted(self, now: float) -> bool:
        """Short answers come in first. If calls were late from the start, the long ones are yet to be learned."""
        if len(self._samples) >= DENSE_SAMPLES and now - self._history_began > DOUBT_SECONDS:
            return True
        return self._late_opening_calls <= LATE_BY_CHANCE * self._opening_calls

    @property
    def thresholds(self) -> Thresholds:
        if self._thresholds is None:
            self._sorted = array("f", sorted(self._samples))
            self._thresholds = _thresholds(self._sorted)
        return self._thresholds

    @property
    def finishes_only_older_calls(self) -> bool:
        """As a target does whose new calls hang in a queue, while those that it had begun run on."""
        return self._last_answer_at - self.latest_answered > self.thresholds.unusual

    def explain(self, finding: str) -> str:
        usual = self.thresholds.usual
        return finding if usual is None else f"{finding}; usually {usual:.1f} s"

    def late_waits(self, now: float) -> Iterator[Wait]:
        for wait in self._open:
            waited = now - wait.began
            if waited < MARGIN or waited < self.thresholds.late:
                return
            yield wait

    def stall(self, now: float) -> str | None:
        """Describe the calls since the newest answered one, if it is very unlikely that all are still unanswered."""
        if not self._open or now - self.latest_answered < MARGIN:
            return None
        thresholds = self.thresholds
        if thresholds.usual is None or now - self.latest_answered < thresholds.unusual:
            return None
        ages = []
        for wait in reversed(self._open):
            if wait.began <= self.latest_answered:
                break
            ages.append(now - wait.began)
        if not ages or ages[-1] < thresholds.unusual or sum(map(self._surprise, ages)) < UNLIKELY:
            return None
        return self.explain(f"{_MISSING[self.measure]} for {len(ages)} calls in {ages[-1]:.1f} s")

    def _add(self, seconds: float) -> None:
        self._samples.append(seconds)
        del self._samples[:-SAMPLES_KEPT]
        self._thresholds = None

    def _surprise(self, age: float) -> float:
        slower = len(self._sorted) - bisect_left(self._sorted, age)
        # Two more than were seen, since a few hundred samples say little of the rarest times.
        return -math.log((slower + 2) / (len(self._sorted) + 2))


def _thresholds(ordered: Sequence[float]) -> Thresholds:
    if len(ordered) < FEWEST_SAMPLES:
        late = max(LATE_WITHOUT_HISTORY, 2 * max(ordered, default=0))
        return Thresholds(usual=None, unusual=SLOW_WITHOUT_HISTORY, slow=SLOW_WITHOUT_HISTORY, late=late)

    def quantile(share: float) -> float:
        return ordered[int(share * len(ordered))]

    usual = quantile(0.5)
    headroom = HEADROOM + 10 / len(ordered)  # the fewer samples, the more of the slow ones are still unseen
    slow = max(quantile(0.9), HEADROOM * usual, usual + MARGIN)
    return Thresholds(
        usual=usual,
        unusual=max(HEADROOM * quantile(0.25), quantile(0.25) + MARGIN),
        slow=slow,
        late=max(headroom * quantile(0.99), slow),
    )
