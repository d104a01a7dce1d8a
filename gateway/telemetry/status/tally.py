"""Turns one process's events into the activity that its next report carries."""

from gateway import events
from gateway.routes import Target
from gateway.telemetry.encodable import encode_anyway
from gateway.telemetry.log_lines import describe
from gateway.telemetry.status import coverage
from gateway.telemetry.status.history import (
    CHANGES,
    REHEARSAL_SLOT_SECONDS,
    SLOT_SECONDS,
    Activity,
    Failure,
    put,
    ring_of,
)
from gateway.telemetry.status.request_log import LoggedRequest, Quota, RequestLog
from providers.errors import (
    REFUSALS,
    ContentFilterException,
    GatewayBusyException,
    GatewayError,
    LostRaceException,
    StoppedException,
)
from providers.wire import dumps

_CHANGES = {
    events.CircuitChanged,
    events.ConfigReloaded,
    events.ConfigRejected,
    events.SharedStateChanged,
    events.WorkerReplaced,
}
_REQUEST_AT_FAULT = (*REFUSALS, ContentFilterException)
_TARGET_NOT_AT_FAULT = (*_REQUEST_AT_FAULT, StoppedException, GatewayBusyException)


class Tally:
    def __init__(self) -> None:
        self._new = Activity()
        self._requests = RequestLog()
        self._quota = Quota()

    def take(self) -> Activity:
        new = self._new
        self._new = Activity()
        new.requests = self._requests.take_all()
        return new

    def listen(self, event: events.Event, when: float) -> None:
        if type(event) is events.AttemptEnded:
            self._call_ended(event, when)
        elif type(event) is events.RequestFinished:
            self._request_finished(event, when)
        elif type(event) is events.RequestRefused:
            self._request_refused(event, when)
        elif type(event) is events.Rehearsed:
            self._rehearsed(event, when)
        elif type(event) in _CHANGES:
            self._new.changes.append({**(describe(event) or {}), "time": when})
            del self._new.changes[:-CHANGES]

    def _call_ended(self, event: events.AttemptEnded, when: float) -> None:
        error = event.error
        if error is None:
            ring = ring_of(self._new.calls, event.target.circuit_on_route)
            slot = int(when // SLOT_SECONDS)
            ring.add(slot, "answered")
            ring.add(slot, "answered_ms", round(event.seconds * 1000))
            self._answered(event.target, when)
        elif isinstance(error, LostRaceException):
            if error.head_start > 0:
                self._unanswered(event.target, error.reason, when)
        elif not isinstance(error, _TARGET_NOT_AT_FAULT):
            ring_of(self._new.calls, event.target.circuit_on_route).add(int(when // SLOT_SECONDS), "failed")
            self._failed(event.target, error, when)

    def _answered(self, target: Target, when: float) -> None:
        put(self._new.last_answers, target.circuit, when)
        put(self._new.last_answers, target.accounts, when)

    def _failed(self, target: Target, error: GatewayError, when: float) -> None:
        name = target.accounts if error.scope == "account" else target.circuit
        put(self._new.last_failures, name, Failure(when, error.category, error.reason))

    def _unanswered(self, target: Target, reason: str, when: float) -> None:
        ring_of(self._new.calls, target.circuit_on_route).add(int(when // SLOT_SECONDS), "unanswered")
        put(self._new.last_failures, target.circuit, Failure(when, "timeout", reason))

    def _request_finished(self, event: events.RequestFinished, when: float) -> None:
        run = event.run
        result = _result(event)
        if not run.is_game_day:
            ring_of(self._new.routes, run.route).add(int(when // SLOT_SECONDS), result)
        if result == "gave_up":
            for outcome in event.outcomes:
                if type(outcome.error) is StoppedException:
                    self._unanswered(outcome.target, "the client left before any answer", when)
        if result in ("first_choice", "backup", "left_early"):
            if event.result != "rescued" or not any(outcome.error for outcome in event.outcomes):
                return
            result = "rescued"
        if self._quota.admits(result, run.route, when):
            self._requests.add(_logged(event, result, when))

    def _request_refused(self, event: events.RequestRefused, when: float) -> None:
        self._new.refused.add(int(when // SLOT_SECONDS), event.code)
        if self._quota.admits("refused", "", when):
            self._requests.add(
                LoggedRequest(
                    id=event.run_id,
                    time=when,
                    result="refused",
                    status=event.status,
                    client=event.client,
                    reason=event.code,
                )
            )

    def _rehearsed(self, event: events.Rehearsed, when: float) -> None:
        if event.outcome == "answered":
            self._answered(event.target, when)
        series = coverage.series_of(event)
        if series:
            ring = ring_of(self._new.rehearsals, event.target.circuit_on_route)
            ring.add(int(when // REHEARSAL_SLOT_SECONDS), series)


def _result(event: events.RequestFinished) -> str:
    if event.error is None:
        return "first_choice" if event.on_first_choice else "backup"
    if isinstance(event.error, StoppedException):
        return "gave_up" if event.first_output_seconds is None else "left_early"
    return "invalid" if isinstance(event.error, _REQUEST_AT_FAULT) else "failed"


def _logged(event: events.RequestFinished, result: str, when: float) -> LoggedRequest:
    return LoggedRequest(
        id=event.run.run_id,
        time=when,
        result=result,
        status=event.status,
        client=event.run.client,
        route=event.run.route,
        agent=event.run.agent_id,
        reason=event.error.category if event.error else "",
        served_by=str(event.served_by or ""),
        attempts=encode_anyway(dumps, [outcome.describe(for_client=False) for outcome in event.outcomes]),
    )
