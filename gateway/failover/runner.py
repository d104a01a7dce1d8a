"""Runs attempts: their calls, their closing, and their accounting, exactly once each."""

import asyncio
from functools import partial
from typing import Generic

from gateway.failover.attempt import Attempt, Caller, P, R, T
from gateway.failover.journal import Journal
from gateway.failover.shared import FailoverState
from gateway.failover.verdict import judge_call
from providers.errors import BadRequestException, GatewayError, ModelUnavailableException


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
            test_calls = self._state.monitor.tests_of(attempt.target)
            needs_test_call = refusal.is_unclear and attempt.call.kind.runs_model and not self._caller.is_rewritten
            if not (needs_test_call and await test_calls.agrees(attempt.call, refusal)):
                raise
            error = ModelUnavailableException(
                f"the provider refuses every request, a test call too (HTTP {refusal.provider_status})",
                said=refusal.said,
                provider_status=refusal.provider_status,
                code=refusal.code,
                scope="key",
            )
            error.receipt, error.may_have_run = refusal.receipt, refusal.may_have_run
            test_calls.confirm(attempt.deployment, error)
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
        call = attempt.call
        if call.flow:
            self._state.health.review_stream(call, now)
        verdict = judge_call(call, error, now)
        needs_test_call = self._state.health.ended(call, verdict, error, now)
        bill = self._caller.bill(attempt, error)
        self._caller.settle(attempt, error, bill, now)
        self._journal.ended(attempt, verdict, error, bill, now)
        if error and needs_test_call:
            self._state.monitor.tests_of(attempt.target).settle_blame(call, error)

    def close(self, attempt: Attempt[P, T], why: GatewayError) -> None:
        attempt.task.cancel()
        attempt.task.add_done_callback(partial(self._discard, attempt))
        self.end(attempt, why)

    def _discard(self, attempt: Attempt[P, T], task: "asyncio.Task[T]") -> None:
        if task.cancelled():
            return
        error = task.exception()
        if error is None:
            self._caller.discard(attempt, task.result())
        elif isinstance(error, GatewayError):
            error.forget_frames()
