"""The one failover loop, for every endpoint, streamed or not. It knows no vendor and no wire format.

Pick a target and call it, or hedge a late call. The first output wins, and is delivered. A failure, before or
during the delivery, is recorded, and then it is decided whether the search goes on.
"""

from collections.abc import Collection
from functools import partial
from typing import Generic

from gateway.condition import Condition, best_of
from gateway.failover.attempt import Attempt, Caller, P, R, T
from gateway.failover.call import Call
from gateway.failover.final_error import final_error, skipped_outcome
from gateway.failover.hedging import Hedging
from gateway.failover.journal import Journal
from gateway.failover.race import Race
from gateway.failover.selector import Pause, Selector
from gateway.failover.shared import FailoverState
from gateway.failover.time_limits import Limit, limits_for
from gateway.routes import Deployment, Route, Target
from providers.errors import (
    REFUSALS,
    ContentFilterException,
    GatewayError,
    LostRaceException,
    NoLocalAddressException,
    StopOrderException,
    StoppedException,
    UntranslatableException,
)


class Failover(Generic[P, T, R]):
    """One request's search for a whole answer."""

    def __init__(
        self,
        caller: Caller[P, T, R],
        deployments: list[Deployment],
        *,
        route: Route,
        state: FailoverState,
        journal: Journal,
        treated_as_down: Collection[Target] = (),
    ) -> None:
        self._caller = caller
        self._route = route
        self._health = state.health
        self._monitor = state.monitor
        self._now = state.clock.now
        self._journal = journal
        self._race = Race(caller, state, journal)
        self._hedging = Hedging(route, state.health, state.hedge_budget(route), caller.client_timeout)
        self._selector = Selector(deployments, route.policy, caller, journal.run.client, state)
        for target in treated_as_down:
            self._selector.exclude(target)
            journal.told_to_skip(target)
        if caller.kind.runs_model:
            state.monitor.request_began(route, deployments, caller.kind, self._now())

    async def answer(self) -> R:
        try:
            while True:
                attempt = await self._race.next_finished(await self._advance())
                if attempt is None:
                    continue
                try:
                    return await self._deliver(attempt, attempt.output())
                except GatewayError as error:
                    self._race.end(attempt, error)
                    self._decide(attempt, error)
                finally:
                    self._race.end(attempt, StoppedException("the call was closed"))
        finally:
            self._end_race(winner=None)

    async def _deliver(self, attempt: Attempt[P, T], output: T) -> R:
        self._end_race(winner=attempt)
        attempt.won_at = self._now()
        result = await self._caller.deliver(attempt, output)
        self._race.end(attempt, None)
        self._journal.delivered(attempt.target, self._caller.rescue_mode)
        self._hedging.budget.count_request(attempt.call, self._now())
        return result

    async def _advance(self) -> float:
        """Call the next target, wait for one, or hedge. Return how long to wait. Raise when no target is left."""
        if self._race.running:
            await self._hedge_if_needed(self._race.running[-1].call)
        while not self._race.running:
            step = self._selector.next(self._now())
            pause = step.seconds + step.jitter if isinstance(step, Pause) else None
            self._caller.priority.passed_over(self._selector.skipped, pause, self._now())
            if isinstance(step, Pause):
                self._journal.waiting(step, self._now())
                return step.seconds + step.jitter
            for deployment, reason in self._selector.skipped.items():
                if step is None or deployment.target is not step.target:
                    condition = self._selector.condition(deployment, self._now())
                    self._journal.skipped_for(deployment.target, reason, condition)
            if step is None:
                raise self._caller.priority.refusal(self._give_up())
            await self._call(step)
        now = self._now()
        limits = [await self._enforce_limits(attempt, now) for attempt in self._race.running]
        return min(self._hedging.next_check(self._race.running[-1].call, now), *limits)

    async def _hedge_if_needed(self, newest: Call) -> None:
        hedge = self._hedging.hedge_for(newest, self._now())
        running = [attempt.target for attempt in self._race.running]
        while hedge and (backup := self._selector.hedge_target(self._now(), running, hedge.takes_last_resort)):
            if await self._call(backup, hedge.reason):
                self._hedging.hedged(newest, hedge)
                return

    async def _call(self, deployment: Deployment, hedge_reason: str | None = None) -> bool:
        """Return whether a call was started."""
        caller = self._caller
        plan = await self._prepare(deployment)
        # A large request takes a while to prepare, and another may have taken the last slot meanwhile.
        has_room = self._health.capacity.room(deployment.target) > 0
        if plan is None or not (has_room and caller.reserve(deployment, self._now())):
            return False
        self._selector.called(deployment)
        call = self._health.begin(deployment, caller.kind, self._journal.run.client, caller.prompt_tokens, self._now())
        self._monitor.call_began(call)
        caller.priority.call_began(call)
        is_last = partial(self._is_last, deployment.target)
        self._race.start(Attempt(call, plan, number=self._journal.calls, hedge_reason=hedge_reason, is_last=is_last))
        return True

    async def _prepare(self, deployment: Deployment) -> P | None:
        try:
            return await self._caller.prepare(deployment)
        except UntranslatableException as error:
            self._selector.cannot_express(deployment.target)
            self._journal.unsupported(deployment.target, error)
            return None

    def _is_last(self, target: Target) -> bool:
        is_racing = any(attempt.target is not target for attempt in self._race.running)
        return not (is_racing or self._selector.alternatives(target, self._now()))

    def _decide(self, attempt: Attempt[P, T], error: GatewayError) -> None:
        """Let the search go on after a failure, or raise if this kind of failure ends the request."""
        if isinstance(error, StopOrderException):
            raise error
        if attempt.won_at is not None:
            self._caller.recover(error)
            self._journal.broke(attempt, error)
            self._selector.deadline += self._now() - attempt.won_at  # while a stream flows, nobody is searching
        if self._caller.kind.acts and error.may_have_run:
            raise error
        self._selector.failed(attempt.deployment, error, self._now())
        may_move = self._may_move(attempt, error)
        if isinstance(error, ContentFilterException) and not may_move:
            raise error
        if any(other.number < attempt.number for other in self._race.running):
            return  # it was only a hedge, so its failure is not the request's
        self._journal.failed(attempt, error)
        if not may_move:
            if not error.is_retryable:
                raise error
            self._selector.keep_only(attempt.target)
        if self._race.running:
            self._journal.carried_on_by(self._race.running[0].target)

    def _may_move(self, attempt: Attempt[P, T], error: GatewayError) -> bool:
        if self._route.fails_over(attempt.target, error.category) or isinstance(error, NoLocalAddressException):
            return True
        if isinstance(error, REFUSALS):
            return self._caller.is_rewritten or not self._selector.is_first_choice(attempt.target)
        if isinstance(error, ContentFilterException):
            return False
        return self._caller.is_rewritten and attempt.call.output_at is None

    def _end_race(self, winner: Attempt[P, T] | None) -> None:
        losers = list(self._race.running)
        self._journal.race_over(winner, losers)
        if winner and losers and losers[-1].number > winner.number:
            self._monitor.tests_of(winner.target).hedged_call_won(winner.call, losers[-1].call, self._now())
        for loser in losers:
            if winner is None:
                self._race.close(loser, StoppedException("the call was closed"))
                continue
            self._hedging.race_lost(loser.call, self._now())
            self._race.close(loser, LostRaceException(head_start=winner.call.began - loser.call.began))
            self._selector.put_back(loser.deployment)  # it has not failed, so it can still finish a stream that breaks

    async def _enforce_limits(self, attempt: Attempt[P, T], now: float) -> float:
        """Cut the attempt if it is out of time. Return the seconds that it has left."""
        seconds_left = self._selector.deadline - now
        if seconds_left <= 0:
            # A later call had only what the earlier ones left it.
            deadline = Limit(self._route.policy.deadline, "deadline", blames_provider=attempt.number == 0)
            attempt.cut(deadline.exceeded("no answer"))
        for limit in limits_for(attempt.call, self._caller.limits(attempt.target), self._route, self._health, now):
            if (waited := attempt.call.waited(now)) < limit.seconds:
                seconds_left = min(seconds_left, limit.seconds - waited)
            elif not limit.spares_last_target or await self._has_able_backup(attempt.target):
                attempt.cut(limit.exceeded("no answer"))
        return seconds_left

    async def _has_able_backup(self, target: Target) -> bool:
        """A backup that cannot express the request is no reason to cut the only call that can answer it."""
        while backups := self._selector.alternatives(target, self._now()):
            if await self._prepare(backups[0]) is not None:
                return True
        return False

    def _give_up(self) -> GatewayError:
        now = self._now()

        def condition_of(target: Target) -> Condition:
            return best_of(self._selector.condition(deployment, now) for deployment in target.deployments)

        outcomes = self._journal.outcomes
        for target in self._journal.skipped:
            if not any(outcome.target is target for outcome in outcomes):
                outcomes.append(skipped_outcome(target, condition_of(target)))
        return final_error(outcomes, condition_of)
