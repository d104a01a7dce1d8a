"""The real failover loop and health code, on a fake clock, in front of providers that are only functions.

    world = World([healthy, healthy])
    world.run(rate=3, seconds=3600)

A provider is given the world and a request, which may be a test call, and returns a `Reply`.
"""

import asyncio
import contextlib
import math
import random
import selectors
from collections import Counter
from dataclasses import dataclass, field

from gateway import events
from gateway.admission import priority
from gateway.admission.capacity import Capacity
from gateway.admission.limits import Limits
from gateway.admission.low_share import Rooms
from gateway.admission.rates.limiter import Rates, RequestRates
from gateway.clock import Clock
from gateway.failover.call import Flow, RequestKind
from gateway.failover.journal import Journal
from gateway.failover.loop import Failover
from gateway.failover.shared import FailoverState
from gateway.failover.time_limits import Limit
from gateway.routes import Policy, Rank, Route, Target
from gateway.state.gossip import Gossip
from gateway.state.rate_buckets import TableRateBuckets
from gateway.state.ttl_table import SharedTables
from providers import errors
from providers.destination import Destination
from providers.formats.endpoint import ClientRequest
from providers.neutral.types import Usage
from providers.provider import Provider
from providers.vendors.openai import OpenAI

TOKENS_A_SECOND, OUTPUT_PRICE = 50, 5
SILENCE_LIMIT = 60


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
    freezes: bool = False  # halfway through
    queue: float = 0  # seconds before the work, and the bill, begin
    headers: dict[str, str] = field(default_factory=dict)  # of rate limits


@dataclass
class Request:
    at: float
    first: float  # what a healthy provider would take
    rest: float
    tokens: int = 100
    thinking: float = 0  # the part of `first` that is billed as output
    client: str = ""
    is_test_call: bool = False
    is_low: bool = False
    called: list[int] = field(default_factory=list)
    served_by: int | None = None
    error: errors.GatewayError | None = None
    seconds: float = math.inf
    billed: float = 0

    @property
    def delay(self):
        return self.seconds - self.first - self.rest

    @property
    def price(self):
        return self.tokens + OUTPUT_PRICE * TOKENS_A_SECOND * (self.thinking + self.rest)


def healthy(world, request):
    return Reply(request.first, request.rest)


def hangs(world, request):
    return Reply(0, queue=1e6)


def down(world, request):
    return Reply(0.05, error=errors.ProviderOverloadedException("down", provider_status=503))


def slower(first=1, rest=1, queue=0):
    return lambda world, request: Reply(request.first * first, request.rest * rest, queue=queue)


def breaks(world, request):
    return Reply(request.first, request.rest / 2, breaks=True)


def freezes(world, request):
    return Reply(request.first, request.rest, freezes=True)


def sometimes(share, trouble):
    return lambda world, request: (trouble if world.random.random() < share else healthy)(world, request)


def over(tokens, trouble):
    return lambda world, request: (trouble if request.tokens > tokens else healthy)(world, request)


def during(start, stop, trouble, otherwise=healthy):
    return lambda world, request: (trouble if start <= world.now() < stop else otherwise)(world, request)


def short(rng, now):
    return Request(now, rng.lognormvariate(math.log(0.6), 0.4), 0.5)


def heavy_tailed(rng, now):
    return Request(now, rng.lognormvariate(math.log(0.6), 0.4), min(rng.lognormvariate(math.log(1.5), 1.0), 120))


def workload(prompt, answer, thinks=0):
    """`prompt` and `answer` are the median tokens and their spread. A share `thinks` of requests think unseen."""

    def work(rng, now):
        tokens = min(int(rng.lognormvariate(math.log(prompt[0]), prompt[1])), 120_000)
        thinking = min(rng.lognormvariate(math.log(10), 0.8), 80) if rng.random() < thinks else 0
        first = (0.4 + tokens / 10_000) * rng.lognormvariate(0, 0.35) + thinking
        return Request(
            now, first, rng.lognormvariate(math.log(answer[0]), answer[1]) / TOKENS_A_SECOND, tokens, thinking
        )

    return work


class _Tester:
    def __init__(self, world):
        self.world = world

    def can_test(self, deployment, kind, now):
        return self.world.has_test_calls

    def is_priced_by_request(self, deployment, kind):
        return self.world.is_priced_by_request

    async def call(self, deployment, kind):
        world = self.world
        request = Request(world.now(), 0.4 * world.random.lognormvariate(0, 0.35), 0.1, tokens=12, is_test_call=True)
        world.test_calls.append(request)
        async with world.calling(world.route.targets.index(deployment.target), request, kind.stream) as reply:
            if kind.stream:
                await world.flow(request, reply)
        return Usage()


