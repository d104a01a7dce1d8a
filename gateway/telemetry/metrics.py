"""Events as numbers."""

import math
from bisect import bisect_left

from gateway import events
from gateway.clock import Clock
from gateway.condition import LOW_PRIORITY
from gateway.config.load import Config
from gateway.routes import Target
from gateway.state.ttl_table import SharedTables, TtlTable
from gateway.telemetry import catalog
from gateway.telemetry.catalog import Counter, Histogram
from gateway.telemetry.encodable import valid_text
from gateway.telemetry.initial_series import initial_series
from gateway.telemetry.samples import Sample, Series
from providers.errors import GatewayError

MAX_CLIENT_VALUES = 100

_EMPTY_BUCKETS = (0,) * (len(catalog.BUCKETS) + 1)  # the last one has no upper bound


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


class Metrics:
    def __init__(self, tables: SharedTables, clock: Clock) -> None:
        self._new: dict[Series, Sample] = {}
        self._route = BoundedLabel(tables.chains, clock)
        self._agent = BoundedLabel(tables.agents, clock)
        self._client = BoundedLabel(tables.clients, clock)
        self._client.configured.add("")
        self._model = BoundedLabel(tables.models, clock)

    def configure(self, config: Config) -> None:
        routes = config.router.routes
        clients = {client.name for client in config.access.clients.values()}
        if len((self._client.configured | clients) - {""}) <= catalog.MAX_NAMED_CLIENTS:
            self._client.configured |= clients
        self._route.configured |= routes.keys()
        self._agent.configured |= {*routes, *self._client.configured}
        self._model.configured |= {target.model for route in routes.values() for target in route.targets}
        for series in initial_series(config, self._client.configured):
            is_histogram = isinstance(catalog.BY_NAME[series.metric_name], Histogram)
            Sample(series, 0.0, _EMPTY_BUCKETS if is_histogram else ()).add_to(self._new)

    def take_samples(self) -> list[Sample]:
        """What has been counted since the last call."""
        new, self._new = self._new, {}
        return list(new.values())

    def listen(self, event: events.Event, when: float) -> None:
        match event:
            case events.AttemptEnded(run=run, target=target, error=error):
                self._count(catalog.ATTEMPTS, *self._labels(run.route, target), _outcome(error))
            case events.Charged():
                self._charged(event)
            case events.RequestFinished():
                self._request(event)
            case events.Rehearsed(run=run, target=target, outcome=outcome):
                self._count(catalog.REHEARSALS, *self._labels(run.route, target), outcome)
            case events.TestCallEnded(target=target, error=error):
                self._count(catalog.TEST_CALLS, *self._labels(target.route, target), _outcome(error))
            case events.TargetSkipped(run=run, target=target, reason=reason):
                self._count(catalog.TARGETS_SKIPPED, *self._labels(run.route, target), reason)
            case events.ProviderFailedOver(run=run, target=target, to_target=to_target, error=error):
                hop = (target.provider, to_target.provider)
                self._count(catalog.PROVIDER_FAILED_OVER, self._route(run.route), *hop, error.category)
            case events.AgentFailedOver(run=run):
                self._count(catalog.AGENT_FAILED_OVER, self._route(run.route), self._agent(run.agent_id))
            case events.AgentFailed(run=run, error=error):
                self._count(catalog.AGENT_FAILED, self._route(run.route), self._agent(run.agent_id), error.category)
                if error.code == LOW_PRIORITY:
                    self._count(catalog.LOW_PRIORITY_TURNED_AWAY, self._route(run.route))
            case events.StreamRescued(run=run, target=target, mode=mode):
                self._count(catalog.STREAMS_RESCUED, self._route(run.route), target.provider, mode)
            case events.RequestHedged(run=run, target=target, won=won):
                self._count(catalog.HEDGES, self._route(run.route), target.provider, "won" if won else "lost")
            case events.RetryAfterWaited(run=run, target=target, seconds=seconds):
                self._count(catalog.RETRY_AFTER_WAITS, self._route(run.route), target.provider)
                self._count(catalog.RETRY_AFTER_WAIT_SECONDS, self._route(run.route), target.provider, amount=seconds)
            case events.RequestRefused(code=code):
                self._count(catalog.REQUESTS_REFUSED, code)
            case events.WebhookCalled(webhook=webhook, outcome=outcome):
                self._count(catalog.WEBHOOK_CALLS, str(webhook), outcome)

    def _charged(self, charge: events.Charged) -> None:
        route, provider, model = self._labels(charge.route, charge.target)
        client = self._client(charge.client)
        usage = charge.usage
        kinds = {
            "input": usage.input,
            "output": usage.output,
            "cached": usage.cached,
            "cache_write": usage.cache_written,
        }
        for kind, tokens in kinds.items():
            if tokens:
                self._count(catalog.TOKENS, route, provider, model, kind, amount=tokens)
                self._count(catalog.CLIENT_TOKENS, route, client, provider, model, kind, amount=tokens)
        if charge.cost is None:
            return
        self._count(catalog.COST, route, provider, model, amount=charge.cost)
        self._count(catalog.CLIENT_COST, route, client, provider, model, amount=charge.cost)
        if charge.team:
            self._count(catalog.TEAM_COST, charge.team, amount=charge.cost)
        if charge.purpose != "first_choice":
            self._count(catalog.FAILOVER_COST, route, charge.purpose, amount=charge.cost)
        if charge.is_estimate:
            self._count(catalog.ESTIMATED_COST, route, provider, amount=charge.cost)

    def _request(self, request: events.RequestFinished) -> None:
        route = self._route(request.run.route)
        self._count(catalog.REQUESTS, route, "stopped" if request.result == "abandoned" else request.result)
        if request.result == "abandoned":
            stage = "mid_answer" if request.served_by else "unanswered" if request.gave_up else "at_once"
            self._count(catalog.REQUESTS_ABANDONED, route, stage)
        if request.error is None:
            self._observe(catalog.REQUEST_DURATION_SECONDS, route, seconds=request.seconds)
            if request.served_by and not (request.on_first_choice or request.run.is_game_day):
                self._count(catalog.REQUESTS_ON_BACKUP, route)
        if request.served_by and request.first_output_seconds is not None:
            provider = request.served_by.provider
            self._observe(catalog.FIRST_OUTPUT_SECONDS, route, provider, seconds=request.first_output_seconds)

    def _labels(self, route: str, target: Target) -> tuple[str, str, str]:
        return self._route(route), target.provider, self._model(target.model)

    def _count(self, counter: Counter, *labels: str, amount: float = 1) -> None:
        Sample.of(counter, labels, value=amount).add_to(self._new)

    def _observe(self, histogram: Histogram, *labels: str, seconds: float) -> None:
        buckets = list(_EMPTY_BUCKETS)
        buckets[bisect_left(catalog.BUCKETS, seconds)] = 1
        Sample(Series(histogram.name, labels), seconds, tuple(buckets)).add_to(self._new)


def _outcome(error: GatewayError | None) -> str:
    return error.category if error else "success"
