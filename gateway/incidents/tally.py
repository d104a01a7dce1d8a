"""Counts one process's requests into parts of incidents. It does no I/O.

A part opens with the first request that a model lets down, since an outage is confirmed only later. If the notices
confirm none, and the model answers again, the part is dropped. A confirmed one closes when its routes have returned.
"""

import secrets
from collections.abc import Callable

from gateway.events import CircuitChanged, Event, RequestFinished, TestCallEnded
from gateway.incidents.harm import Harm, extra_cost, harm_to
from gateway.incidents.incident import SETTLE_SECONDS, Incident, joins_until
from gateway.incidents.parts import Part, add_name, storable
from gateway.routes import Target
from gateway.state.bounded import BoundedDict
from gateway.telemetry.notify.outages import TROUBLED_SHARE

MAX_OPEN = 1000  # in a glob route, clients name the models
MAX_UNSAVED = 2000
ANSWERS_THAT_ACQUIT = 5  # in a row, of a model whose outage is not confirmed

_Model = tuple[str, str]  # with its provider first


class _Watch:
    def __init__(self, part: Part) -> None:
        self.name = secrets.token_hex(8)
        self.part = part
        self.routes_with_evidence: set[str] = set()
        self.may_be_one_clients_fault = True
        # Since the part's `back_at`:
        self.answers = 0
        self.troubles = 0
        self.routes_in_use: set[str] = set()

    def doubt_the_end(self, trouble_at: float) -> None:
        self.part.back_at = None
        self.part.last_seen = max(self.part.last_seen, trouble_at)
        self.answers = self.troubles = 0
        self.routes_in_use.clear()


