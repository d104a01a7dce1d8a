"""When a call that has given no output is hedged: the next target is started beside it, and the first output wins."""

import math
from typing import NamedTuple

from gateway.failover.call import Call
from gateway.failover.health import Health
from gateway.failover.latency import LATE_WITHOUT_HISTORY, overdue_after
from gateway.failover.verdict import NOTICEABLE_SECONDS, describe_wait
from gateway.routes import Route
from gateway.state.token_bucket import TokenBucket

SHARE, BURST = 0.02, 3  # the rest of 3% is for test calls, and for what the estimate misses
FIXED_SHARE, FIXED_BURST = 0.1, 5
TOKENS_PER_SECOND = 250  # of waiting: about 50 output tokens, each priced at about five input tokens
TRIAL_WAIT_WITHOUT_HISTORY = 5.0
POLL, LONGEST_POLL = 0.25, 1.0


class HedgeBudget:
    """One route's. Its tokens are average requests, and its clock is the count of requests."""

    def __init__(self, *, is_fixed: bool) -> None:
        self.bucket = TokenBucket(FIXED_SHARE, FIXED_BURST) if is_fixed else TokenBucket(SHARE, BURST)
        self.requests = 0
        self.average_tokens = 0.0

    def count_request(self, call: Call, now: float) -> None:
        self.requests += 1
        self.average_tokens += (_tokens(call, now) - self.average_tokens) / min(self.requests, 100)


class Hedge(NamedTuple):
    reason: str
    cost: float = 0
    is_late: bool = True  # so that losing the race counts against the call
    takes_last_resort: bool = True


class Hedging:
    """One request's rules."""

    def __init__(self, route: Route, health: Health, budget: HedgeBudget, client_timeout: float | None) -> None:
        self.budget = budget
        self._route = route
        self._health = health
        self._fixed = None if isinstance(route.hedge_after, str) else route.hedge_after
        # A backup that starts by then has as long as the first call had.
        self._half_time = min(client_timeout or math.inf, route.policy.deadline) / 2

    def hedge_for(self, call: Call, now: float) -> Hedge | None:
        if not call.kind.may_hedge or call.output_at is not None:
            return None
        if (call.is_trial or self._route.hedges_late_calls) and (hedge := self._for_slow_target(call, now)):
            return hedge
        waited, budget = call.waited(now), self.budget
        earliest = min(NOTICEABLE_SECONDS, self._half_time) if self._fixed is None else self._fixed
        if not self._route.hedges_late_calls or waited < earliest:
            return None
        late = self._late_after(call, now)
        if waited >= min(overdue_after(call.thresholds), max(self._half_time, late)):
            return Hedge(describe_wait(call, now))  # or the promise would depend on the budget
        if self._fixed is None and waited < late:
            return None
        cost = min(_tokens(call, now) / (budget.average_tokens or math.inf), BURST) if self._fixed is None else 1
        if self._health.is_in_trouble(call.deployment, now) and not self._health.is_degraded(call.deployment, now):
            cost = 0  # other calls have just lost to their hedges
        elif not budget.bucket.has(min(cost, 1), budget.requests):
            return None
        return Hedge(describe_wait(call, now), cost, is_late=waited >= late, takes_last_resort=False)

    def hedged(self, call: Call, hedge: Hedge) -> None:
        call.was_late, call.hedge_cost = hedge.is_late, hedge.cost
        self.budget.bucket.spend(hedge.cost, self.budget.requests)

    def race_lost(self, call: Call, now: float) -> None:
        """A call that was hedged early may have become late since. The budget is for hedges that were not needed."""
        call.was_late |= call.waited(now) >= self._late_after(call, now)
        if call.was_late:
            self.budget.bucket.refund(call.hedge_cost)

    def next_check(self, call: Call, now: float) -> float:
        """Seconds until `hedge_for` is worth asking again. Other calls change its answer, so it is polled."""
        waited = call.waited(now)
        pause = max(1 - waited, min(max(waited / 20, POLL), LONGEST_POLL))
        due = (self._half_time if self._fixed is None else self._fixed) - waited
        return min(pause, due) if due > 0 else pause

    def _for_slow_target(self, call: Call, now: float) -> Hedge | None:
        circuits = self._health.circuits.open_for(call.deployment, call.kind, call.client, now)
        slow = next((found for found in circuits if found.circuit.is_slow), None)
        if slow is None:
            return None
        if not (call.is_trial or call.waiting_since <= self._health.activity(call.deployment.target).sign_of_life):
            return Hedge(slow.circuit.reason)
        if not call.is_trial and call.began < (slow.circuit.since or math.inf):
            return None  # it began before the trouble, so it is left to finish
        # Some calls hang and others do not, so a sign of life says nothing of this one.
        known = self._health.thresholds(call, now)
        patience = (known.quick if call.is_trial else known.usual) if known else TRIAL_WAIT_WITHOUT_HISTORY
        is_due = call.waited(now) >= min(max(patience, NOTICEABLE_SECONDS), self._half_time)
        return Hedge(slow.circuit.reason, is_late=known is None) if is_due else None

    def _late_after(self, call: Call, now: float) -> float:
        thresholds = self._health.thresholds(call, now)
        if thresholds is None:
            return min(LATE_WITHOUT_HISTORY, self._half_time)
        return min(thresholds.late, max(self._half_time, thresholds.usual + NOTICEABLE_SECONDS))


def _tokens(call: Call, now: float) -> float:
    return call.prompt_tokens + TOKENS_PER_SECOND * (now - call.began)
