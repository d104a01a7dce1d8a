"""The /v1 endpoints: a request is admitted, read, given its route, and answered."""

import copy
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

import msgspec
from aiohttp import web

from gateway.admission import headers as request_headers
from gateway.admission import priority
from gateway.admission.auth import ANYONE, Client
from gateway.admission.body import read_body
from gateway.admission.idempotency import only_one
from gateway.admission.rates.limiter import RequestRates
from gateway.admission.turns import HEAVY_BYTES, Turns, new_threads
from gateway.config.load import Config
from gateway.events import RequestRefused, Run
from gateway.globs import is_glob
from gateway.proxy import permitted
from gateway.proxy.context import RequestContext
from gateway.proxy.error_replies import error_details, error_response, json_response
from gateway.proxy.model_list import ModelList, model_entry
from gateway.proxy.paths import api_path, onward_query
from gateway.proxy.placement import Placement
from gateway.proxy.rehearsal.sampling import Rehearsals
from gateway.proxy.respond import respond
from gateway.proxy.services import Services
from gateway.proxy.unserved import unserved_api_error
from gateway.spend.usage import usage_of
from gateway.state.secret import GeneratedSecret
from gateway.timeline import Timeline
from providers.errors import BadRequestException, GatewayError
from providers.formats.endpoint import ClientRequest, Endpoint, openai_envelope
from providers.formats.registry import all_endpoints
from providers.formats.responses import stored
from providers.formats.responses.endpoint import ResponsesEndpoint
from providers.formats.responses.ids import ResponseIds
from providers.formats.writer import WallClock
from providers.wire import Json, dumps, field
from providers.wire.limits import parsed_bytes


