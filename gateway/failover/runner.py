"""Runs attempts: their calls, their closing, and their accounting, exactly once each."""

import asyncio
from functools import partial
from typing import Generic

from gateway.failover.alarms import SHORTEST_WAIT
from gateway.failover.attempt import Attempt, Caller, P, R, T
from gateway.failover.journal import Journal
from gateway.failover.shared import FailoverState
from gateway.failover.time_limits import TimeLimits
from providers.errors import (
    BadRequestException,
    GatewayError,
    LostRaceException,
    ModelUnavailableException,
)

PROBE_POLL = 0.25


class AttemptRunner(Generic[P, T, R]):
    def __init__(self, caller: Caller[P, T, R], state: FailoverState, journal: Journal) -> None:
        self._caller = caller
        self._state = state
        self._journal = journal

    async def send(self, attempt: Attempt[P, T]) -> T:
        """A refusal that we do not know goes to the client only if the target takes a test call."""
        try:
            return await self._caller.send(attempt)
        except BadRequestException as refusal:
            needs_test_call = refusal.is_unclear and attempt.call.work.tests_health and not self._caller.is_rewritten
            if not (needs_test_call and await self._is_at_fault(attempt, refusal)):
                raise
            error = ModelUnavailableException(
                f"the provider refuses every request, a test call too (HTTP {refusal.provider_status})",
                said=refusal.said,
                provider_status=refusal.provider_status,
                code=refusal.code,
                scope="key",
            )
            error.receipt, error.may_have_run = refusal.receipt, refusal.may_have_run
            self._state.health.convict(attempt.deployment, error, self._state.clock.now())
            raise error from None

    async def deliver(self, attempt: Attempt[P, T], output: T) -> R:
        attempt.won_at = self._state.clock.now()
        result = await self._caller.deliver(attempt, output)
        self.end(attempt, None)
        self._journal.delivered(attempt.target, self._caller.rescue_mode)
        return result

    def end(self, attempt: Attempt[P, T], error: GatewayError | None) -> None:
        if attempt.has_ended:
            return
        attempt.end()
        if error:
            error.forget_frames()
            error.receipt = error.receipt or attempt.receipt
        now = self._state.clock.now()
        needs_test_call = self._state.health.ended(attempt.call, error, now)
        bill = self._caller.bill(attempt, error)
        self._caller.settle(attempt, error, bill, now)
        self._journal.ended(attempt, error, bill, now)
        if error and needs_test_call:
            self._state.run_in_background(self._settle_blame(attempt, error))

    def close(self, attempt: Attempt[P, T], why: GatewayError) -> None:
        attempt.task.cancel()
        attempt.task.add_done_callback(partial(self._discard, attempt))
        self.end(attempt, why)

    def finish_probe(self, probe: Attempt[P, T], limits: TimeLimits) -> None:
        """Closed when it loses, a probe would give no verdict, and its target would never get back."""
        self._state.run_in_background(self._watch_probe(probe, limits))

    async def _watch_probe(self, probe: Attempt[P, T], limits: TimeLimits) -> None:
        try:
            while not probe.task.done():
                now = self._state.clock.now()
                if self._state.health.slowness.is_lagging(probe.call, now):
                    return
                pause = min(await limits.enforce(probe, now), max(PROBE_POLL, (now - probe.call.began) / 20))
                await asyncio.wait([probe.task], timeout=max(pause, SHORTEST_WAIT))
            self._caller.discard(probe, probe.output())
            self.end(probe, None)
        except GatewayError as error:
            self.end(probe, error)
        finally:
            if not probe.has_ended:
                self.close(probe, LostRaceException())

    def _discard(self, attempt: Attempt[P, T], task: "asyncio.Task[T]") -> None:
        if task.cancelled():
            return
        error = task.exception()
        if error is None:
            self._caller.discard(attempt, task.result())
        elif isinstance(error, GatewayError):
            error.forget_frames()

    async def _settle_blame(self, attempt: Attempt[P, T], error: GatewayError) -> None:
        if await self._is_at_fault(attempt, error) is False:
            self._state.health.acquit(attempt.deployment, error)
        else:
            self._state.health.convict(attempt.deployment, error, self._state.clock.now())

    async def _is_at_fault(self, attempt: Attempt[P, T], error: GatewayError) -> bool | None:
        test_calls = self._state.test_calls
        return await test_calls.is_targets_fault(self._journal.run, attempt.call, error, self._caller.test_call)
