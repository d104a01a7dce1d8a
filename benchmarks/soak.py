"""Sends 200,000 mixed requests while the primaries throw faults at random and 5% of clients hang up.

Usage: python -m benchmarks.soak. It fails if a client that stays sees a failure or a wrong text, if the counters
disagree with what was sent, or if memory, descriptors or tasks keep growing.
"""

import asyncio
import json
import random
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import aiohttp
import uvloop
from aiohttp import web

from benchmarks import processes, traffic
from benchmarks.provider import chunk

REQUESTS, CLIENTS, SEED, MOST_SECONDS = 200_000, 100, 1, 1200
ROUTES = 300  # each has its own primary, so rests and open circuits never take out more than a few
FAULT_SHARE, HANG_UP_SHARE, LARGE_SHARE = 0.25, 0.05, 0.02
LARGE_PROMPT, WORDS, LARGE_WORDS = " lorem ipsum" * 17_000, 4, 200
TIMEOUT_S, SAMPLES = 1, 20


def _error(message: str, code: str | None = None) -> str:
    return json.dumps({"error": {"message": message, "code": code}})


REFUSALS = {
    "429, short delay": (429, {"retry-after-ms": "50"}, _error("Slow down")),
    "429, long delay": (429, {"retry-after": "2"}, _error("Slow down")),
    "429, no delay": (429, {}, _error("Slow down")),
    "500": (500, {}, _error("Internal error")),
    "502 page": (502, {"content-type": "text/html"}, "<html>Bad gateway</html>"),
    "503 with delay": (503, {"retry-after": "1"}, _error("Overloaded")),
    "out of credit": (402, {}, _error("Insufficient credits", "insufficient_quota")),
    "key rejected": (401, {}, _error("Incorrect API key", "invalid_api_key")),
    "unknown model": (404, {}, _error("The model does not exist", "model_not_found")),
    "redirect": (307, {"location": "/elsewhere"}, ""),
    "200 with an error": (200, {}, _error("Overloaded", "server_error")),
    "200, not JSON": (200, {}, "Welcome"),
    "200, no choices": (200, {}, '{"choices": []}'),
}
BAD_ENDINGS = {
    "error event": f"data: {_error('Overloaded', 'server_error')}\n\n".encode(),
    "corrupt event": b'data: {"choices": [{\n\n' + traffic.ENDING,
    "early end": b"",
}
FAULTS = (*REFUSALS, "drop at once", "hang at once", "drop", "stall", *BAD_ENDINGS)
WEIGHTS = [0.05 if fault in ("out of credit", "key rejected") else 1 for fault in FAULTS]  # these rest a key for 60 s


class Plan(NamedTuple):
    endpoint: str
    route: str
    stream: bool
    large: bool
    hangs_up_after: float | None

    def words(self, provider: str, number: int) -> list[str]:
        return traffic.words(provider, number, LARGE_WORDS if self.large else WORDS)


class Sample(NamedTuple):
    memory_mb: float
    descriptors: int
    tasks: int


class Soak:
    """The providers and the clients."""

    def __init__(self) -> None:
        self._chance = chance = random.Random(SEED)
        leavers = set(chance.sample(range(REQUESTS), round(REQUESTS * HANG_UP_SHARE)))
        self._plans = [
            Plan(
                chance.choice(traffic.ENDPOINTS),
                f"route-{chance.randrange(ROUTES)}",
                chance.random() < 0.5,
                chance.random() < LARGE_SHARE,
                chance.uniform(0, 0.05) if number in leavers else None,
            )
            for number in range(REQUESTS)
        ]
        self._arrivals: dict[int, asyncio.Event] = {}
        self.calls: Counter[str] = Counter()
        self.thrown: Counter[str] = Counter()
        self.served: Counter[str] = Counter()
        self.hung_up = 0
        self.failures: list[str] = []

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        provider, number, stream = await traffic.read_call(request)
        plan, fault = self._plans[number], None
        self.calls[provider] += 1
        if number in self._arrivals:
            self._arrivals[number].set()
        if provider == "primary" and self._chance.random() < FAULT_SHARE:
            [fault] = self._chance.choices(FAULTS, WEIGHTS)
        if fault in REFUSALS:
            self.thrown[fault] += 1
            status, headers, body = REFUSALS[fault]
            return web.Response(status=status, headers={"content-type": "application/json"} | headers, text=body)
        if fault in ("drop at once", "hang at once"):
            self.thrown[fault] += 1
            return await _break_off(request, hang=fault == "hang at once")

        words = plan.words(provider, number)
        if stream:
            parts = [traffic.OPENING, *(chunk({"content": word}) for word in words), traffic.ENDING]
        else:
            whole = traffic.completion("".join(words))
            parts = [whole[:50], whole[50:]]
        cut = self._chance.randrange(1, len(parts))
        response = await traffic.start_reply(request, stream)
        await response.write(b"".join(parts[:cut]))
        await asyncio.sleep(0.002 if plan.hangs_up_after is None else 0.1)
        if fault:
            where = "in a plain reply" if not stream else "before output" if cut == 1 else "in mid-stream"
            self.thrown[f"{fault} {where}" if stream or fault not in BAD_ENDINGS else "cut plain reply"] += 1
        if fault in ("drop", "stall"):
            return await _break_off(request, hang=fault == "stall")
        await response.write_eof(BAD_ENDINGS[fault] if fault else b"".join(parts[cut:]))
        return response

    async def send(self, http: aiohttp.ClientSession, number: int) -> None:
        plan = self._plans[number]
        if plan.hangs_up_after is None:
            return await self._ask(http, number)
        # It leaves only once a provider has the request, so that the gateway must count every request.
        arrival = self._arrivals[number] = asyncio.Event()
        asking = asyncio.create_task(self._ask(http, number))
        asking.add_done_callback(lambda _: arrival.set())
        await arrival.wait()
        await asyncio.sleep(plan.hangs_up_after)
        self.hung_up += asking.cancel()
        del self._arrivals[number]
        return None

    async def _ask(self, http: aiohttp.ClientSession, number: int) -> None:
        plan = self._plans[number]
        prompt = f"{number}{LARGE_PROMPT if plan.large else ''}"
        try:
            text = await traffic.ask(http, plan.endpoint, plan.route, prompt, plan.stream)
            provider = text.partition("-")[0]
            if text != "".join(plan.words(provider, number)):
                raise traffic.Failed(f"wrong text: {text[:200]}")
            self.served[provider] += 1
        except traffic.Failed as failure:
            self.failures.append(f"request {number}, {plan}: {failure}")


