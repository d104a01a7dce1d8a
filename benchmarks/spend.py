"""Does the stored spend agree with the providers' own books? Usage: python -m benchmarks.spend [--requests N]

Fifteen clients call two workers. The first provider has an outage, and later the whole gateway gets a `kill -9`.
It exits with 1 if any client's spend at any provider is too high, or is short by more than
was billed in the second before the kill.
"""

import argparse
import asyncio
import csv
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import aiohttp
import uvloop
from aiohttp import web

from benchmarks import processes
from benchmarks.provider import chunk

CLIENTS = [f"team-{number:02}" for number in range(15)]
CAPPED = CLIENTS[0]
CALLS_AT_ONCE = 2  # for each client
PRICES = {"primary": {"input": 2.5, "output": 10.0}, "backup": {"input": 3.0, "output": 15.0}}
MOST_INPUT, MOST_OUTPUT = 4000, 800
DEAREST_CALL = (MOST_INPUT * PRICES["backup"]["input"] + MOST_OUTPUT * PRICES["backup"]["output"]) / 1e6
OUTAGE_FROM, OUTAGE_UNTIL, KILL_AT = 0.2, 0.3, 0.7  # shares of the requests
STREAMED = 0.25
BOUND_SECONDS = 1.0
ROUNDING = 1e-6


class Entry(NamedTuple):
    time: float
    client: str
    provider: str
    cost: float


class Providers:
    """They bill each call as it arrives, to the client that the prompt names."""

    def __init__(self) -> None:
        self.books: list[Entry] = []
        self.primary_is_down = False
        self._random = Random(1)

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        name = request.path.split("/")[1]
        body = await request.json()
        if name == "primary" and self.primary_is_down:
            return web.json_response({"error": {"message": "Overloaded"}}, status=503)
        prompt = self._random.randint(100, MOST_INPUT)
        completion = self._random.randint(10, MOST_OUTPUT)
        cost = (prompt * PRICES[name]["input"] + completion * PRICES[name]["output"]) / 1e6
        self.books.append(Entry(time.monotonic(), body["messages"][0]["content"], name, cost))
        usage = {"prompt_tokens": prompt, "completion_tokens": completion}
        if body.get("stream"):
            ending = f"data: {json.dumps({'choices': [], 'usage': usage})}\n\ndata: [DONE]\n\n".encode()
            frames = chunk({"role": "assistant", "content": "Yes"}) + chunk({}, "stop") + ending
            return web.Response(body=frames, content_type="text/event-stream")
        choice = {"index": 0, "message": {"role": "assistant", "content": "Yes"}, "finish_reason": "stop"}
        return web.json_response({"object": "chat.completion", "choices": [choice], "usage": usage})


class Traffic:
    def __init__(self, providers: Providers, requests: int) -> None:
        self.statuses: Counter[int | str] = Counter()
        self.killed_at = 0.0
        self._providers = providers
        self._requests = requests
        self._sent = 0
        self._random = Random(2)

    async def send(self, gateway: processes.Process, *, kill: bool) -> None:
        async def keep_asking(client: str) -> None:
            while self._sent < self._requests and not (kill and self.killed_at):
                self._sent += 1
                progress = self._sent / self._requests
                self._providers.primary_is_down = OUTAGE_FROM <= progress < OUTAGE_UNTIL
                if kill and progress >= KILL_AT:
                    os.killpg(gateway.popen.pid, signal.SIGKILL)
                    self.killed_at = time.monotonic()
                status = await self._ask(http, client)
                self.statuses[status] += 1
                if status == 429:
                    await asyncio.sleep(0.5)

        async with aiohttp.ClientSession(gateway.url) as http:
            await asyncio.gather(*map(keep_asking, CLIENTS * CALLS_AT_ONCE))

    async def _ask(self, http: aiohttp.ClientSession, client: str) -> int | str:
        messages = [{"role": "user", "content": client}]
        body = {"model": "chat", "messages": messages, "stream": self._random.random() < STREAMED}
        try:
            async with http.post("/v1/chat/completions", json=body, headers={"x-api-key": _key(client)}) as response:
                await response.read()
                return response.status
        except aiohttp.ClientError:
            return "cut"


def _key(client: str) -> str:
    return f"benchmark-key-of-{client}"


