"""The gauges that are read from the targets' health and the budgets at each scrape."""

from collections.abc import Callable, Iterator
from heapq import nlargest

from gateway.condition import HEALTHY, Condition, State
from gateway.routes import Route, Target
from gateway.spend.budgets import BudgetUse
from gateway.telemetry import catalog
from gateway.telemetry.report import UsualTimes
from gateway.telemetry.samples import LabelValues, Sample

# Disabled comes first, so that it shows only for a target that no route has enabled.
_BEST_TO_WORST = (
    State.DISABLED,
    State.HEALTHY,
    State.DRAINED,
    State.PROBING,
    State.RATE_LIMITED,
    State.DEGRADED,
    State.CIRCUIT_OPEN,
    State.OVER_BUDGET,
    State.BILLING,
    State.AUTH,
)


def state_samples(routes: list[Route], condition_of: Callable[[Target], Condition]) -> list[Sample]:
    samples = []
    states: dict[LabelValues, State] = {}
    for route in routes:
        healthy = 0
        for target in route.targets:
            condition = condition_of(target)
            healthy += condition is HEALTHY and not target.is_canary
            labels = (target.provider, target.model or "*")
            states[labels] = max(states.get(labels, State.DISABLED), condition.state, key=_BEST_TO_WORST.index)
        enabled = sum(target.enabled for target in route.usual_targets)
        samples.append(Sample.of(catalog.ROUTE_TARGETS, (route.name,), value=enabled))
        samples.append(Sample.of(catalog.ROUTE_TARGETS_HEALTHY, (route.name,), value=healthy))
    return samples + [Sample.of(catalog.TARGET_STATE, labels, value=int(state)) for labels, state in states.items()]


def canary_samples(routes: list[Route]) -> list[Sample]:
    shares = {
        (route.name, target.provider, target.model or "*"): target.canary_share
        for route in routes
        for target in route.targets
        if target.canary_share is not None and target.enabled
    }
    return [Sample.of(catalog.CANARY_SHARE, labels, value=share) for labels, share in shares.items()]


def budget_samples(uses: list[BudgetUse]) -> Iterator[Sample]:
    """Of clients' budgets, only the fullest, since those are the ones to alert on."""
    of_clients = (use for use in uses if use.kind == "client")
    fullest = nlargest(
        catalog.MAX_NAMED_CLIENTS, of_clients, key=lambda use: use.used / use.amount if use.amount else 1
    )
    for use in (*fullest, *(use for use in uses if use.kind != "client")):
        yield Sample.of(catalog.BUDGET_USED, (use.kind, use.name, use.per), value=use.used)
        yield Sample.of(catalog.BUDGET_AMOUNT, (use.kind, use.name, use.per), value=use.amount)


def usual_time_samples(routes: list[Route], usual_times: UsualTimes) -> Iterator[Sample]:
    for route in routes:
        seconds_by_labels = {  # a route may list a target twice
            (route.name, target.provider, target.model, mode): seconds
            for target in route.targets
            for mode, seconds in usual_times.get(target.circuit_on_route, {}).items()
        }
        for labels, seconds in seconds_by_labels.items():
            yield Sample.of(catalog.TARGET_USUAL_SECONDS, labels, value=seconds)