class _SizedRates(RequestRates):
    def __init__(self, rates, tokens):
        request = ClientRequest({"max_tokens": 1}, "chat", False, headers={}, received=0, wall_clock=lambda: 0)
        super().__init__(rates, request, b"", runs_model=True)
        self.input_tokens = tokens


@dataclass
class _Admission:
    """One worker's."""

    rooms: Rooms
    rates: Rates
    capacity: Capacity


class _Caller:
    is_rewritten = False
    rescue_mode = "auto"

    def __init__(self, world, state, request):
        self.world, self.state, self.request = world, state, request
        self.kind = world.kind
        self.prompt_tokens = request.tokens
        self.client_timeout = world.client_timeout if world.states_timeout else None
        own = world.admission[state]
        self.priority = (priority.LowPriority if request.is_low else priority.NormalPriority)(own.rooms, state)
        self.rates = _SizedRates(own.rates, request.tokens)

    def limits(self, target):
        return [Limit(target.timeout, "timeout")] if target.timeout else []

    def quota_obstacle(self, deployment, now):
        for_priority = self.priority.obstacle(deployment, now)
        return self.rates.obstacle(deployment, now, may_spill=len(self.world.providers) > 1) or for_priority

    def reserve(self, deployment, now):
        return self.rates.begin_call(deployment, now)

    def settle(self, attempt, error, now):
        usage = None if error else Usage(input=self.request.tokens)
        self.rates.end_call(attempt.deployment, usage, error, now, for_client=True)

    async def prepare(self, deployment):
        return self.world.route.targets.index(deployment.target)

    async def send(self, attempt):
        async with contextlib.AsyncExitStack() as stack:
            reply = await stack.enter_async_context(self.world.calling(attempt.plan, self.request, self.kind.stream))
            receipt = errors.Receipt(request_id=None, rate_limits=reply.headers)
            self.rates.read_headers(attempt.deployment, receipt, self.world.now(), was_accepted=True)
            self.state.health.answered(attempt.call, self.world.now())
            return reply, stack.pop_all()

    async def deliver(self, attempt, output):
        reply, open_call = output
        async with open_call:
            if self.kind.stream:
                attempt.call.flow = self._flow_meter(reply)
                await self.world.flow(self.request, reply)
        return attempt.plan

    def _flow_meter(self, reply):
        began, characters = self.world.now(), 4 * TOKENS_A_SECOND * self.request.rest

        def flow():
            seconds = self.world.now() - began
            done = min(seconds / (reply.rest or 1), 0.5 if reply.freezes else 1)
            return Flow(seconds, int(done * characters))

        return flow

    def recover(self, error):
        raise errors.StreamErrorException(error.reason)

    def discard(self, attempt, output):
        self.world.loop.create_task(output[1].aclose())


