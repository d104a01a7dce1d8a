"""Events as numbers."""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain, islice, permutations, product

from gateway import events
from gateway.clock import Clock
from gateway.config.load import Config
from gateway.failover.health import HEALTHY, Condition
from gateway.routes import Route, Target
from gateway.state.ttl_table import SharedTables, TtlTable
from gateway.telemetry.encodable import valid_text
from gateway.telemetry.exposition import BUCKETS, HISTOGRAMS, Samples
from providers.errors import BY_CATEGORY, StoppedException
from providers.neutral.types import Usage

MAX_CLIENT_VALUES = 100
MAX_FORETOLD_SERIES = 10_000


class Bounded:
    """Label values that the file names always stand. Of those that clients choose, the first hundred do."""

    def __init__(self, chosen: TtlTable, clock: Clock) -> None:
        self.configured: set[str] = set()
        self._chosen, self._clock = chosen, clock  # on a table, so that workers share one hundred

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
        self._counts: defaultdict[tuple[str, ...], float] = defaultdict(float)
        self._histograms: defaultdict[tuple[str, ...], list[float]] = defaultdict(lambda: [0.0] * (len(BUCKETS) + 2))
        self._route, self._agent, self._model = (
            Bounded(table, clock) for table in (tables.chains, tables.agents, tables.models)
        )

    def configure(self, config: Config) -> None:
        routes = config.router.routes
        clients = config.access.clients.values()
        self._route.configured |= routes.keys()
        self._agent.configured |= {*routes, *(client.name for client in clients)}
        self._model.configured |= {target.model for route in routes.values() for target in route.targets}
        for series in _starting_at_zero(config):
            if series[0] in HISTOGRAMS:
                self._histograms[series] += []
            else:
                self._counts[series] += 0

    def take_counts(self) -> Samples:
        """What has been counted since the last call."""
        counts: Samples = {series: (value,) for series, value in self._counts.items()}
        counts |= {series: tuple(values) for series, values in self._histograms.items()}
        self._counts.clear()
        self._histograms.clear()
        return counts

    def listen(self, event: events.Event, when: float) -> None:
        counts = self._counts
        if isinstance(event, events.RequestRefused):
            counts["requests_refused", event.code] += 1
        if not hasattr(event, "run"):
            return
        route = self._route(event.run.route)
        match event:
            case events.AttemptEnded():
                self._attempt(route, event)
            case events.RequestFinished():
                self._request(route, event)
            case events.TargetSkipped(_, target, reason):
                counts["targets_skipped", route, target.provider, self._model(target.model), reason] += 1
            case events.ProviderFailedOver(_, target, to_target, error):
                counts["provider_failed_over", route, target.provider, to_target.provider, error.category] += 1
            case events.AgentFailedOver(run):
                counts["agent_failed_over", route, self._agent(run.agent_id)] += 1
            case events.AgentFailed(run, error):
                counts["agent_failed", route, self._agent(run.agent_id), error.category] += 1
            case events.StreamRescued(_, target, _, _, mode):
                counts["streams_rescued", route, target.provider, mode] += 1
            case events.RequestHedged(_, target, _, won):
                counts["hedges", route, target.provider, "won" if won else "lost"] += 1
            case events.RetryAfterWaited(_, target, seconds):
                counts["retry_after_waits", route, target.provider] += 1
                counts["retry_after_wait_seconds", route, target.provider] += seconds

    def _attempt(self, route: str, event: events.AttemptEnded) -> None:
        target = event.target
        provider, model = target.provider, self._model(target.model)
        self._counts["attempts", route, provider, model, event.error.category if event.error else "success"] += 1
        if event.usage:
            self._tokens(route, target, model, event.usage)

    def _tokens(self, route: str, target: Target, model: str, usage: Usage) -> None:
        counts, provider = self._counts, target.provider
        counts["tokens", route, provider, model, "input"] += usage.input
        counts["tokens", route, provider, model, "output"] += usage.output
        if usage.cached:
            counts["tokens", route, provider, model, "cached"] += usage.cached
        if price := target.price:
            cached = price.input if price.cached_input is None else price.cached_input
            cost = (usage.input - usage.cached) * price.input + usage.cached * cached + usage.output * price.output
            counts["cost", route, provider, model] += max(cost, 0) / 1e6

    def _request(self, route: str, event: events.RequestFinished) -> None:
        if event.error:
            self._counts["requests", route, "stopped" if isinstance(event.error, StoppedException) else "failed"] += 1
        else:
            self._counts["requests", route, "rescued" if event.rescued else "answered"] += 1
            self._observe(("request_duration_seconds", route), event.seconds)
        if event.served_by and event.first_output_seconds is not None:
            self._observe(("first_output_seconds", route, event.served_by.provider), event.first_output_seconds)

    def _observe(self, series: tuple[str, ...], seconds: float) -> None:
        values = self._histograms[series]
        values[bisect_left(BUCKETS, seconds)] += 1
        values[-1] += seconds