class Api:
    def __init__(self, services: Services, id_secret: GeneratedSecret, gateway_id: str) -> None:
        self._services = services
        self._id_secret = id_secret
        self._gateway_id = gateway_id
        self._endpoints = all_endpoints()
        self._model_list = ModelList()
        self._rehearsals = Rehearsals()
        self._turns: defaultdict[str, Turns] = defaultdict(partial(Turns, new_threads(), services.clock))
        self._client_services: dict[str, Services] = {}

    async def handle(self, http: web.BaseRequest, config: Config, headers: dict[str, str]) -> web.StreamResponse:
        run_id = request_headers.run_id(http.headers)
        cors = config.access.cors_headers(http.headers)
        headers["x-request-id"] = run_id
        headers |= cors
        if cors and http.method == "OPTIONS":
            return web.Response(status=204, headers=headers)
        called = api_path(http)
        endpoint = self._endpoints.get(called.path)
        if endpoint is None and (unserved := unserved_api_error(called.path)):
            self._services.emit(RequestRefused(run_id, 404, "unknown_url"))
            return json_response(unserved, headers, status=404)
        client = ANYONE
        try:
            client = config.access.client(http.headers, self._services.clock.wall())
            _refuse_websocket(http)
            if called.path.startswith("/v1/responses"):
                ids = ResponseIds(client.name, config.keyring, self._id_secret.known)
                endpoint = _client_endpoint(endpoint, http, called.path, ids)
            if called.path == "/v1/usage" and http.method == "GET":
                return json_response(usage_of(client, self._services.budgets), headers)
            if endpoint is None:
                return json_response(self._models(http.method, called.path, config, client), headers)
            if http.method != endpoint.method:
                raise BadRequestException("This endpoint takes POST", http_status=405, code="method_not_allowed")
            if key := http.headers.get("idempotency-key"):
                with only_one(self._services.tables.running, self._services.clock, client.name, key):
                    return await self._serve(http, endpoint, called.deployment, config, client, headers)
            return await self._serve(http, endpoint, called.deployment, config, client, headers)
        except GatewayError as error:
            self._services.emit(RequestRefused(run_id, error.http_status, error.code or error.category, client.name))
            envelope = (endpoint.envelope if endpoint else openai_envelope)(
                error, error_details(error, run_id, None, ())
            )
            return error_response(error, envelope, headers)

    async def _serve(
        self,
        http: web.BaseRequest,
        endpoint: Endpoint,
        route_in_path: str | None,
        config: Config,
        client: Client,
        headers: dict[str, str],
    ) -> web.StreamResponse:
        services = self._services_for(client)
        now = services.clock.now
        timeline = Timeline(arrived=now())
        onward_headers = request_headers.onward_headers(http.headers, self._gateway_id)
        own_timeout = request_headers.own_timeout(http.headers)
        is_low = request_headers.asks_low_priority(http.headers) or client.is_low_priority
        if endpoint.runs_model:  # the others run no model, and cost nothing
            every_target = (target for route in config.router.routes.values() for target in route.targets)
            services.budgets.admit(client.name, every_target)
        services.rates.admit_request(client, timeline.arrived)
        turns = self._turns[client.name]
        lease = await priority.admit(
            services.capacity, services.rooms, config.limits, client.name, services.clock, is_low=is_low
        )
        timeline.waited("full", timeline.arrived, admitted_at := now())
        holds_background_place = False
        try:
            body = await read_body(http, config.limits, lease, turns)
            timeline.waited("body", admitted_at, read_at := now())
            size = len(body)
            request = await turns.run(
                size, partial(_read, endpoint, body, http.headers, services.clock.wall, route_in_path)
            )
            if size >= HEAVY_BYTES and not request.form:
                await turns.run_heavy(partial(endpoint.effect, request))  # the request remembers it for later
                lease.claim(await turns.run_heavy(partial(parsed_bytes, body)))
            rates = RequestRates(services.rates, request, body, runs_model=endpoint.runs_model)
            del body  # a multipart body has been copied into its parts
            placement = Placement(services, config, client, endpoint, request, size=size, turns=turns)
            timeline.waited("preparing", read_at, parsed_at := now())
            placement.open_history(http, lease)
            try:
                route = await placement.find_route()
            except BadRequestException as error:
                if answer := await placement.own_answer(error):
                    return web.Response(body=answer, headers=headers, content_type="application/json")
                raise
            if placement.request is not request:
                rates = RequestRates(
                    services.rates, request, dumps(placement.request.fields), runs_model=endpoint.runs_model
                )
                request = placement.request
            if endpoint.operation == "responses" and field(request.fields, "background"):
                is_under_budget = any(services.budgets.covers(client.name, one) for one in route.targets)
                await services.background.hold_place(client.name, is_under_budget=is_under_budget)
                holds_background_place = True
            session = services.sessions.name(client.name, route, request)
            deployments = await placement.order(route, session)
            timeline.waited("history" if placement.recall else "preparing", parsed_at, placed_at := now())
            if endpoint.runs_model:
                await services.left_streams.wait_if_budget_in_doubt(client.name)
                timeline.waited("budget", placed_at, now())
                deployments = services.budgets.affordable(client.name, deployments)
            treated_as_down = permitted.skipped_targets(http, route, config, client)
            rates.admit(client, now())
            run = Run(
                run_id=headers["x-request-id"],
                agent_id=request_headers.label(http.headers, "x-gateway-agent") or client.name or route.name,
                route=route.name,
                trace=services.tracer.begin(endpoint.operation, http.headers) if services.tracer else None,
                client=client.name,
                team=client.team,
                is_game_day=bool(treated_as_down),
            )
            context = RequestContext(
                http=http,
                endpoint=endpoint,
                request=request,
                route=route,
                pin=placement.pin,
                session=session,
                treated_as_down=treated_as_down,
                run=run,
                timeline=timeline,
                is_low_priority=is_low,
                lease=lease,
                turns=turns,
                body_bytes=placement.size,
                rates=rates,
                reply_headers=headers,
                onward_headers=onward_headers,
                own_timeout=own_timeout,
                client_timeout=request_headers.client_timeout(http.headers),
                stalled_client_timeout=config.limits.client_timeout,
                recall=placement.recall,
                kept=placement.kept,
            )
            response = await respond(services, context, deployments, self._rehearsals)
            if response.status == 200 and is_glob(route.name) and route.name in config.router.routes:
                listed = config.router.routes[route.name]
                self._model_list.note_answer(client, request.model, listed, headers.get("x-gateway-model"))
            return response
        except msgspec.MsgspecError as error:  # a value is parsed only when it is first needed
            raise BadRequestException(f"The body is not valid JSON: {error}", code="invalid_json") from None
        finally:
            lease.release()
            if holds_background_place:
                services.background.give_up_place(client.name)

    def _services_for(self, client: Client) -> Services:
        """All that serves a request sees only its own client's part of the remembered reasoning."""
        if client.name not in self._client_services:
            reasoning_memory = self._services.reasoning_memory.for_client(client.name)
            self._client_services[client.name] = replace(self._services, reasoning_memory=reasoning_memory)
        return self._client_services[client.name]

    def _models(self, method: str, path: str, config: Config, client: Client) -> Json:
        if method == "GET" and path == "/v1/models":
            return self._model_list.for_client(client, config.router, permitted.required_labels(config, client))
        if method == "GET" and path.startswith("/v1/models/"):
            name = path.removeprefix("/v1/models/")
            permitted.named_route(name, config, client)
            return model_entry(name)
        message = f"No such endpoint. The gateway serves /v1/models, /v1/usage, {', '.join(self._endpoints)}"
        raise BadRequestException(message, http_status=404, code="unknown_url")


def _refuse_websocket(http: web.BaseRequest) -> None:
    """On a 426, Codex falls back to HTTP at once. It would retry any other refusal."""
    if http.headers.get("upgrade", "").lower() == "websocket":
        message = "The gateway serves no WebSockets. Send the request over HTTP"
        raise BadRequestException(message, http_status=426, code="websocket_not_supported")


def _client_endpoint(endpoint: Endpoint | None, http: web.BaseRequest, path: str, ids: ResponseIds) -> Endpoint | None:
    """The endpoints that read or write response ids are made for one client."""
    if isinstance(endpoint, ResponsesEndpoint):
        return type(endpoint)(endpoint.operation, ids)
    named = None if endpoint else stored.PATH.fullmatch(path)
    if named and http.method in stored.METHODS[named[2]]:
        query = onward_query(http)
        return stored.StoredResponseEndpoint(http.method, named[1], named[2] or "", query, ids)
    return endpoint


def _read(
    endpoint: Endpoint, body: bytes, headers: Mapping[str, str], wall_clock: WallClock, route_in_path: str | None
) -> ClientRequest:
    """As at Azure, a deployment in the path wins over the body's model, which may be left out."""
    if route_in_path is None:
        return endpoint.read(body, headers, wall_clock)
    with_default = copy.copy(endpoint)
    with_default.default_model = route_in_path
    return msgspec.structs.replace(with_default.read(body, headers, wall_clock), model=route_in_path)
