"""One request's running attempts: their calls, their closing, and their accounting, exactly once each."""

import asyncio
from functools import partial
from typing import Generic

from gateway.events import Verdict
from gateway.failover.attempt import Attempt, Caller, P, R, T
from gateway.failover.journal import Journal
from gateway.failover.shared import FailoverState
from gateway.failover.verdict import judge_call
from providers.errors import BadRequestException, GatewayError, ModelUnavailableException

SHORTEST_WAIT = 0.001


class Race(Generic[P, T, R]):
    def __init__(self, caller: Caller[P, T, R], state: FailoverState, journal: Journal) -> None:
        self.running: list[Attempt[P, T]] = []  # oldest first
        self._caller = caller
        self._state = state
        self._journal = journal

    def start(self, attempt: Attempt[P, T]) -> None:
        self._journal.started(attempt, beside=self.running[-1] if self.running else None)
        attempt.task = asyncio.create_task(self._send(attempt))
        self.running.append(attempt)

    async def next_finished(self, seconds: float) -> Attempt[P, T] | None:
        """Wait at most this long. Return the oldest attempt that has output, or else the oldest that has failed."""
        if not self.running:
            await asyncio.sleep(max(seconds, SHORTEST_WAIT))
            return None
        tasks = [attempt.task for attempt in self.running]
        await asyncio.wait(tasks, timeout=max(seconds, SHORTEST_WAIT), return_when=asyncio.FIRST_COMPLETED)
        done = (attempt for attempt in self.running if attempt.task.done())
        first = min(done, key=lambda one: one.task.cancelled() or one.task.exception() is not None, default=None)
        if first:
            self.running.remove(first)
        return first

    def end(self, attempt: Attempt[P, T], error: GatewayError | None) -> None:
        if attempt.has_ended:
            return
        attempt.has_ended = True
        del attempt.task  # its traceback leads back to the attempt, and that cycle would hold the request's body
        if error:
            error.forget_frames()
            error.receipt = error.receipt or attempt.receipt
        now = self._state.clock.now()
        self._state.health.review_stream(attempt.call, now)
        verdict = judge_call(attempt.call, error, now)
        self._caller.priority.call_ended(attempt.call, error, now)
        binds_only_low = error is not None and error.is_rate_limit and self._caller.priority.is_low
        for_health = Verdict("neutral") if binds_only_low else verdict
        needs_test_call = self._state.health.ended(attempt.call, for_health, error, now)
        self._journal.ended(attempt, verdict, error, self._caller.settle(attempt, error, now), now)
        if error and needs_test_call:
            self._state.monitor.tests_of(attempt.target).settle_blame(attempt.call, error)

    def close(self, attempt: Attempt[P, T], why: GatewayError) -> None:
        self.running.remove(attempt)
        attempt.task.cancel()
        attempt.task.add_done_callback(partial(self._discard, attempt))
        self.end(attempt, why)

    async def _send(self, attempt: Attempt[P, T]) -> T:
        """A refusal that we do not know goes to the client only if the target takes a test call."""
        try:
            return await self._caller.send(attempt)
        except BadRequestException as refusal:
            test_calls = self._state.monitor.tests_of(attempt.target)
            needs_test_call = refusal.is_unclear and attempt.call.kind.runs_model and not self._caller.is_rewritten
            if not (needs_test_call and await test_calls.agrees(attempt.call, refusal)):
                raise
            status = refusal.provider_status
            reason = f"the provider refuses every request, a test call too (HTTP {status})"
            error = ModelUnavailableException(
                reason, said=refusal.said, provider_status=status, code=refusal.code, scope="key"
            )
            error.receipt, error.may_have_run = refusal.receipt, refusal.may_have_run
            test_calls.confirm(attempt.deployment, error)
            raise error from None

    def _discard(self, attempt: Attempt[P, T], task: "asyncio.Task[T]") -> None:
        if task.cancelled():
            return
        if (error := task.exception()) is None:
            self._caller.discard(attempt, task.result())
        elif isinstance(error, GatewayError):
            error.forget_frames()
