"""Decides when a route's trouble is news. It does no I/O.

Within one outage a route only gets worse, from `well` to `diverted` to `failing`, and then returns. So an outage is at
most three notices. The phase and the evidence are on a shared table, so all workers and replicas tell one story.
"""

from collections import Counter
from enum import IntEnum

import msgspec

from gateway.events import RequestFinished
from gateway.globs import is_glob
from gateway.routes import Route, Target
from gateway.state.ttl_table import TtlTable
from gateway.telemetry.notify.notice import Notice

STRIKE_SECONDS = 600  # strikes are kept as time, which adds up across processes and drains by itself
CONFIRM_SECONDS = 2
TROUBLED_SHARE = 0.1
STEADY_SECONDS = (10, 60, 300, 600)  # before a return is believed, by the number of relapses
RELAPSE_SECONDS = 600  # an outage this soon after a return is a relapse
OUTAGE_MEMORY_SECONDS = 7 * 86_400
SAME_NEWS_SECONDS = 60  # far longer than processes can disagree, and shorter than a record lasts


class Phase(IntEnum):
    WELL = 0
    DIVERTED = 1
    FAILING = 2


_STRIKES_NEEDED = {Phase.DIVERTED: 3, Phase.FAILING: 2}
_EVENTS = {Phase.WELL: "RouteReturned", Phase.DIVERTED: "RouteDiverted", Phase.FAILING: "RouteFailing"}


class _Record(msgspec.Struct, frozen=True):
    """What people were last told."""

    phase: Phase = Phase.WELL
    relapses: int = -1  # the first outage makes it 0