async def _break_off(request: web.BaseRequest, *, hang: bool) -> web.Response:
    if hang:
        await asyncio.sleep(MOST_SECONDS)  # cancelled when the gateway gives up
    if request.transport:
        request.transport.abort()
    return web.Response()


def configuration(url: str) -> dict[str, Any]:
    providers, routes = {"backup": {"type": "openai", "base_url": f"{url}/backup/v1"}}, {}
    for place in range(ROUTES):
        providers[f"primary-{place}"] = {"type": "openai", "base_url": f"{url}/primary/v1", "api_key": f"key-{place}"}
        routes[f"route-{place}"] = [{"provider": f"primary-{place}", "model": "m", "timeout": TIMEOUT_S}, "backup/m"]
    return {"providers": providers, "routes": routes, "defaults": {"on_stream_break": "buffer", "max_retry_after": 1}}


async def sample(gateway: processes.Process, label: str) -> Sample:
    taken = Sample(gateway.memory_mb(), gateway.descriptors(), (await traffic.scrape(gateway.url))("tasks"))
    print(f"| {label} | {taken.memory_mb:.1f} MB | {taken.descriptors} | {taken.tasks} |", flush=True)
    return taken


def levels_off(samples: list[Sample], field: str, slack: float) -> bool:
    """Compare the peak of the last quarter of the run with that of the second."""
    values, quarter = [getattr(one, field) for one in samples], len(samples) // 4
    return max(values[-quarter:]) <= max(values[quarter : 2 * quarter]) * (1 + slack)


async def main(folder: Path) -> int:
    soak, numbers, samples = Soak(), iter(range(REQUESTS)), []

    async def client(http: aiohttp.ClientSession) -> None:
        for number in numbers:
            if number % (REQUESTS // SAMPLES) == REQUESTS // SAMPLES // 2:
                samples.append(await sample(gateway, f"{number:,}"))
            await soak.send(http, number)

    print("| Requests sent | Memory | Descriptors | Tasks |\n|---|--:|--:|--:|")
    async with traffic.serving(soak.answer) as url:
        with processes.gateway(configuration(url), folder) as gateway:
            before, began = await sample(gateway, "0"), time.monotonic()
            async with asyncio.timeout(MOST_SECONDS), traffic.client(gateway.url) as http:
                await asyncio.gather(*(client(http) for _ in range(CLIENTS)))
            seconds = time.monotonic() - began
            await asyncio.sleep(TIMEOUT_S + 1)
            after, total = await sample(gateway, "at rest"), await traffic.scrape(gateway.url)

    print("\n| Fault | Thrown |\n|---|--:|")
    for fault, count in sorted(soak.thrown.items()):
        print(f"| {fault} | {count:,} |")
    counted = {name: total("requests_total", outcome=name) for name in ("answered", "rescued", "stopped", "failed")}
    served, finished = soak.served.total(), counted["answered"] + counted["rescued"]
    hops, problems = total("provider_failed_over_total"), traffic.log_lines(folder, "Problem")
    print(f"\n{REQUESTS:,} requests in {seconds:.0f} s. Calls: {dict(soak.calls)}. Faults: {soak.thrown.total():,}")
    print(f"Clients: served by {dict(soak.served)}, {soak.hung_up:,} hung up, {len(soak.failures):,} failed")
    print(f"Gateway: {counted}, {hops:,} hops, {total('streams_rescued_total'):,} streams rescued")
    conditions = {
        "no client that stayed saw a failure or a wrong text": served + soak.hung_up == REQUESTS,
        "the primaries were called for most requests": soak.calls["primary"] > REQUESTS / 2,
        "every request is counted once, and none as failed": finished + counted["stopped"] == REQUESTS
        and not counted["failed"] + total("agent_failed_total") + total("requests_refused_total"),
        # An answer can be on its way when its client leaves.
        "only clients that hung up are counted as stopped": counted["stopped"] <= soak.hung_up,
        "the log agrees with the counters": len(traffic.log_lines(folder, "RequestFinished")) == REQUESTS
        and len(traffic.log_lines(folder, "ProviderFailedOver")) == hops == total("agent_failed_over_total"),
        "no Problem is logged": not problems,
        "memory levels off, within 5%": levels_off(samples, "memory_mb", 0.05),
        "descriptors level off, within 25%": levels_off(samples, "descriptors", 0.25),
        "tasks level off, within 25%, and return to idle": levels_off(samples, "tasks", 0.25)
        and after.tasks <= before.tasks,
        "nothing is left in flight or buffered": total("requests_in_flight") == total("buffered_bytes") == 0,
    }
    return traffic.verdict(conditions, soak.failures[:5] + problems)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(uvloop.run(main(Path(scratch))))
