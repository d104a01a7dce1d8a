"""Events as numbers."""

import math
from bisect import bisect_left
from collections import defaultdict

from gateway import events
from gateway.clock import Clock
from gateway.config.load import Config
from gateway.state.ttl_table import SharedTables, TtlTable
from gateway.telemetry import catalog
from gateway.telemetry.catalog import Counter, Histogram
from gateway.telemetry.encodable import valid_text
from gateway.telemetry.initial_series import initial_series
from gateway.telemetry.samples import LabelValues, Sample, Series
from providers.errors import StoppedException

MAX_CLIENT_VALUES = 100
AT_ONCE_SECONDS = 2  # a client that leaves sooner did not tire of waiting


class BoundedLabel:
    """Keeps every value that the file names, and the first hundred that clients choose. Later ones become `other`."""

    def __init__(self, chosen: TtlTable, clock: Clock) -> None:
        self.configured: set[str] = set()
        self._chosen = chosen  # a shared table, so that all workers keep the same hundred
        self._clock = clock

    def __call__(self, value: str) -> str:
        if value in self.configured:
            return value
        value = valid_text(value)
        if value not in self._chosen.entries:
            if len(self._chosen.entries) >= MAX_CLIENT_VALUES:
                return "other"
            self._chosen.post(value, "", math.inf, self._clock.now())
        return value


class _Observations:
    """Those of one series of a histogram."""

    def __init__(self) -> None:
        self._sum = 0.0
        self._buckets = [0] * (len(catalog.BUCKETS) + 1)  # the last one has no upper bound

    def add(self, seconds: float) -> None:
        self._sum += seconds
        self._buckets[bisect_left(catalog.BUCKETS, seconds)] += 1

    def sample(self, series: Series) -> Sample:
        return Sample(series, self._sum, tuple(self._buckets))


def _zero(series: Series) -> Sample:
    is_histogram = isinstance(catalog.BY_NAME[series.metric_name], Histogram)
    return _Observations().sample(series) if is_histogram else Sample(series, 0.0)


def _stage_left_at(request: events.RequestFinished) -> str:
    if request.served_by:
        return "mid_answer"
    return "at_once" if request.seconds < AT_ONCE_SECONDS else "unanswered"


