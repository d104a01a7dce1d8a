"""The one failover loop, for every endpoint, streamed or not. It knows no vendor and no wire format."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Generic, Protocol, TypeVar

from msgspec import Struct

from gateway.clock import Clock
from gateway.events import (
    AgentFailedOver,
    AttemptEnded,
    Emit,
    Outcome,
    ProviderFailedOver,
    RetryAfterWaited,
    Run,
    TargetSkipped,
)
from gateway.failover.final_error import resting_outcome, verdict
from gateway.failover.health import HEALTHY, Condition, Health
from gateway.failover.selector import Go, Selector, Wait
from gateway.routes import Deployment, Policy, Target
from providers.errors import (
    GatewayError,
    NoLocalAddressException,
    ProviderTimeoutException,
    StopOrderException,
    StoppedException,
    UntranslatableException,
)
from providers.neutral.types import Usage

P = TypeVar("P")  # a request made ready for one target
T = TypeVar("T", covariant=True)  # an answer, or a stream at its first output


class Limit(Struct, frozen=True):
    """How long an attempt may take, and the setting that says so."""

    seconds: float
    setting: str
    blames_provider: bool = True

    def exceeded(self, what: str) -> ProviderTimeoutException:
        reason = f"{what} within {self.setting} ({self.seconds:.3g} s)"
        return ProviderTimeoutException(reason, scope="target" if self.blames_provider else "request")


class Attempt(Struct, Generic[P], eq=False):
    deployment: Deployment
    condition: Condition
    plan: P
    started: float
    probe: bool
    ended: bool = False


class Caller(Protocol[P, T]):
    """All that the loop needs to know of a request."""

    @property
    def tests_health(self) -> bool:
        """Whether an answer shows that the target is well."""

    def prepare(self, deployment: Deployment) -> P:
        """Raise UntranslatableException to have the target skipped."""

    def limit(self, target: Target) -> Limit: ...

    async def send(self, attempt: Attempt[P]) -> T: ...


Race = Callable[[Attempt[P]], Awaitable[tuple[Attempt[P], T] | None] | None]


class Failover(Generic[P, T]):
    """One request's search for an answer. After a stream breaks, `answer` can be called again."""

    def __init__(
        self,
        run: Run,
        caller: Caller[P, T],
        deployments: list[Deployment],
        policy: Policy,
        health: Health,
        emit: Emit,
        clock: Clock,
    ) -> None:
        self.run = run
        self.outcomes: list[Outcome] = []
        self.calls = 0
        self.detoured = False
        self.moves_on_any_error = False
        self._caller = caller
        self._policy, self._health, self._emit, self._clock = policy, health, emit, clock
        self._selector = Selector(deployments, policy, health, clock.now())
        self._skipped: set[Target] = set()
        self._failed: tuple[Target, GatewayError] | None = None

    async def answer(self, race: Race[P, T] | None = None) -> tuple[Attempt[P], T]:
        """`race` may run an attempt beside others. Where it declines, the attempt runs alone."""
        while True:
            attempt = await self.next_attempt()
            if won := await ((race and race(attempt)) or self._alone(attempt)):
                return won

    async def _alone(self, attempt: Attempt[P]) -> tuple[Attempt[P], T] | None:
        try:
            return attempt, await self.call(attempt)
        except GatewayError as error:
            self.move_on(attempt, error)
            return None

    async def next_attempt(self) -> Attempt[P]:
        """Return the next attempt, after any wait that is worth it. Raise when there is none."""
        waited_for = None
        while self._may_call():
            passed: dict[Target, str] = {}
            step = self._selector.next(self._clock.now(), passed)
            if isinstance(step, Wait):
                if step.rate_limited and step.rate_limited is not waited_for:
                    waited_for = step.rate_limited
                    self._emit(RetryAfterWaited(self.run, waited_for, step.seconds))
                await self._clock.sleep(max(step.seconds, 0.001))
                continue
            for target, reason in passed.items():
                self._skip(target, reason)
            if step is None:
                break
            if attempt := self._begin(step):
                self.hop_to(attempt)
                return attempt
        raise self._give_up()

    def spare_attempt(self, besides: Target) -> Attempt[P] | None:
        """An attempt on another target that is ready now, to run beside this one."""
        while self._may_call() and (step := self._selector.ready(self._clock.now(), {}, besides)):
            self._selector.take(step.deployment)
            if attempt := self._begin(step):
                return attempt
        return None

    async def call(self, attempt: Attempt[P]) -> T:
        """Make the call within its time limit. Unless it returns, the attempt has ended."""
        limit, left = self._caller.limit(attempt.deployment.target), self._selector.deadline - attempt.started
        if left < limit.seconds:
            limit = Limit(self._policy.deadline, "deadline", blames_provider=self.calls == 1 and limit.blames_provider)
        try:
            try:
                async with asyncio.timeout(min(left, limit.seconds)):
                    result = await self._caller.send(attempt)
            except TimeoutError:
                raise limit.exceeded("no answer") from None
        except BaseException as error:
            self.end(attempt, error if isinstance(error, GatewayError) else StoppedException("the call was closed"))
            raise
        if attempt.condition is not HEALTHY:
            self._health.answered(attempt.deployment, attempt.condition, self._clock.now())
            if attempt.probe:
                attempt.probe = False
                self._health.release_probe(attempt.deployment)
        return result

    def end(self, attempt: Attempt[P], error: GatewayError | None, usage: Usage | None = None) -> None:
        """Account for an attempt, once."""
        if attempt.ended:
            return
        attempt.ended = True
        now, target = self._clock.now(), attempt.deployment.target
        judged = error if error or self._caller.tests_health else StoppedException("no verdict")
        self._health.ended(attempt.deployment, judged, attempt.probe, now)
        self.outcomes.append(Outcome(target, error, now - attempt.started))
        self._emit(AttemptEnded(self.run, target, error, now - attempt.started, usage))

    def set_aside(self, attempt: Attempt[P], error: GatewayError) -> None:
        error.forget_frames()
        if isinstance(error, StopOrderException):
            raise error
        self._selector.failed(attempt.deployment, error, self._clock.now())

    def put_back(self, attempt: Attempt[P]) -> None:
        """A call that only lost a race has not failed, so its target can still finish a stream that breaks."""
        self._selector.pending.append(attempt.deployment)

    def extend_deadline(self, seconds: float) -> None:
        """The time that a stream flowed before it broke was not spent searching."""
        self._selector.deadline += seconds

    def move_on(self, attempt: Attempt[P], error: GatewayError) -> None:
        """Let the search go on after a failed attempt, or raise if this kind of failure ends the request."""
        self.set_aside(attempt, error)
        self._failed, self.detoured = (attempt.deployment.target, error), True
        if isinstance(error, NoLocalAddressException):
            return
        if not (error.category in self._policy.failover_on or self.moves_on_any_error):
            if not error.is_retryable:
                raise error
            self._selector.pending = [
                deployment for deployment in self._selector.pending if deployment.target is attempt.deployment.target
            ]

    def hop_to(self, attempt: Attempt[P]) -> None:
        failed, self._failed = self._failed, None
        if failed and failed[0] is not attempt.deployment.target:
            self._emit(ProviderFailedOver(self.run, failed[0], attempt.deployment.target, failed[1]))
            self._emit(AgentFailedOver(self.run, *failed))

    def _may_call(self) -> bool:
        return self.calls < self._policy.max_attempts and self._clock.now() < self._selector.deadline

    def _begin(self, step: Go) -> Attempt[P] | None:
        target = step.deployment.target
        try:
            plan = self._caller.prepare(step.deployment)
        except UntranslatableException as error:
            self._selector.strike(target)
            self.outcomes.append(Outcome(target, error, skipped="unsupported"))
            self._emit(TargetSkipped(self.run, target, "unsupported"))
            return None
        self.calls += 1
        condition = step.condition if self._caller.tests_health else HEALTHY
        return Attempt(
            step.deployment, condition, plan, self._clock.now(), self._health.started(step.deployment, condition)
        )

    def _skip(self, target: Target, reason: str) -> None:
        if target not in self._skipped and not any(outcome.target is target for outcome in self.outcomes):
            self._skipped.add(target)
            self.detoured |= reason not in ("disabled", "busy")
            self._emit(TargetSkipped(self.run, target, reason))

    def _give_up(self) -> GatewayError:
        now, tried = self._clock.now(), {outcome.target for outcome in self.outcomes}
        for target in dict.fromkeys(deployment.target for deployment in self._selector.pending):
            if target in self._skipped and target not in tried:
                self.outcomes.append(resting_outcome(target, self._health.best_condition(target, now)))
        return verdict(self.outcomes, lambda target: self._health.best_condition(target, now))
