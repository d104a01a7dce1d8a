"""The /v1 endpoints: a request is read, given its route, and handed to a relay."""

from aiohttp import web

from gateway import intake
from gateway.callers import PlainCaller, StreamCaller
from gateway.config.load import Config
from gateway.doors import all_doors
from gateway.doors.base import openai_envelope
from gateway.events import RequestRefused, Run
from gateway.relay import PlainRelay, StreamRelay
from gateway.replies import error_details, error_response, json_response
from gateway.router import is_glob, seat_order
from gateway.services import Services
from providers.errors import BadRequestException, GatewayError
from providers.wire import Json

CLIENT_TIMEOUT = 30


class Api:
    def __init__(self, services: Services, gateway_id: str) -> None:
        self.in_flight = 0
        self._services, self._gateway_id = services, gateway_id
        self._doors = all_doors()

    async def handle(self, http: web.BaseRequest, config: Config) -> web.StreamResponse:
        run_id = intake.run_id(http.headers)
        headers = {"x-request-id": run_id}
        door = self._doors.get(http.path) or self._doors.get(http.path.rstrip("/"))
        self.in_flight += 1
        try:
            if door is None or http.method != "POST":
                return json_response(self._other(http, config, known=door is not None), headers)
            onward = intake.onward_headers(http.headers, self._gateway_id)
            timeout = intake.own_timeout(http.headers)
            body = await intake.read_body(http, config.server.max_body_mb)
            request = door.read(body, http.headers, self._services.clock.wall())
            route = config.router.find(request.model)
            if route is None:
                raise config.router.unknown(request.model, list(config.router.routes))
            run = Run(run_id, intake.label(http.headers, "x-gateway-agent") or route.name, route.name)
            given = (self._services, door, request, route, onward, timeout)
            rest = (route, seat_order(route), run, headers, CLIENT_TIMEOUT)
            if request.stream:
                return await StreamRelay(self._services, http, door, StreamCaller(*given), *rest).respond()
            return await PlainRelay(self._services, http, door, PlainCaller(*given), *rest).respond()
        except GatewayError as error:
            self._services.emit(RequestRefused(run_id, error.http_status, error.code or error.category))
            envelope = (door.envelope if door else openai_envelope)(error, error_details(error, run_id, None, ()))
            return error_response(error, envelope, headers)
        finally:
            self.in_flight -= 1

    def _other(self, http: web.BaseRequest, config: Config, *, known: bool) -> Json:
        path = http.path.rstrip("/")
        if known:
            raise BadRequestException("This endpoint takes POST", http_status=405, code="method_not_allowed")
        if http.method == "GET" and path == "/v1/models":
            return {"object": "list", "data": [_model(name) for name in config.router.routes if not is_glob(name)]}
        if http.method == "GET" and path.startswith("/v1/models/"):
            if config.router.find(name := path.removeprefix("/v1/models/")):
                return _model(name)
            raise config.router.unknown(name, list(config.router.routes))
        message = f"No such endpoint. The gateway serves /v1/models, {', '.join(self._doors)}"
        raise BadRequestException(message, http_status=404, code="unknown_url")


def _model(name: str) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "llm-gateway"}