def _priority_file(provider_port: int, cap: float) -> dict[str, Any]:
    def provider(name: str) -> dict[str, Any]:
        return {"type": "openai", "base_url": f"http://127.0.0.1:{provider_port}/{name}", "stream_usage": True}

    def client(name: str) -> dict[str, Any]:
        return {"key": _key(name), "budget": {"amount": cap if name == CAPPED else 1e6, "per": "month"}}

    return {
        "providers": {name: provider(name) for name in PRICES},
        "routes": {"chat": [{"provider": name, "model": "m", "price": price} for name, price in PRICES.items()]},
        "clients": {name: client(name) for name in CLIENTS},
        "server": {"workers": 2, "state_dir": "state"},
    }


def _stored_spend(folder: Path, port: int) -> list[dict[str, str]]:
    command = [sys.executable, "-m", "gateway", "spend", "--csv", "--config", str(folder / f"gateway-{port}.yaml")]
    return list(csv.DictReader(subprocess.check_output(command, text=True).splitlines()))


def _agrees(rows: list[dict[str, str]], books: list[Entry], killed_at: float, restarted_at: float) -> bool:
    """Only the last second before the kill may be missing, and only an estimate may be wrong."""
    at_risk = [entry for entry in books if killed_at - BOUND_SECONDS <= entry.time < restarted_at]
    outside = 0
    for client in CLIENTS:
        for provider in PRICES:
            own = [row for row in rows if (row["client"], row["provider"]) == (client, provider)]
            missing = _cost(books, client, provider) - sum(float(row["cost"]) for row in own)
            slack = ROUNDING + DEAREST_CALL * sum(int(row["estimated_calls"]) for row in own)
            if not -slack <= missing <= _cost(at_risk, client, provider) + slack:
                outside += 1
    billed = sum(entry.cost for entry in books)
    stored = sum(float(row["cost"]) for row in rows)
    calls = sum(int(row["calls"]) for row in rows)
    print(f"Providers' books: {billed:.4f} for {len(books):,} calls")
    estimated = sum(int(row["estimated_calls"]) for row in rows)
    print(f"Stored spend: {stored:.4f} for {calls:,} calls, {estimated} of them estimated")
    print(f"Missing: {billed - stored:.4f}, or {1 - stored / billed:.2%}")
    print(f"Billed in the second before the kill: {sum(entry.cost for entry in at_risk):.4f}, {len(at_risk):,} calls")
    print(f"Pairs of client and provider outside the bound: {outside} of {len(CLIENTS) * len(PRICES)}")
    return outside == 0


def _cost(entries: list[Entry], client: str, provider: str) -> float:
    return sum(entry.cost for entry in entries if entry.client == client and entry.provider == provider)


def _budget_held(books: list[Entry], cap: float) -> bool:
    """No call may begin later than a second after the budget was reached."""
    spent = 0.0
    beyond = []
    for entry in (entry for entry in books if entry.client == CAPPED):
        spent += entry.cost
        if spent >= cap:
            beyond.append(entry.time)
    seconds = beyond[-1] - beyond[0] if beyond else 0
    print(f"Budget of {cap:g}: {spent:.4f} spent; calls after it ran out: {len(beyond[1:])}, in {seconds:.2f} s")
    return bool(beyond) and seconds <= BOUND_SECONDS


async def _measure(requests: int, folder: Path) -> bool:
    providers = Providers()
    traffic = Traffic(providers, requests)
    cap = requests / 10_000  # reached before the outage
    server = await asyncio.get_running_loop().create_server(
        web.Server(providers.handle, access_log=None), "127.0.0.1", 0
    )
    config = _priority_file(server.sockets[0].getsockname()[1], cap)
    port = processes.free_port()
    began = time.monotonic()
    with processes.gateway(config, folder, port=port) as gateway:
        await traffic.send(gateway, kill=True)
    await asyncio.sleep(BOUND_SECONDS)  # the providers read what was sent just before, and the workers' port closes
    restarted_at = time.monotonic()
    with processes.gateway(config, folder, port=port) as gateway:
        await traffic.send(gateway, kill=False)
        await asyncio.sleep(BOUND_SECONDS)
        rows = _stored_spend(folder, port)
    server.close()
    print(f"{requests:,} requests in {time.monotonic() - began:.0f} s: {dict(traffic.statuses)}")
    print(f"Calls by provider: {dict(Counter(entry.provider for entry in providers.books))}")
    agrees = _agrees(rows, providers.books, traffic.killed_at, restarted_at)
    return _budget_held(providers.books, cap) and agrees


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=50_000)
    with tempfile.TemporaryDirectory() as folder:
        return 0 if uvloop.run(_measure(parser.parse_args().requests, Path(folder))) else 1


if __name__ == "__main__":
    sys.exit(main())
