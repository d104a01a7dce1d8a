"""The paths for operators: /metrics, /status and /status.json."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from gateway.clock import Clock
from gateway.config.load import Config
from gateway.failover.health import Health
from gateway.proxy.error_replies import error_response, json_response
from gateway.telemetry import status
from gateway.telemetry.exposition import CONTENT_TYPE, Exposition
from gateway.telemetry.health_gauges import state_samples, usual_time_samples
from gateway.telemetry.report import Report, routes_in_use
from providers.errors import GatewayError
from providers.formats.endpoint import openai_envelope

ADMIN_PATHS = ("/metrics", "/status", "/status.json")

WholeReport = Callable[[], Awaitable[Report | None]]  # of all workers together; None if the supervisor does not answer


class Admin:
    def __init__(self, whole_report: WholeReport, health: Health, clock: Clock) -> None:
        self._whole_report = whole_report
        self._health = health
        self._clock = clock
        self._exposition = Exposition()

    async def handle(self, http: web.BaseRequest, config: Config, *, draining: bool) -> web.Response:
        try:
            config.access.admit_admin(http.headers)
        except GatewayError as error:
            challenge = {"WWW-Authenticate": 'Basic realm="llm-gateway"'} if error.http_status == 401 else {}
            return error_response(error, openai_envelope(error, {}), challenge)
        report = await self._whole_report()
        if report is None:  # one worker's numbers would look like a counter reset
            return json_response({"status": "the supervisor does not answer"}, status=503)
        await asyncio.sleep(0)  # with a large file each step takes some milliseconds, so requests get a turn
        now = self._clock.now()
        routes = routes_in_use(config.router, report)
        if http.path == "/metrics":
            samples = report.samples() + state_samples(routes, lambda target: self._health.best_condition(target, now))
            samples += usual_time_samples(routes, report.usual_times)
            return web.Response(body=await self._exposition.render(samples), headers={"Content-Type": CONTENT_TYPE})
        view = status.view(routes, report, self._health, now) | {"draining": draining}
        if http.path == "/status.json" or "application/json" in http.headers.get("accept", ""):
            return status.as_json(view)
        return status.page(view)
