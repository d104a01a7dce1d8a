"""The one tally of recent traffic. It counts the verdicts and results that `failover/verdict.py` has made.

Each process counts its events in a window of its own, and hands over what is new with each report. One more window
adds those up, and the status page reads it.
"""

from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from gateway import events
from gateway.routes import Target
from gateway.state.bounded import BoundedDict
from gateway.telemetry.log_lines import describe
from gateway.telemetry.status import coverage, lines
from gateway.telemetry.status.request_log import LoggedRequest, RequestLog, was_slow
from gateway.telemetry.status.ring import Ring
from providers.wire import Json

SLOT_SECONDS = 10
MINUTE = 60 // SLOT_SECONDS  # in slots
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
_NO_ROOM = (429, 503)  # a request that is refused with one of these is sound, and would be answered at another time

_newest_changes = partial(lines.newest, limit=CHANGES, folding="CircuitChanged")
_newest_events = partial(lines.newest, limit=EVENTS, folding="TestCallEnded")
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
    turned_away: Ring = field(default_factory=Ring)  # by code: refused for a budget, a rate or want of room
    last_served: dict[str, float] = field(default_factory=_by_name)  # by route
    last_unserved: dict[str, float] = field(default_factory=_by_name)  # by route: it failed, or its client gave up
    # These two are filed by a target's accounts and by its circuit, since every route shares what is known of those.
    last_answers: dict[str, float] = field(default_factory=_by_name)
    last_failures: dict[str, Failure] = field(default_factory=_by_name)
    requests: list[LoggedRequest] = field(default_factory=list)
    matching_requests: int = 0  # of which `requests` are the newest few, once the window is read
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
                if status in _NO_ROOM:
                    self._activity.turned_away.add(int(when // SLOT_SECONDS), code)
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
        whole.turned_away.merge(new.turned_away)
        for times, later in (
            (whole.last_answers, new.last_answers),
            (whole.last_served, new.last_served),
            (whole.last_unserved, new.last_unserved),
        ):
            for name, time in later.items():
                times[name] = max(time, times.pop(name, time))
        for name, failure in new.last_failures.items():
            whole.last_failures[name] = max(failure, whole.last_failures.pop(name, failure))
        for request in new.requests:
            self._requests.add(request)
        whole.changes = _newest_changes(new.changes + whole.changes)
        whole.events = _newest_events(new.events + whole.events)

    def read(self, search: str, wall: float) -> Activity:
        whole = self._activity
        for ring in (*whole.routes.values(), *whole.calls.values(), whole.refused, whole.turned_away):
            ring.advance(int(wall // SLOT_SECONDS))
        for ring in whole.rehearsals.values():
            ring.advance(int(wall // REHEARSAL_SLOT_SECONDS))
        requests, matching = self._requests.newest(search)
        return replace(whole, requests=requests, matching_requests=matching)

    def _count_call(self, call: events.AttemptEnded, when: float) -> None:
        ring = _ring_of(self._activity.calls, call.target.circuit_on_route)
        slot = int(when // SLOT_SECONDS)
        if call.error is None:
            ring.add(slot, "answered")
            ring.add(slot, "answered_ms", round(call.seconds * 1000))
        elif call.verdict.kind != "neutral":
            ring.add(slot, "failed" if call.verdict.kind == "failed" else "unanswered")

    def _note_news(self, call: events.AttemptEnded | events.TestCallEnded, when: float) -> None:
        if call.error is None:
            self._note_answer(call.target, when)
        else:
            self._note_failure(call.target, call.verdict, call.error.category, when)

    def _note_failure(self, target: Target, verdict: events.Verdict, category: str, when: float) -> None:
        if verdict.kind != "neutral":
            name = target.accounts if verdict.scope == "account" else target.circuit
            shown = category if verdict.kind == "failed" else "timeout"
            self._activity.last_failures[name] = Failure(when, shown, verdict.why)

    def _note_answer(self, target: Target, when: float) -> None:
        self._activity.last_answers[target.circuit] = when
        self._activity.last_answers[target.accounts] = when

    def _count_request(self, request: events.RequestFinished, when: float) -> None:
        run = request.run
        result = "gave_up" if request.gave_up else _SHOWN_AS.get(request.result, request.result)
        if not run.is_game_day:
            answered_by = "first_choice" if request.on_first_choice else "backup"
            series = result if request.error else answered_by
            slot = int(when // SLOT_SECONDS)
            _ring_of(self._activity.routes, run.route).add(slot, series)
            if request.error is None:
                self._activity.last_served[run.route] = when
            elif result in ("failed", "gave_up"):
                self._activity.last_unserved[run.route] = when
            elif result == "invalid" and request.status in _NO_ROOM:
                self._activity.turned_away.add(slot, request.error.code or request.error.category)
        if result in ("failed", "gave_up", "rescued", "invalid"):
            self._requests.add(LoggedRequest.of(request, result, when))
        elif result == "answered" and was_slow(request):
            self._requests.add(LoggedRequest.of(request, "slow", when))

    def _count_rehearsal(self, rehearsal: events.Rehearsed, when: float) -> None:
        if rehearsal.outcome == "answered":
            self._note_answer(rehearsal.target, when)
        elif rehearsal.verdict:
            self._note_failure(rehearsal.target, rehearsal.verdict, rehearsal.outcome, when)
        if series := coverage.series_of(rehearsal):
            ring = _ring_of(self._activity.rehearsals, rehearsal.target.circuit_on_route)
            ring.add(int(when // REHEARSAL_SLOT_SECONDS), series)

    def _list(self, event: events.Event, when: float) -> None:
        if line := describe(event):
            activity = self._activity
            line["time"] = when
            activity.events = _newest_events([line, *activity.events])
            if isinstance(event, _CHANGES):
                activity.changes = _newest_changes([line, *activity.changes])


def _ring_of(rings: dict[str, Ring], name: str) -> Ring:
    """It is put back as the newest, so that a full table loses the name that was used longest ago."""
    ring = rings[name] = rings.pop(name) if name in rings else Ring()
    return ring
