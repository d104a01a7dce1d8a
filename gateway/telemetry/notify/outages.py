"""Decides when a route's trouble is news. It does no I/O.

Within one outage a route only gets worse, from `well` to `diverted` to `failing`, and then returns. So an outage is at
most three notices. The phase and the evidence are on a shared table, so all workers and replicas tell one story.
"""

from enum import IntEnum

import msgspec

from gateway.globs import is_glob
from gateway.routes import Route, Target
from gateway.state.ttl_table import TtlTable
from gateway.telemetry.notify.notice import Notice
from gateway.telemetry.notify.verdicts import Tally, Traffic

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
        self.traffic = Traffic(route)
        self._name = route.name
        self._table = table
        self._suspected_since: dict[Phase, float] = {}
        self._back_since: float | None = None

    def review(self, now: float) -> Notice | None:
        """Weigh the requests since the last review."""
        tally = self.traffic.take_tally()
        has_seen_trouble = self.traffic.why_diverted or self.traffic.why_failed  # others may yet add the last strike
        if not (tally.total or has_seen_trouble or self._back_since is not None):
            return None
        entry = self._table.get(self._key("record"), now)
        record = msgspec.json.decode(entry.value, type=_Record) if entry else _Record()
        worse = self._confirmed_phase(record.phase, tally, now)
        if worse:
            relapses = record.relapses + 1 if record.phase is Phase.WELL else record.relapses
            return self._enter(_Record(worse, relapses), now)
        if tally.total and tally.on_first_choice == tally.total:
            self.traffic.forget_reasons()
            self._suspected_since.clear()
        if record.phase is Phase.WELL:
            self._back_since = None
        elif self._is_steadily_back(record, tally, now):
            return self._enter(_Record(Phase.WELL, record.relapses), now)
        return None

    def _confirmed_phase(self, current: Phase, tally: Tally, now: float) -> Phase | None:
        if tally.total:
            mostly_diverted = tally.diverted > tally.on_first_choice
            if mostly_diverted or tally.on_first_choice:
                self._strike(Phase.DIVERTED, tally.diverted if mostly_diverted else 0, now)
            often_failed = tally.failed > TROUBLED_SHARE * tally.total
            self._strike(Phase.FAILING, tally.failed if often_failed else 0, now)
        for phase in (Phase.FAILING, Phase.DIVERTED):
            if phase <= current or not self._has_enough_strikes(phase, now):
                self._suspected_since.pop(phase, None)
            elif self._has_witnessed(phase) and now - self._suspected_since.setdefault(phase, now) >= CONFIRM_SECONDS:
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

    def _has_witnessed(self, phase: Phase) -> bool:
        """Only such a process can say why."""
        traffic = self.traffic
        if phase is Phase.FAILING:
            return bool(traffic.why_failed)
        return bool(traffic.why_diverted) and not traffic.route.is_first_choice(traffic.serving)

    def _is_steadily_back(self, record: _Record, tally: Tally, now: float) -> bool:
        steady_seconds = STEADY_SECONDS[min(record.relapses, len(STEADY_SECONDS) - 1)]
        if tally.diverted + tally.failed > TROUBLED_SHARE * tally.total:
            self._table.post(self._key("trouble"), "", OUTAGE_MEMORY_SECONDS, now)
            self._back_since = None
            return False
        trouble = self._table.get(self._key("trouble"), now)
        if trouble and self._back_since is not None and trouble.until - OUTAGE_MEMORY_SECONDS > self._back_since:
            self._back_since = None  # another process has seen trouble since
        if self._back_since is None and tally.on_first_choice:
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
        traffic = self.traffic
        first = traffic.first_choice
        fields = {"route": self._name, "provider": first.provider, "model": self._model(first)}
        if record.phase is Phase.DIVERTED:
            backup = traffic.serving
            text = f"left {self._label(first)} ({traffic.why_diverted}). {self._label(backup)} is serving it."
            fields |= {"reason": traffic.why_diverted, "to_provider": backup.provider, "to_model": self._model(backup)}
        elif record.phase is Phase.FAILING:
            text = f"is failing: clients are not getting answers ({traffic.why_failed})."
            fields |= {"reason": traffic.why_failed}
        else:
            text = f"is back on {self._label(first)}."
        event = _EVENTS[record.phase]
        return Notice(
            key=self._key(f"{event}|{record.relapses}"),
            remember_seconds=SAME_NEWS_SECONDS,
            event=event,
            text=f"Route {self._name} {text}",
            fields=fields,
            topic=f"{event}|{first.provider}",
        )

    def _model(self, target: Target) -> str:
        """In a glob route, the client may have written the name."""
        is_listed = any(listed.model == target.model for listed in self.traffic.route.targets)
        return target.model if is_listed or not is_glob(self._name) else "*"

    def _label(self, target: Target) -> str:
        return f"{target.provider}/{self._model(target)}"

    def _key(self, what: str) -> str:
        return f"{what}|{self._name}"
