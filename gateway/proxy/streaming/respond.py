"""One streamed request: each stream that the failover loop finds is given to the delivery policy."""

import asyncio

from aiohttp import web

from gateway.admission.capacity import BusyException
from gateway.events import StreamRescued
from gateway.failover.loop import Attempt
from gateway.proxy.respond import Relay
from gateway.proxy.streaming.downstream import EVENT_STREAM, KEEP_ALIVE, Downstream
from gateway.proxy.streaming.live import Live
from gateway.proxy.streaming.modes import policy_for
from gateway.proxy.upstream import Prepared, StreamCaller
from gateway.routes import Target
from providers.errors import GatewayError, StoppedException
from providers.formats.endpoint import Plan
from providers.http.stream import ProviderStream


class StreamRelay(Relay[tuple[ProviderStream, Plan]]):
    caller_type = StreamCaller

    async def _answer(self) -> web.StreamResponse:
        self._headers |= EVENT_STREAM
        downstream = self._downstream = Downstream(
            self._context.http, self._headers, KEEP_ALIVE, self._context.client_timeout
        )
        policy = policy_for(self._context, downstream.write)
        self._caller.request_for = policy.request_for
        try:
            ending = await self._find_whole(policy)
        except (StoppedException, BusyException):
            raise
        except GatewayError as error:
            raise policy.explain(error) from None
        if writer := policy.spliced_writer:
            self._services.reasoning_memory.note_spliced(writer)
        return await downstream.end(ending)

    async def _find_whole(self, policy: Live) -> bytes:
        failover, clock = self._failover, self._services.clock
        first_break: tuple[Target, GatewayError] | None = None
        while True:
            attempt, (stream, plan) = await failover.answer(self._race)
            began = clock.now()
            self._first_output = self._first_output or began - self._started
            self._served(attempt.deployment, plan.draft.dropped)
            try:
                ending = await self._deliver(policy, attempt, stream, plan)
            except (StoppedException, BusyException):
                raise
            except GatewayError as error:
                if (early_end := policy.recover(error)) is not None:
                    return early_end
                first_break = first_break or (attempt.deployment.target, error)
                failover.extend_deadline(clock.now() - began)
                failover.move_on(attempt, error)
                failover.moves_on_any_error = policy.changes_request
                continue
            if first_break:
                target, cause = first_break
                self._services.emit(StreamRescued(failover.run, target, attempt.deployment.target, cause, policy.mode))
            return ending

    async def _deliver(self, policy: Live, attempt: Attempt[Prepared], stream: ProviderStream, plan: Plan) -> bytes:
        failure: GatewayError | None = StoppedException("the call was closed")
        try:
            # In a task of its own, a chunk does not have to wake every coroutine above this one.
            ending = await asyncio.create_task(policy.deliver(stream, plan))
            failure = None
            return ending
        except GatewayError as error:
            failure = error
            raise
        finally:
            stream.close()
            usage = stream.reader.usage
            self._usage = self._usage + usage if self._usage else usage
            self._services.reasoning_memory.note_issuer(
                stream.reader.signed_reasoning, attempt.deployment.target.provider
            )
            if plan.writer:
                self._services.reasoning_memory.keep(plan.writer)
            self._failover.end(attempt, failure, usage)
