"""One gateway process: its parts, wired together, and which of them serves each path."""

import asyncio
from collections.abc import Awaitable
from dataclasses import replace
from functools import partial
from random import Random

from aiohttp import web

from gateway.admission import headers as request_headers
from gateway.admission.capacity import Capacity
from gateway.admission.low_share import Rooms
from gateway.admission.rates.limiter import Rates
from gateway.clock import Clock
from gateway.config.load import Config
from gateway.config.revocations import Revocations
from gateway.config.spend import durable_store, history_store, spend_store
from gateway.config.spend_places import moves_of
from gateway.events import Event, RequestRefused
from gateway.failover.shared import FailoverState
from gateway.history.archive import Archive
from gateway.history.store import Bounds
from gateway.incidents.keeper import IncidentKeeper
from gateway.incidents.tally import Tally
from gateway.proxy.background.tracker import BackgroundResponses
from gateway.proxy.context import budget_obstacle, rate_obstacle
from gateway.proxy.cutoff import Cutoff, ShuttingDownException
from gateway.proxy.error_replies import error_details, error_response, json_response
from gateway.proxy.handler import Api
from gateway.proxy.learned_adjustments import LearnedAdjustments
from gateway.proxy.left_streams import LeftStreams
from gateway.proxy.paths import api_path
from gateway.proxy.reasoning_memory import ReasoningMemory
from gateway.proxy.services import Services
from gateway.proxy.streaming.finish_reasons import FinishReasons
from gateway.proxy.tiny_call import TinyCaller
from gateway.routing.affinity import Sessions
from gateway.server.admin import ADMIN_PATHS, Admin, WholeReport, redirect_to_page
from gateway.server.drain_calls import DRAIN_PATHS, DrainCalls
from gateway.server.tuning import open_files_limit
from gateway.spend.budgets import Budgets
from gateway.spend.spend_clock import SpendClock
from gateway.spend.sync import SpendSync
from gateway.state.drain_sync import DrainSync
from gateway.state.rate_buckets import RateBuckets, TableRateBuckets
from gateway.state.secret import GeneratedSecret
from gateway.state.ttl_table import SharedTables
from gateway.telemetry import catalog
from gateway.telemetry.hub import Telemetry
from gateway.telemetry.logs import Log
from gateway.telemetry.notify.budgets import BudgetWatch
from gateway.telemetry.report import Report, StatusQuery, Totals
from gateway.telemetry.tracing import Tracer
from providers.formats.endpoint import openai_envelope
from providers.formats.registry import all_endpoints
from providers.http.transport import Transport

_OPS_PATHS = frozenset({"/healthz", "/readyz", "/status/", *ADMIN_PATHS, *DRAIN_PATHS})
_WAYS_TO_PAGE = {"/": "status", "/status/": "../status"}


