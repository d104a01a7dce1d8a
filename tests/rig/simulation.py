"""The real failover loop and health code, on a fake clock, in front of providers that are only functions.

    world = World([healthy, healthy])
    world.run(rate=3, seconds=3600)

A provider is given the world, the request and the time, and returns a `Reply`.
"""

import asyncio
import math
import random
import selectors
from collections import Counter
from dataclasses import dataclass, field

from gateway import events
from gateway.clock import Clock
from gateway.failover.attempt import Limit, TinyCallResult
from gateway.failover.call import Work
from gateway.failover.journal import Journal
from gateway.failover.loop import Failover
from gateway.failover.shared import FailoverState
from gateway.routes import Policy, Rank, Route, Target
from gateway.state.ttl_table import SharedTables
from providers import errors
from providers.destination import Destination
from providers.provider import Provider
from providers.vendors.openai import OpenAI

TOLERANCE = 5  # seconds of delay that a client does not notice


class _Timeless(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "nothing is left that could ever happen"
        self.now += timeout
        return []


class FakeClockLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self.timeless = _Timeless()
        super().__init__(self.timeless)

    def time(self):
        return self.timeless.now


@dataclass
class Reply:
    first: float  # seconds to the first output, or to the error
    rest: float = 0
    error: errors.GatewayError | None = None
    breaks: bool = False


@dataclass
class Request:
    at: float
    first: float  # what a healthy provider would take
    rest: float
    called: list[int] = field(default_factory=list)
    served_by: int | None = None
    error: errors.GatewayError | None = None
    seconds: float = math.inf

    @property
    def harmed(self):
        return self.served_by is None or self.seconds > self.first + self.rest + TOLERANCE


def healthy(world, request):
    return Reply(request.first, request.rest)


def hangs(world, request):
    return Reply(1e6)


def down(world, request):
    return Reply(0.05, error=errors.ProviderOverloadedException("down", provider_status=503))


def slower(first=1, rest=1):
    return lambda world, request: Reply(request.first * first, request.rest * rest)


def breaks(world, request):
    return Reply(request.first, request.rest / 2, breaks=True)


def sometimes(share, trouble):
    return lambda world, request: (trouble if world.random.random() < share else healthy)(world, request)


def during(start, stop, trouble, otherwise=healthy):
    return lambda world, request: (trouble if start <= world.now() < stop else otherwise)(world, request)


def short(rng, now):
    return rng.lognormvariate(math.log(0.6), 0.4), 0.5


def heavy_tailed(rng, now):
    return rng.lognormvariate(math.log(0.6), 0.4), min(rng.lognormvariate(math.log(1.5), 1.0), 120)


def two_humped(rng, now):
    first, rest = short(rng, now)
    return (first + rng.uniform(15, 30) if rng.random() < 0.15 else first), rest


class _Caller:
    is_rewritten = False
    rescue_mode = "auto"

    def __init__(self, world, request):
        self.world, self.request = world, request
        self.work = world.work
        self.client_timeout = world.client_timeout if world.states_timeout else None

    def limits(self, target):
        return [Limit(target.timeout, "timeout")] if target.timeout else []

    def quota_obstacle(self, deployment, now):
        return None

    def reserve(self, deployment, now):
        return True

    def settle(self, attempt, error, bill, now):
        pass

    async def prepare(self, deployment):
        return self.world.route.targets.index(deployment.target)

    async def send(self, attempt):
        world = self.world
        self.request.called.append(attempt.plan)
        reply = world.providers[attempt.plan](world, self.request)
        await asyncio.sleep(reply.first + (0 if self.work.stream or reply.error else reply.rest))
        if reply.error:
            raise reply.error
        world.state.health.answered(attempt.call, world.now())
        if attempt.is_shadow and self.work.stream:
            await self._flow(attempt, reply)
            return None
        return reply

    async def deliver(self, attempt, reply):
        if reply and self.work.stream:
            await self._flow(attempt, reply)
        return attempt.plan

    async def _flow(self, attempt, reply):
        await asyncio.sleep(reply.rest)
        if reply.breaks:
            raise errors.ProviderConnectionException("the stream broke", provider_status=200)
        self.world.state.health.flowed(attempt.call, self.world.now())

    def recover(self, error):
        raise errors.StreamErrorException(error.reason)

    def discard(self, attempt, output):
        pass

    def bill(self, attempt, error):
        return None

    async def test_call(self, deployment):
        reply = self.world.providers[await self.prepare(deployment)](self.world, Request(self.world.now(), 0.2, 0))
        await asyncio.sleep(reply.first)
        return TinyCallResult(reply.error)


class World:
    states_timeout = True  # whether clients say how long they will wait

    def __init__(self, providers, *, seed=0, stream=False, may_race=True, client_timeout=600, **settings):
        """`settings` are a route's, `keys`, `timeout`, and `max_concurrency` with a value for each provider."""
        self.providers, self.client_timeout = providers, client_timeout
        self.random = random.Random(seed)
        self.work = Work(operation="chat", stream=stream, may_race=may_race)
        self.requests, self.events = [], []
        self.loop = FakeClockLoop()
        self.now = self.loop.time
        self.state = FailoverState(SharedTables(), Clock(self.now, self.now), self._hear, self.random)
        keys = tuple(f"key-{number}" for number in range(settings.pop("keys", 1)))
        timeout, limits = settings.pop("timeout", None), settings.pop("max_concurrency", [None] * len(providers))
        targets = [
            Target(
                route="chat",
                destination=Destination(Provider(f"p{place}", OpenAI("http://127.0.0.1:9"), keys=keys), "model"),
                rank=Rank(0, place),
                timeout=timeout,
                max_concurrency=limit,
            )
            for place, limit in enumerate(limits)
        ]
        hedge_after = settings.pop("hedge_after", "auto")
        defaults = {"deadline": 600, "max_attempts": 8, "retries": 0, "max_retry_after": 10}
        defaults["failover_on"] = frozenset(kind.category for kind in errors.FAILOVERABLE)
        policy = Policy(**defaults | settings)
        self.route = Route("chat", targets, policy, hedge_after=hedge_after)

    def run(self, rate, seconds, work=short):
        """Send Poisson traffic, and wait for its last request."""

        async def traffic():
            async with asyncio.TaskGroup() as group:
                until = self.now() + seconds
                while self.now() + (gap := self.random.expovariate(rate)) < until:
                    await asyncio.sleep(gap)
                    group.create_task(self._ask(Request(self.now(), *work(self.random, self.now()))))

        self.loop.run_until_complete(traffic())
        return self

    def ask(self, first=1, rest=0):
        request = Request(self.now(), first, rest)
        self.loop.run_until_complete(self._ask(request))
        return request

    def wait(self, seconds):
        self.loop.run_until_complete(asyncio.sleep(seconds))

    def close(self):
        left = asyncio.all_tasks(self.loop)
        for task in left:
            task.cancel()
        self.wait(1)
        self.loop.close()

    def state_of(self, place):
        return self.state.health.best_condition(self.route.targets[place], self.now()).state

    def calls_running(self):
        self.wait(0.01)
        return len(asyncio.all_tasks(self.loop))

    def heard(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def between(self, start, stop):
        return Figures([request for request in self.requests if start <= request.at < stop])

    def _hear(self, event):
        if not isinstance(event, events.AttemptEnded | events.TargetSkipped):
            self.events.append(event)

    async def _ask(self, request):
        self.requests.append(request)
        journal = Journal(events.Run("run", "agent", "chat"), self._hear)
        deployments = [deployment for target in self.route.targets for deployment in target.deployments]
        search = Failover(_Caller(self, request), deployments, route=self.route, state=self.state, journal=journal)
        try:
            async with asyncio.timeout(self.client_timeout):
                request.served_by = await search.answer()
        except errors.GatewayError as error:
            request.error = error
        except TimeoutError:
            pass
        request.seconds = self.now() - request.at


class Figures:
    def __init__(self, requests):
        count = len(requests) or 1
        self.requests = len(requests)
        self.harmed = sum(request.harmed for request in requests) / count
        self.failed = sum(request.served_by is None for request in requests) / count
        self.calls = sum(len(request.called) for request in requests) / count
        self.most_calls = max((len(request.called) for request in requests), default=0)
        self.sent_home = sum(0 in request.called for request in requests) / count if requests else 1
        self.served = Counter(request.served_by for request in requests)
