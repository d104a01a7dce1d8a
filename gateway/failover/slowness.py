"""Decides from a route's paces when a target is degraded, and when it is only the work that has changed."""

from gateway.failover.breakers import ROUTE, Breakers
from gateway.failover.call import Call, Work
from gateway.failover.circuit import Signal
from gateway.failover.latency import MARGIN, Measure, Pace, Wait
from gateway.routes import Deployment, Target
from gateway.state.bounded import BoundedDict

MAX_PACES = 4000
MUCH_SLOWER = 2  # times as long as another target took for the same request
SUSPICION_SECONDS = 30.0
STALE_SECONDS = 1800.0  # a target that has been slow for this long has a new habit


class Slowness:
    def __init__(self, breakers: Breakers) -> None:
        self._breakers = breakers
        self._paces: BoundedDict[str, dict[Work, list[Pace]]] = BoundedDict(MAX_PACES)
        self._last_trouble: BoundedDict[str, float] = BoundedDict(MAX_PACES)  # by target, on any route

    def paces(self, target: Target, work: Work, now: float) -> list[Pace]:
        by_work = self._paces.get(target.circuit_on_route)
        if by_work is None:
            by_work = self._paces[target.circuit_on_route] = {}
        paces = by_work.get(work)
        if paces is None:
            measures = (Measure.FIRST_OUTPUT, Measure.FLOW) if work.stream else (Measure.ANSWER,)
            paces = by_work[work] = [Pace(measure, now) for measure in measures]
        return paces

    def usual_seconds(self, target: Target) -> dict[Measure, float]:
        """For each measure, of the kind of work that was answered last."""
        by_work = self._paces.get(target.circuit_on_route) or {}
        paces = [pace for work, some in by_work.items() if work.tests_health for pace in some]
        paces.sort(key=lambda pace: pace.last_learned)
        return {pace.measure: usual for pace in paces if (usual := pace.thresholds.usual) is not None}

    def review(self, deployment: Deployment, work: Work, now: float) -> None:
        """Judge the calls that are running. It is done whenever the verdict matters, so it needs no timer."""
        for pace in self.paces(deployment.target, work, now):
            if stall := pace.stall(now):
                self._degrade(deployment, stall, now, is_partial=False)
            if pace.measure is Measure.FLOW:
                for wait in pace.late_waits(now):
                    pace.note_late(wait)
                    self.count(deployment, wait, now)

    def is_suspect(self, target: Target, now: float) -> bool:
        """Whether any route has just found it slow."""
        return now - self._last_trouble.get(target.circuit, float("-inf")) < SUSPICION_SECONDS

    def denied_company(self, call: Call, now: float) -> None:
        """A late call that the ration leaves alone would likely have lost, if those before it did."""
        wait = call.waits[-1]
        if wait.pace.is_trusted(now) and now - wait.pace.last_lost_race < SUSPICION_SECONDS:
            self.count(call.deployment, wait, now)

    def count(self, deployment: Deployment, wait: Wait, now: float) -> None:
        """Count a wait against its target, once. While its pace is in doubt, only a total failure counts."""
        is_trusted = wait.pace.is_trusted(now) and not wait.is_opening
        was_overtaken = wait.began < wait.pace.latest_answered
        if wait.was_counted or (was_overtaken and not is_trusted):
            return
        wait.was_counted = True
        streak = self._breakers.failed(ROUTE, deployment, now)
        if streak is None:
            return
        is_partial = streak.failures < streak.calls
        if is_partial and not is_trusted:
            self._breakers.dismiss(ROUTE, deployment)
            return
        reason = f"{streak.failures} of its last {streak.calls} calls were too slow: {wait.explain(now)}"
        self._degrade(deployment, reason, now, is_partial=is_partial)

    def answered(self, call: Call, now: float) -> None:
        wait = call.waits[-1]
        pace = wait.pace
        is_first_since_stall = wait.began > pace.latest_answered
        pace.end(wait, now, answered=True)
        seconds = wait.seconds(now)
        if seconds < MARGIN:
            pace.learn(seconds, now)
        elif self._breakers.is_tripped(ROUTE, call.deployment, now):
            self._answered_while_degraded(call, now, is_first_since_stall=is_first_since_stall)
        elif pace.measure is Measure.FLOW and seconds >= pace.thresholds.late:
            pace.learn_if_confirmed(seconds)  # a flow is never raced, so only its time can show a drip
            pace.note_late(wait)
            self.count(call.deployment, wait, now)
        else:
            pace.learn(seconds, now)

    def _answered_while_degraded(self, call: Call, now: float, *, is_first_since_stall: bool) -> None:
        wait = call.waits[-1]
        pace = wait.pace
        seconds = wait.seconds(now)
        if ROUTE in call.probes:
            if self._lags(call, wait, now):
                return
            if seconds > pace.thresholds.late and is_first_since_stall:
                pace.forget(now)
        elif seconds > pace.thresholds.unusual:
            rival = call.rival_of(wait)
            if rival is None or MUCH_SLOWER * rival.seconds(now) < seconds:
                return  # an outage must not become the habit
            if is_first_since_stall:  # the backup is no faster, so it is the work that has changed
                pace.forget(now)
                self._breakers.signal(ROUTE, call.deployment, Signal.PROBE_PASSED, now)
        pace.learn(seconds, now)

    def closed(self, call: Call, now: float, *, lost_race: bool) -> bool:
        """A call was closed before its wait was over. Return whether it had been slow by then."""
        wait = call.waits[-1]
        thresholds = wait.pace.thresholds
        slow = MARGIN if lost_race and thresholds.usual is None else thresholds.slow
        if wait.ended is not None or wait.seconds(now) < slow:
            return False
        if lost_race:
            wait.pace.last_lost_race = now
        self.count(call.deployment, wait, now)
        return True

    def probe_began(self, call: Call, now: float) -> None:
        self._last_trouble[call.deployment.target.circuit] = now
        for pace in self.paces(call.deployment.target, call.work, now):
            if now - pace.last_learned > STALE_SECONDS:
                pace.forget(now)

    def is_lagging(self, call: Call, now: float) -> bool:
        """Whether a probe is much slower than both its target's habit and the call beside it."""
        return any(self._lags(call, wait, now) for wait in call.waits)

    def _lags(self, call: Call, wait: Wait, now: float) -> bool:
        rival = call.rival_of(wait)
        thresholds = wait.pace.thresholds
        if rival is None or not rival.answered or thresholds.usual is None:
            return False
        return wait.seconds(now) > max(thresholds.slow, MUCH_SLOWER * rival.seconds(now))

    def _degrade(self, deployment: Deployment, reason: str, now: float, *, is_partial: bool) -> None:
        self._last_trouble[deployment.target.circuit] = now
        for paces in self._paces.get(deployment.target.circuit_on_route, {}).values():
            for pace in paces:
                pace.drop_unconfirmed()
        self._breakers.trip(ROUTE, deployment, now, category="timeout", reason=reason, is_partial=is_partial)
