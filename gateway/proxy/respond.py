"""One routed request, from the failover loop's answer to the client and into the final accounting."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable
from typing import Generic, TypeVar
from urllib.parse import quote

from aiohttp import web

from gateway.events import AgentFailed, RequestFinished
from gateway.failover.hedging import Hedger, probes_a_hang
from gateway.failover.loop import Attempt, Failover
from gateway.proxy.context import RequestContext
from gateway.proxy.cutoff import ShuttingDownException
from gateway.proxy.error_replies import error_details, error_response
from gateway.proxy.services import Services
from gateway.proxy.streaming.downstream import EVENT_STREAM, SLICE_BYTES, Downstream
from gateway.proxy.upstream import EndpointCaller, PlainCaller, Prepared
from gateway.routes import Deployment, Target
from providers.errors import FailoverableException, GatewayError, StoppedException
from providers.neutral.types import Inspected, Usage

T = TypeVar("T")


class Relay(ABC, Generic[T]):
    caller_type: type[EndpointCaller[T]]

    def __init__(self, services: Services, context: RequestContext, deployments: list[Deployment]) -> None:
        self._services, self._context, self._headers = services, context, context.reply_headers
        self._caller = self.caller_type(services, context)
        self._failover = Failover(
            context.run,
            self._caller,
            deployments,
            context.route.policy,
            services.health,
            services.emit,
            services.clock,
        )
        self._started = services.clock.now()
        self._downstream: Downstream | None = None
        self._served_by: Target | None = None
        self._first_output: float | None = None
        self._usage: Usage | None = None

    @abstractmethod
    async def _answer(self) -> web.StreamResponse: ...

    async def respond(self) -> web.StreamResponse:
        """Success, failure, a departed client and our own shutdown all leave through here."""
        failure: GatewayError | None = None
        try:
            return await self._answer()
        except asyncio.CancelledError:
            if self._services.cutoff.take_back_cancellation():
                failure = ShuttingDownException()
                return await self._fail(failure)
            failure = StoppedException("the client went away")
            raise
        except GatewayError as error:
            failure = error
            return await self._fail(error)
        except Exception as bug:
            failure = GatewayError("The gateway failed; its log has the details", code="internal_error")
            asyncio.get_running_loop().call_exception_handler({"message": "request failed", "exception": bug})
            return await self._fail(failure)
        finally:
            if self._downstream:
                self._downstream.close()
            self._account(failure)

    def _race(self, attempt: Attempt[Prepared]) -> Awaitable[tuple[Attempt[Prepared], T] | None] | None:
        route, services = self._context.route, self._services
        if not (route.hedge_after or probes_a_hang(attempt)):
            return None
        if self._failover.calls == 1:
            services.hedges.count_request(route.name)
        return Hedger(self._failover, route, services.hedges, services.emit, self._caller.discard).race(attempt)

    def _served(self, deployment: Deployment, dropped: list[str]) -> None:
        target = self._served_by = deployment.target
        if self._context.session and self._context.endpoint.tests_health:
            self._services.sessions.served(
                self._context.session, self._context.route, deployment, self._services.clock.now()
            )
        self._headers["x-gateway-provider"] = _header_text(target.provider)
        self._headers["x-gateway-model"] = _header_text(target.model)
        self._headers["x-gateway-attempts"] = str(self._failover.calls)
        self._headers.pop("x-gateway-dropped", None)
        if dropped:
            self._headers["x-gateway-dropped"] = _header_text(",".join(dropped)[:500])

    async def _fail(self, error: GatewayError) -> web.StreamResponse:
        run, outcomes = self._failover.run, self._failover.outcomes
        if (pin := self._context.pin) and isinstance(error, FailoverableException) and outcomes:
            home = outcomes[0].target.provider
            error.reason = f"{pin.what} is stored only at provider '{home}', which cannot answer now"
        envelope = self._context.endpoint.envelope(error, error_details(error, run.run_id, run.agent_id, outcomes))
        if self._downstream and (response := self._downstream.response):
            if not self._downstream.between_frames:
                self._downstream.abort()
                return response
            try:
                return await self._downstream.end(self._context.endpoint.error_frame(envelope, self._downstream))
            except StoppedException:
                return response
        headers = {name: value for name, value in self._headers.items() if name not in EVENT_STREAM}
        headers["x-gateway-attempts"] = str(self._failover.calls)
        if called := [outcome.target for outcome in outcomes if not outcome.skipped]:
            headers["x-gateway-provider"] = _header_text(called[-1].provider)
            headers["x-gateway-model"] = _header_text(called[-1].model)
        return error_response(error, envelope, headers)

    def _account(self, error: GatewayError | None) -> None:
        failover, emit = self._failover, self._services.emit
        if error:
            error.forget_frames()
        if error and not isinstance(error, StoppedException):
            emit(AgentFailed(failover.run, error, failover.outcomes))
        emit(
            RequestFinished(
                failover.run,
                self._context.endpoint.operation,
                error.http_status if error else 200,
                error,
                self._served_by,
                failover.detoured and not error,
                failover.calls,
                self._context.request.stream,
                self._services.clock.now() - self._started,
                self._first_output,
                self._usage,
            )
        )


class PlainRelay(Relay[tuple[Inspected, list[str]]]):
    caller_type = PlainCaller

    async def _answer(self) -> web.StreamResponse:
        attempt, (reply, dropped) = await self._failover.answer(self._race)
        self._usage = reply.usage
        self._failover.end(attempt, None, reply.usage)
        self._served(attempt.deployment, dropped)
        self._headers["Content-Type"] = reply.content_type
        if reply.estimated:
            self._headers["x-gateway-estimated"] = "true"
        if len(reply.body) <= SLICE_BYTES:
            return web.Response(body=reply.body, headers=self._headers)
        self._headers["Content-Length"] = str(len(reply.body))
        self._downstream = Downstream(self._context.http, self._headers, b"", self._context.client_timeout)
        return await self._downstream.end(reply.body)


def _header_text(text: str) -> str:
    return text if text.isascii() and text.isprintable() else quote(text, safe="/:,@")
