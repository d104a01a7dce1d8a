"""When a call that has given no output is hedged: the next target is started beside it, and the first output wins."""

import math
from typing import NamedTuple

from gateway.failover.call import Call
from gateway.failover.health import Health
from gateway.failover.latency import LATE_WITHOUT_HISTORY, overdue_after
from gateway.failover.monitor import Monitor
from gateway.failover.verdict import NOTICEABLE_SECONDS, describe_wait
from gateway.routes import Route
from gateway.state.bounded import BoundedDict

MAX_ROUTES = 4000
BUDGET_SHARE, FIXED_BUDGET_SHARE = 0.02, 0.1  # the rest of 3% is for test calls, and for what the estimate misses
BUDGET_BURST, FIXED_BUDGET_BURST = 3, 5  # average requests
# A second of waiting is about 50 output tokens, and each is priced at about five input tokens.
TOKENS_PER_SECOND = 250
TRIAL_WAIT_WITHOUT_HISTORY = 5.0
POLL, LONGEST_POLL = 0.25, 1.0


class HedgeBudget:
    """One route's token bucket, counted in average requests. A large hedge may overdraw it."""

    def __init__(self) -> None:
        self._spent = 0.0
        self._requests = 0
        self._average_tokens = 0.0

    def earn(self, route: Route, call: Call, now: float) -> None:
        self._requests += 1
        self._average_tokens += (_tokens(call, now) - self._average_tokens) / min(self._requests, 100)
        share = BUDGET_SHARE if route.hedge_after == "auto" else FIXED_BUDGET_SHARE
        self.refund(share)

    def allows(self, route: Route, *, is_very_late: bool) -> bool:
        """Half is kept for very late calls, so that a few false alarms do not leave a route blind."""
        if route.hedge_after != "auto":
            return self._spent + 1 <= FIXED_BUDGET_BURST + 1e-9
        return self._spent < (2 * BUDGET_BURST if is_very_late else BUDGET_BURST)

    def refund(self, requests: float) -> None:
        self._spent = max(self._spent - requests, 0)

    def spend(self, route: Route, call: Call, now: float) -> None:
        is_weighed = route.hedge_after == "auto" and self._average_tokens
        call.hedge_cost = min(_tokens(call, now) / self._average_tokens, 2 * BUDGET_BURST) if is_weighed else 1
        self._spent += call.hedge_cost


class HedgeBudgets(BoundedDict[str, HedgeBudget]):
    def __init__(self) -> None:
        super().__init__(MAX_ROUTES)

    def __missing__(self, route_name: str) -> HedgeBudget:
        return self.setdefault(route_name, HedgeBudget())


class Hedge(NamedTuple):
    reason: str
    is_late: bool = True  # so that losing the race counts against the call
    is_budgeted: bool = False
    takes_last_resort: bool = False


class Hedging:
    """One request's rules."""

    def __init__(
        self, route: Route, health: Health, monitor: Monitor, budget: HedgeBudget, client_timeout: float | None
    ) -> None:
        self._route = route
        self._health = health
        self._monitor = monitor
        self._budget = budget
        # A backup that starts by then has as long as the first call had.
        self._half_time = min(client_timeout or math.inf, route.policy.deadline) / 2

    def hedge_for(self, call: Call, now: float) -> Hedge | None:
        if not call.kind.may_hedge or call.output_at is not None:
            return None
        waited = call.waited(now)
        fixed = math.inf if isinstance(self._route.hedge_after, str) else self._route.hedge_after
        if (call.is_trial or self._route.hedges_late_calls) and (hedge := self._for_slow_target(call, now)):
            return hedge
        if not self._route.hedges_late_calls or waited < min(NOTICEABLE_SECONDS, self._half_time, fixed):
            return None
        thresholds = self._health.thresholds(call, now)
        late = self._late_after(call, now)
        last_chance = max(self._half_time, thresholds.late) if thresholds else self._half_time
        # Without this hedge, the promise would depend on the budget.
        if waited >= max(min(overdue_after(thresholds), last_chance), fixed if fixed < math.inf else 0):
            return Hedge(describe_wait(call, now), takes_last_resort=True)
        if waited < (late if fixed == math.inf else fixed):
            return None
        is_in_doubt = self._monitor.tests_of(call.deployment.target).is_in_doubt(now)
        is_calm = not (is_in_doubt or self._health.is_in_trouble(call.deployment, now))
        if is_calm and not self._budget.allows(self._route, is_very_late=waited >= 2 * late):
            return None
        return Hedge(describe_wait(call, now), is_late=waited >= late, is_budgeted=is_calm)

    def hedged(self, call: Call, hedge: Hedge, now: float) -> None:
        call.was_late = hedge.is_late
        if hedge.is_budgeted:
            self._budget.spend(self._route, call, now)

    def race_lost(self, call: Call, now: float) -> None:
        """A call that was hedged early may have become late since. The budget is for hedges that were not needed."""
        call.was_late |= call.waited(now) >= self._late_after(call, now)
        if call.was_late:
            self._budget.refund(call.hedge_cost)

    def answered(self, call: Call, now: float) -> None:
        self._budget.earn(self._route, call, now)

    def next_check(self, call: Call, now: float) -> float:
        """Seconds until `hedge_for` is worth asking again. Other calls change its answer, so it is polled."""
        waited = call.waited(now)
        pause = max(1 - waited, min(max(waited / 20, POLL), LONGEST_POLL))
        fixed = self._route.hedge_after
        due = min(self._half_time, math.inf if isinstance(fixed, str) else fixed) - waited
        return min(pause, due) if due > 0 else pause

    def _for_slow_target(self, call: Call, now: float) -> Hedge | None:
        circuits = self._health.circuits.open_for(call.deployment, call.kind, call.client, now)
        slow = next((found for found in circuits if found.circuit.is_slow), None)
        if slow is None:
            return None
        has_sign_of_life = call.waiting_since <= self._health.activity(call.deployment.target).sign_of_life
        if not (call.is_trial or has_sign_of_life):
            return Hedge(slow.circuit.reason, takes_last_resort=True)
        if slow.scope != "route" and not call.is_trial:
            return None  # it began before the trouble, so it is left to finish
        # Some calls hang and others do not, so a sign of life says nothing of this one.
        thresholds = self._health.thresholds(call, now)
        if thresholds is None:
            patience = TRIAL_WAIT_WITHOUT_HISTORY
        else:
            patience = max(thresholds.quick if call.is_trial else thresholds.usual, NOTICEABLE_SECONDS)
        if call.waited(now) < min(patience, self._half_time):
            return None
        return Hedge(slow.circuit.reason, is_late=thresholds is None, takes_last_resort=True)

    def _late_after(self, call: Call, now: float) -> float:
        thresholds = self._health.thresholds(call, now)
        if thresholds is None:
            return min(LATE_WITHOUT_HISTORY, self._half_time)
        return min(thresholds.late, max(self._half_time, thresholds.usual + NOTICEABLE_SECONDS))


def _tokens(call: Call, now: float) -> float:
    return call.prompt_tokens + TOKENS_PER_SECOND * (now - call.began)