class OutageWatch:
    """Of one route."""

    def __init__(self, route: Route, table: TtlTable) -> None:
        self.route = route
        self._tally: Counter[Phase] = Counter()  # requests since the last review, by the phase that each speaks for
        self._why: dict[Phase, str] = {}  # only a process that has seen the trouble itself can say
        self._first_choice = route.targets[0]
        self._serving = route.targets[0]
        self._table = table
        self._suspected_since: dict[Phase, float] = {}
        self._back_since: float | None = None

    def count(self, request: RequestFinished) -> None:
        """Many requests say nothing of their route: the fault was their own, or they chose a backup."""
        if request.gave_up:
            self._tally[Phase.FAILING] += 1
            self._why[Phase.FAILING] = f"clients give up after {request.seconds:.0f} s with no answer"
        elif request.error and request.result == "failed":
            self._tally[Phase.FAILING] += 1
            reasons = dict.fromkeys(f"{target.provider}: {why}" for target, why in request.faults.items())
            self._why[Phase.FAILING] = "; ".join(reasons) or request.error.category
        elif request.served_by and request.diverted_from:
            self._tally[Phase.DIVERTED] += 1
            self._serving = request.served_by
            if Phase.DIVERTED not in self._why:  # the call that failed says more than the skips that follow it
                self._first_choice = request.diverted_from
                self._why[Phase.DIVERTED] = request.faults[request.diverted_from]
        elif request.served_by and request.on_first_choice and request.error is None and self._leads(request.served_by):
            self._tally[Phase.WELL] += 1
            if Phase.DIVERTED not in self._why:
                self._first_choice = request.served_by

    def _leads(self, target: Target) -> bool:
        """A canary, or the first target that has a client's labels, can answer while the route is still diverted."""
        return self.route.is_usual_choice(target) or target.circuit == self._first_choice.circuit

    def review(self, now: float) -> Notice | None:
        """Weigh the requests since the last review."""
        tally, self._tally = self._tally, Counter()
        if not (tally or self._why or self._back_since is not None):  # after trouble, others may add the last strike
            return None
        record = self._record(now)
        worse = self._confirmed_phase(record.phase, tally, now)
        if worse:
            relapses = record.relapses + 1 if record.phase is Phase.WELL else record.relapses
            return self._enter(_Record(worse, relapses), now)
        if tally.keys() == {Phase.WELL}:
            self._why.clear()
            self._suspected_since.clear()
        if record.phase is Phase.WELL:
            self._back_since = None
        elif self._is_steadily_back(record, tally, now):
            return self._enter(_Record(Phase.WELL, record.relapses), now)
        return None

    def is_in_outage(self, now: float) -> bool:
        return self._record(now).phase is not Phase.WELL

    def is_calm(self, now: float) -> bool:
        """No trouble is announced, or waiting to be."""
        return not (self._why or self.is_in_outage(now))

    def _record(self, now: float) -> _Record:
        entry = self._table.get(self._key("record"), now)
        return msgspec.json.decode(entry.value, type=_Record) if entry else _Record()

    def _confirmed_phase(self, current: Phase, tally: Counter[Phase], now: float) -> Phase | None:
        if tally:
            mostly_diverted = tally[Phase.DIVERTED] > tally[Phase.WELL]
            if mostly_diverted or tally[Phase.WELL]:
                self._strike(Phase.DIVERTED, tally[Phase.DIVERTED] if mostly_diverted else 0, now)
            often_failed = tally[Phase.FAILING] > TROUBLED_SHARE * tally.total()
            self._strike(Phase.FAILING, tally[Phase.FAILING] if often_failed else 0, now)
        for phase in (Phase.FAILING, Phase.DIVERTED):
            if phase <= current or not self._has_enough_strikes(phase, now):
                self._suspected_since.pop(phase, None)
            elif phase in self._why and now - self._suspected_since.setdefault(phase, now) >= CONFIRM_SECONDS:
                return phase
        return None

    def _strike(self, phase: Phase, count: int, now: float) -> None:
        """A count of none wipes the strikes."""
        if not count:
            self._table.clear(self._key(phase.name), now)
        elif not self._has_enough_strikes(phase, now):
            seconds = min(count, _STRIKES_NEEDED[phase]) * STRIKE_SECONDS
            self._table.post(self._key(phase.name), "", seconds, now, merge="add")

    def _has_enough_strikes(self, phase: Phase, now: float) -> bool:
        entry = self._table.get(self._key(phase.name), now)
        return entry is not None and entry.until - now > (_STRIKES_NEEDED[phase] - 1) * STRIKE_SECONDS

    def _is_steadily_back(self, record: _Record, tally: Counter[Phase], now: float) -> bool:
        steady_seconds = STEADY_SECONDS[min(record.relapses, len(STEADY_SECONDS) - 1)]
        if tally[Phase.DIVERTED] + tally[Phase.FAILING] > TROUBLED_SHARE * tally.total():
            self._table.post(self._key("trouble"), "", OUTAGE_MEMORY_SECONDS, now)
            self._back_since = None
            return False
        trouble = self._table.get(self._key("trouble"), now)
        if trouble and self._back_since is not None and trouble.until - OUTAGE_MEMORY_SECONDS > self._back_since:
            self._back_since = None  # another process has seen trouble since
        if self._back_since is None and tally[Phase.WELL]:
            self._back_since = now
        return self._back_since is not None and now - self._back_since >= steady_seconds

    def _enter(self, record: _Record, now: float) -> Notice:
        seconds = RELAPSE_SECONDS if record.phase is Phase.WELL else OUTAGE_MEMORY_SECONDS
        self._table.post(self._key("record"), msgspec.json.encode(record).decode(), seconds, now)
        notice = self._notice(record)
        self._suspected_since.clear()
        self._back_since = None
        return notice

    def _notice(self, record: _Record) -> Notice:
        first = self._first_choice
        why = self._why.get(record.phase, "")
        fields = {"route": self.route.name, "provider": first.provider, "model": self.quotable_model(first)}
        if record.phase is Phase.DIVERTED:
            backup = self._serving
            text = f"left {self._label(first)} ({why}). {self._label(backup)} is serving it."
            fields |= {"reason": why, "to_provider": backup.provider, "to_model": self.quotable_model(backup)}
        elif record.phase is Phase.FAILING:
            text = f"is failing: clients are not getting answers ({why})."
            fields |= {"reason": why}
        else:
            text = f"is back on {self._label(first)}."
        event = _EVENTS[record.phase]
        return Notice(
            key=self._key(f"{event}|{record.relapses}"),
            remember_seconds=SAME_NEWS_SECONDS,
            event=event,
            text=f"Route {self.route.name} {text}",
            fields=fields,
            topic=f"{event}|{first.provider}",
        )

    def quotable_model(self, target: Target) -> str:
        """In a glob route, the client may have written the name."""
        is_listed = any(listed.model == target.model for listed in self.route.targets)
        return target.model if is_listed or not is_glob(self.route.name) else "*"

    def _label(self, target: Target) -> str:
        return f"{target.provider}/{self.quotable_model(target)}"

    def _key(self, what: str) -> str:
        return f"{what}|{self.route.name}"
