"""One routed request, from the failover loop's answer to the client and into the final accounting."""

import asyncio
from abc import ABC, abstractmethod
from typing import Generic, TypeVar
from urllib.parse import quote

from aiohttp import web

from gateway.callers import DoorCaller, PlainCaller, Prepared, StreamCaller
from gateway.doors.base import Plan
from gateway.events import AgentFailed, RequestFinished
from gateway.failover import Attempt, Failover
from gateway.job import Job
from gateway.replies import error_details, error_response
from gateway.services import Services
from gateway.streams.downstream import EVENT_STREAM, KEEP_ALIVE, SLICE_BYTES, Downstream
from gateway.streams.live import Live
from gateway.targets import Seat, Target
from providers.errors import FailoverableException, GatewayError, StoppedException
from providers.neutral import Inspected, Usage
from providers.stream import ProviderStream

T = TypeVar("T")


class Relay(ABC, Generic[T]):
    caller_type: type[DoorCaller[T]]

    def __init__(self, services: Services, job: Job, seats: list[Seat]) -> None:
        self._services, self._job, self._headers = services, job, job.reply_headers
        self._caller = self.caller_type(services, job)
        self._failover = Failover(
            job.run,
            self._caller,
            seats,
            job.route.policy,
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
        """Success, failure and a departed client all leave through here."""
        failure: GatewayError | None = None
        try:
            return await self._answer()
        except asyncio.CancelledError:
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

    def _served(self, seat: Seat, dropped: list[str]) -> None:
        target = self._served_by = seat.target
        if self._job.session and self._job.door.tests_health:
            self._services.sessions.served(self._job.session, self._job.route, seat, self._services.clock.now())
        self._headers["x-gateway-provider"] = _header_text(target.provider)
        self._headers["x-gateway-model"] = _header_text(target.model)
        self._headers["x-gateway-attempts"] = str(self._failover.calls)
        self._headers.pop("x-gateway-dropped", None)
        if dropped:
            self._headers["x-gateway-dropped"] = _header_text(",".join(dropped)[:500])

    async def _fail(self, error: GatewayError) -> web.StreamResponse:
        run, outcomes = self._failover.run, self._failover.outcomes
        if (pin := self._job.pin) and isinstance(error, FailoverableException) and outcomes:
            home = outcomes[0].target.provider
            error.reason = f"{pin.what} is stored only at provider '{home}', which cannot answer now"
        envelope = self._job.door.envelope(error, error_details(error, run.run_id, run.agent_id, outcomes))
        if self._downstream and (response := self._downstream.response):
            try:
                return await self._downstream.end(self._job.door.error_frame(envelope, self._downstream.last_sent))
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
        if error and not isinstance(error, StoppedException):
            emit(AgentFailed(failover.run, error, failover.outcomes))
        emit(
            RequestFinished(
                failover.run,
                self._job.door.operation,
                error.http_status if error else 200,
                error,
                self._served_by,
                failover.detoured and not error,
                failover.calls,
                self._job.request.stream,
                self._services.clock.now() - self._started,
                self._first_output,
                self._usage,
            )
        )


class PlainRelay(Relay[tuple[Inspected, list[str]]]):
    caller_type = PlainCaller

    async def _answer(self) -> web.StreamResponse:
        attempt, (reply, dropped) = await self._failover.answer()
        self._usage = reply.usage
        self._failover.end(attempt, None, reply.usage)
        self._served(attempt.seat, dropped)
        self._headers["Content-Type"] = reply.content_type
        if reply.estimated:
            self._headers["x-gateway-estimated"] = "true"
        if len(reply.body) <= SLICE_BYTES:
            return web.Response(body=reply.body, headers=self._headers)
        self._headers["Content-Length"] = str(len(reply.body))
        self._downstream = Downstream(self._job.http, self._headers, b"", self._job.client_timeout)
        return await self._downstream.end(reply.body)


class StreamRelay(Relay[tuple[ProviderStream, Plan]]):
    caller_type = StreamCaller

    async def _answer(self) -> web.StreamResponse:
        self._headers |= EVENT_STREAM
        downstream = self._downstream = Downstream(self._job.http, self._headers, KEEP_ALIVE, self._job.client_timeout)
        policy = Live(downstream.write)
        while True:
            attempt, (stream, plan) = await self._failover.answer()
            self._first_output = self._first_output or self._services.clock.now() - self._started
            self._served(attempt.seat, plan.draft.dropped)
            try:
                ending = await self._deliver(policy, attempt, stream, plan)
            except StoppedException:
                raise
            except GatewayError as error:
                policy.recover(error)
                self._failover.move_on(attempt, error)
            else:
                return await downstream.end(ending)

    async def _deliver(self, policy: Live, attempt: Attempt[Prepared], stream: ProviderStream, plan: Plan) -> bytes:
        failure: GatewayError | None = StoppedException("the client went away")
        try:
            ending = await policy.deliver(stream, plan)
            failure = None
            return ending
        except GatewayError as error:
            failure = error
            raise
        finally:
            stream.close()
            usage = stream.reader.usage
            self._usage = self._usage + usage if self._usage else usage
            self._services.ledger.note_issuer(stream.reader.seals, attempt.seat.target.provider)
            if plan.writer:
                self._services.ledger.keep(plan.writer)
            self._failover.end(attempt, failure, usage)


def _header_text(text: str) -> str:
    return text if text.isascii() and text.isprintable() else quote(text, safe="/:,@")
