"""One gateway process: its parts, wired together, and the paths outside /v1."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from gateway.api import Api
from gateway.board import Boards
from gateway.capacity import Capacity
from gateway.clock import Clock
from gateway.config.load import Config
from gateway.doors.base import openai_envelope
from gateway.events import Event
from gateway.health import Health
from gateway.hedging import Hedges
from gateway.ledger import SealLedger
from gateway.replies import error_response, json_response
from gateway.seating import Sessions
from gateway.services import Services
from gateway.telemetry import status
from gateway.telemetry.exposition import CONTENT_TYPE, render
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import Metrics, states
from gateway.telemetry.report import Recorder, Report, routes_in_use
from gateway.telemetry.tracing import Tracer
from providers.errors import GatewayError
from providers.transport import Transport

BATCH_SECONDS = 0.02

_ADMIN_PATHS = ("/metrics", "/status", "/status.json")


class Gateway:
    def __init__(self, config: Config, log: Log, tracer: Tracer | None, clock: Clock, gateway_id: str) -> None:
        self.draining = False
        self.last_request = float("-inf")
        boards = Boards()
        health = Health(boards.rests, boards.circuits, config.server.workers)
        self.whole_report: Callable[[], Awaitable[Report | None]] = self._own_report
        self._log, self._metrics, self._recorder = log, Metrics(boards, clock), Recorder()
        self._unheard: list[tuple[float, Event]] = []
        self.services = Services(
            clock,
            self.emit,
            Transport(clock.wall),
            health,
            SealLedger(boards.issuers, clock),
            Sessions(boards.sessions, health),
            Hedges(),
            Capacity(),
            boards,
            tracer,
        )
        self._api = Api(self.services, gateway_id)
        self.configure(config)

    def configure(self, config: Config) -> None:
        self.config = config
        self._metrics.configure(config)

    def emit(self, event: Event) -> None:
        """Listeners hear events in batches, which costs them half as much. Only spans must end at once."""
        if self.services.tracer:
            self.services.tracer.listen(event)
        if not self._unheard:
            asyncio.get_running_loop().call_later(BATCH_SECONDS, self.tell_listeners)
        self._unheard.append((self.services.clock.wall(), event))

    def tell_listeners(self) -> None:
        batch, self._unheard = self._unheard, []
        for when, event in batch:
            self._metrics.listen(event)
            self._log.listen(event, when)
            self._recorder.listen(event, when)

    def report(self) -> Report:
        self.tell_listeners()
        capacity = self.services.capacity
        gauges = {
            "requests_in_flight": capacity.requests,
            "buffered_bytes": capacity.bytes,
            "tasks": len(asyncio.all_tasks()),
        }
        return self._recorder.report(self._metrics.samples() | {("log_lines_dropped",): [self._log.dropped]}, gauges)

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        path = http.path
        if path == "/healthz":
            return json_response({"status": "ok"})
        if path == "/readyz":
            return json_response(
                {"status": "draining" if self.draining else "ok"}, status=503 if self.draining else 200
            )
        if path in _ADMIN_PATHS:
            return await self._admin(http)
        self.last_request = self.services.clock.now()
        return await self._api.handle(http, self.config, {"Connection": "close"} if self.draining else {})

    async def _own_report(self) -> Report:
        return self.report()

    async def _admin(self, http: web.BaseRequest) -> web.Response:
        try:
            self.config.access.admit_admin(http.headers)
        except GatewayError as error:
            challenge = {"WWW-Authenticate": 'Basic realm="llm-gateway"'} if error.http_status == 401 else {}
            return error_response(error, openai_envelope(error, {}), challenge)
        if (report := await self.whole_report()) is None:  # one worker's numbers would look like a counter reset
            return json_response({"status": "the supervisor does not answer"}, status=503)
        health, now, routes = self.services.health, self.services.clock.now(), routes_in_use(self.config.router, report)
        if http.path == "/metrics":
            samples = report.series() | states(routes, lambda target: health.best_standing(target, now))
            return web.Response(body=render(samples), headers={"Content-Type": CONTENT_TYPE})
        view = status.view(routes, report, health, now) | {"draining": self.draining}
        if http.path == "/status.json" or "application/json" in http.headers.get("accept", ""):
            return json_response(view, {"Cache-Control": "no-store"})
        return status.page(view)
