"""The one tally of recent traffic. It counts the verdicts and results that `failover/verdict.py` has made.

Each process counts its events in a window of its own, and hands over what is new with each report. One more window
adds those up, and the status page reads it.
"""

from functools import partial
from operator import itemgetter

from msgspec import Struct, field
from msgspec.structs import replace

from gateway import events
from gateway.routes import Target
from gateway.state.bounded import BoundedDict
from gateway.telemetry.log_lines import describe
from gateway.telemetry.status import coverage
from gateway.telemetry.status.request_log import LoggedRequest, RequestLog
from gateway.telemetry.status.ring import Ring
from providers.wire import Json

SLOT_SECONDS = 10
REHEARSAL_SLOT_SECONDS = 120
MAX_NAMES = 10_000  # clients can choose the names of chains and models
CHANGES, EVENTS = 30, 50

_CHANGES = (
    events.CircuitChanged,
    events.ConfigReloaded,
    events.ConfigRejected,
    events.SharedStateChanged,
    events.WorkerReplaced,
)
_SHOWN_AS = {"refused": "invalid", "abandoned": "left_early"}  # on the page, a refused request reached no route

_by_name = partial(BoundedDict, MAX_NAMES)


class Failure(Struct, frozen=True, array_like=True, order=True):
    time: float
    category: str
    reason: str


class Activity(Struct, kw_only=True):
    routes: dict[str, Ring] = field(default_factory=_by_name)  # requests by result
    calls: dict[str, Ring] = field(default_factory=_by_name)  # clients' calls, by target
    rehearsals: dict[str, Ring] = field(default_factory=_by_name)  # by target
    refused: Ring = field(default_factory=Ring)  # by code
    # These two are filed by a target's accounts and by its circuit, since every route shares what is known of those.
    last_answers: dict[str, float] = field(default_factory=_by_name)
    last_failures: dict[str, Failure] = field(default_factory=_by_name)
    requests: list[LoggedRequest] = field(default_factory=list)
    changes: list[Json] = field(default_factory=list)  # log lines, the newest first
    events: list[Json] = field(default_factory=list)


class Window:
    def __init__(self) -> None:
        self._activity = Activity()
        self._requests = RequestLog()

    def listen(self, event: events.Event, when: float) -> None:
        match event:
            case events.AttemptEnded():
                self._count_call(event, when)
                self._note_news(event, when)
            case events.RequestFinished():
                self._count_request(event, when)
            case events.RequestRefused(run_id=run_id, status=status, client=client, code=code):
                self._activity.refused.add(int(when // SLOT_SECONDS), code)
                self._requests.add(
                    LoggedRequest(id=run_id, time=when, result="refused", status=status, client=client, reason=code)
                )
            case events.Rehearsed():
                self._count_rehearsal(event, when)
            case events.TestCallEnded():
                self._note_news(event, when)
                if event.error:
                    self._list(event, when)
            case events.Charged() | events.AgentFailedOver():
                pass
            case _:
                self._list(event, when)

    def take(self) -> Activity:
        """What has been counted since the last call."""
        new, self._activity = self._activity, Activity()
        new.requests = self._requests.take_all()
        return new

    def add(self, new: Activity) -> None:
        whole = self._activity
        for rings, more in ((whole.routes, new.routes), (whole.calls, new.calls), (whole.rehearsals, new.rehearsals)):
            for name, ring in more.items():
                _ring_of(rings, name).merge(ring)
        whole.refused.merge(new.refused)
        for name, time in new.last_answers.items():
            whole.last_answers[name] = max(time, whole.last_answers.pop(name, time))
        for name, failure in new.last_failures.items():
            whole.last_failures[name] = max(failure, whole.last_failures.pop(name, failure))
        for request in new.requests:
            self._requests.add(request)
        whole.changes = sorted(new.changes + whole.changes, key=itemgetter("time"), reverse=True)[:CHANGES]
        whole.events = sorted(new.events + whole.events, key=itemgetter("time"), reverse=True)[:EVENTS]

    def read(self, search: str, wall: float) -> Activity:
        whole = self._activity
        for ring in (*whole.routes.values(), *whole.calls.values(), whole.refused):
            ring.advance(int(wall // SLOT_SECONDS))
        for ring in whole.rehearsals.values():
            ring.advance(int(wall // REHEARSAL_SLOT_SECONDS))
        return replace(whole, requests=self._requests.newest(search))

    def _count_call(self, call: events.AttemptEnded, when: float) -> None:
        ring = _ring_of(self._activity.calls, call.target.circuit_on_route)
        slot = int(when // SLOT_SECONDS)
        if call.error is None:
            ring.add(slot, "answered")
            ring.add(slot, "answered_ms", round(call.seconds * 1000))
        elif call.verdict.kind != "neutral":
            ring.add(slot, "failed" if call.verdict.kind == "failed" else "unanswered")

    def _note_news(self, call: events.AttemptEnded | events.TestCallEnded, when: float) -> None:
        verdict = call.verdict
        if call.error is None:
            self._note_answer(call.target, when)
        elif verdict.kind != "neutral":
            name = call.target.accounts if verdict.scope == "account" else call.target.circuit
            category = call.error.category if verdict.kind == "failed" else "timeout"
            self._activity.last_failures[name] = Failure(when, category, verdict.why)

    def _note_answer(self, target: Target, when: float) -> None:
        self._activity.last_answers[target.circuit] = when
        self._activity.last_answers[target.accounts] = when

    def _count_request(self, request: events.RequestFinished, when: float) -> None:
        run = request.run
        result = "gave_up" if request.gave_up else _SHOWN_AS.get(request.result, request.result)
        if not run.is_game_day:
            answered_by = "first_choice" if request.on_first_choice else "backup"
            series = result if request.error else answered_by
            _ring_of(self._activity.routes, run.route).add(int(when // SLOT_SECONDS), series)
        had_failed_attempt = result == "rescued" and any(outcome.error for outcome in request.outcomes)
        if had_failed_attempt or result in ("failed", "gave_up", "invalid"):
            self._requests.add(LoggedRequest.of(request, result, when))

    def _count_rehearsal(self, rehearsal: events.Rehearsed, when: float) -> None:
        if rehearsal.outcome == "answered":
            self._note_answer(rehearsal.target, when)
        if series := coverage.series_of(rehearsal):
            ring = _ring_of(self._activity.rehearsals, rehearsal.target.circuit_on_route)
            ring.add(int(when // REHEARSAL_SLOT_SECONDS), series)

    def _list(self, event: events.Event, when: float) -> None:
        if line := describe(event):
            activity = self._activity
            line["time"] = when
            activity.events = [line, *activity.events[: EVENTS - 1]]
            if isinstance(event, _CHANGES):
                activity.changes = [line, *activity.changes[: CHANGES - 1]]


def _ring_of(rings: dict[str, Ring], name: str) -> Ring:
    """It is put back as the newest, so that a full table loses the name that was used longest ago."""
    ring = rings[name] = rings.pop(name) if name in rings else Ring()
    return ring