def states(routes: list[Route], condition_of: Callable[[Target], Condition]) -> Samples:
    samples: Samples = {}
    for route in routes:
        healthy = 0
        for target in route.targets:
            condition = condition_of(target)
            healthy += condition is HEALTHY
            series, state = ("target_state", target.provider, target.model or "*"), (int(condition.state),)
            # A target that one route has disabled may be in use in another.
            samples[series] = min(samples.get(series, state), state)
        samples["route_targets", route.name] = (sum(target.enabled for target in route.targets),)
        samples["route_targets_healthy", route.name] = (healthy,)
    return samples


def _starting_at_zero(config: Config) -> Iterator[tuple[str, ...]]:
    """A series that is born at 1 shows no `increase()`, so those that the file foretells start at zero.

    A large file foretells too many to scrape, and gets only the few that say which routes and targets there are.
    The dashboard and the alerts count a newborn series themselves.
    """
    refusals = ("gateway_busy", "invalid_api_key", "client_rate_limit", "model_not_found")
    yield from product(["requests_refused"], refusals)
    routes = config.router.routes.values()
    for route in routes:
        yield from product(["requests"], [route.name], ("answered", "rescued", "failed", "stopped"))
        for target in route.targets:
            yield "attempts", route.name, target.provider, target.model or "other", "success"
    foretold = list(islice(chain.from_iterable(_foretold(route, config) for route in routes), MAX_FORETOLD_SERIES + 1))
    if len(foretold) <= MAX_FORETOLD_SERIES:
        yield from foretold


def _foretold(route: Route, config: Config) -> Iterator[tuple[str, ...]]:
    name, movable = route.name, route.policy.failover_on
    clients = config.access.clients.values()
    agents = {client.name for client in clients if client.may_use(name)} if clients else {name}
    providers = {target.provider for target in route.targets}
    failures = [*BY_CATEGORY, "stream_error"]
    yield "request_duration_seconds", name
    yield from product(["first_output_seconds"], [name], providers)
    yield from product(["agent_failed_over"], [name], agents)
    yield from product(["agent_failed"], [name], agents, failures)
    yield from product(("retry_after_waits", "retry_after_wait_seconds"), [name], providers)
    yield from product(["streams_rescued"], [name], providers, ("buffer", "continue"))
    yield from product(["hedges"], [name], providers, ("won", "lost"))
    for one, other in permutations(route.targets, 2):
        yield from product(["provider_failed_over"], [name], [one.provider], [other.provider], movable)
    for target in route.targets:
        labels = ([name], [target.provider], [target.model or "other"])
        yield from product(["attempts"], *labels, BY_CATEGORY)
        yield from product(["targets_skipped"], *labels, ("rate_limited", "circuit_open", "billing", "auth", "busy"))
        yield from product(["tokens"], *labels, ("input", "output", "cached"))
        if target.price:
            yield from product(["cost"], *labels)
