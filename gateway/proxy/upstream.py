"""Joins a front door to the failover loop: how one request is prepared for a target, timed and sent."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Generic, TypeVar

from msgspec import Struct

from gateway.failover.loop import Attempt, Limit
from gateway.proxy.context import Job
from gateway.proxy.reasoning_memory import rejects_seal
from gateway.proxy.services import Services
from gateway.routes import Seat, Target
from providers.errors import GatewayError, InvalidResponseException, UntranslatableException
from providers.formats.endpoint import ClientRequest, Leg, Plan
from providers.http.stream import ProviderStream
from providers.http.transport import Exchange
from providers.neutral.signed_reasoning import SealFilter
from providers.neutral.types import Inspected, Usage
from providers.provider import Destination
from providers.wire import SHAPE_ERRORS

BATCH_CALLS_AT_ONCE = 8

T = TypeVar("T")


class Prepared(Struct):
    plan: Plan | Inspected
    seals: SealFilter


class DoorCaller(ABC, Generic[T]):
    def __init__(self, services: Services, job: Job) -> None:
        self.request_for: Callable[[Destination], ClientRequest] = lambda _: job.request
        self.tests_health = job.door.tests_health
        self._services, self._job = services, job

    def prepare(self, seat: Seat) -> Prepared:
        first = self._job.route.targets[0]
        if self._job.door.keeps_vector_space and not seat.target.shares_vectors_with(first):
            raise UntranslatableException(f"its vectors cannot be compared with those of {first}; see vector_space")
        return self._prepare(seat, SealFilter(seat.target.provider, self._services.ledger))

    def limit(self, target: Target) -> Limit:
        return self.silence_limit(target)

    def silence_limit(self, target: Target) -> Limit:
        if (own := self._job.own_timeout) is None:
            return Limit(target.timeout, "timeout")
        return Limit(own, "x-gateway-timeout", blames_provider=own >= target.timeout)

    async def send(self, attempt: Attempt[Prepared]) -> T:
        """A provider that rejects signed reasoning is asked again without it, as part of the same attempt."""
        seat, onward, prepared = attempt.seat, self._job.onward_headers, attempt.plan
        if trace := self._job.run.trace:
            onward = onward | trace.begin_attempt(seat.target)
        while True:
            try:
                return await self._send(prepared.plan, seat, onward)
            except GatewayError as error:
                if not (rejects_seal(error) and (stricter := prepared.seals.stricter())):
                    raise self._job.door.reread(error) from error.__cause__
                prepared = self._prepare(seat, stricter)

    def discard(self, result: T) -> None:
        """Close a result that will not be used."""

    @abstractmethod
    async def _send(self, plan: Plan | Inspected, seat: Seat, onward: dict[str, str]) -> T: ...

    def _prepare(self, seat: Seat, seals: SealFilter) -> Prepared:
        leg = Leg(seat.target.destination, seat.account, seals)
        try:
            return Prepared(self._job.door.plan(self.request_for(leg.destination), leg), seals)
        except SHAPE_ERRORS as error:  # a value is parsed only when it is first needed
            fault = f"a '{error.args[0]}' field is missing" if type(error) is KeyError else "a value is out of place"
            raise UntranslatableException(f"the request is malformed: {fault}") from error

    def _judge_empty(self, target: Target, usage: Usage) -> None:
        """An empty answer stands only if the model chose it, and the request invites that or nobody is left to ask."""
        job = self._job
        request = self.request_for(target.destination)
        spent_tokens, is_uncounted = usage.output > 0, not usage.input
        is_invited = job.door.invites_silence(request) and (spent_tokens or is_uncounted)
        if not (is_invited or (spent_tokens and target is job.route.targets[-1])):
            raise InvalidResponseException("the answer is empty", provider_status=200, scope="request")

    def _open(self, plan: Plan, seat: Seat, onward: dict[str, str]) -> Awaitable[Exchange]:
        plan.call.headers |= onward
        return self._services.transport.open(plan.call, seat.key, seat.target.connect_timeout)


class PlainCaller(DoorCaller[tuple[Inspected, list[str]]]):
    """Its result is the reply, and the request fields that were dropped for it."""

    async def _send(self, plan: Plan | Inspected, seat: Seat, onward: dict[str, str]) -> tuple[Inspected, list[str]]:
        if isinstance(plan, Inspected):
            return plan, []
        if plan.batch:
            return plan.batch.join(await self._fetch_all([plan, *plan.batch.rest], seat, onward)), plan.draft.dropped
        reply = await self._fetch(plan, seat, onward)
        if reply.is_empty:
            self._judge_empty(seat.target, reply.usage)
        self._services.ledger.note_issuer(reply.seals, seat.target.provider)
        if plan.writer:
            self._services.ledger.keep(plan.writer)
        return reply, plan.draft.dropped

    async def _fetch(self, plan: Plan, seat: Seat, onward: dict[str, str]) -> Inspected:
        return await (await self._open(plan, seat, onward)).answer(plan.inspect, self._job.lease.hold)

    async def _fetch_all(self, plans: list[Plan], seat: Seat, onward: dict[str, str]) -> list[Inspected]:
        slots = asyncio.Semaphore(1 if seat.target.max_concurrency else BATCH_CALLS_AT_ONCE)

        async def fetch(plan: Plan) -> Inspected:
            async with slots:
                return await self._fetch(plan, seat, onward)

        try:
            async with asyncio.TaskGroup() as group:
                tasks = [group.create_task(fetch(plan)) for plan in plans]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [task.result() for task in tasks]


class StreamCaller(DoorCaller[tuple[ProviderStream, Plan]]):
    def discard(self, result: tuple[ProviderStream, Plan]) -> None:
        result[0].close()

    def limit(self, target: Target) -> Limit:
        usual, first = self.silence_limit(target), target.first_output_timeout
        return Limit(first, "first_output_timeout") if first and first < usual.seconds else usual

    async def _send(self, plan: Plan | Inspected, seat: Seat, onward: dict[str, str]) -> tuple[ProviderStream, Plan]:
        assert isinstance(plan, Plan)
        reader, limit = plan.reader(plan.draft), self.silence_limit(seat.target)
        stream = ProviderStream(await self._open(plan, seat, onward), reader, partial(self._judge_empty, seat.target))
        try:
            await stream.first_output(limit.seconds, limit.exceeded("no further output"))
        except BaseException:
            stream.close()
            raise
        return stream, plan
