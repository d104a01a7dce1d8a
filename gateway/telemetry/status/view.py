"""Gathers /status.json from the routes, their health and the whole gateway's report."""

from collections import defaultdict

from gateway.clock import Clock
from gateway.condition import State
from gateway.failover.health import Health
from gateway.routes import Route, Target
from gateway.spend.budgets import Budgets
from gateway.telemetry import catalog
from gateway.telemetry.report import Report
from gateway.telemetry.samples import LabelValues
from gateway.telemetry.status import coverage, headline, spend, verdicts
from gateway.telemetry.status.ring import SLOTS, Ring
from gateway.telemetry.status.shapes import Calls, KeyInCooldown, LastFailure, Requests, RouteStatus, TargetStatus
from gateway.telemetry.window import MINUTE, SLOT_SECONDS
from providers.wire import Json

JUST_NOW = 2  # in slots


class View:
    def __init__(self, report: Report, health: Health, budgets: Budgets, clock: Clock) -> None:
        self._report = report
        self._activity = report.activity
        self._health = health
        self._budgets = budgets
        self._now = clock.now()
        self._wall = clock.wall()
        self._requests = _by_outcome(report, catalog.REQUESTS)
        self._attempts = _by_outcome(report, catalog.ATTEMPTS)
        self._targets: list[Target] = []  # of the routes that have been gathered

    def whole(self, routes: list[RouteStatus]) -> Json:
        report = self._report
        activity = self._activity
        problems = verdicts.problems(routes, self._wall)
        budgets = self._budgets.uses()
        concerns = headline.concerns(routes, report, budgets)
        return {
            "time": self._wall,
            "verdict": headline.worst(routes, problems, concerns, self._wall),
            "concerns": concerns,
            "problems": problems,
            "routes": routes,
            "plots": {"slots": SLOTS, "slot_seconds": SLOT_SECONDS},
            "refused_last_minute": dict(headline.last_minute(activity.refused)),
            "turned_away_last_minute": dict(headline.last_minute(activity.turned_away)),
            "troubled_requests": activity.requests,
            "matching_requests": activity.matching_requests,
            "spend": spend.gather(report, self._budgets, self._targets),
            "changes": activity.changes,
            "budgets": budgets,
            "config": {
                "reload_error": report.reload_error,
                "restart_needed": report.restart_needed,
                "locked_out": report.locked_out,
            },
            "events": activity.events,
            **report.gauges,
        }

    def route(self, route: Route) -> RouteStatus:
        self._targets += route.targets
        ring = self._activity.routes.get(route.name) or Ring()
        last_minute = Requests(**{name: ring.total(name, MINUTE) for name in Requests.__struct_fields__})
        status = RouteStatus(
            name=route.name,
            targets=[self._target(route, target, has_traffic=last_minute.total > 0) for target in route.targets],
            requests=self._requests[(route.name,)],
            last_minute=last_minute,
            recent=ring.series,
            last_served=self._activity.last_served.get(route.name),
            last_unserved=self._activity.last_unserved.get(route.name),
        )
        _mark_serving(status.targets)
        status.verdict = verdicts.of_route(status, self._wall)
        return status

    def _target(self, route: Route, target: Target, *, has_traffic: bool) -> TargetStatus:
        key = target.circuit_on_route
        condition = self._budgets.shown_condition(target, self._health.best_condition(target, self._now))
        status = TargetStatus(
            place=1 + len({other.rank for other in route.targets if other.rank < target.rank}),
            is_backup=not route.is_first_choice(target),
            canary_share=target.canary_share,
            provider=target.provider,
            model=target.model or "*",
            state=condition.state.name.lower(),
            reason=condition.category or None,
            why=condition.reason or None,
            usual_seconds=self._report.usual_times.get(key, {}),
            seconds_left=round(condition.seconds_left, 1),
            keys=len(target.deployments),
            keys_resting=int(condition.state is not State.HEALTHY),
            attempts=self._attempts[route.name, target.provider, target.model],
            last_failure=self._last_failure(target),
            last_answered=self._activity.last_answers.get(target.circuit),
        )
        if status.keys > 1:
            status.keys_in_cooldown = self._keys_in_cooldown(target)
            status.keys_resting = len(status.keys_in_cooldown)
        calls = self._activity.calls.get(key)
        if calls:
            status.recent = calls.series
            status.last_minute = Calls(**{name: calls.total(name, MINUTE) for name in Calls.__struct_fields__})
        rehearsals = self._activity.rehearsals.get(key)
        if rehearsals:
            is_failing = status.last_failure is not None and not status.last_failure.answered_since
            status.coverage = coverage.measure(target.provider, rehearsals, is_failing=is_failing)
        status.verdict = verdicts.of_target(status, self._wall, has_traffic=has_traffic)
        return status

    def _keys_in_cooldown(self, target: Target) -> list[KeyInCooldown]:
        conditions = [self._health.condition(deployment, self._now) for deployment in target.deployments]
        return [
            KeyInCooldown(position=position, state=one.state.name.lower(), seconds_left=round(one.seconds_left, 1))
            for position, one in enumerate(conditions, start=1)
            if one.state is not State.HEALTHY
        ]

    def _last_failure(self, target: Target) -> LastFailure | None:
        latest = None
        for name in (target.circuit, target.accounts):
            failure = self._activity.last_failures.get(name)
            if failure and (latest is None or failure.time > latest.time):
                latest = LastFailure(
                    time=failure.time,
                    category=failure.category,
                    reason=failure.reason,
                    answered_since=self._activity.last_answers.get(name, 0) > failure.time,
                )
        return latest


def _mark_serving(targets: list[TargetStatus]) -> None:
    """Those that answered just now, or on a quiet route within the minute."""
    able = [target for target in targets if target.last_minute.answered and target.verdict.level != "down"]
    busy = [target for target in able if any(target.recent["answered"][:JUST_NOW])]
    for target in busy or able:
        target.serving = True


def _by_outcome(report: Report, metric: catalog.Counter) -> dict[LabelValues, dict[str, int]]:
    """The counts of a metric whose last label is `outcome`, grouped by its other labels."""
    counts: dict[LabelValues, dict[str, int]] = defaultdict(dict)
    for sample in report.above_zero(metric):
        *others, outcome = sample.series.label_values
        counts[tuple(others)][outcome] = int(sample.value)
    return counts
