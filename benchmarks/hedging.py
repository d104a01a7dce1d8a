"""Measures what hedging saves, and costs, when 5% of a primary's answers are 5 s late.

Usage: python -m benchmarks.hedging. It fails unless p99 falls at least fivefold for at most 10% more calls.
"""

import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import aiohttp
from aiohttp import web

from benchmarks import processes, traffic

REQUESTS, CLIENTS, SEED = 1000, 20, 1
ORDINARY_S, LATE_SHARE, LATE_S = (0.05, 0.1), 0.05, 5.0
HEDGE_AFTER_S = 0.2
LEAST_GAIN, MOST_EXTRA_CALLS = 5, 0.1
TEXT = "A short answer."


class Providers:
    """Both targets. The prompt is the request's number, so every run delays the same requests by the same time."""

    def __init__(self) -> None:
        chance = random.Random(SEED)
        self.calls = 0
        self._delays = {name: [chance.uniform(*ORDINARY_S) for _ in range(REQUESTS)] for name in ("primary", "backup")}
        for number in chance.sample(range(REQUESTS), round(REQUESTS * LATE_SHARE)):
            self._delays["primary"][number] += LATE_S

    async def answer(self, request: web.BaseRequest) -> web.Response:
        self.calls += 1
        body = await request.json()
        await asyncio.sleep(self._delays[body["model"]][int(body["messages"][0]["content"])])
        part = "delta" if body["stream"] else "message"
        choice = {"index": 0, part: {"role": "assistant", "content": TEXT}, "finish_reason": "stop"}
        reply = {"id": "chatcmpl-1", "model": body["model"], "choices": [choice]}
        if body["stream"]:
            return web.Response(text=f"data: {json.dumps(reply)}\n\ndata: [DONE]\n\n", content_type="text/event-stream")
        return web.json_response(reply)


@dataclass
class Result:
    p50: float
    p99: float
    slowest: float
    calls: int


async def measure(folder: Path, *, stream: bool, hedged: bool) -> Result:
    providers, numbers, seconds = Providers(), iter(range(REQUESTS)), []

    async def client(http: aiohttp.ClientSession) -> None:
        for number in numbers:
            body = {"model": "chat", "stream": stream, "messages": [{"role": "user", "content": str(number)}]}
            began = time.monotonic()
            async with http.post("/v1/chat/completions", json=body) as response:
                if TEXT not in (reply := await response.text()):
                    raise RuntimeError(f"request {number} failed: {reply}")
            seconds.append(time.monotonic() - began)

    async with traffic.serving(providers.answer) as url:
        route = {"targets": ["first/primary", "second/backup"]} | ({"hedge_after": HEDGE_AFTER_S} if hedged else {})
        addresses = {name: {"type": "openai", "base_url": f"{url}/{name}/v1"} for name in ("first", "second")}
        with processes.gateway({"providers": addresses, "routes": {"chat": route}}, folder) as gateway:
            async with asyncio.timeout(120), aiohttp.ClientSession(gateway.url) as http:
                await asyncio.gather(*(client(http) for _ in range(CLIENTS)))
    percentiles = statistics.quantiles(seconds, n=100)
    return Result(percentiles[49], percentiles[98], max(seconds), providers.calls)


async def main(folder: Path) -> int:
    print("| Requests | `hedge_after` | p50 | p99 | Slowest | Calls |\n|---|---|---|---|---|---|")
    verdicts = {}
    for kind, stream in (("plain", False), ("streamed", True)):
        off, on = [await measure(folder, stream=stream, hedged=hedged) for hedged in (False, True)]
        for setting, result in (("off", off), (f"{HEDGE_AFTER_S * 1000:.0f} ms", on)):
            times = " | ".join(f"{value * 1000:,.0f} ms" for value in (result.p50, result.p99, result.slowest))
            print(f"| {kind} | {setting} | {times} | {result.calls:,} |")
        verdicts[kind] = off.p99 / on.p99, (on.calls - off.calls) / off.calls
    for kind, (gain, extra) in verdicts.items():
        print(f"\n{kind}: p99 falls {gain:.1f}-fold for {extra:.1%} more calls")
    return 0 if all(gain >= LEAST_GAIN and extra <= MOST_EXTRA_CALLS for gain, extra in verdicts.values()) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(asyncio.run(main(Path(scratch))))
