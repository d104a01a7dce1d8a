"""The one failover loop, for every endpoint, streamed or not. It knows no vendor and no wire format.

Pick a target and call it, or hedge a late call. The first output wins, and is delivered. A failure, before or
during the delivery, is recorded, and then it is decided whether the search goes on.
"""

from collections.abc import Collection
from functools import partial
from typing import Generic

from gateway.failover.attempt import Attempt, Caller, P, R, T
from gateway.failover.condition import Condition, best_of
from gateway.failover.final_error import final_error, skipped_outcome
from gateway.failover.hedging import Hedging
from gateway.failover.journal import Journal
from gateway.failover.race import Race
from gateway.failover.runner import AttemptRunner
from gateway.failover.selector import Pause, Selector
from gateway.failover.shared import FailoverState
from gateway.failover.time_limits import TimeLimits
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
        self._policy = route.policy
        self._health = state.health
        self._monitor = state.monitor
        self._now = state.clock.now
        self._journal = journal
        self._race: Race[P, T] = Race(state.alarms)
        self._runner = AttemptRunner(caller, state, journal)
        budget = state.hedge_budgets[route.name]
        self._hedging = Hedging(route, state.health, state.monitor, budget, caller.client_timeout)
        self._selector = Selector(
            deployments,
            policy=route.policy,
            kind=caller.kind,
            client=journal.run.client,
            health=state.health,
            quota_obstacle=caller.quota_obstacle,
            draw=state.draw,
            now=self._now(),
        )
        self._limits = TimeLimits(caller, route, self._selector, state.health)
        for target in treated_as_down:
            self._selector.exclude(target)
            journal.told_to_skip(target)
        if caller.kind.runs_model:
            state.monitor.request_began(route, deployments, caller.kind, self._now())

    async def answer(self) -> R:
        try:
            while True:
                pause = await (self._hedge_if_needed() if self._race.running else self._pick_and_call())
                attempt = await self._race.next_finished(pause)
                if attempt is None:
                    continue
                try:
                    output = attempt.output()
                    self._end_race(winner=attempt)
                    result = await self._runner.deliver(attempt, output)
                    self._hedging.answered(attempt.call, self._now())
                    return result
                except GatewayError as error:
                    self._runner.end(attempt, error)
                    self._decide(attempt, error)
                finally:
                    if not attempt.has_ended:
                        self._runner.end(attempt, StoppedException("the call was closed"))
        finally:
            self._end_race(winner=None)

    async def _pick_and_call(self) -> float:
        """Call the next target, or wait for one. Return how long to wait. Raise when no target is left."""
        while True:
            step = self._selector.next(self._now())
            if isinstance(step, Pause):
                if step.rate_limited:
                    self._journal.waiting(step.rate_limited, step.seconds)
                return step.seconds + step.jitter
            for deployment, reason in self._selector.skipped.items():
                if step is None or deployment.target is not step.target:
                    condition = self._selector.condition(deployment, self._now())
                    self._journal.skipped_for(deployment.target, reason, condition)
            if step is None:
                raise self._give_up()
            if await self._call(step):
                return await self._time_to_next_check()

    async def _hedge_if_needed(self) -> float:
        """Start another target if the newest call needs a hedge. Return how long to wait."""
        newest = self._race.running[-1]
        hedge = self._hedging.hedge_for(newest.call, self._now())
        running = [attempt.target for attempt in self._race.running]
        while hedge:
            deployment = self._selector.hedge_target(self._now(), running, takes_last_resort=hedge.takes_last_resort)
            if deployment is None:
                break
            if await self._call(deployment, hedge.reason):
                newest.was_hedged = True
                self._hedging.hedged(newest.call, hedge, self._now())
                break
        return await self._time_to_next_check()

    async def _call(self, deployment: Deployment, hedge_reason: str | None = None) -> bool:
        """Return whether a call was started."""
        caller = self._caller
        try:
            plan = await caller.prepare(deployment)
        except UntranslatableException as error:
            self._selector.cannot_express(deployment.target)
            self._journal.unsupported(deployment.target, error)
            return False
        # A large request takes a while to prepare, and another may have taken the last slot meanwhile.
        if self._health.capacity.room(deployment.target) <= 0 or not caller.reserve(deployment, self._now()):
            return False
        self._selector.called(deployment)
        call = self._health.begin(deployment, caller.kind, self._journal.run.client, caller.prompt_tokens, self._now())
        self._monitor.call_began(call)
        is_last = partial(self._is_last, deployment.target)
        attempt: Attempt[P, T] = Attempt(
            call, plan, number=self._journal.calls, hedge_reason=hedge_reason, is_last=is_last
        )
        self._journal.started(attempt, beside=self._race.running[-1] if self._race.running else None)
        self._race.start(attempt, self._runner.send(attempt))
        return True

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
        if self._race.is_waiting_for_another(attempt):
            return
        self._journal.failed(attempt, error)
        if not may_move:
            if not error.is_retryable:
                raise error
            self._selector.keep_only(attempt.target)
        if self._race.running:
            self._journal.carried_on_by(self._race.running[0].target)

    def _may_move(self, attempt: Attempt[P, T], error: GatewayError) -> bool:
        if error.category in self._policy.failover_on or isinstance(error, NoLocalAddressException):
            return True
        if isinstance(error, REFUSALS):
            return self._caller.is_rewritten or not self._selector.is_first_choice(attempt.target)
        if isinstance(error, ContentFilterException):
            return False
        return self._caller.is_rewritten and attempt.call.output_at is None

    def _end_race(self, winner: Attempt[P, T] | None) -> None:
        losers = self._race.take_all()
        self._journal.race_over(winner, losers)
        if winner and winner.was_hedged and losers:
            self._monitor.tests_of(winner.target).hedged_call_won(winner.call, self._now())
        for loser in losers:
            if winner is None:
                self._runner.close(loser, StoppedException("the call was closed"))
                continue
            self._hedging.race_lost(loser.call, self._now())
            self._runner.close(loser, LostRaceException(head_start=winner.call.began - loser.call.began))
            self._selector.put_back(loser.deployment)

    async def _time_to_next_check(self) -> float:
        now = self._now()
        pause = self._hedging.next_check(self._race.running[-1].call, now)
        for attempt in self._race.running:
            pause = min(pause, await self._limits.enforce(attempt, now))
        return pause

    def _give_up(self) -> GatewayError:
        now = self._now()

        def condition_of(target: Target) -> Condition:
            return best_of(self._selector.condition(deployment, now) for deployment in target.deployments)

        outcomes = self._journal.outcomes
        tried = {outcome.target for outcome in outcomes}
        for target in dict.fromkeys(deployment.target for deployment in self._selector.pending):
            if target in self._journal.skipped and target not in tried:
                outcomes.append(skipped_outcome(target, condition_of(target)))
        return final_error(outcomes, condition_of)
