"""What one process has counted and seen, in a form that can be sent and added to another's."""

from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from dataclasses import replace
from operator import itemgetter

from msgspec import Struct, field

from gateway import events
from gateway.routes import Route, Target
from gateway.routing.router import Router
from gateway.telemetry import catalog
from gateway.telemetry.log_lines import describe
from gateway.telemetry.samples import Sample, Series
from gateway.telemetry.status.history import Activity, History
from gateway.telemetry.status.tally import Tally
from gateway.telemetry.usual_times import UsualTimes, over_workers
from providers.wire import Json

RECENT_EVENTS = 50

_UNREMARKABLE = {
    events.AttemptEnded,
    events.Charged,
    events.Rehearsed,
    events.RequestFinished,
    events.AgentFailedOver,
    events.RequestRefused,
}


class StatusQuery(Struct, frozen=True):
    """Asks for a whole report to include recent activity, which /metrics has no use for."""

    search: str
    wall: float


class Report(Struct, kw_only=True):
    counts: list[Sample] = field(default_factory=list)
    gauges: dict[str, float] = field(default_factory=dict)  # those with no labels, by name; /status.json has them too
    usual_times: UsualTimes = field(default_factory=dict)
    recent: list[Json] = field(default_factory=list)
    activity: Activity = field(default_factory=Activity)  # like the counts: a process sends only what is new
    reload_error: str | None = None
    restart_needed: list[str] = field(default_factory=list)

    def samples(self) -> list[Sample]:
        return [
            *self.counts,
            *(Sample(Series(name), value) for name, value in self.gauges.items()),
            Sample.of(catalog.CONFIG_LAST_RELOAD_SUCCESSFUL, value=float(self.reload_error is None)),
            Sample.of(catalog.CONFIG_RESTART_NEEDED, value=float(bool(self.restart_needed))),
        ]

    def above_zero(self, metric: catalog.Metric) -> list[Sample]:
        return [sample for sample in self.counts if sample.value and sample.series.metric_name == metric.name]


def routes_in_use(router: Router, report: Report) -> list[Route]:
    """Health is kept by model. So where clients choose the model or the chain, each one that was called is listed."""
    called: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))  # models, by route and provider
    for sample in report.above_zero(catalog.ATTEMPTS):
        route_name, provider, model, _outcome = sample.series.label_values
        if model != "other":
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
        self._history = History()

    def add(self, report: Report) -> None:
        self._history.add(report.activity)
        for sample in report.counts:
            before = self._counts.get(sample.series)
            self._counts[sample.series] = before.plus(sample) if before else sample

    def whole(self, latest: list[Report], query: StatusQuery | None) -> Report:
        """`latest` has each process's last report. The state of the priority file is taken from the first."""
        gauges: Counter[str] = Counter()
        for report in latest:
            gauges.update(report.gauges)
        return Report(
            counts=list(self._counts.values()),
            gauges=dict(gauges),
            usual_times=over_workers([report.usual_times for report in latest]),
            recent=recent_events(latest),
            activity=self._history.read(query.search, query.wall) if query else Activity(),
            reload_error=latest[0].reload_error,
            restart_needed=latest[0].restart_needed,
        )


def recent_events(reports: list[Report]) -> list[Json]:
    return sorted((line for report in reports for line in report.recent), key=itemgetter("time"))[-RECENT_EVENTS:]


class Recorder:
    """The listener behind the status page."""

    def __init__(self) -> None:
        self._recent: deque[Json] = deque(maxlen=RECENT_EVENTS)
        self._tally = Tally()
        self._reload_error: str | None = None
        self._restart_needed: list[str] = []
        self._gauges: dict[catalog.Gauge, float] = {}

    def listen(self, event: events.Event, when: float) -> None:
        self._tally.listen(event, when)
        if type(event) in _UNREMARKABLE:
            return
        if isinstance(event, events.ConfigRejected):
            self._reload_error = event.reason
        elif isinstance(event, events.ConfigReloaded):
            self._reload_error = None
            self._restart_needed = event.restart_needed
        elif isinstance(event, events.SharedStateChanged):
            self._gauges[catalog.SHARED_STATE_UP] = float(event.up)
        line = describe(event)
        if line:
            self._recent.append(line | {"time": when})

    def report(self, counts: list[Sample], gauges: Mapping[catalog.Gauge, float], usual_times: UsualTimes) -> Report:
        return Report(
            counts=counts,
            gauges={gauge.name: value for gauge, value in {**gauges, **self._gauges}.items()},
            usual_times=usual_times,
            recent=list(self._recent),
            activity=self._tally.take(),
            reload_error=self._reload_error,
            restart_needed=self._restart_needed,
        )
