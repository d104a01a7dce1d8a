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
from gateway.routes import Deployment, Route, Target
from gateway.routing import canaries
from gateway.routing.balancer import deployment_order, keeps_conversations, pinned_deployments
from gateway.routing.conversations import conversation_id, session_id
from providers.errors import BadRequestException
from providers.formats.endpoint import ClientRequest, Endpoint, Pin
from providers.formats.responses.endpoint import ResponsesEndpoint
from providers.formats.responses.stored import StoredResponseEndpoint
from providers.formats.side_effects import Effect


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
        model, keeps_vector_space = self.request.model, self._endpoint.keeps_vector_space
        route = permitted.named_route(model, config, client, keeps_vector_space=keeps_vector_space) if model else None
        if recall and route:
            await recall.locate(route)
            self.request, self.pin, self.size = recall.request, recall.pin, recall.size
        else:
            find_pin = partial(self._endpoint.pin, self.request, self._services.reasoning_memory.issuer_of)
            self.pin = await self._turns.run(self.size, find_pin)
            route = route or permitted.storing_route(self.pin, config, client)
        if client.routes is not None or route.required_labels or client.name in config.required_labels:
            refuse_other_models = partial(permitted.refuse_other_models, self.request, route, config, client)
            await self._turns.run(self.size, refuse_other_models)
        return canaries.with_only(await self._canary(route), route) if route.has_canaries else route

    async def _canary(self, route: Route) -> Target | None:
        homes = pinned_deployments(route, self.pin) if self.pin else self.recall.homes if self.recall else []
        if await self._turns.run(self.size, partial(self._endpoint.effect, self.request)) is Effect.ACTS:
            drawn = None  # if the canary failed, the request could not be sent again
        elif homes:  # such a request holds only its last turn, so its opening tells nothing
            session = session_id(self._client.name, self.request)
            drawn = canaries.drawn_canary(route, session) if session else None
        else:
            drawn = canaries.drawn_canary(route, await self._conversation())
        return canaries.canary_at_home([home.target for home in homes], drawn) if homes else drawn

    async def _conversation(self) -> bytes | None:
        identify = partial(conversation_id, self._client.name, self._endpoint, self.request)
        return await self._turns.run(self.size, identify)

    async def own_answer(self, error: BadRequestException) -> bytes | None:
        """The gateway's copy of a stored response, if `find_route` failed because no provider has it."""
        return await self.kept.answer() if self.kept and is_at_no_provider(error) else None

    async def order(self, route: Route, session: str | None) -> list[Deployment]:
        if self.pin:
            deployments = pinned_deployments(route, self.pin)
        else:
            conversation = await self._conversation() if keeps_conversations(route) else None
            deployments = deployment_order(route, conversation)
        if session:
            deployments = self._services.sessions.prefer(session, deployments, self._services.clock.now())
        if self.recall and (homes := self.recall.homes):
            deployments = sorted(deployments, key=lambda one: one not in homes)
        if route.has_canaries:
            deployments = sorted(deployments, key=lambda one: not one.target.is_canary)
        return deployments
