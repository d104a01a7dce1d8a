"""What one process has counted and seen, in a form that can be sent and added to another's."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from statistics import median

from msgspec import Struct, field

from gateway import events
from gateway.globs import is_glob
from gateway.routes import Route, Target
from gateway.routing.router import Router
from gateway.telemetry import catalog
from gateway.telemetry.samples import Sample, Series
from gateway.telemetry.window import Activity, Window

UsualTimes = dict[str, dict[str, float]]  # seconds to first output, by the target's `circuit_on_route` and by mode


class StatusQuery(Struct, frozen=True):
    """Asks for a whole report to include recent activity, which /metrics has no use for."""

    search: str
    wall: float


class Report(Struct, kw_only=True):
    counts: list[Sample] = field(default_factory=list)
    gauges: dict[str, float] = field(default_factory=dict)  # those with no labels, by name; /status.json has them too
    usual_times: UsualTimes = field(default_factory=dict)
    activity: Activity = field(default_factory=Activity)  # like the counts: a process sends only what is new
    reload_error: str | None = None
    restart_needed: list[str] = field(default_factory=list)
    locked_out: list[str] = field(default_factory=list)

    def samples(self) -> list[Sample]:
        return [
            *self.counts,
            *(Sample(Series(name), value) for name, value in self.gauges.items()),
            Sample.of(catalog.CONFIG_LAST_RELOAD_SUCCESSFUL, value=float(self.reload_error is None)),
            Sample.of(catalog.CONFIG_RESTART_NEEDED, value=float(bool(self.restart_needed))),
            Sample.of(catalog.CONFIG_CLIENTS_LOCKED_OUT, value=len(self.locked_out)),
        ]

    def above_zero(self, metric: catalog.Metric) -> list[Sample]:
        return [sample for sample in self.counts if sample.value and sample.series.metric_name == metric.name]


def routes_in_use(router: Router, report: Report) -> list[Route]:
    """Health is kept by model. So where clients choose the model or the chain, each one that was called is listed."""
    called: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))  # models, by route and provider
    for sample in report.above_zero(catalog.ATTEMPTS):
        route_name, provider, model, outcome = sample.series.label_values
        may_be_made_up = outcome == "model_unavailable" and is_glob(route_name)
        if model != "other" and not may_be_made_up:
            called[route_name][provider].append(model)
    routes = dict(router.routes)
    for name in called:
        chain = None if name in routes else router.find(name)
        if chain and chain.name == name:
            routes[name] = chain
    return [_with_called_models(route, called.get(route.name, {})) for route in routes.values()]


def _with_called_models(route: Route, models_by_provider: Mapping[str, list[str]]) -> Route:
    if all(target.model for target in route.targets):
        return route
    targets: list[Target] = []
    for target in route.targets:
        if target.model or target.provider not in models_by_provider:
            targets.append(target)
        else:
            targets += [target.with_model(model) for model in dict.fromkeys(models_by_provider[target.provider])]
    return replace(route, targets=targets)


class Totals:
    """The sum of every report's counts and activity. It outlives the workers that sent them."""

    def __init__(self) -> None:
        self._counts: dict[Series, Sample] = {}
        self._window = Window()

    def add(self, report: Report) -> None:
        self._window.add(report.activity)
        for sample in report.counts:
            sample.add_to(self._counts)

    def whole(self, latest: list[Report], query: StatusQuery | None) -> Report:
        """`latest` has each process's last report. The state of the priority file is taken from the first."""
        gauges: Counter[str] = Counter()
        for report in latest:
            gauges.update(report.gauges)
        return Report(
            counts=list(self._counts.values()),
            gauges=dict(gauges),
            usual_times=_median_times(latest),
            activity=self._window.read(query.search, query.wall) if query else Activity(),
            reload_error=latest[0].reload_error,
            restart_needed=latest[0].restart_needed,
            locked_out=latest[0].locked_out,
        )


def _median_times(reports: list[Report]) -> UsualTimes:
    """Every worker learns its own."""
    learned: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for report in reports:
        for key, by_mode in report.usual_times.items():
            for mode, seconds in by_mode.items():
                learned[key][mode].append(seconds)
    return {key: {mode: round(median(each), 4) for mode, each in modes.items()} for key, modes in learned.items()}


class Recorder:
    """The listener behind the status page."""

    def __init__(self) -> None:
        self._window = Window()
        self._reload_error: str | None = None
        self._restart_needed: list[str] = []
        self._unread_keys: list[str] = []
        self._revoked: list[str] = []
        self._gauges: dict[catalog.Gauge, float] = {}

    def listen(self, event: events.Event, when: float) -> None:
        self._window.listen(event, when)
        if isinstance(event, events.ConfigRejected):
            self._reload_error = event.reason
            self._revoked = event.locked_out
        elif isinstance(event, events.ConfigReloaded):
            self._reload_error = None
            self._restart_needed = event.restart_needed
            self._unread_keys, self._revoked = event.locked_out, []
        elif isinstance(event, events.SharedStateChanged):
            self._gauges[catalog.SHARED_STATE_UP] = float(event.up)

    def report(self, counts: list[Sample], gauges: Mapping[catalog.Gauge, float], usual_times: UsualTimes) -> Report:
        return Report(
            counts=counts,
            gauges={gauge.name: value for gauge, value in {**gauges, **self._gauges}.items()},
            usual_times=usual_times,
            activity=self._window.take(),
            reload_error=self._reload_error,
            restart_needed=self._restart_needed,
            locked_out=self._unread_keys + self._revoked,
        )
