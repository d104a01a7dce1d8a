"""Where one request may go: its route, who has the past that it names, and the order of its deployments."""

from functools import partial

from aiohttp import web

from gateway.admission.auth import Client
from gateway.admission.capacity import Lease
from gateway.admission.turns import Turns
from gateway.config.load import Config
from gateway.history.reader import Reader
from gateway.history.records import Vault
from gateway.proxy import permitted
from gateway.proxy.kept_response import KeptResponse
from gateway.proxy.recall import Recall, is_at_no_provider
from gateway.proxy.services import Services
from gateway.routes import Deployment, Route
from gateway.routing.balancer import deployment_order, keeps_conversations, pinned_deployments
from gateway.routing.conversations import conversation_id
from providers.errors import BadRequestException
from providers.formats.endpoint import ClientRequest, Endpoint, Pin
from providers.formats.responses.endpoint import ResponsesEndpoint
from providers.formats.responses.stored import StoredResponseEndpoint


class Placement:
    def __init__(
        self,
        services: Services,
        config: Config,
        client: Client,
        endpoint: Endpoint,
        request: ClientRequest,
        *,
        size: int,
        turns: Turns,
    ) -> None:
        self.request = request  # with its past written out, once it is known that no one provider has that
        self.size = size
        self.pin: Pin | None = None
        self.recall: Recall | None = None
        self.kept: KeptResponse | None = None
        self._services = services
        self._config = config
        self._client = client
        self._endpoint = endpoint
        self._turns = turns

    def open_history(self, http: web.BaseRequest, lease: Lease) -> None:
        """Give a Responses request its way to what the gateway keeps of its client's conversations."""
        endpoint, archive = self._endpoint, self._services.archive
        if not (isinstance(endpoint, ResponsesEndpoint | StoredResponseEndpoint) and archive.is_on):
            return
        vault = Vault(self._client.name)
        most_bytes = int(self._config.server.max_body_mb * 2**20)
        reader = Reader(archive, vault, self._services.clock, self._turns.run, most_bytes)
        if isinstance(endpoint, StoredResponseEndpoint):
            self.kept = KeptResponse(endpoint, http.query, archive, vault, reader)
            return
        endpoint.has_archive = True
        self.recall = Recall(
            endpoint,
            self.request,
            archive=archive,
            vault=vault,
            reader=reader,
            memory=self._services.reasoning_memory,
            lease=lease,
            turns=self._turns,
            body_bytes=self.size,
        )

    async def find_route(self) -> Route:
        config, client, recall = self._config, self._client, self.recall
        route = permitted.named_route(self.request.model, config, client) if self.request.model else None
        if recall and route:
            await recall.locate(route)
            self.request, self.pin, self.size = recall.request, recall.pin, recall.size
        else:
            find_pin = partial(self._endpoint.pin, self.request, self._services.reasoning_memory.issuer_of)
            self.pin = await self._turns.run(self.size, find_pin)
            route = route or permitted.storing_route(self.pin, config, client)
        if client.routes is not None:
            keep_to_routes = partial(permitted.keep_to_routes, self.request, route, client.routes, config)
            await self._turns.run(self.size, keep_to_routes)
        return route

    async def own_answer(self, error: BadRequestException) -> bytes | None:
        """The gateway's copy of a stored response, if `find_route` failed because no provider has it."""
        return await self.kept.answer() if self.kept and is_at_no_provider(error) else None

    async def order(self, route: Route, session: str | None) -> list[Deployment]:
        if self.pin:
            deployments = pinned_deployments(route, self.pin)
        else:
            identify = partial(conversation_id, self._client.name, self._endpoint, self.request)
            conversation = await self._turns.run(self.size, identify) if keeps_conversations(route) else None
            deployments = deployment_order(route, conversation)
        if session:
            deployments = self._services.sessions.prefer(session, deployments, self._services.clock.now())
        if self.recall and (homes := self.recall.homes):
            deployments = [*homes, *(one for one in deployments if one not in homes)]
        return deployments
