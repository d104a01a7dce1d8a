"""Joins an endpoint to the failover loop: how one request is prepared for a target, timed and sent."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable
from typing import Generic, TypeVar

from msgspec import Struct

from gateway.failover.attempt import Attempt, Limit, TinyCallResult
from gateway.failover.call import Work
from gateway.failover.latency import LATE_WITHOUT_HISTORY
from gateway.proxy.context import RequestContext
from gateway.proxy.reasoning_memory import rejects_signed_reasoning
from gateway.proxy.services import Services
from gateway.proxy.tiny_call import TINY_REQUESTS, tiny_call
from gateway.routes import Deployment, Target
from providers.destination import Destination
from providers.errors import GatewayError, InvalidResponseException, UntranslatableException
from providers.formats.endpoint import ClientRequest, Plan, Upstream
from providers.http.transport import Exchange
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.neutral.types import Inspected, Usage
from providers.wire import MALFORMED_ERRORS

T = TypeVar("T")


class Prepared(Struct):
    plan: Plan | Inspected  # an answer, where it needs no call
    reasoning_filter: ReasoningFilter


class UpstreamCaller(ABC, Generic[T]):
    """The part of the loop's `Caller` that plain and streamed requests have in common."""

    def __init__(self, services: Services, context: RequestContext) -> None:
        endpoint = context.endpoint
        self.work = Work(
            operation=endpoint.operation,
            stream=context.request.stream,
            may_race=endpoint.may_race(context.request),
            tests_health=endpoint.tests_health,
        )
        self.client_timeout = context.client_timeout
        self._services = services
        self._context = context

    def prepare(self, deployment: Deployment) -> Prepared:
        first = self._context.route.targets[0]
        if self._context.endpoint.keeps_vector_space and not deployment.target.shares_vectors_with(first):
            raise UntranslatableException(f"its vectors cannot be compared with those of {first}; see vector_space")
        return self._prepare(deployment, ReasoningFilter(deployment.target.provider, self._services.reasoning_memory))

    def limits(self, target: Target) -> list[Limit]:
        written = self._written_timeout(target)
        return [written] if written else []

    async def send(self, attempt: Attempt[Prepared, T]) -> T:
        """A provider that rejects signed reasoning is asked again without it, as part of the same attempt."""
        headers = self._context.onward_headers
        if trace := self._context.run.trace:
            headers = headers | trace.begin_attempt(attempt.target)
        while True:
            try:
                return await self._send(attempt, headers)
            except GatewayError as error:
                stricter = attempt.plan.reasoning_filter.stricter() if rejects_signed_reasoning(error) else None
                if stricter is None:
                    raise self._context.endpoint.reread(error) from error.__cause__
                attempt.plan = self._prepare(attempt.deployment, stricter)

    async def test_call(self, deployment: Deployment) -> TinyCallResult | None:
        endpoint = self._context.endpoint
        services = self._services
        if endpoint.operation not in TINY_REQUESTS or not deployment.target.model:
            return None
        try:
            headers = self._context.onward_headers
            usage = await tiny_call(endpoint, deployment, services.transport, services.reasoning_memory, headers)
        except GatewayError as error:
            error.forget_frames()
            return TinyCallResult(error)
        return TinyCallResult(None, usage)

    @abstractmethod
    async def _send(self, attempt: Attempt[Prepared, T], headers: dict[str, str]) -> T: ...

    def _request_for(self, destination: Destination) -> ClientRequest:
        return self._context.request

    def _prepare(self, deployment: Deployment, reasoning_filter: ReasoningFilter) -> Prepared:
        destination = deployment.target.destination
        upstream = Upstream(destination, deployment.account, reasoning_filter)
        try:
            plan = self._context.endpoint.plan(self._request_for(destination), upstream)
        except MALFORMED_ERRORS as error:  # a value is parsed only when it is first needed
            raise UntranslatableException(f"the request is malformed: {error}") from error
        return Prepared(plan, reasoning_filter)

    def _written_timeout(self, target: Target) -> Limit | None:
        own = self._context.own_timeout
        if own is not None:
            is_hasty = own < (target.timeout or LATE_WITHOUT_HISTORY)
            return Limit(own, "x-gateway-timeout", blames_provider=not is_hasty)
        return Limit(target.timeout, "timeout") if target.timeout else None

    def _judge_empty(self, target: Target, usage: Usage) -> None:
        """An empty answer stands only if the model chose it, and the request invites that or nobody is left to ask."""
        spent_tokens = usage.output > 0
        is_uncounted = not usage.input
        invites_silence = self._context.endpoint.invites_silence(self._request_for(target.destination))
        if invites_silence and (spent_tokens or is_uncounted):
            return
        if spent_tokens and target is self._context.route.targets[-1]:
            return
        raise InvalidResponseException("the answer is empty", provider_status=200, scope="request")

    def _open(self, plan: Plan, deployment: Deployment, headers: dict[str, str]) -> Awaitable[Exchange]:
        plan.call.headers |= headers
        return self._services.transport.open(plan.call, deployment.key, deployment.target.connect_timeout)
