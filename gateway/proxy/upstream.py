"""Joins a endpoint to the failover loop: how one request is prepared for a target, timed and sent."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Generic, TypeVar

from msgspec import Struct

from gateway.failover.loop import Attempt, Limit
from gateway.proxy.context import RequestContext
from gateway.proxy.reasoning_memory import rejects_signed_reasoning
from gateway.proxy.services import Services
from gateway.routes import Deployment, Target
from providers.destination import Destination
from providers.errors import GatewayError, InvalidResponseException, UntranslatableException
from providers.formats.endpoint import ClientRequest, Plan, Upstream
from providers.http.stream import ProviderStream
from providers.http.transport import Exchange
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.neutral.types import Inspected, Usage
from providers.wire import MALFORMED_ERRORS

BATCH_CALLS_AT_ONCE = 8

T = TypeVar("T")


class Prepared(Struct):
    plan: Plan | Inspected
    signed_reasoning: ReasoningFilter


class EndpointCaller(ABC, Generic[T]):
    def __init__(self, services: Services, context: RequestContext) -> None:
        self.request_for: Callable[[Destination], ClientRequest] = lambda _: context.request
        self.tests_health = context.endpoint.tests_health
        self._services, self._context = services, context

    def prepare(self, deployment: Deployment) -> Prepared:
        first = self._context.route.targets[0]
        if self._context.endpoint.keeps_vector_space and not deployment.target.shares_vectors_with(first):
            raise UntranslatableException(f"its vectors cannot be compared with those of {first}; see vector_space")
        return self._prepare(deployment, ReasoningFilter(deployment.target.provider, self._services.reasoning_memory))

    def limit(self, target: Target) -> Limit:
        return self.silence_limit(target)

    def silence_limit(self, target: Target) -> Limit:
        if (own := self._context.own_timeout) is None:
            return Limit(target.timeout, "timeout")
        return Limit(own, "x-gateway-timeout", blames_provider=own >= target.timeout)

    async def send(self, attempt: Attempt[Prepared]) -> T:
        """A provider that rejects signed reasoning is asked again without it, as part of the same attempt."""
        deployment, onward, prepared = attempt.deployment, self._context.onward_headers, attempt.plan
        if trace := self._context.run.trace:
            onward = onward | trace.begin_attempt(deployment.target)
        while True:
            try:
                return await self._send(prepared.plan, deployment, onward)
            except GatewayError as error:
                if not (rejects_signed_reasoning(error) and (stricter := prepared.signed_reasoning.stricter())):
                    raise self._context.endpoint.reread(error) from error.__cause__
                prepared = self._prepare(deployment, stricter)

    def discard(self, result: T) -> None:
        """Close a result that will not be used."""

    @abstractmethod
    async def _send(self, plan: Plan | Inspected, deployment: Deployment, onward: dict[str, str]) -> T: ...

    def _prepare(self, deployment: Deployment, signed_reasoning: ReasoningFilter) -> Prepared:
        upstream = Upstream(deployment.target.destination, deployment.account, signed_reasoning)
        try:
            return Prepared(
                self._context.endpoint.plan(self.request_for(upstream.destination), upstream), signed_reasoning
            )
        except MALFORMED_ERRORS as error:  # a value is parsed only when it is first needed
            raise UntranslatableException(f"the request is malformed: {error}") from error

    def _judge_empty(self, target: Target, usage: Usage) -> None:
        """An empty answer stands only if the model chose it, and the request invites that or nobody is left to ask."""
        context = self._context
        request = self.request_for(target.destination)
        spent_tokens, is_uncounted = usage.output > 0, not usage.input
        is_invited = context.endpoint.invites_silence(request) and (spent_tokens or is_uncounted)
        if not (is_invited or (spent_tokens and target is context.route.targets[-1])):
            raise InvalidResponseException("the answer is empty", provider_status=200, scope="request")

    def _open(self, plan: Plan, deployment: Deployment, onward: dict[str, str]) -> Awaitable[Exchange]:
        plan.call.headers |= onward
        return self._services.transport.open(plan.call, deployment.key, deployment.target.connect_timeout)


class PlainCaller(EndpointCaller[tuple[Inspected, list[str]]]):
    """Its result is the reply, and the request fields that were dropped for it."""

    async def _send(
        self, plan: Plan | Inspected, deployment: Deployment, onward: dict[str, str]
    ) -> tuple[Inspected, list[str]]:
        if isinstance(plan, Inspected):
            return plan, []
        if plan.batch:
            return plan.batch.join(
                await self._fetch_all([plan, *plan.batch.rest], deployment, onward)
            ), plan.draft.dropped
        reply = await self._fetch(plan, deployment, onward)
        if reply.is_empty:
            self._judge_empty(deployment.target, reply.usage)
        self._services.reasoning_memory.note_issuer(reply.signed_reasoning, deployment.target.provider)
        if plan.writer:
            self._services.reasoning_memory.keep(plan.writer)
        return reply, plan.draft.dropped

    async def _fetch(self, plan: Plan, deployment: Deployment, onward: dict[str, str]) -> Inspected:
        return await (await self._open(plan, deployment, onward)).answer(plan.inspect, self._context.lease.hold)

    async def _fetch_all(self, plans: list[Plan], deployment: Deployment, onward: dict[str, str]) -> list[Inspected]:
        slots = asyncio.Semaphore(1 if deployment.target.max_concurrency else BATCH_CALLS_AT_ONCE)

        async def fetch(plan: Plan) -> Inspected:
            async with slots:
                return await self._fetch(plan, deployment, onward)

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(fetch(plan)) for plan in plans]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [task.result() for task in tasks]


class StreamCaller(EndpointCaller[tuple[ProviderStream, Plan]]):
    def discard(self, result: tuple[ProviderStream, Plan]) -> None:
        result[0].close()

    def limit(self, target: Target) -> Limit:
        usual, first = self.silence_limit(target), target.first_output_timeout
        return Limit(first, "first_output_timeout") if first and first < usual.seconds else usual

    async def _send(
        self, plan: Plan | Inspected, deployment: Deployment, onward: dict[str, str]
    ) -> tuple[ProviderStream, Plan]:
        assert isinstance(plan, Plan)
        reader, limit = plan.reader(plan.draft), self.silence_limit(deployment.target)
        stream = ProviderStream(
            await self._open(plan, deployment, onward), reader, partial(self._judge_empty, deployment.target)
        )
        try:
            await stream.first_output(limit.seconds, limit.exceeded("no further output"))
        except BaseException:
            stream.close()
            raise
        return stream, plan
