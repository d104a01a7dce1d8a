"""Where one request goes next. A state machine with no I/O: it answers with a deployment, a pause, or nothing."""

from collections.abc import Collection
from typing import Any, NamedTuple

from gateway.condition import Condition, State
from gateway.failover.attempt import Caller
from gateway.failover.shared import FailoverState
from gateway.routes import Deployment, Policy, Target
from gateway.timeline import WaitReason
from providers.errors import GatewayError

BUSY_POLL = 0.02
FIRST_RETRY_PAUSE, LONGEST_RETRY_PAUSE = 0.25, 4.0
LONGEST_JITTER = 1.0


class Pause(NamedTuple):
    seconds: float
    reason: WaitReason
    target: Target
    jitter: float = 0  # so that those who waited for one rate limit do not all call at once


class Retry(NamedTuple):
    target: Target
    not_before: float


class Selector:
    def __init__(
        self,
        deployments: list[Deployment],
        policy: Policy,
        caller: Caller[Any, Any, Any],
        client: str,
        state: FailoverState,
    ) -> None:
        self.pending = list(deployments)
        self.deadline = state.clock.now() + policy.deadline
        self.skipped: dict[Deployment, str] = {}  # by the latest `next`, and why
        self._deployments = deployments
        self._policy = policy
        self._caller = caller
        self._client = client
        self._health = state.health
        self._draw = state.draw
        self._unable: list[Target] = []
        self._called: list[Deployment] = []
        self._spent: dict[Deployment, float] = {}  # those that may yet answer after their last turn, and when that was
        self._retry: Retry | None = None
        self._wait_until: float | None = None

    def next(self, now: float) -> Deployment | Pause | None:
        self.skipped = {}
        if not self._may_call(now):
            return None
        return (
            self._same_target_again(now)
            or self._ready(now)
            or self._another_turn(now)
            or self._last_resort(now, degraded=False)
            or self._short_wait(now)  # it is certain to end, as a call to a target that last hung is not
            or self._last_resort(now, degraded=True)
        )

    def hedge_target(self, now: float, running: Collection[Target], takes_last_resort: bool) -> Deployment | None:
        """A deployment of another target that can be called right now."""
        if not self._may_call(now):
            return None
        found = self._ready(now, running)
        if found or not takes_last_resort:
            return found
        for deployment, failed_at in list(self._spent.items()):  # or the request would wait on a hang for ever
            if now - failed_at >= LONGEST_RETRY_PAUSE and not self._is_full(deployment, now):
                self.put_back(deployment)
        return self._last_resort(now, running, degraded=False) or self._last_resort(now, running, degraded=True)

    def condition(self, deployment: Deployment, now: float) -> Condition:
        condition = self._health.condition(deployment, now)
        return (self._caller.quota_obstacle(deployment, now) or condition) if condition.is_overridable else condition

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
        self._retry = self._wait_until = None

    def failed(self, deployment: Deployment, error: GatewayError, now: float) -> None:
        """Decide whether the deployment, or another key of its target, gets another turn."""
        target = deployment.target
        may_repeat = error.is_rate_limit and self._policy.max_attempts > 1 and not target.is_canary
        if may_repeat and self._caller.priority.outwaits_low(target, error.retry_after or 0, now):
            self._called.remove(deployment)  # low requests had taken the room, so it was no real turn
            self.put_back(deployment)
            return
        if error.retry_after is not None and error.is_rate_limit and not target.is_canary:
            calls = [one for one in self._called if one.target is target]
            if len(calls) == len(set(calls)):
                self._queue_again(deployment, now)
            else:
                self._spent[deployment] = now
            return
        if error.scope not in ("key", "account") and error.category not in ("rate_limit", "billing", "auth"):
            self.exclude(target)
        if error.is_retryable and error.scope != "request" and error.category != "timeout" and not target.is_canary:
            retries = self._called.count(deployment) - 1
            back_off = min(FIRST_RETRY_PAUSE * 2**retries, LONGEST_RETRY_PAUSE) * (1 + self._draw()) / 2
            pause = max(back_off, error.retry_after or 0)
            if retries < self._policy.retries and pause <= max(self._policy.max_retry_after, LONGEST_RETRY_PAUSE):
                self._queue_again(deployment, now + pause)
            else:
                self._spent[deployment] = now

    def put_back(self, deployment: Deployment) -> None:
        self._spent.pop(deployment, None)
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
        self._spent.clear()

    def _obstacle(self, deployment: Deployment, now: float) -> Condition | None:
        obstacle = self._health.obstacle(deployment, self._caller.kind, self._client, now)
        if obstacle and not obstacle.is_overridable:
            return obstacle
        return self._caller.quota_obstacle(deployment, now) or obstacle

    def _queue_again(self, deployment: Deployment, not_before: float) -> None:
        self.pending = sorted([*self.pending, deployment], key=lambda one: one.target is not deployment.target)
        self._retry = Retry(deployment.target, not_before)

    def _may_call(self, now: float) -> bool:
        attempts_left = self._policy.max_attempts - len(self._called)
        if self._called and attempts_left <= len(self.pending):  # each untried target keeps one
            tried = {deployment.target for deployment in self._called}
            untried = [one for one in self.pending if one.target not in tried and one.target.enabled]
            if attempts_left <= len({deployment.target for deployment in untried}):
                self.pending = untried
        return attempts_left > 0 and now < self.deadline

    def _same_target_again(self, now: float) -> Deployment | Pause | None:
        retry = self._retry
        if retry and now < retry.not_before < self.deadline and any(one.target is retry.target for one in self.pending):
            return Pause(retry.not_before - now, "back_off", retry.target)
        is_due = retry is not None and now >= retry.not_before and self._health.capacity.room(retry.target) > 0
        step = self._soonest_key(retry.target, now) if retry and is_due else None
        if retry and step is None:
            self._retry = self._wait_until = None
        return step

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

    def _ready(self, now: float, besides: Collection[Target] = ()) -> Deployment | None:
        capacity = self._health.capacity
        for deployment in self.pending:
            target = deployment.target
            if target in besides:
                continue
            if obstacle := self._obstacle(deployment, now):
                self.skipped[deployment] = obstacle.skip_reason
            elif capacity.room(target) <= 0 or (capacity.seems_full(target, now) and not self.is_first_choice(target)):
                self.skipped[deployment] = "busy"
            else:
                return deployment
        return None

    def _last_resort(self, now: float, besides: Collection[Target] = (), *, degraded: bool) -> Deployment | None:
        """Of two slow targets, one that answers in the end comes before one that hangs."""
        for one in sorted(self.pending, key=lambda one: degraded and not self._health.answers_some(one.target, now)):
            condition = self.condition(one, now)
            is_of_this_kind = condition.is_overridable and (condition.state is State.DEGRADED) == degraded
            if is_of_this_kind and one.target not in besides and self._health.capacity.room(one.target) > 0:
                return one
        return None

    def _another_turn(self, now: float) -> Pause | None:
        """When another target is full, one that fails only some of its calls is the best hope."""
        full = [one for one in self._deployments if self._is_full(one, now)]
        for deployment in self._spent if full else ():
            if deployment not in full and self._health.answers_some(deployment.target, now):
                del self._spent[deployment]
                self.pending.insert(0, deployment)
                return Pause(FIRST_RETRY_PAUSE * self._draw(), "back_off", deployment.target)
        return None

    def _is_full(self, deployment: Deployment, now: float) -> bool:
        capacity, target = self._health.capacity, deployment.target
        is_limited = self.condition(deployment, now).state is State.RATE_LIMITED
        return is_limited or capacity.room(target) <= 0 or capacity.seems_full(target, now)

    def _short_wait(self, now: float) -> Pause | None:
        pauses = []
        for deployment in self.pending:
            condition = self.condition(deployment, now)
            if condition.state is State.RATE_LIMITED:
                pauses.append(self._pause_for(deployment.target, condition))
            elif condition.is_overridable and self._health.capacity.room(deployment.target) <= 0:
                pauses.append(Pause(BUSY_POLL, "full", deployment.target))
        return self._shortest(pauses, now)

    def _pause_for(self, target: Target, limit: Condition) -> Pause:
        jitter = self._draw() * min(limit.seconds_left / 5, LONGEST_JITTER)
        return Pause(limit.seconds_left, limit.wait_reason, target, jitter)

    def _shortest(self, pauses: list[Pause], now: float) -> Pause | None:
        """Other requests can lengthen a rate limit meanwhile, so `max_retry_after` bounds all the waits together."""
        if not pauses:
            return None
        if self._wait_until is None:
            self._wait_until = now + self._policy.max_retry_after
        pause = min(pauses, key=lambda one: one.seconds)
        ends_at = now + pause.seconds
        is_short = ends_at <= self._wait_until + 1e-6
        may_wait = is_short or self._caller.priority.outwaits_low(pause.target, pause.seconds, now)
        return pause if may_wait and ends_at + pause.jitter < self.deadline else None
