"""What /metrics and /status.json cost with a large priority file. Usage: python -m benchmarks.scrape

Each of 500 routes has 4 targets. They are measured idle, and again after each route has failed over three times, half
of them for a stream. Meanwhile another client asks for /healthz, and its longest wait is reported.
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path
from typing import Any

import aiohttp

from benchmarks import processes

ROUTES, SCRAPES = 500, 15


def priority_file(provider_url: str, workers: int) -> dict[str, Any]:
    providers = {f"down{n}": {"type": "openai", "base_url": f"{provider_url}/refuses"} for n in range(3)}
    providers |= {name: {"type": "openai", "base_url": f"{provider_url}/{name}"} for name in ("answers", "streams")}
    routes = {}
    for number in range(ROUTES):
        last = "streams" if number % 2 else "answers"
        routes[f"route{number}"] = [f"{name}/model{number}" for name in ("down0", "down1", "down2", last)]
    return {"providers": providers, "routes": routes, "server": {"workers": workers}}


async def send_traffic(http: aiohttp.ClientSession) -> None:
    async def ask(number: int) -> None:
        body = {"model": f"route{number}", "messages": [{"role": "user", "content": "Hi"}], "stream": number % 2 == 1}
        async with http.post("/v1/chat/completions", json=body) as response:
            await response.read()

    await asyncio.gather(*map(ask, range(ROUTES)))


async def timed_get(http: aiohttp.ClientSession, path: str) -> float:
    began = time.perf_counter()
    async with http.get(path) as response:
        await response.read()
    return (time.perf_counter() - began) * 1000


async def measure(http: aiohttp.ClientSession, path: str, label: str) -> None:
    waits: list[float] = []

    async def bystander() -> None:
        while True:
            waits.append(await timed_get(http, "/healthz"))
            await asyncio.sleep(0.005)

    watching = asyncio.create_task(bystander())
    times = [await timed_get(http, path) for _ in range(SCRAPES)]
    watching.cancel()
    async with http.get(path) as response:
        body = await response.read()
    print(
        f"{label:24} {path:13} first {times[0]:4.0f} ms, median {statistics.median(times):4.0f} ms,"
        f" longest wait of another client {max(waits):4.0f} ms, {len(body.splitlines())} lines, {len(body) // 1024} KB"
    )


async def run(url: str, workers: int) -> None:
    async with aiohttp.ClientSession(url, raise_for_status=True) as http:
        while workers > 1 and (await (await http.get("/status.json")).json())["workers"] < workers:
            await asyncio.sleep(0.2)
        for state in ("idle", "after traffic"):
            if state != "idle":
                await send_traffic(http)
            for path in ("/metrics", "/status.json"):
                await measure(http, path, f"workers {workers}, {state}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, processes.module("provider", Path(folder)) as provider:
        for workers in (1, 4):
            with processes.gateway(priority_file(provider.url, workers), Path(folder)) as gateway:
                asyncio.run(run(gateway.url, workers))


if __name__ == "__main__":
    main()
