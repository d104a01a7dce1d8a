"""What one process has counted and seen, in a form that can be sent and added to another's."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace
from operator import add, itemgetter

from msgspec import Struct, field

from gateway import events
from gateway.routes import Route, Target
from gateway.routing.router import Router
from gateway.telemetry.exposition import Samples
from gateway.telemetry.log_lines import describe
from providers.wire import Json

RECENT_EVENTS = 50

_UNREMARKABLE = (events.AttemptEnded, events.RequestFinished, events.AgentFailedOver, events.RequestRefused)


class Report(Struct):
    counts: list[tuple[tuple[str, ...], tuple[float, ...]]] = field(default_factory=list)
    gauges: dict[str, float] = field(default_factory=dict)
    recent: list[Json] = field(default_factory=list)
    reload_error: str | None = None
    restart_needed: list[str] = field(default_factory=list)

    def series(self) -> Samples:
        gauges = self.gauges | {
            "config_last_reload_successful": float(self.reload_error is None),
            "config_restart_needed": float(bool(self.restart_needed)),
        }
        return dict(self.counts) | {(name,): (value,) for name, value in gauges.items()}


def routes_in_use(router: Router, report: Report) -> list[Route]:
    """Health is kept by model. So where clients choose the model or the chain, each one that was called is listed."""
    called: dict[tuple[str, ...], dict[str, None]] = defaultdict(dict)
    for series, values in report.counts:
        if series[0] == "attempts" and values[0] and series[3] != "other":
            called[series[1:3]][series[3]] = None
    routes = dict(router.routes)
    for name, _ in called:
        if name not in routes and (chain := router.find(name)) and chain.name == name:
            routes[name] = chain

    def each_model(route: Route, target: Target) -> list[Target]:
        models = None if target.model else called.get((route.name, target.provider))
        return [target.for_model(model) for model in models] if models else [target]

    return [
        replace(route, targets=[one for target in route.targets for one in each_model(route, target)])
        if not all(target.model for target in route.targets)
        else route
        for route in routes.values()
    ]


class Totals:
    """The sum of every report's counts. It outlives the workers that sent them."""

    def __init__(self) -> None:
        self._counts: Samples = {}

    def add(self, report: Report) -> None:
        for series, values in report.counts:
            before = self._counts.get(series)
            self._counts[series] = tuple(map(add, before, values)) if before else values

    def whole(self, latest: list[Report]) -> Report:
        """`latest` has each process's last report. The state of the priority file is taken from the first."""
        gauges: Counter[str] = Counter()
        for report in latest:
            gauges.update(report.gauges)
        return Report(
            counts=list(self._counts.items()),
            gauges=dict(gauges),
            recent=recent_events(latest),
            reload_error=latest[0].reload_error,
            restart_needed=latest[0].restart_needed,
        )


def recent_events(reports: list[Report]) -> list[Json]:
    return sorted((line for report in reports for line in report.recent), key=itemgetter("time"))[-RECENT_EVENTS:]


class Recorder:
    """The listener behind the status page."""

    def __init__(self) -> None:
        self._recent: deque[Json] = deque(maxlen=RECENT_EVENTS)
        self._reload_error: str | None = None
        self._restart_needed: list[str] = []
        self._gauges: dict[str, float] = {}

    def listen(self, event: events.Event, when: float) -> None:
        if isinstance(event, _UNREMARKABLE):
            return
        if isinstance(event, events.ConfigRejected):
            self._reload_error = event.reason
        elif isinstance(event, events.ConfigReloaded):
            self._reload_error, self._restart_needed = None, event.restart_needed
        elif isinstance(event, events.SharedStateChanged):
            self._gauges["shared_state_up"] = float(event.up)
        if line := describe(event):
            self._recent.append(line | {"time": when})

    def report(self, counts: Samples, gauges: Mapping[str, float]) -> Report:
        return Report(
            list(counts.items()),
            {**gauges, **self._gauges},
            list(self._recent),
            self._reload_error,
            self._restart_needed,
        )
