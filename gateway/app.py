"""One gateway process: its parts, wired together, and the paths outside /v1."""

from aiohttp import web

from gateway.api import Api
from gateway.board import Board
from gateway.clock import Clock
from gateway.config.load import Config
from gateway.events import Event
from gateway.health import Health
from gateway.issuers import Issuers
from gateway.replies import json_response
from gateway.services import Services
from gateway.telemetry import exposition
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import Metrics
from providers.transport import Transport


class Gateway:
    def __init__(self, config: Config, log: Log, clock: Clock, gateway_id: str) -> None:
        self.config = config
        self._log, self._metrics = log, Metrics()
        self._metrics.configure(config)
        health, issuers = Health(Board("rests"), Board("circuits")), Issuers(Board("issuers", 50_000), clock)
        self.services = Services(clock, self._emit, Transport(clock.wall), health, issuers)
        self._api = Api(self.services, gateway_id)

    async def handle(self, http: web.BaseRequest) -> web.StreamResponse:
        if http.path == "/healthz":
            return json_response({"status": "ok"})
        if http.path == "/metrics":
            return web.Response(
                body=exposition.render(self._samples()), headers={"Content-Type": exposition.CONTENT_TYPE}
            )
        return await self._api.handle(http, self.config)

    def _emit(self, event: Event) -> None:
        self._metrics.listen(event)
        self._log.listen(event)

    def _samples(self) -> list[exposition.Sample]:
        now, health = self.services.clock.now(), self.services.health
        samples = self._metrics.samples()
        samples += [(("requests_in_flight",), [self._api.in_flight]), (("log_lines_dropped",), [self._log.dropped])]
        for labels, target in self._metrics.targets.items():
            samples.append((("target_state", *labels), [health.best_standing(target, now).state.value]))
        return samples