class World:
    states_timeout = True  # whether clients say how long they will wait
    has_test_calls = True
    is_priced_by_request = False
    tolerance = 5  # seconds of delay that a client does not notice

    def __init__(self, providers, *, seed=0, workers=1, one_slot=False, client_timeout=600, **settings):
        """`settings` are a route's, a request kind's, `keys`, `timeout` and `max_requests`.

        `max_concurrency` and `rates` have an entry for each provider.
        """
        self.providers, self.client_timeout = providers, client_timeout
        self.random = random.Random(seed)
        kind = {name: settings.pop(name) for name in ("stream", "may_hedge", "acts") if name in settings}
        self.kind = RequestKind(operation="chat", **kind)
        self.requests, self.test_calls, self.events = [], [], []
        self.running = [0] * len(providers)
        self._slots = [asyncio.Lock() if one_slot else contextlib.nullcontext() for _ in providers]
        self.loop = FakeClockLoop()
        self.now = self.loop.time
        self.states = self._workers(workers)
        self.state = self.states[0]
        keys = tuple(f"key-{number}" for number in range(settings.pop("keys", 1)))
        timeout, limits = settings.pop("timeout", None), settings.pop("max_concurrency", [None] * len(providers))
        rates = settings.pop("rates", [None] * len(providers))
        self.limits = Limits(1, settings.pop("max_requests", math.inf), 1, client_timeout)
        targets = [
            Target(
                route="chat",
                destination=Destination(Provider(f"p{place}", OpenAI("http://127.0.0.1:9"), keys=keys), "model"),
                rank=Rank(0, place),
                timeout=timeout,
                max_concurrency=limit,
                rate=rates[place],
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
                    group.create_task(self.serve(work(self.random, self.now())))

        self.loop.run_until_complete(traffic())
        return self

    def run_agent(self, seconds, work):
        """One client asks one thing at a time, and runs its tools in between."""
        until = self.now() + seconds
        while self.now() < until:
            self.loop.run_until_complete(self.serve(work(self.random, self.now())))
            self.wait(self.random.uniform(0.5, 6))
        return self

    def request(self, first=1, rest=0, **more):
        return Request(self.now(), first, rest, **more)

    def ask(self, first=1, rest=0, **more):
        request = self.request(first, rest, **more)
        self.loop.run_until_complete(self.serve(request))
        return request

    def wait(self, seconds):
        self.loop.run_until_complete(asyncio.sleep(seconds))

    def close(self):
        for state in self.states:
            state.monitor.close()
        for task in asyncio.all_tasks(self.loop):
            task.cancel()
        self.wait(1)
        self.loop.close()

    def state_of(self, place):
        return self.state.health.best_condition(self.route.targets[place], self.now()).state

    def calls_running(self):
        self.wait(0.01)
        return sum(self.running)

    def heard(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    def between(self, start, stop):
        return Figures([self], start, stop)

    @contextlib.asynccontextmanager
    async def calling(self, place, request, stream):
        """Enters at a plain answer, or at a stream's first output. A plain call is billed in full once it begins."""
        request.called.append(place)
        self.calling_place = place
        reply = self.providers[place](self, request)
        self.running[place] += 1
        try:
            async with self._slots[place]:
                await asyncio.sleep(reply.queue + (1e6 if reply.freezes and not stream else 0))
                if reply.error:
                    await asyncio.sleep(reply.first)
                    raise reply.error
                request.billed += request.tokens if stream else request.price
                began = self.now()
                try:
                    await asyncio.sleep(reply.first + (0 if stream else reply.rest))
                finally:
                    request.billed += (
                        stream * OUTPUT_PRICE * TOKENS_A_SECOND * min(request.thinking, self.now() - began)
                    )
                yield reply
        finally:
            self.running[place] -= 1

    async def flow(self, request, reply):
        request.billed += OUTPUT_PRICE * TOKENS_A_SECOND * request.rest
        await asyncio.sleep(reply.rest / 2 + SILENCE_LIMIT if reply.freezes else reply.rest)
        if reply.freezes:
            raise errors.ProviderTimeoutException("no further output")
        if reply.breaks:
            raise errors.ProviderConnectionException("the stream broke", provider_status=200)

    def _workers(self, count):
        self.clock = clock = Clock(self.now, self.now)
        tables = [SharedTables() for _ in range(count)]
        hub = Gossip(SharedTables(), clock)
        for own in tables:
            self._link(Gossip(own, clock), hub)
        states = [FailoverState(own, _Tester(self), clock, self._hear, self.random, workers=count) for own in tables]
        buckets = TableRateBuckets(SharedTables().rates)
        self.admission = {
            state: _Admission(Rooms(own.priorities), Rates(buckets, count), Capacity())
            for state, own in zip(states, tables, strict=True)
        }
        return states

    def _link(self, worker, hub):
        def to_worker(facts):
            worker.receive(facts, to_hub)

        def to_hub(facts):
            hub.receive(facts, to_worker)

        worker.links.append(to_hub)
        hub.links.append(to_worker)

    def _hear(self, event):
        if not isinstance(event, events.AttemptEnded | events.TargetSkipped):
            self.events.append(event)

    async def serve(self, request):
        self.requests.append(request)
        state = self.random.choice(self.states)
        journal = Journal(events.Run("run", "agent", "chat", client=request.client), self._hear)
        deployments = [deployment for target in self.route.targets for deployment in target.deployments]
        own = self.admission[state]
        try:
            async with asyncio.timeout(self.client_timeout):
                lease = await priority.admit(
                    own.capacity, own.rooms, self.limits, "", self.clock, is_low=request.is_low
                )
                try:
                    caller = _Caller(self, state, request)
                    search = Failover(caller, deployments, route=self.route, state=state, journal=journal)
                    request.served_by = await search.answer()
                finally:
                    lease.release()
        except errors.GatewayError as error:
            request.error = error
        except TimeoutError:
            pass
        request.seconds = self.now() - request.at


class Figures:
    """Of the requests that began in a span of time, in one world or several."""

    def __init__(self, worlds, start, stop):
        requests = [one for world in worlds for one in world.requests if start <= one.at < stop]
        test_calls = [one for world in worlds for one in world.test_calls if start <= one.at < stop]
        count = len(requests) or 1
        self.requests = len(requests)
        self.harmed = sum(one.served_by is None or one.delay > worlds[0].tolerance for one in requests) / count
        self.failed = sum(request.served_by is None for request in requests) / count
        self.delay = sum(request.delay for request in requests) / count
        self.calls = sum(len(request.called) for request in requests) / count
        self.test_calls = len(test_calls) / count
        self.bill = sum(one.billed for one in requests + test_calls) / (sum(one.price for one in requests) or 1)
        self.most_calls = max((len(request.called) for request in requests), default=0)
        self.sent_home = sum(0 in request.called for request in requests) / count if requests else 1
        self.served = Counter(request.served_by for request in requests)
