"""When a call that has given no output gets company."""

import math
from typing import NamedTuple

from gateway.failover.call import Call
from gateway.failover.health import Health
from gateway.failover.latency import MARGIN
from gateway.routes import Route
from gateway.state.bounded import BoundedDict

MAX_ROUTES = 4000


class Ration(NamedTuple):
    share: float  # of a route's requests
    burst: int


LEARNED = Ration(share=0.025, burst=15)
# A call that loses is closed and teaches nothing, so most late calls must be left to finish while a pace is in doubt.
WHILE_LEARNING = Ration(share=0.025, burst=3)
FIXED = Ration(share=0.1, burst=5)


class Rations:
    """Each extra call is a debt, which the route's requests pay off."""

    def __init__(self) -> None:
        self._debts: BoundedDict[str, float] = BoundedDict(MAX_ROUTES)

    def count_request(self, route: Route) -> None:
        if route.name in self._debts:
            share = LEARNED.share if route.hedge_after == "auto" else FIXED.share
            self._debts[route.name] = max(self._debts[route.name] - share, 0)

    def allows(self, route: Route, ration: Ration) -> bool:
        return self._debts.get(route.name, 0) + 1 <= ration.burst + 1e-9

    def spend(self, route: Route) -> None:
        self._debts[route.name] = self._debts.get(route.name, 0) + 1


class Company(NamedTuple):
    reason: str
    is_rationed: bool = False
    takes_last_resort: bool = False


class Hedging:
    """One request's rules for racing."""

    def __init__(self, route: Route, health: Health, rations: Rations, client_timeout: float | None) -> None:
        self._route = route
        self._health = health
        self._rations = rations
        # A backup that starts by then has as long as the first call had.
        self._half_time = min(client_timeout or math.inf, route.policy.deadline) / 2

    def company_for(self, call: Call, now: float) -> Company | None:
        if not call.work.may_race:
            return None
        if call.is_costly_probe and call.rival_waits is None and now - call.began < MARGIN:
            return Company("it is being probed")
        if not self._route.races_late_calls or call.has_output:
            return None
        wait = call.waits[-1]
        waited = wait.seconds(now)
        late_after = self._late_after(call)
        degradation = self._health.degradation(call, now)
        # The target has answered a newer call, so this one may be no more than a long answer from before the trouble.
        may_be_long = wait.began < wait.pace.latest_answered
        if degradation and may_be_long and wait.pace.finishes_only_older_calls:
            late_after *= 2
        is_late = waited >= late_after
        if degradation and (is_late or not may_be_long):
            return Company(degradation, takes_last_resort=is_late)
        if waited >= self._overdue_after(call):
            return Company(wait.explain(now), takes_last_resort=True)
        if wait.pace.thresholds.usual is None and (hint := self._late_by_others(call, waited, now)):
            return Company(f"{wait.explain(now)}, {hint}")
        if not is_late:
            return None
        wait.pace.note_late(wait)
        if self._rations.allows(self._route, self._ration(call, now)):
            return Company(wait.explain(now), is_rationed=True)
        if self._route.hedge_after == "auto":
            self._health.slowness.denied_company(call, now)
        return None

    def spend(self, company: Company) -> None:
        if company.is_rationed:
            self._rations.spend(self._route)

    def next_check(self, call: Call, now: float) -> float:
        """Seconds until `company_for` is worth asking again. Other calls change its answer, so it is polled."""
        waited = call.waits[-1].seconds(now)
        pause = max(1 - waited, 0.25, waited / 20)
        fixed = self._route.hedge_after
        due = min(self._half_time, math.inf if isinstance(fixed, str) else fixed) - waited
        return min(pause, due) if due > 0 else pause

    def _late_after(self, call: Call) -> float:
        if not isinstance(self._route.hedge_after, str):
            return self._route.hedge_after
        thresholds = call.waits[-1].pace.thresholds
        if thresholds.usual is None:
            return min(thresholds.late, self._half_time)
        return min(thresholds.late, max(self._half_time, thresholds.slow))

    def _overdue_after(self, call: Call) -> float:
        """From here on a call gets company even with the ration spent, or the promise would depend on the ration."""
        thresholds = call.waits[-1].pace.thresholds
        last_chance = self._half_time if thresholds.usual is None else max(self._half_time, thresholds.late)
        return max(min(thresholds.overdue, last_chance), self._late_after(call))

    def _late_by_others(self, call: Call, waited: float, now: float) -> str | None:
        """A backup rarely has a history when it is first needed, so what is known elsewhere stands in for one."""
        if waited < MARGIN:
            return None
        target = call.deployment.target
        slowness = self._health.slowness
        if slowness.is_suspect(target, now):
            return "and it has just been found slow"
        for earlier in self._route.targets:
            if earlier.rank >= target.rank:
                break
            thresholds = slowness.paces(earlier, call.work, now)[0].thresholds
            if thresholds.usual is not None and waited >= thresholds.late:
                return f"where {earlier} usually takes {thresholds.usual:.1f} s"
        return None

    def _ration(self, call: Call, now: float) -> Ration:
        if self._route.hedge_after != "auto":
            return FIXED
        return LEARNED if call.waits[-1].pace.is_trusted(now) else WHILE_LEARNING
