"""The clients of the outage benchmark: people who chat in bursts, long reasoning requests, and agents."""

import asyncio
import json
import math
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass

import aiohttp

from benchmarks.outage_providers import Work

TRAFFIC_SECONDS = 195
BURSTS_PER_SECOND = 0.35
CHANCE_THAT_A_BURST_GOES_ON = 0.55
REASONING_SHARE, STREAMED_SHARE = 0.12, 0.6
AGENTS = 2
CHAT_PATIENCE, LONG_PATIENCE = 60, 120  # seconds until a client gives up
NOTICEABLE_SECONDS = 5


@dataclass(frozen=True)
class Request:
    work: Work
    is_streamed: bool
    patience: float


@dataclass(frozen=True)
class Result:
    work: Work
    seconds: float
    is_answered: bool

    @property
    def added_wait(self) -> float:
        return max(0, self.seconds - self.work.healthy_seconds())

    @property
    def is_harmed(self) -> bool:
        return not self.is_answered or self.added_wait > NOTICEABLE_SECONDS


def length(rng: random.Random, *, median: int, least: int, most: int) -> int:
    return min(max(round(rng.lognormvariate(math.log(median), 1)), least), most)


def chat_or_reasoning(rng: random.Random) -> Request:
    reasons = rng.random() < REASONING_SHARE
    work = Work(
        seed=rng.getrandbits(48),
        prompt_tokens=length(rng, median=1000, least=50, most=30_000),
        thinking_tokens=length(rng, median=800, least=100, most=3000) if reasons else 0,
        answer_tokens=length(rng, median=400 if reasons else 150, least=10, most=1500),
    )
    return Request(work, rng.random() < STREAMED_SHARE, LONG_PATIENCE if reasons else CHAT_PATIENCE)


def arrivals(rng: random.Random) -> Iterator[tuple[float, Request]]:
    burst_begins = 0.0
    while (burst_begins := burst_begins + rng.expovariate(BURSTS_PER_SECOND)) < TRAFFIC_SECONDS:
        yield burst_begins, chat_or_reasoning(rng)
        while rng.random() < CHANCE_THAT_A_BURST_GOES_ON:
            yield burst_begins + rng.random(), chat_or_reasoning(rng)


def text_of(reply: str, *, is_streamed: bool) -> str:
    """Raise LookupError or ValueError unless the reply is an answer that ended."""
    if not is_streamed:
        return str(json.loads(reply)["choices"][0]["message"]["content"])
    events = [json.loads(line[6:]) for line in reply.splitlines() if line.startswith("data: {")]
    choices = [choice for event in events for choice in event["choices"]]
    if not any(choice.get("finish_reason") == "stop" for choice in choices):
        raise ValueError("the stream did not end")
    return "".join(choice["delta"].get("content") or "" for choice in choices)


class Clients:
    """One route's. They never retry, and they send the same requests to every proxy."""

    def __init__(self, http: aiohttp.ClientSession, route: str, seed: int) -> None:
        self.http, self.route, self.seed = http, route, seed
        self.results: list[Result] = []

    async def play(self) -> None:
        async with asyncio.TaskGroup() as group:
            for seconds, request in arrivals(random.Random(f"{self.seed} {self.route}")):
                group.create_task(self._ask_after(seconds, request))
            for agent in range(AGENTS):
                group.create_task(self._run_agent(random.Random(f"{self.seed} {self.route} {agent}")))

    async def ask(self, request: Request) -> Result:
        messages = [{"role": "user", "content": request.work.prompt()}]
        body = {"model": self.route, "messages": messages, "stream": request.is_streamed}
        began = time.monotonic()
        try:
            async with asyncio.timeout(request.patience), self.http.post("/v1/chat/completions", json=body) as response:
                text = text_of(await response.text(), is_streamed=request.is_streamed)
        except (TimeoutError, aiohttp.ClientError, LookupError, ValueError):
            text = None
        return Result(request.work, time.monotonic() - began, is_answered=text == "".join(request.work.words()))

    async def _ask_after(self, seconds: float, request: Request) -> None:
        await asyncio.sleep(seconds)
        self.results.append(await self.ask(request))

    async def _run_agent(self, rng: random.Random) -> None:
        """An agent waits for each turn, runs its tools, and comes back with a longer history."""
        ends = time.monotonic() + TRAFFIC_SECONDS
        history, is_streamed = rng.randint(3000, 10_000), rng.random() < STREAMED_SHARE
        while time.monotonic() < ends:
            history += length(rng, median=400, least=50, most=5000)
            answer_tokens = length(rng, median=120, least=10, most=1500)
            work = Work(rng.getrandbits(48), prompt_tokens=history, thinking_tokens=0, answer_tokens=answer_tokens)
            self.results.append(await self.ask(Request(work, is_streamed, LONG_PATIENCE)))
            await asyncio.sleep(rng.uniform(0.5, 5))
