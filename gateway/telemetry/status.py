"""/status: each route's chain and the recent events, as JSON or as one self-contained page."""

import secrets
from collections import defaultdict
from pathlib import Path

from aiohttp import web

from gateway.failover.condition import State
from gateway.failover.health import Health
from gateway.routes import Route, Target
from gateway.telemetry import catalog
from gateway.telemetry.encodable import encode_anyway
from gateway.telemetry.report import Report
from gateway.telemetry.samples import LabelValues
from gateway.telemetry.usual_times import key_of
from providers.wire import Json, dumps


def view(routes: list[Route], report: Report, health: Health, now: float) -> Json:
    requests = _by_outcome(report, catalog.REQUESTS)
    attempts = _by_outcome(report, catalog.ATTEMPTS)

    def target_view(route: Route, target: Target) -> Json:
        condition = health.best_condition(target, now)
        return {
            "place": 1 + len({other.rank for other in route.targets if other.rank < target.rank}),
            "provider": target.provider,
            "model": target.model or "*",
            "state": condition.state.name.lower(),
            "reason": condition.category or None,
            "why": condition.reason or None,
            "usual_seconds": report.usual_times.get(key_of(target), {}),
            "seconds_left": round(condition.seconds_left, 1),
            "keys": len(target.deployments),
            "keys_resting": sum(
                health.condition(deployment, now).state is not State.HEALTHY for deployment in target.deployments
            ),
            "attempts": attempts[route.name, target.provider, target.model],
        }

    return {
        "routes": [
            {
                "name": route.name,
                "requests": requests[(route.name,)],
                "targets": [target_view(route, one) for one in route.targets],
            }
            for route in routes
        ],
        "config": {"reload_error": report.reload_error, "restart_needed": report.restart_needed},
        "events": report.recent[::-1],
        **report.gauges,
    }


def _by_outcome(report: Report, metric: catalog.Counter) -> dict[LabelValues, dict[str, int]]:
    """The counts of a metric whose last label is `outcome`, grouped by its other labels."""
    counts: dict[LabelValues, dict[str, int]] = defaultdict(dict)
    for sample in report.above_zero(metric):
        *others, outcome = sample.series.label_values
        counts[tuple(others)][outcome] = int(sample.value)
    return counts


def as_json(view: Json) -> web.Response:
    body = encode_anyway(dumps, view)
    return web.Response(body=body, content_type="application/json", headers={"Cache-Control": "no-store"})


def page(first_view: Json) -> web.Response:
    nonce = secrets.token_hex(16)
    html = Path(__file__).with_name("status.html").read_bytes().replace(b"{nonce}", nonce.encode())
    policy = (
        f"default-src 'none'; connect-src 'self'; img-src data:; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'"
    )
    return web.Response(
        body=html.replace(b"{view}", encode_anyway(dumps, first_view).replace(b"<", b"\\u003c")),
        headers={
            "Content-Type": "text/html; charset=utf-8",
            "Content-Security-Policy": policy,
            "Cache-Control": "no-store",
        },
    )
