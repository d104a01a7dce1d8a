"""Where one request goes next. A state machine with no I/O: it answers with a deployment, a wait, or nothing."""

import random
from typing import NamedTuple

from msgspec import Struct

from gateway.failover.health import Condition, Health, State, is_rate_limit
from gateway.routes import Deployment, Policy, Target
from providers.errors import (
    GatewayError,
    InsufficientCreditsException,
    ProviderAuthException,
    ProviderTimeoutException,
    RateLimitedException,
)

BUSY_POLL = 0.02

_KEY_FAULTS = (RateLimitedException, InsufficientCreditsException, ProviderAuthException)
_GUESSES = (State.PROBING, State.CIRCUIT_OPEN, State.BILLING, State.AUTH)


class Go(Struct, frozen=True):
    deployment: Deployment
    condition: Condition


class Wait(NamedTuple):
    seconds: float
    rate_limited: Target | None = None


class Selector:
    __slots__ = (
        "_again",
        "_health",
        "_not_before",
        "_patience",
        "_policy",
        "_retries",
        "_waited",
        "deadline",
        "pending",
    )

    def __init__(self, deployments: list[Deployment], policy: Policy, health: Health, now: float) -> None:
        self.pending = deployments
        self.deadline = now + policy.deadline
        self._policy = policy
        self._health = health
        self._again: Deployment | None = None
        self._not_before = 0.0
        self._patience: float | None = None
        self._waited: tuple[Deployment, ...] = ()
        self._retries: tuple[Deployment, ...] = ()

    def next(self, now: float, passed: dict[Target, str]) -> Go | Wait | None:
        """Fill `passed` with the targets that were passed over, and why."""
        step = self._retry(now) if self._again else None
        step = step or self.ready(now, passed) or self._last_resort(now) or self._wait(now)
        if isinstance(step, Go):
            self.take(step.deployment)
            passed.pop(step.deployment.target, None)
        return step

    def ready(self, now: float, passed: dict[Target, str], besides: Target | None = None) -> Go | None:
        for deployment in self.pending:
            condition = self._health.condition(deployment, now)
            if not self._health.is_ready(deployment, condition):
                passed[deployment.target] = condition.state.name.lower()
            elif not self._health.has_room(deployment.target):
                passed[deployment.target] = "busy"
            elif deployment.target is not besides:
                return Go(deployment, condition)
        return None

    def take(self, deployment: Deployment) -> None:
        self.pending.remove(deployment)
        self._again = self._patience = None

    def strike(self, target: Target) -> None:
        self.pending = [deployment for deployment in self.pending if deployment.target is not target]

    def failed(self, deployment: Deployment, error: GatewayError, now: float) -> None:
        """Decide whether the deployment, or another key of its target, gets another turn."""
        if error.retry_after is not None and is_rate_limit(error):
            if deployment not in self._waited:
                self._waited += (deployment,)
                spare_key = any(
                    other.target is deployment.target
                    and self._health.is_ready(other, self._health.condition(other, now))
                    for other in self.pending
                )
                self.pending.insert(0, deployment)
                self._again = None if spare_key else deployment
            return
        if not isinstance(error, _KEY_FAULTS):
            self.strike(deployment.target)
        if error.is_retryable and error.scope != "request" and not isinstance(error, ProviderTimeoutException):
            made = self._retries.count(deployment)
            pause = max(random.uniform(0.5, 1) * min(0.25 * 2**made, 4), error.retry_after or 0)
            if made < self._policy.retries and pause <= max(self._policy.max_retry_after, 4):
                self._retries += (deployment,)
                self.pending.insert(0, deployment)
                self._again, self._not_before = deployment, now + pause

    def _retry(self, now: float) -> Go | Wait | None:
        assert self._again
        deployment, condition = self._again, self._health.condition(self._again, now)
        if condition.state is State.RATE_LIMITED:
            if self._can_wait(condition.seconds_left, now):
                return Wait(condition.seconds_left, deployment.target)
        elif now < self._not_before < self.deadline:
            return Wait(self._not_before - now)
        elif now >= self._not_before and self._health.has_room(deployment.target):
            return Go(deployment, condition)
        self._again = self._patience = None
        return None

    def _last_resort(self, now: float) -> Go | None:
        for deployment in self.pending:
            condition = self._health.condition(deployment, now)
            if condition.state in _GUESSES and self._health.has_room(deployment.target):
                return Go(deployment, condition)
        return None

    def _wait(self, now: float) -> Wait | None:
        waits = []
        for deployment in self.pending:
            condition = self._health.condition(deployment, now)
            if condition.state is State.RATE_LIMITED:
                waits.append(Wait(condition.seconds_left, deployment.target))
            elif condition.state is not State.DISABLED:
                waits.append(Wait(BUSY_POLL))
        soonest = min(waits, key=lambda wait: wait.seconds, default=None)
        return soonest if soonest and self._can_wait(soonest.seconds, now) else None

    def _can_wait(self, seconds: float, now: float) -> bool:
        """Other requests can lengthen a rest while this one waits. Its patience does not grow with it."""
        self._patience = self._patience or now + self._policy.max_retry_after
        return now + seconds <= self._patience + 1e-6 and now + seconds < self.deadline