class Tally:
    def __init__(self, is_in_outage: Callable[[str], bool]) -> None:
        """`is_in_outage` says of a route whether its outage has been announced, and its return has not."""
        self.unsaved: BoundedDict[str, Part | None] = BoundedDict(MAX_UNSAVED)  # by name; None is to be removed
        self._is_in_outage = is_in_outage
        self._open: BoundedDict[_Model, _Watch] = BoundedDict(MAX_OPEN)
        self._closed: BoundedDict[_Model, _Watch] = BoundedDict(MAX_OPEN)  # long requests end after their outage
        self._found_at_fault: BoundedDict[_Model, float] = BoundedDict(MAX_OPEN)  # when, by a test call or a circuit

    def listen(self, event: Event, when: float) -> None:
        if type(event) is RequestFinished:
            if (event.result != "answered" or self._open) and not event.run.is_game_day:
                self._count(event, when)
        elif type(event) is CircuitChanged and event.state == "healthy":  # test calls can see an end with no client
            self._answered(event.target, began=when, at=when)
        elif type(event) is CircuitChanged or (type(event) is TestCallEnded and event.verdict.kind == "failed"):
            self._found_at_fault[_model_of(event.target)] = when

    def review(self, wall: float) -> None:
        for model, watch in list(self._open.items()):
            part = watch.part
            self._confirm(watch)
            has_settled = part.back_at is not None and wall - part.back_at >= SETTLE_SECONDS
            latest = part.back_at or max(part.last_seen, part.counted_at)
            is_stale = wall > joins_until(latest, is_confirmed=part.is_confirmed)
            if is_stale or (has_settled and not any(map(self._is_in_outage, watch.routes_in_use))):
                self._close(model)

    def follow(self, incidents: list[Incident], wall: float) -> None:
        """Take up the outages that other processes or an earlier run saw begin, and leave those that they saw end."""
        for incident in incidents:
            model = (incident.provider, incident.model)
            watch = self._open.get(model)
            if not incident.is_confirmed:
                continue
            if watch and incident.began <= watch.part.began <= incident.joins_until:
                watch.part.is_confirmed = True
                if incident.is_closed:
                    watch.part.back_at = incident.back_at
                    self._close(model)
                elif watch.part.back_at and watch.part.back_at < incident.last_seen:
                    watch.doubt_the_end(incident.last_seen)
            elif watch is None and not incident.is_closed and wall < incident.joins_until:
                part = Part(provider=model[0], model=model[1], began=incident.began, last_seen=incident.last_seen)
                part.is_confirmed, part.back_at = True, incident.back_at
                self._open[model] = _Watch(part)

    def stop(self) -> None:
        """Parts are left open, for other processes and the next run to take up."""
        for watch in self._open.values():
            self._confirm(watch)
            if watch.part.back_at:
                watch.part.was_stopped = True
                self.unsaved[watch.name] = watch.part

    def _count(self, request: RequestFinished, when: float) -> None:
        if harm := harm_to(request, when):
            watch = self._watch_for(harm)
            _add(watch.part, request, harm, when)
            if harm.is_evidence and not watch.part.is_closed:
                is_one_client = watch.part.clients == {request.run.client}  # never so where clients have no names
                watch.may_be_one_clients_fault &= harm.is_unclear and is_one_client
                self._troubled(watch, harm.at, request.run.route)
            self.unsaved[watch.name] = watch.part
        if request.served_by and request.error is None:
            began = when - request.seconds
            at = began + (request.first_output_seconds or request.seconds)
            self._answered(request.served_by, began=began, at=at, route=request.run.route)

    def _watch_for(self, harm: Harm) -> _Watch:
        model = _model_of(harm.target)
        earlier = self._closed.get(model)
        if earlier and harm.at <= (earlier.part.back_at or 0):
            return earlier
        if model not in self._open:
            self._open[model] = _Watch(Part(provider=model[0], model=model[1], began=harm.at, last_seen=harm.at))
        return self._open[model]

    def _troubled(self, watch: _Watch, at: float, route: str) -> None:
        part = watch.part
        add_name(watch.routes_with_evidence, route)
        if part.back_at is None or at <= part.back_at:
            part.last_seen = max(part.last_seen, at)
            return
        watch.troubles += 1
        add_name(watch.routes_in_use, route)
        if not part.is_confirmed or watch.troubles > TROUBLED_SHARE * (watch.answers + watch.troubles):
            watch.doubt_the_end(at)

    def _answered(self, target: Target, *, began: float, at: float, route: str = "") -> None:
        model = _model_of(target)
        watch = self._open.get(model)
        if watch is None or began < watch.part.began or at < watch.part.last_seen:
            return
        part = watch.part
        watch.answers += 1
        if route in part.routes:
            watch.routes_in_use.add(route)
        if part.back_at is None:
            part.back_at = at
            self.unsaved[watch.name] = part
        if not part.is_confirmed and watch.answers >= ANSWERS_THAT_ACQUIT:
            self._confirm(watch)
            if not part.is_confirmed:
                self._close(model)

    def _confirm(self, watch: _Watch) -> None:
        part = watch.part
        found_at = self._found_at_fault.get((part.provider, part.model), 0)
        if part.is_confirmed or (watch.may_be_one_clients_fault and found_at < part.began - SETTLE_SECONDS):
            return
        if any(map(self._is_in_outage, watch.routes_with_evidence)):
            part.is_confirmed = True
            self.unsaved[watch.name] = part

    def _close(self, model: _Model) -> None:
        watch = self._open.pop(model)
        if watch.part.is_confirmed:
            watch.part.is_closed = True
            self._closed[model] = watch
        self.unsaved[watch.name] = watch.part if watch.part.is_confirmed else None


def _model_of(target: Target) -> _Model:
    return storable(target.provider), storable(target.model)


def _add(part: Part, request: RequestFinished, harm: Harm, when: float) -> None:
    part.began = min(part.began, harm.at)
    part.counted_at = when
    part.rescued += request.result == "rescued"
    part.failed += request.result != "rescued"
    part.gave_up += request.result == "abandoned"
    if harm.category:
        part.categories[harm.category] = part.categories.get(harm.category, 0) + 1
    else:
        part.skip_reason = request.faults[harm.target].replace(" ", "_")
    add_name(part.routes, request.run.route)
    add_name(part.clients, request.run.client)
    for target in request.faults:
        if target is not harm.target and target is not request.served_by:
            add_name(part.failed_backups, str(target))
    amount, is_estimate = extra_cost(request, harm.target, when)
    part.extra_cost += amount
    part.cost_is_estimate |= is_estimate
