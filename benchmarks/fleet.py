"""Loads three replicas behind nginx while they restart in turn and their Redis is killed.

Usage: python -m benchmarks.fleet. It needs nginx and redis-server, and fails if any request does. Clients never retry.
"""

import asyncio
import itertools
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

import aiohttp
import uvloop
from aiohttp import web

from benchmarks import processes, traffic
from benchmarks.provider import chunk

REPLICAS, CLIENTS, SEED, MOST_SECONDS = 3, 50, 1, 300
WORDS, GAP_S, PAUSE_S = 10, 0.04, 3
LIMITED_SHARE, DELAY_MS = 0.01, 300
NGINX_CONF = Path(__file__).parents[1] / "config" / "nginx.conf"


class Load:
    """The providers and the clients."""

    def __init__(self) -> None:
        self._chance, self._numbers = random.Random(SEED), itertools.count()
        self.running = True
        self.rate_limits = 0
        self.served: Counter[str] = Counter()
        self.failures: list[str] = []

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        provider, number, stream = await traffic.read_call(request)
        if provider == "primary" and self._chance.random() < LIMITED_SHARE:
            self.rate_limits += 1
            refusal = {"error": {"message": "Slow down"}}
            return web.json_response(refusal, status=429, headers={"retry-after-ms": str(DELAY_MS)})
        words = traffic.words(provider, number, WORDS)
        if not stream:
            await asyncio.sleep(GAP_S)
            return web.Response(body=traffic.completion("".join(words)), content_type="application/json")
        response = await traffic.start_reply(request, stream)
        await response.write(traffic.OPENING)
        for word in words:
            await response.write(chunk({"content": word}))
            await asyncio.sleep(GAP_S)
        await response.write_eof(traffic.ENDING)
        return response

    async def client(self, http: aiohttp.ClientSession) -> None:
        while self.running:
            number, endpoint, stream = (
                next(self._numbers),
                self._chance.choice(traffic.ENDPOINTS),
                self._chance.random() < 0.5,
            )
            try:
                text = await traffic.ask(http, endpoint, "chat", str(number), stream)
                provider = text.partition("-")[0]
                if text != "".join(traffic.words(provider, number, WORDS)):
                    raise traffic.Failed(f"wrong text: {text}")
                self.served[provider] += 1
            except traffic.Failed as failure:
                self.failures.append(f"request {number}: {failure}")


class Fleet:
    def __init__(self, folder: Path, provider_url: str, stack: ExitStack) -> None:
        self._folder, self._stack, self._redis_port = folder, stack, processes.free_port()
        names = ("primary", "backup")
        self._config = {
            "providers": {name: {"type": "openai", "base_url": f"{provider_url}/{name}/v1"} for name in names},
            "routes": {"chat": list(names)},
            "shared_state": {"url": f"redis://127.0.0.1:{self._redis_port}"},
        }
        self.replicas: list[processes.Process] = []
        self.exit_codes: list[int] = []

    async def start(self) -> str:
        await self.start_redis()
        for _ in range(REPLICAS):
            self.replicas.append(await self._launch(processes.gateway(self._config, self._folder)))
        text, front = NGINX_CONF.read_text(), processes.free_port()
        for example, port in enumerate([front, *(replica.port for replica in self.replicas)], start=8080):
            text = text.replace(f"127.0.0.1:{example}", f"127.0.0.1:{port}")
        (file := self._folder / "nginx.conf").write_text(text)
        command = ["nginx", "-p", self._folder, "-c", file, "-e", "stderr"]
        return (await self._launch(processes.running(command, front, self._folder / "nginx.log"))).url

    async def start_redis(self) -> None:
        command = ["redis-server", "--bind", "127.0.0.1", "--port", self._redis_port, "--save", ""]
        command += ["--dir", self._folder]
        self._redis = await self._launch(processes.running(command, self._redis_port, self._folder / "redis.log"))

    def kill_redis(self) -> None:
        self._redis.popen.send_signal(signal.SIGKILL)

    async def restart(self, place: int) -> None:
        old = self.replicas[place]
        old.popen.send_signal(signal.SIGTERM)
        self.exit_codes.append(await asyncio.to_thread(old.popen.wait, 60))
        self.replicas[place] = await self._launch(processes.gateway(self._config, self._folder, port=old.port))

    async def totals(self, metric: str) -> list[int]:
        return [(await traffic.scrape(replica.url))(metric) for replica in self.replicas]

    async def _launch(self, program: AbstractContextManager[processes.Process]) -> processes.Process:
        """In a thread, so that the load goes on."""
        return await asyncio.to_thread(self._stack.enter_context, program)


async def disturb(fleet: Fleet, load: Load) -> dict[str, bool]:
    began, reported, serving = time.monotonic(), [], []

    async def settle(step: str, *, redis_up: bool) -> None:
        await asyncio.sleep(PAUSE_S)
        connected = sum(await fleet.totals("shared_state_up"))
        reported.append(connected == (REPLICAS if redis_up else 0))
        serving.append(all(await fleet.totals("requests_total")))
        figures = f"{time.monotonic() - began:.0f} s | {load.served.total():,} | {len(load.failures):,} | {connected}"
        print(f"| {step} | {figures} |", flush=True)

    print("| After | Time | Answered | Failed | Replicas that reach Redis |\n|---|--:|--:|--:|--:|")
    await settle("the start", redis_up=True)
    for place in range(REPLICAS):
        await fleet.restart(place)
        await settle(f"replica {place + 1} restarts", redis_up=True)
    fleet.kill_redis()
    await settle("Redis is killed", redis_up=False)
    await fleet.restart(0)
    await settle("replica 1 restarts without Redis", redis_up=False)
    await fleet.start_redis()
    await settle("Redis returns, empty", redis_up=True)
    return {
        "every replica served requests, again after its restart": all(serving),
        "shared_state_up followed Redis down and up": all(reported),
        "every replica exited with 0 on SIGTERM": not any(fleet.exit_codes),
    }


async def main(folder: Path) -> int:
    load = Load()
    async with asyncio.timeout(MOST_SECONDS), traffic.serving(load.answer) as url:
        with ExitStack() as stack:
            fleet = Fleet(folder, url, stack)
            async with traffic.client(await fleet.start()) as http, asyncio.TaskGroup() as clients:
                for _ in range(CLIENTS):
                    clients.create_task(load.client(http))
                conditions = await disturb(fleet, load)
                load.running = False

    print(f"\n{load.served.total():,} requests answered, by {dict(load.served)}; {len(load.failures):,} failed")
    print(f"The primary sent {load.rate_limits:,} rate limits")
    problems = traffic.log_lines(folder, "Problem")
    conditions |= {
        "both providers served": len(load.served) == 2,
        "no request failed": not load.failures,
        "no Problem is logged": not problems,
    }
    nginx_errors = [line for line in (folder / "nginx.log").read_text().splitlines() if "[error]" in line]
    unexpected = [line for line in nginx_errors if "Connection refused" not in line]
    return traffic.verdict(conditions, load.failures[:5] + problems + unexpected)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(uvloop.run(main(Path(scratch))))
