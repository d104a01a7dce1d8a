"""One request's record of its attempts. Each failover event is fired here, and nowhere else."""

from typing import Any

from gateway import events
from gateway.condition import Condition
from gateway.events import Bill, Emit, Outcome, Run, Verdict
from gateway.failover.attempt import Attempt
from gateway.failover.selector import Pause
from gateway.routes import Target
from gateway.timeline import Timeline
from providers.errors import GatewayError, ProviderOverloadedException, ProviderTimeoutException


class Journal:
    def __init__(self, run: Run, emit: Emit, timeline: Timeline | None = None) -> None:
        self.run = run
        self.timeline = timeline or Timeline(arrived=0)
        self.outcomes: list[Outcome] = []
        self.calls = 0
        self.detoured = False  # a target failed or was skipped for its health
        self.skipped: list[Target] = []
        self.unwell: dict[Target, Condition] = {}  # those skipped for their health
        self._emit = emit
        self._last_failure: Outcome | None = None  # until the next call shows where the request hopped to
        self._first_break: Outcome | None = None
        self._waited_for: Target | None = None
        self._hedges: list[tuple[Target, Target, str]] = []  # from, to, and why

    def skipped_for(self, target: Target, reason: str, condition: Condition) -> None:
        if target not in self.skipped and not any(outcome.target is target for outcome in self.outcomes):
            self.skipped.append(target)
            if reason not in ("disabled", "drained", "busy", "at_rate"):
                self.detoured = True
                self.unwell[target] = condition
            self._emit(events.TargetSkipped(self.run, target, reason))

    def told_to_skip(self, target: Target) -> None:
        error = ProviderOverloadedException("treated as down, as x-gateway-skip asks")
        self.outcomes.append(Outcome(target, error, skipped="requested"))
        self._emit(events.TargetSkipped(self.run, target, "requested"))

    def unsupported(self, target: Target, error: GatewayError) -> None:
        self.outcomes.append(Outcome(target, error, skipped="unsupported"))
        self._emit(events.TargetSkipped(self.run, target, "unsupported"))

    def waiting(self, pause: Pause, now: float) -> None:
        self.timeline.waited(pause.reason, now, now + pause.seconds + pause.jitter, pause.target)
        if pause.reason in ("retry_after", "at_rate") and pause.target is not self._waited_for:
            self._waited_for = pause.target
            self._emit(events.RetryAfterWaited(self.run, pause.target, pause.seconds))

    def started(self, attempt: Attempt[Any, Any], beside: Attempt[Any, Any] | None) -> None:
        self.calls += 1
        self._waited_for = None
        if beside and attempt.hedge_reason:
            self._hedges.append((beside.target, attempt.target, attempt.hedge_reason))
        else:
            self.carried_on_by(attempt.target)

    def ended(
        self, attempt: Attempt[Any, Any], verdict: Verdict, error: GatewayError | None, bill: Bill | None, now: float
    ) -> None:
        call, seconds = attempt.call, now - attempt.call.began
        self.timeline.attempted(attempt.target, call.began, call.output_at, now, error, attempt.hedge_reason)
        receipt = error.receipt if error else attempt.receipt
        self.outcomes.append(Outcome(attempt.target, error, seconds, receipt=receipt, bill=bill, verdict=verdict))
        self._emit(events.AttemptEnded(self.run, attempt.target, verdict, error, seconds, attempt.usage, bill))

    def failed(self, attempt: Attempt[Any, Any], error: GatewayError) -> None:
        self.detoured = True
        self._last_failure = Outcome(attempt.target, error)

    def broke(self, attempt: Attempt[Any, Any], error: GatewayError) -> None:
        self._first_break = self._first_break or Outcome(attempt.target, error)

    def carried_on_by(self, target: Target) -> None:
        failure, self._last_failure = self._last_failure, None
        if failure and failure.error and failure.target is not target:
            self._hop(failure.target, target, failure.error)

    def race_over(self, winner: Attempt[Any, Any] | None, losers: list[Attempt[Any, Any]]) -> None:
        """Overtaking an older call is a hop."""
        for target, to_target, reason in self._hedges:
            won = winner is not None and to_target is winner.target
            self._emit(events.RequestHedged(self.run, target, to_target, won=won, reason=reason))
        self._hedges = []
        for loser in losers:
            if winner and winner.hedge_reason and loser.number < winner.number:
                self.detoured = True
                self._hop(loser.target, winner.target, ProviderTimeoutException(winner.hedge_reason))

    def delivered(self, target: Target, mode: str) -> None:
        first_break = self._first_break
        if first_break and first_break.error:
            self._emit(events.StreamRescued(self.run, first_break.target, target, first_break.error, mode=mode))

    def _hop(self, target: Target, to_target: Target, error: GatewayError) -> None:
        self._emit(events.ProviderFailedOver(self.run, target, to_target, error))
        self._emit(events.AgentFailedOver(self.run, target, error))
