"""Joins a front door to the failover loop: how one request is prepared for a target, timed and sent."""

from abc import ABC, abstractmethod
from typing import Generic, NamedTuple, TypeVar

from gateway.doors.base import Plan
from gateway.failover import Attempt, Limit
from gateway.issuers import rejects_seal
from gateway.job import Job
from gateway.services import Services
from gateway.targets import Target
from providers.errors import GatewayError, UntranslatableException
from providers.neutral import Inspected
from providers.seals import SealFilter
from providers.stream import ProviderStream
from providers.transport import Exchange

T = TypeVar("T")


class Whole(NamedTuple):
    content_type: str
    reply: Inspected


class DoorCaller(ABC, Generic[T]):
    def __init__(self, services: Services, job: Job) -> None:
        self.request = job.request
        self._services, self._job = services, job

    def prepare(self, target: Target) -> Plan:
        if self._job.door.keeps_vector_space and not target.shares_vectors_with(first := self._job.route.targets[0]):
            raise UntranslatableException(f"its vectors cannot be compared with those of {first}; see vector_space")
        return self._plan(target, SealFilter(target.provider, self._services.issuers.of))

    def limit(self, target: Target) -> Limit:
        return self.silence_limit(target)

    def silence_limit(self, target: Target) -> Limit:
        if (own := self._job.own_timeout) is None:
            return Limit(target.timeout, "timeout")
        return Limit(own, "x-gateway-timeout", blames_provider=own >= target.timeout)

    async def send(self, attempt: Attempt[Plan]) -> T:
        """A provider that rejects signed reasoning is asked again without it, as part of the same attempt."""
        seat, onward = attempt.seat, self._job.onward_headers
        if trace := self._job.run.trace:
            onward = onward | trace.begin_attempt(seat.target)
        while True:
            plan = attempt.plan
            plan.call.headers |= onward
            try:
                exchange = await self._services.transport.open(plan.call, seat.key, seat.target.connect_timeout)
                return await self._receive(exchange, attempt)
            except GatewayError as error:
                if not (plan.seals and rejects_seal(error) and (stricter := plan.seals.stricter())):
                    raise
                attempt.plan = self._plan(seat.target, stricter)

    @abstractmethod
    async def _receive(self, exchange: Exchange, attempt: Attempt[Plan]) -> T: ...

    def _plan(self, target: Target, seals: SealFilter) -> Plan:
        plan = self._job.door.plan(self.request, target.destination, seals)
        plan.seals = seals
        return plan


class PlainCaller(DoorCaller[Whole]):
    async def _receive(self, exchange: Exchange, attempt: Attempt[Plan]) -> Whole:
        reply = await exchange.answer(attempt.plan.inspect, self._job.lease.hold)
        self._services.issuers.note(reply.seals, attempt.seat.target.provider)
        return Whole("application/json", reply)


class StreamCaller(DoorCaller[ProviderStream]):
    def limit(self, target: Target) -> Limit:
        usual, first = self.silence_limit(target), target.first_output_timeout
        return Limit(first, "first_output_timeout") if first and first < usual.seconds else usual

    async def _receive(self, exchange: Exchange, attempt: Attempt[Plan]) -> ProviderStream:
        stream = ProviderStream(exchange, attempt.plan.reader(attempt.plan.draft))
        limit = self.silence_limit(attempt.seat.target)
        try:
            await stream.first_output(limit.seconds, limit.exceeded("no further output"))
        except BaseException:
            stream.close()
            raise
        return stream
