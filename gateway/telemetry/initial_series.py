"""The series that start at zero, because Prometheus shows no `increase()` for one that first appears at 1."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice, permutations, product

from gateway.admission.auth import Client
from gateway.config.load import Config
from gateway.routes import Route
from gateway.telemetry import catalog
from gateway.telemetry.catalog import Metric
from gateway.telemetry.samples import Series
from providers.errors import BY_CATEGORY

MAX_DETAILED_SERIES = 10_000

_REFUSALS = ("gateway_busy", "invalid_api_key", "client_rate_limit", "model_not_found")
_REQUEST_OUTCOMES = ("answered", "rescued", "failed", "refused", "stopped")
_FAILOVER_PURPOSES = ("backup", "failed", "lost_race", "test_call", "rehearsal")
_SKIP_REASONS = ("rate_limited", "circuit_open", "billing", "auth", "busy", "degraded")


def initial_series(config: Config, named_clients: set[str]) -> Iterator[Series]:
    """A large file would have too many to scrape, and gets only those that say which routes and targets there are.

    The dashboard and the alerts allow for a series that appears later.
    """
    yield from _each(catalog.REQUESTS_REFUSED, _REFUSALS)
    webhooks = [str(webhook.number) for webhook in config.webhooks]
    yield from _each(catalog.WEBHOOK_CALLS, webhooks, ("delivered", "retried", "failed"))
    routes = config.router.routes.values()
    for route in routes:
        yield from _each(catalog.REQUESTS, [route.name], _REQUEST_OUTCOMES)
        for target in route.targets:
            yield from _each(catalog.ATTEMPTS, [route.name], [target.provider], [target.model or "other"], ["success"])
    yield from _each(catalog.TEAM_COST, set(config.teams.values()))
    clients = [client for client in config.access.clients.values() if client.name in named_clients]
    every_detail = chain.from_iterable(
        _detailed(route, clients if config.access.is_locked else None) for route in routes
    )
    detailed = list(islice(every_detail, MAX_DETAILED_SERIES + 1))
    if len(detailed) <= MAX_DETAILED_SERIES:
        yield from detailed


def _detailed(route: Route, clients: list[Client] | None) -> Iterator[Series]:
    """`clients` is None where there are no client keys."""
    name = route.name
    agents = {name} if clients is None else {client.name for client in clients if client.may_use(name)}
    providers = {target.provider for target in route.targets}
    yield from _each(catalog.REQUEST_DURATION_SECONDS, [name])
    yield from _each(catalog.REQUESTS_ABANDONED, [name], ("at_once", "unanswered", "mid_answer"))
    yield from _each(catalog.REQUESTS_ON_BACKUP, [name])
    yield from _each(catalog.LOW_PRIORITY_TURNED_AWAY, [name])
    yield from _each(catalog.FIRST_OUTPUT_SECONDS, [name], providers)
    yield from _each(catalog.AGENT_FAILED_OVER, [name], agents)
    yield from _each(catalog.AGENT_FAILED, [name], agents, [*BY_CATEGORY, "stream_error"])
    yield from _each(catalog.RETRY_AFTER_WAITS, [name], providers)
    yield from _each(catalog.RETRY_AFTER_WAIT_SECONDS, [name], providers)
    yield from _each(catalog.STREAMS_RESCUED, [name], providers, ("auto", "buffer", "continue"))
    yield from _each(catalog.HEDGES, [name], providers, ("won", "lost"))
    yield from _each(catalog.FAILOVER_COST, [name], _FAILOVER_PURPOSES)
    yield from _each(catalog.ESTIMATED_COST, [name], providers)
    for one, other in permutations(route.targets, 2):
        yield from _each(
            catalog.PROVIDER_FAILED_OVER, [name], [one.provider], [other.provider], route.policy.failover_on
        )
    for target in route.targets:
        labels = ([name], [target.provider], [target.model or "other"])
        yield from _each(catalog.ATTEMPTS, *labels, BY_CATEGORY)
        yield from _each(catalog.TARGETS_SKIPPED, *labels, _SKIP_REASONS)
        yield from _each(catalog.TOKENS, *labels, ("input", "output", "cached"))
        if len(route.targets) > 1:
            yield from _each(catalog.REHEARSALS, *labels, ("expressible", "unsupported"))
        if route.rehearse:
            yield from _each(catalog.REHEARSALS, *labels, ["answered", *BY_CATEGORY])
        if target.price:
            yield from _each(catalog.COST, *labels)
            yield from _each(catalog.CLIENT_COST, [name], [""] if clients is None else agents, *labels[1:])


def _each(metric: Metric, *values_of_each_label: Iterable[str]) -> Iterator[Series]:
    return (Series(metric.name, label_values) for label_values in product(*values_of_each_label))
