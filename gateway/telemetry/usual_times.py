"""Each target's usual time to first output. Every worker learns its own, so they travel in its reports."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import median

from gateway import events
from gateway.failover.latency import MAX_WINDOWS, Latency
from gateway.routes import Target
from gateway.state.bounded import BoundedDict

UsualTimes = dict[str, dict[str, float]]  # seconds, by the target's `circuit_on_route` and then by mode


class CalledTargets:
    """Notes which targets have been called, so that a report's cost follows the traffic and not the file's size."""

    def __init__(self) -> None:
        self._targets: BoundedDict[str, Target] = BoundedDict(MAX_WINDOWS)

    def listen(self, event: events.Event, when: float) -> None:
        if type(event) is events.AttemptEnded:
            self._targets[event.target.circuit_on_route] = event.target

    def usual_times(self, latency: Latency) -> UsualTimes:
        times = {}
        for key, target in self._targets.items():
            usual = latency.usual_seconds(target)
            times[key] = {mode: round(seconds, 4) for mode, seconds in usual.items()}
        return times


def over_workers(each: list[UsualTimes]) -> UsualTimes:
    """The median of the workers that have learned a time."""
    if len(each) == 1:
        return each[0]
    keys = {key for times in each for key in times}
    return {key: _medians(times.get(key, {}) for times in each) for key in keys}


def _medians(each: Iterable[dict[str, float]]) -> dict[str, float]:
    by_mode: dict[str, list[float]] = defaultdict(list)
    for times in each:
        for mode, seconds in times.items():
            by_mode[mode].append(seconds)
    return {mode: median(seconds) for mode, seconds in by_mode.items()}