class Gateway:
    def __init__(
        self,
        config: Config,
        log: Log,
        tracer: Tracer | None,
        clock: Clock,
        gateway_id: str,
        *,
        whole_report: WholeReport | None = None,
        buckets: RateBuckets | None = None,
    ) -> None:
        """A worker passes `whole_report`, which asks its supervisor, and the `buckets` that all workers share."""
        self.draining = False
        self.last_request = float("-inf")
        tables = SharedTables()
        self.telemetry = Telemetry(log, tracer, tables, clock)
        self._totals = Totals()
        spend_clock = SpendClock(clock, self.telemetry.emit)
        budgets = Budgets(self.telemetry.ledger, Clock(clock.now, spend_clock.wall, clock.sleep))
        self.spend_sync = SpendSync(
            self.telemetry.ledger,
            spend_store(config.shared_state, config.state_dir),
            after_each=BudgetWatch(budgets, self.telemetry.notifier.send_once).review,
            emit=self.telemetry.emit,
            clock=spend_clock,
            moves=moves_of(config),
            has_budgets=bool(config.budgets),
        )
        store = durable_store(config.shared_state, config.state_dir)
        self.id_secret = GeneratedSecret("ids", store, self.telemetry.emit)
        tally = Tally(self.telemetry.notifier.is_in_outage)
        self.telemetry.add_listener(tally.listen)
        self.incidents = IncidentKeeper(tally, durable_store(config.shared_state, config.state_dir), clock)
        capacity = Capacity(open_files_limit())
        transport = Transport(clock.wall, capacity.may_keep_alive)
        rates = Rates(buckets or TableRateBuckets(tables.rates), config.server.workers)
        tester = TinyCaller(transport, rates, budgets, clock, gateway_id)
        failover = FailoverState(tables, tester, clock, self.telemetry.emit, Random(), workers=config.server.workers)
        health = failover.health
        self._drains = health.cooldowns.drains
        self.drain_sync = DrainSync(self._drains, store, self.telemetry.emit, clock)
        self._drain_calls = DrainCalls(self._drains, self.drain_sync, self.telemetry.emit, clock)
        self._admin = Admin(whole_report or self._own_report, health, budgets, self.incidents, clock)
        self.services = Services(
            clock=clock,
            emit=self.telemetry.emit,
            transport=transport,
            failover=failover,
            reasoning_memory=ReasoningMemory(tables.issuers, clock),
            adjustments=LearnedAdjustments(tables.adjustments),
            finish_reasons=FinishReasons(tables.finish_reasons, store, clock),
            archive=Archive(history_store(config.shared_state, config.state_dir), self.telemetry.emit, clock),
            notices=tester.notices,
            sessions=Sessions(tables.sessions, health),
            budgets=budgets,
            quotas=[partial(budget_obstacle, budgets), rate_obstacle],
            background=BackgroundResponses(store, transport, self.telemetry.emit, clock),
            rooms=Rooms(tables.priorities),
            left_streams=LeftStreams(budgets, self.telemetry.emit, clock),
            rates=rates,
            capacity=capacity,
            cutoff=Cutoff(),
            tables=tables,
            tracer=tracer,
        )
        self._api = Api(self.services, self.id_secret, gateway_id)
        self.config = config
        self.configure(config, Revocations())

    def configure(self, config: Config, revoked: Revocations) -> None:
        config = replace(revoked.applied_to(config), keyring=config.keyring.following(self.config.keyring))
        self.config = config
        self.telemetry.configure(config)
        self.services.archive.bounds = Bounds(config.server.history_ttl, int(config.server.history_mb * 2**20))
        self._drains.routes = config.router.routes
        self.services.background.router = config.router
        self.services.budgets.configure(config.budgets, config.teams)
        routes = config.router.routes.values()
        self.services.rates.configure(target for route in routes for target in route.targets)

    def emit(self, event: Event) -> None:
        self.telemetry.emit(event)

    def take_report(self) -> Report:
        capacity = self.services.capacity
        gauges = {
            catalog.REQUESTS_IN_FLIGHT: capacity.requests,
            catalog.BUFFERED_BYTES: capacity.bytes,
            catalog.SPEND_STORE_FAILING: int(self.spend_sync.is_failing),
            catalog.TASKS: len(asyncio.all_tasks()),
        }
        return self.telemetry.take_report(gauges, self.services.failover.health.latency)

    def handle(self, http: web.BaseRequest) -> Awaitable[web.StreamResponse]:
        path = http.path
        if path in _OPS_PATHS or (path == "/" and "text/html" in http.headers.get("accept", "")):
            return self._serve_ops(http)
        self.last_request = self.services.clock.now()
        return self._serve_until_cutoff(http)

    async def _serve_ops(self, http: web.BaseRequest) -> web.StreamResponse:
        if http.path in ADMIN_PATHS:
            return await self._admin.handle(http, self.config, draining=self.draining)
        if http.path in DRAIN_PATHS:
            return await self._drain_calls.handle(http, self.config)
        if http.path in _WAYS_TO_PAGE:
            return redirect_to_page(_WAYS_TO_PAGE[http.path])
        if http.path == "/readyz" and self.draining:
            return json_response({"status": "draining"}, status=503)
        return json_response({"status": "ok"})

    async def _serve_until_cutoff(self, http: web.BaseRequest) -> web.StreamResponse:
        cutoff = self.services.cutoff
        task = asyncio.current_task()
        assert task
        if cutoff.reached:
            return self._refuse_for_shutdown(http)
        cutoff.running.add(task)
        try:
            return await self._api.handle(http, self.config, {"Connection": "close"} if self.draining else {})
        except asyncio.CancelledError:
            if cutoff.take_back_cancellation():  # a request that has a route answers for itself; this one had none
                return self._refuse_for_shutdown(http)
            raise
        finally:
            cutoff.running.remove(task)

    def _refuse_for_shutdown(self, http: web.BaseRequest) -> web.Response:
        error = ShuttingDownException()
        run_id = request_headers.run_id(http.headers)
        self.emit(RequestRefused(run_id, error.http_status, error.code or error.category))
        endpoint = all_endpoints().get(api_path(http).path)
        wrap = endpoint.envelope if endpoint else openai_envelope
        envelope = wrap(error, error_details(error, run_id, None, ()))
        headers = {"Connection": "close", "x-request-id": run_id} | self.config.access.cors_headers(http.headers)
        return error_response(error, envelope, headers)

    async def _own_report(self, query: StatusQuery | None) -> Report:
        report = self.take_report()
        self._totals.add(report)
        return self._totals.whole([report], query)
