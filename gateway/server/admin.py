"""The paths for operators: /metrics, /status and /status.json."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from gateway.clock import Clock
from gateway.condition import Condition
from gateway.config.load import Config
from gateway.failover.health import Health
from gateway.incidents.keeper import IncidentKeeper
from gateway.proxy.error_replies import error_response, json_response
from gateway.routes import Route, Target
from gateway.spend.budgets import Budgets
from gateway.telemetry import catalog
from gateway.telemetry.exposition import CONTENT_TYPE, render
from gateway.telemetry.health_gauges import budget_samples, canary_samples, state_samples, usual_time_samples
from gateway.telemetry.report import Report, StatusQuery, routes_in_use
from gateway.telemetry.samples import Sample
from gateway.telemetry.status import page
from gateway.telemetry.status.view import View
from providers.errors import GatewayError
from providers.formats.endpoint import openai_envelope
from providers.wire import Json

ADMIN_PATHS = ("/metrics", "/status", "/status.json")
ROUTES_PER_TURN = 100

# Of all workers together; None if the supervisor does not answer.
WholeReport = Callable[[StatusQuery | None], Awaitable[Report | None]]


def redirect_to_page(relative_path: str) -> web.Response:
    """A relative path also works behind a proxy that adds a prefix."""
    return web.Response(status=302, headers={"Location": relative_path})


class Admin:
    def __init__(
        self, whole_report: WholeReport, health: Health, budgets: Budgets, incidents: IncidentKeeper, clock: Clock
    ) -> None:
        self._whole_report = whole_report
        self._health = health
        self._budgets = budgets
        self._incidents = incidents
        self._clock = clock

    async def handle(self, http: web.BaseRequest, config: Config, *, draining: bool) -> web.Response:
        try:
            config.access.admit_admin(http.headers)
        except GatewayError as error:
            # A challenge to the page's own refresh would hang it behind the browser's password prompt.
            may_prompt = error.http_status == 401 and http.headers.get("x-requested-with") != "status-page"
            challenge = {"WWW-Authenticate": 'Basic realm="llm-gateway"'} if may_prompt else {}
            return error_response(error, openai_envelope(error, {}), challenge)
        query = StatusQuery(search=http.query.get("request", ""), wall=self._clock.wall())
        report = await self._whole_report(None if http.path == "/metrics" else query)
        if report is None:  # one worker's numbers would look like a counter reset
            return json_response({"status": "the supervisor does not answer"}, status=503)
        await asyncio.sleep(0)  # with a large file each step takes some milliseconds, so requests get a turn
        routes = routes_in_use(config.router, report)
        if http.path == "/metrics":
            samples = report.samples() + state_samples(routes, self._condition)
            samples.append(Sample.of(catalog.CONFIG_INFO, (config.config_hash,), value=1))
            samples += budget_samples(self._budgets.uses())
            samples += canary_samples(routes) + self._incident_samples()
            samples += usual_time_samples(routes, report.usual_times)
            return web.Response(body=await render(samples), headers={"Content-Type": CONTENT_TYPE})
        view: Json = await self._status(routes, report) | {"draining": draining, "incidents": self._incidents.recent()}
        view["config"]["hash"] = config.config_hash
        if http.path == "/status.json" or "application/json" in http.headers.get("accept", ""):
            return page.as_json(view)
        return page.as_html(view)

    def _condition(self, target: Target) -> Condition:
        return self._budgets.shown_condition(target, self._health.best_condition(target, self._clock.now()))

    def _incident_samples(self) -> list[Sample]:
        ongoing = [incident for incident in self._incidents.recent() if incident["state"] == "ongoing"]
        series = {(incident["provider"], incident["model"], incident["category"]) for incident in ongoing}
        return [Sample.of(catalog.INCIDENT_ONGOING, labels, value=1) for labels in series]

    async def _status(self, routes: list[Route], report: Report) -> Json:
        view = View(report, self._health, self._budgets, self._clock)
        statuses = []
        for start in range(0, len(routes), ROUTES_PER_TURN):
            statuses += [view.route(route) for route in routes[start : start + ROUTES_PER_TURN]]
            await asyncio.sleep(0)
        return view.whole(statuses)