class Metrics:
    """Values live in plain dicts, so that counting costs one addition."""

    def __init__(self, tables: SharedTables, clock: Clock) -> None:
        self._counts: dict[Counter, dict[LabelValues, float]] = defaultdict(lambda: defaultdict(float))
        self._histograms: dict[Histogram, dict[LabelValues, _Observations]] = defaultdict(
            lambda: defaultdict(_Observations)
        )
        self._starting_at_zero: list[Series] = []
        self._route = BoundedLabel(tables.chains, clock)
        self._agent = BoundedLabel(tables.agents, clock)
        self._model = BoundedLabel(tables.models, clock)

    def configure(self, config: Config) -> None:
        routes = config.router.routes
        clients = config.access.clients.values()
        self._route.configured |= routes.keys()
        self._agent.configured |= {*routes, *(client.name for client in clients)}
        self._model.configured |= {target.model for route in routes.values() for target in route.targets}
        self._starting_at_zero = list(initial_series(config))

    def take_samples(self) -> list[Sample]:
        """What has been counted since the last call."""
        samples = [_zero(series) for series in self._starting_at_zero]
        for counter, counts in self._counts.items():
            samples += [Sample.of(counter, labels, value=count) for labels, count in counts.items()]
        for histogram, observed in self._histograms.items():
            samples += [one.sample(Series(histogram.name, labels)) for labels, one in observed.items()]
        self._starting_at_zero.clear()
        self._counts.clear()
        self._histograms.clear()
        return samples

    def listen(self, event: events.Event, when: float) -> None:
        if type(event) is events.AttemptEnded:
            self._call(catalog.ATTEMPTS, event.run.route, event)
        elif type(event) is events.Charged:
            self._charged(event)
        elif type(event) is events.RequestFinished:
            self._request(event)
        else:
            self._occasional(event)

    def _occasional(self, event: events.Event) -> None:
        counts = self._counts
        if isinstance(event, events.RequestRefused):
            counts[catalog.REQUESTS_REFUSED][(event.code,)] += 1
        elif isinstance(event, events.TestCallEnded):
            self._call(catalog.TEST_CALLS, event.target.route, event)
        elif isinstance(event, events.WebhookCalled):
            counts[catalog.WEBHOOK_CALLS][str(event.webhook), event.outcome] += 1
        if not hasattr(event, "run"):
            return
        route = self._route(event.run.route)
        match event:
            case events.Rehearsed(target=target, outcome=outcome):
                counts[catalog.REHEARSALS][route, target.provider, self._model(target.model), outcome] += 1
            case events.TargetSkipped(target=target, reason=reason):
                counts[catalog.TARGETS_SKIPPED][route, target.provider, self._model(target.model), reason] += 1
            case events.ProviderFailedOver(target=target, to_target=to_target, error=error):
                counts[catalog.PROVIDER_FAILED_OVER][route, target.provider, to_target.provider, error.category] += 1
            case events.AgentFailedOver(run=run):
                counts[catalog.AGENT_FAILED_OVER][route, self._agent(run.agent_id)] += 1
            case events.AgentFailed(run=run, error=error):
                counts[catalog.AGENT_FAILED][route, self._agent(run.agent_id), error.category] += 1
            case events.StreamRescued(target=target, mode=mode):
                counts[catalog.STREAMS_RESCUED][route, target.provider, mode] += 1
            case events.RequestHedged(target=target, won=won):
                counts[catalog.HEDGES][route, target.provider, "won" if won else "lost"] += 1
            case events.RetryAfterWaited(target=target, seconds=seconds):
                counts[catalog.RETRY_AFTER_WAITS][route, target.provider] += 1
                counts[catalog.RETRY_AFTER_WAIT_SECONDS][route, target.provider] += seconds

    def _call(self, counter: Counter, route_name: str, event: events.AttemptEnded | events.TestCallEnded) -> None:
        route = self._route(route_name)
        target = event.target
        model = self._model(target.model)
        outcome = event.error.category if event.error else "success"
        self._counts[counter][route, target.provider, model, outcome] += 1

    def _charged(self, charge: events.Charged) -> None:
        counts = self._counts
        route = self._route(charge.route)
        provider = charge.target.provider
        model = self._model(charge.target.model)
        usage = charge.usage
        kinds = {
            "input": usage.input,
            "output": usage.output,
            "cached": usage.cached,
            "cache_write": usage.cache_written,
        }
        for kind, tokens in kinds.items():
            if tokens:
                counts[catalog.TOKENS][route, provider, model, kind] += tokens
                counts[catalog.CLIENT_TOKENS][route, charge.client, provider, model, kind] += tokens
        if charge.cost is None:
            return
        counts[catalog.COST][route, provider, model] += charge.cost
        counts[catalog.CLIENT_COST][route, charge.client, provider, model] += charge.cost
        if charge.purpose != "first_choice":
            counts[catalog.FAILOVER_COST][route, charge.purpose] += charge.cost
        if charge.is_estimate:
            counts[catalog.ESTIMATED_COST][route, provider] += charge.cost

    def _request(self, event: events.RequestFinished) -> None:
        route = self._route(event.run.route)
        if isinstance(event.error, StoppedException):
            outcome = "stopped"
            self._counts[catalog.REQUESTS_ABANDONED][route, _stage_left_at(event)] += 1
        elif event.error:
            outcome = "failed"
        else:
            outcome = event.result
            self._histograms[catalog.REQUEST_DURATION_SECONDS][(route,)].add(event.seconds)
            if event.served_by and not (event.on_first_choice or event.run.is_game_day):
                self._counts[catalog.REQUESTS_ON_BACKUP][(route,)] += 1
        self._counts[catalog.REQUESTS][route, outcome] += 1
        if event.served_by and event.first_output_seconds is not None:
            labels = (route, event.served_by.provider)
            self._histograms[catalog.FIRST_OUTPUT_SECONDS][labels].add(event.first_output_seconds)
