"""When a running call is cut: at a limit that somebody wrote, at the deadline, or when it cannot be hedged."""

import math
from typing import Any

from gateway.failover.attempt import Attempt, Caller, Limit
from gateway.failover.health import Health
from gateway.failover.latency import overdue_after
from gateway.failover.selector import Selector
from gateway.routes import Route, Target
from providers.errors import UntranslatableException


class TimeLimits:
    def __init__(self, caller: Caller[Any, Any, Any], route: Route, selector: Selector, health: Health) -> None:
        self._health = health
        self._caller = caller
        self._route = route
        self._selector = selector
        self._unable: list[Target] = []

    async def enforce(self, attempt: Attempt[Any, Any], now: float) -> float:
        """Cut the attempt if it is out of time. Return the seconds that it has left."""
        seconds_left = self._selector.deadline - now
        if seconds_left <= 0:
            # A later call had only what the earlier ones left it.
            deadline = Limit(self._route.policy.deadline, "deadline", blames_provider=attempt.number == 0)
            attempt.cut(deadline.exceeded("no answer"))
            return math.inf
        if attempt.call.output_at is not None:
            return seconds_left
        waited = attempt.call.waited(now)
        for limit in self._limits(attempt, now):
            if waited < limit.seconds:
                seconds_left = min(seconds_left, limit.seconds - waited)
            elif not limit.spares_last_target or await self._has_alternative(attempt.target, now):
                attempt.cut(limit.exceeded("no answer"))
                return math.inf
        return seconds_left

    async def _has_alternative(self, target: Target, now: float) -> bool:
        """A backup that cannot express the request is no reason to cut the only call that can answer it."""
        for deployment in self._selector.alternatives(target, now):
            if deployment.target in self._unable:
                continue
            try:
                await self._caller.prepare(deployment)
            except UntranslatableException:
                self._unable.append(deployment.target)  # or every poll would translate the request again
            else:
                return True
        return False

    def _limits(self, attempt: Attempt[Any, Any], now: float) -> list[Limit]:
        written = self._caller.limits(attempt.target)
        if attempt.call.kind.acts:  # it could not go to the next target
            return [limit for limit in written if not limit.spares_last_target]
        may_be_hedged = attempt.call.kind.may_hedge and self._route.hedges_late_calls
        if written or may_be_hedged or "timeout" not in self._route.policy.failover_on:
            return written
        # Left to hang until the deadline, it would take the next target's turn with it.
        thresholds = self._health.thresholds(attempt.call, now)
        overdue = overdue_after(thresholds) if thresholds else math.inf
        seconds = min(overdue, self._route.policy.deadline / 2)
        return [Limit(seconds, "the limit for a call that is not hedged", spares_last_target=True)]
