"""One gateway process: its parts, wired together, and the paths outside /v1."""

import asyncio
from collections.abc import Awaitable, Callable

from aiohttp import web

from gateway.admission import headers as request_headers
from gateway.admission.capacity import Capacity
from gateway.clock import Clock
from gateway.config.load import Config
from gateway.events import Event, RequestRefused
from gateway.failover.health import Health
from gateway.failover.hedging import Hedges
from gateway.proxy.cutoff import Cutoff, ShuttingDownException
from gateway.proxy.error_replies import error_details, error_response, json_response
from gateway.proxy.handler import Api
from gateway.proxy.reasoning_memory import ReasoningMemory
from gateway.proxy.services import Services
from gateway.routing.affinity import Sessions
from gateway.server.tuning import open_files_limit
from gateway.state.ttl_table import SharedTables
from gateway.telemetry import status
from gateway.telemetry.exposition import CONTENT_TYPE, Exposition
from gateway.telemetry.listeners import tell
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import Metrics, states
from gateway.telemetry.report import Recorder, Report, Totals, routes_in_use
from gateway.telemetry.tracing import Tracer
from providers.errors import GatewayError
from providers.formats.endpoint import openai_envelope
from providers.formats.registry import all_endpoints
from providers.http.transport import Transport

BATCH_SECONDS = 0.02

_ADMIN_PATHS = ("/metrics", "/status", "/status.json")


class Gateway:
    def __init__(self, config: Config, log: Log, tracer: Tracer | None, clock: Clock, gateway_id: str) -> None:
        self.draining = False
        self.last_request = float("-inf")
        tables = SharedTables()
        health = Health(tables.cooldowns, tables.circuits, config.server.workers)
        self.whole_report: Callable[[], Awaitable[Report | None]] = self._own_report
        self._log, self._metrics, self._recorder = log, Metrics(tables, clock), Recorder()
        self._unheard: list[tuple[float, Event]] = []
        self._totals = Totals()
        self._exposition = Exposition()
        self._dropped_lines_reported = 0
        capacity = Capacity(open_files_limit())
        self.services = Services(
            clock,
            self.emit,
            Transport(clock.wall, capacity.may_keep_alive),
            health,
            ReasoningMemory(tables.issuers, clock),
            Sessions(tables.sessions, health),
            Hedges(),
            capacity,
            Cutoff(),
            tables,
            tracer,
        )
        self._api = Api(self.services, gateway_id)
        self.configure(config)

    def configure(self, config: Config) -> None:
        self.config = config
        self._metrics.configure(config)

    def emit(self, event: Event) -> None:
        """Listeners hear events in batches, which costs them half as much. Only spans must end at once."""
        when = self.services.clock.wall()
        if self.services.tracer:
            tell([self.services.tracer.listen], event, when)
        if not self._unheard:
            asyncio.get_running_loop().call_later(BATCH_SECONDS, self.tell_listeners)
        self._unheard.append((when, event))

    def tell_listeners(self) -> None:
        batch, self._unheard = self._unheard, []
        listeners = (self._metrics.listen, self._log.listen, self._recorder.listen)
        for when, event in batch:
            tell(listeners, event, when)

    def take_report(self) -> Report:
        """Its counts are those since the last report, so its cost follows the traffic and not the file's size."""
        self.tell_listeners()
        capacity = self.services.capacity
        gauges = {
            "requests_in_flight": capacity.requests,
            "buffered_bytes": capacity.bytes,
            "tasks": len(asyncio.all_tasks()),
        }
        counts = self._metrics.take_counts()
        dropped = self._log.dropped
        counts["log_lines_dropped",] = (dropped - self._dropped_lines_reported,)
        self._dropped_lines_reported = dropped
        return self._recorder.report(counts, gauges)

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
        return await self._serve_until_cutoff(http)

    async def _serve_until_cutoff(self, http: web.BaseRequest) -> web.StreamResponse:
        cutoff, task = self.services.cutoff, asyncio.current_task()
        assert task
        if cutoff.reached:
            return self._refuse_for_shutdown(http)
        cutoff.running.add(task)
        try:
            return await self._api.handle(http, self.config, {"Connection": "close"} if self.draining else {})
        except asyncio.CancelledError:
            if cutoff.take_back_cancellation():  # it had no route yet, or its relay would have answered
                return self._refuse_for_shutdown(http)
            raise
        finally:
            cutoff.running.remove(task)

    def _refuse_for_shutdown(self, http: web.BaseRequest) -> web.Response:
        error, run_id = ShuttingDownException(), request_headers.run_id(http.headers)
        self.emit(RequestRefused(run_id, error.http_status, error.code or error.category))
        endpoint = all_endpoints().get(http.path.rstrip("/"))
        envelope = (endpoint.envelope if endpoint else openai_envelope)(error, error_details(error, run_id, None, ()))
        headers = {"Connection": "close", "x-request-id": run_id} | self.config.access.cors_headers(http.headers)
        return error_response(error, envelope, headers)

    async def _own_report(self) -> Report:
        report = self.take_report()
        self._totals.add(report)
        return self._totals.whole([report])

    async def _admin(self, http: web.BaseRequest) -> web.Response:
        try:
            self.config.access.admit_admin(http.headers)
        except GatewayError as error:
            challenge = {"WWW-Authenticate": 'Basic realm="llm-gateway"'} if error.http_status == 401 else {}
            return error_response(error, openai_envelope(error, {}), challenge)
        if (report := await self.whole_report()) is None:  # one worker's numbers would look like a counter reset
            return json_response({"status": "the supervisor does not answer"}, status=503)
        await asyncio.sleep(0)  # with a large file each step takes some milliseconds, so requests get a turn
        health, now, routes = self.services.health, self.services.clock.now(), routes_in_use(self.config.router, report)
        if http.path == "/metrics":
            samples = report.series() | states(routes, lambda target: health.best_condition(target, now))
            return web.Response(body=await self._exposition.render(samples), headers={"Content-Type": CONTENT_TYPE})
        view = status.view(routes, report, health, now) | {"draining": self.draining}
        if http.path == "/status.json" or "application/json" in http.headers.get("accept", ""):
            return status.as_json(view)
        return status.page(view)
