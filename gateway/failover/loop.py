"""The one failover loop, for every endpoint, streamed or not. It knows no vendor and no wire format.

Pick a target and call it, or give a late call company. The first output wins, and is delivered. A failure, before or
during the delivery, is recorded, and then it is decided whether the search goes on.
"""

from collections.abc import Collection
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
        self._now = state.clock.now
        self._journal = journal
        self._race: Race[P, T] = Race(state.alarms)
        self._runner = AttemptRunner(caller, state, journal)
        self._hedging = Hedging(route, state.health, state.rations, caller.client_timeout)
        self._selector = Selector(
            deployments,
            policy=route.policy,
            work=caller.work,
            health=state.health,
            quota_obstacle=caller.quota_obstacle,
            draw=state.draw,
            now=self._now(),
        )
        self._limits = TimeLimits(caller, route, self._selector)
        for target in treated_as_down:
            self._selector.strike(target)
            journal.told_to_skip(target)
        state.rations.count_request(route)

    async def answer(self) -> R:
        try:
            while True:
                pause = await (self._add_company() if self._race.running else self._pick_and_call())
                attempt = await self._race.next_finished(pause)
                if attempt is None:
                    continue
                try:
                    output = attempt.output()
                    self._end_race(winner=attempt)
                    return await self._runner.deliver(attempt, output)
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
            for target, reason in self._selector.passed_over.items():
                if step is None or target is not step.target:
                    self._journal.passed_over(target, reason)
            if step is None:
                raise self._give_up()
            if attempt := await self._call(step):
                return await (self._add_company() if attempt.call.is_costly_probe else self._time_to_next_check())

    async def _add_company(self) -> float:
        """Start another target if the newest call needs company. Return how long to wait."""
        company = self._hedging.company_for(self._race.running[-1].call, self._now())
        running = [attempt.target for attempt in self._race.running]
        while company:
            deployment = self._selector.company(self._now(), running, takes_last_resort=company.takes_last_resort)
            if deployment is None:
                break
            if attempt := await self._call(deployment, company.reason):
                self._hedging.spend(company)
                if attempt.call.is_costly_probe:
                    return await self._add_company()
                break
        return await self._time_to_next_check()

    async def _call(self, deployment: Deployment, company_reason: str | None = None) -> Attempt[P, T] | None:
        try:
            plan = await self._caller.prepare(deployment)
        except UntranslatableException as error:
            self._selector.cannot_express(deployment.target)
            self._journal.unsupported(deployment.target, error)
            return None
        # A large request takes a while to prepare, and another may have taken the last slot meanwhile.
        if self._health.concurrency.room(deployment.target) <= 0 or not self._caller.reserve(deployment, self._now()):
            return None
        self._selector.called(deployment)
        call = self._health.begin(deployment, self._caller.work, self._now())
        attempt: Attempt[P, T] = Attempt(call, plan, number=self._journal.calls, company_reason=company_reason)
        self._journal.started(attempt, beside=self._race.running[-1] if self._race.running else None)
        self._race.start(attempt, self._runner.send(attempt))
        return attempt

    def _decide(self, attempt: Attempt[P, T], error: GatewayError) -> None:
        """Let the search go on after a failure, or raise if this kind of failure ends the request."""
        if isinstance(error, StopOrderException):
            raise error
        if attempt.won_at is not None:
            self._caller.recover(error)
            self._journal.broke(attempt, error)
            self._selector.deadline += self._now() - attempt.won_at  # while a stream flows, nobody is searching
        if self._caller.work.acts and error.may_have_run:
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
        return self._caller.is_rewritten and not attempt.call.has_output

    def _end_race(self, winner: Attempt[P, T] | None) -> None:
        losers = self._race.take_all()
        self._journal.race_over(winner, losers)
        for loser in losers:
            if winner is None:
                self._runner.close(loser, StoppedException("the call was closed"))
                continue
            if loser.is_shadow:
                self._runner.finish_probe(loser, self._limits)
            else:
                self._runner.close(loser, LostRaceException(had_head_start=loser.number < winner.number))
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
