"""Where one request goes next. A state machine with no I/O: it answers with a deployment, a pause, or nothing."""

from collections.abc import Callable, Collection
from typing import NamedTuple

from gateway.failover.call import RequestKind
from gateway.failover.condition import HEALTHY, Condition, State
from gateway.failover.cooldown import is_rate_limit
from gateway.failover.health import Health
from gateway.routes import Deployment, Policy, Target
from providers.errors import GatewayError, ProviderTimeoutException

BUSY_POLL = 0.02
FIRST_RETRY_PAUSE, LONGEST_RETRY_PAUSE = 0.25, 4.0
LONGEST_JITTER = 1.0


class Pause(NamedTuple):
    seconds: float
    rate_limited: Target | None = None
    jitter: float = 0  # so that those who waited for one rate limit do not all call at once


class Retry(NamedTuple):
    target: Target
    not_before: float


class Selector:
    def __init__(
        self,
        deployments: list[Deployment],
        *,
        policy: Policy,
        kind: RequestKind,
        client: str,
        health: Health,
        quota_obstacle: Callable[[Deployment, float], Condition | None],
        draw: Callable[[], float],
        now: float,
    ) -> None:
        self.pending = list(deployments)
        self._deployments = deployments
        self._unable: list[Target] = []
        self.deadline = now + policy.deadline
        self.skipped: dict[Deployment, str] = {}  # by the latest `next`, and why
        self._policy = policy
        self._kind = kind
        self._client = client
        self._health = health
        self._quota_obstacle = quota_obstacle
        self._draw = draw
        self._called: list[Deployment] = []
        self._flaky: list[Deployment] = []  # they have had their turns, but may well answer another time
        self._failed_at = now
        self._limited: list[Deployment] = []
        self._retry: Retry | None = None
        self._wait_until: float | None = None

    def next(self, now: float) -> Deployment | Pause | None:
        self.skipped = {}
        if not self._may_call(now):
            return None
        return (
            self._same_target_again(now)
            or self._ready(now, spares_full=True)
            or self._last_resort(now, degraded=False)
            or self._flaky_again(now)
            or self._short_wait(now)  # it is certain to end, as a call to a target that last hung is not
            or self._last_resort(now, degraded=True)
        )

    def hedge_target(self, now: float, running: Collection[Target], *, takes_last_resort: bool) -> Deployment | None:
        """A deployment of another target that can be called right now."""
        if not self._may_call(now):
            return None
        found = self._ready(now, running, spares_full=False)
        if found is None and takes_last_resort:
            if now - self._failed_at >= LONGEST_RETRY_PAUSE:  # or the request would wait on a hang for ever
                self._give_another_turn([one for one in self._flaky if not self._is_full(one, now)])
            found = self._last_resort(now, running, degraded=False) or self._last_resort(now, running, degraded=True)
        return found

    def condition(self, deployment: Deployment, now: float) -> Condition:
        condition = self._health.condition(deployment, now)
        return (self._quota_obstacle(deployment, now) or condition) if condition.is_overridable else condition

    def alternatives(self, target: Target, now: float) -> list[Deployment]:
        """The deployments of other targets that could still be called."""
        if not self._may_call(now):
            return []
        return [one for one in self.pending if one.target is not target and self.condition(one, now).is_overridable]

    def called(self, deployment: Deployment) -> None:
        self.pending.remove(deployment)
        if deployment in self._called:  # a target gets its second chance once, not once for each key
            self.pending = [
                one for one in self.pending if not (one.target is deployment.target and one in self._called)
            ]
        self._called.append(deployment)
        self._retry = None
        self._wait_until = None

    def failed(self, deployment: Deployment, error: GatewayError, now: float) -> None:
        """Decide whether the deployment, or another key of its target, gets another turn."""
        target = deployment.target
        self._failed_at = now
        if is_rate_limit(error):
            self._limited.append(deployment)
        if error.retry_after is not None and is_rate_limit(error):
            calls = [one for one in self._called if one.target is target]
            if len(calls) == len(set(calls)):
                self._queue_again(deployment, now)
            else:
                self._flaky.append(deployment)
            return
        if error.scope not in ("key", "account") and error.category not in ("rate_limit", "billing", "auth"):
            self.exclude(target)
        if error.is_retryable and error.scope != "request" and not isinstance(error, ProviderTimeoutException):
            retries = self._called.count(deployment) - 1
            back_off = min(FIRST_RETRY_PAUSE * 2**retries, LONGEST_RETRY_PAUSE) * (1 + self._draw()) / 2
            pause = max(back_off, error.retry_after or 0)
            if retries < self._policy.retries and pause <= max(self._policy.max_retry_after, LONGEST_RETRY_PAUSE):
                self._queue_again(deployment, now + pause)
            else:
                self._flaky.append(deployment)

    def put_back(self, deployment: Deployment) -> None:
        """A call that only lost a race has not failed, so its target can still finish a stream that breaks."""
        self.pending.append(deployment)

    def is_first_choice(self, target: Target) -> bool:
        """Of the targets that could be sent this request. Only the first choice can call it bad."""
        others = (one.target for one in self._deployments if one.target not in self._unable)
        return not any(other.enabled and other.rank < target.rank for other in others)

    def cannot_express(self, target: Target) -> None:
        self._unable.append(target)
        self.exclude(target)

    def exclude(self, target: Target) -> None:
        self.pending = [deployment for deployment in self.pending if deployment.target is not target]

    def keep_only(self, target: Target) -> None:
        self.pending = [deployment for deployment in self.pending if deployment.target is target]
        self._flaky = []

    def _obstacle(self, deployment: Deployment, now: float) -> Condition | None:
        obstacle = self._health.obstacle(deployment, self._kind, self._client, now)
        if obstacle and not obstacle.is_overridable:
            return obstacle
        return self._quota_obstacle(deployment, now) or obstacle

    def _queue_again(self, deployment: Deployment, not_before: float) -> None:
        others = [one for one in self.pending if one.target is not deployment.target]
        own = [one for one in self.pending if one.target is deployment.target]
        self.pending = [*own, deployment, *others]
        self._retry = Retry(deployment.target, not_before)

    def _may_call(self, now: float) -> bool:
        attempts_left = self._policy.max_attempts - len(self._called)
        if self._called and attempts_left <= len(self.pending):
            self._save_attempts_for_untried(attempts_left)
        return attempts_left > 0 and now < self.deadline

    def _save_attempts_for_untried(self, attempts_left: int) -> None:
        tried = {deployment.target for deployment in self._called}
        untried = [one for one in self.pending if one.target not in tried and one.target.enabled]
        if attempts_left <= len({deployment.target for deployment in untried}):
            self.pending = untried

    def _same_target_again(self, now: float) -> Deployment | Pause | None:
        retry = self._retry
        if retry is None:
            return None
        if now < retry.not_before < self.deadline:
            if any(deployment.target is retry.target for deployment in self.pending):
                return Pause(retry.not_before - now)
        elif now >= retry.not_before and self._health.capacity.room(retry.target) > 0:
            step = self._soonest_key(retry.target, now)
            if step:
                return step
        self._retry = None
        self._wait_until = None
        return None

    def _soonest_key(self, target: Target, now: float) -> Deployment | Pause | None:
        limits = []
        for deployment in self.pending:
            if deployment.target is target:
                obstacle = self._obstacle(deployment, now)
                if obstacle is None or (obstacle.is_overridable and deployment in self._called):
                    return deployment
                if obstacle.state is State.RATE_LIMITED:
                    limits.append(self._pause_for(target, obstacle))
        return self._shortest(limits, now)

    def _ready(self, now: float, besides: Collection[Target] = (), *, spares_full: bool) -> Deployment | None:
        for deployment in self.pending:
            target = deployment.target
            if target in besides:
                continue
            if obstacle := self._obstacle(deployment, now):
                self.skipped[deployment] = obstacle.skip_reason
            elif self._health.capacity.room(target) <= 0 or (spares_full and self._is_spared(target, now)):
                self.skipped[deployment] = "busy"
            else:
                return deployment
        return None

    def _is_spared(self, target: Target, now: float) -> bool:
        """A backup that seems full is left alone for as long as a target before it still answers some calls."""
        if not self._health.capacity.seems_full(target, now) or self._policy.max_attempts - len(self._called) <= 2:
            return False
        return any(
            one.target.rank < target.rank and self._still_answers(one, now) for one in (*self.pending, *self._flaky)
        )

    def _is_full(self, deployment: Deployment, now: float) -> bool:
        return self._health.capacity.seems_full(deployment.target, now)

    def _give_another_turn(self, deployments: list[Deployment]) -> None:
        self._flaky = [one for one in self._flaky if one not in deployments]
        self.pending += deployments

    def _still_answers(self, deployment: Deployment, now: float) -> bool:
        condition = self.condition(deployment, now)
        is_usable = condition.is_overridable and condition.state is not State.DEGRADED
        has_room = self._health.capacity.room(deployment.target) > 0
        return is_usable and has_room and self._health.answers_some(deployment.target, now)

    def _flaky_again(self, now: float) -> Pause | None:
        """When the other targets are full, one that fails only some of its calls is the best hope."""
        if self._limited or {"busy", "rate_limited", "at_rate"} & set(self.skipped.values()):
            for deployment in self._flaky:
                if deployment not in self._limited and self._still_answers(deployment, now):
                    self._give_another_turn([deployment])
                    return Pause(FIRST_RETRY_PAUSE * self._draw())
        return None

    def _last_resort(self, now: float, besides: Collection[Target] = (), *, degraded: bool) -> Deployment | None:
        """Of two slow targets, one that answers in the end comes before one that hangs."""
        candidates = self.pending
        if degraded:
            candidates = sorted(candidates, key=lambda one: not self._health.answers_some(one.target, now))
        for deployment in candidates:
            condition = self.condition(deployment, now)
            is_of_this_kind = condition.is_overridable and (condition.state is State.DEGRADED) == degraded
            if condition is HEALTHY and self._is_spared(deployment.target, now):
                continue
            if (
                is_of_this_kind
                and deployment.target not in besides
                and self._health.capacity.room(deployment.target) > 0
            ):
                return deployment
        return None

    def _short_wait(self, now: float) -> Pause | None:
        pauses = []
        for deployment in self.pending:
            condition = self.condition(deployment, now)
            if condition.state is State.RATE_LIMITED:
                pauses.append(self._pause_for(deployment.target, condition))
            elif condition.is_overridable and self._health.capacity.room(deployment.target) <= 0:
                pauses.append(Pause(BUSY_POLL))
        return self._shortest(pauses, now)

    def _pause_for(self, target: Target, limit: Condition) -> Pause:
        jitter = self._draw() * min(limit.seconds_left / 5, LONGEST_JITTER)
        return Pause(limit.seconds_left, rate_limited=target, jitter=jitter)

    def _shortest(self, pauses: list[Pause], now: float) -> Pause | None:
        """Other requests can lengthen a rate limit meanwhile, so `max_retry_after` bounds all the waits together."""
        if not pauses:
            return None
        if self._wait_until is None:
            self._wait_until = now + self._policy.max_retry_after
        pause = min(pauses, key=lambda one: one.seconds)
        is_in_time = (
            now + pause.seconds <= self._wait_until + 1e-6 and now + pause.seconds + pause.jitter < self.deadline
        )
        return pause if is_in_time else None
