"""What one large request costs a gateway, and how long it keeps another client waiting.

Run `python -m benchmarks.large_inputs [NAME...]`. Each input goes at its usual size and at ten times that to a fresh
gateway under a memory cap.
"""

import asyncio
import json
import resource
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import aiohttp

from benchmarks import processes
from benchmarks.large_requests import HELLO, INPUTS, LargeInput
from benchmarks.models import MODELS
from providers.wire import Json

MEMORY_CAP_MB = 1024
NOISE_SECONDS, NOISE_MB = 0.01, 4
"""A cost below these is taken to be this much."""
ROUNDS = 2


@dataclass(frozen=True)
class Reading:
    status: int
    cpu_seconds: float
    memory_mb: float
    longest_wait: float


def config(provider_url: str) -> Json:
    """A route for each type of provider, one whose provider streams a tool call, and one for the other client."""
    providers = {kind: {"type": kind, "base_url": f"{provider_url}/answers/{kind}"} for kind in MODELS}
    providers["pieces"] = {"type": "openai", "base_url": f"{provider_url}/pieces"}
    providers["other"] = {"type": "openai", "base_url": f"{provider_url}/answers"}
    return {
        "providers": {name: entry | {"api_key": "sk-benchmark"} for name, entry in providers.items()},
        "routes": {name: [f"{name}/{MODELS[entry['type']]}"] for name, entry in providers.items()},
    }


async def send(http: aiohttp.ClientSession, path: str, body: bytes) -> int:
    async with http.post(f"/v1/{path}", data=body, headers={"content-type": "application/json"}) as reply:
        await reply.read()
        return reply.status


async def measure(gateway: processes.Process, path: str, body: bytes) -> Reading:
    small = json.dumps({"model": "other", "messages": HELLO}).encode()
    async with aiohttp.ClientSession(gateway.url, timeout=aiohttp.ClientTimeout(total=120)) as http:
        await send(http, "chat/completions", small)
        cpu_before, memory_before = gateway.cpu_seconds(), gateway.memory_mb("VmHWM")
        large = asyncio.create_task(send(http, path, body))
        waits = [0.0]
        while not large.done():
            started = time.monotonic()
            if await send(http, "chat/completions", small) != 200:
                raise SystemExit("The other client's request failed")
            waits.append(time.monotonic() - started)
            await asyncio.wait([large], timeout=0.02)
        return Reading(
            status=large.result(),
            cpu_seconds=gateway.cpu_seconds() - cpu_before,
            memory_mb=gateway.memory_mb("VmHWM") - memory_before,
            longest_wait=max(waits),
        )


def best_reading(large: LargeInput, size: int, provider_url: str, folder: Path) -> Reading:
    """The gateway is new for each size, because its peak memory never falls."""
    body = json.dumps(large.build(size) | {"model": large.route}, separators=(",", ":")).encode()
    with processes.gateway(config(provider_url), folder) as gateway:
        resource.prlimit(gateway.popen.pid, resource.RLIMIT_AS, (MEMORY_CAP_MB * 2**20,) * 2)
        readings = [asyncio.run(measure(gateway, large.path, body)) for _ in range(ROUNDS)]
    return Reading(
        status=max(one.status for one in readings),
        cpu_seconds=min(one.cpu_seconds for one in readings),
        memory_mb=readings[0].memory_mb,
        longest_wait=min(one.longest_wait for one in readings),
    )


def report(name: str, large: LargeInput, usual: Reading, tenfold: Reading) -> bool:
    """Print one row, and return whether both answers had the expected status."""
    time_growth = tenfold.cpu_seconds / max(usual.cpu_seconds, NOISE_SECONDS)
    memory_growth = tenfold.memory_mb / max(usual.memory_mb, NOISE_MB)
    expected = (large.status, large.tenfold_status or large.status)
    is_right = (usual.status, tenfold.status) == expected
    fault = "" if is_right else f"answered {usual.status} and {tenfold.status}"
    times = f"{usual.cpu_seconds * 1000:9.0f}{tenfold.cpu_seconds * 1000:7.0f}{time_growth:7.1f}x"
    memories = f"{usual.memory_mb:8.0f}{tenfold.memory_mb:7.0f}{memory_growth:7.1f}x"
    row = f"{name:20}{large.usual:10,}{times}{memories}{tenfold.longest_wait * 1000:10.0f}  {fault}"
    print(row.rstrip(), flush=True)
    return is_right


def main() -> int:
    print(f"{'Input':20}{'Usual':>10}  CPU, ms   x 10  Growth      MB   x 10  Growth  Wait, ms")
    all_right = True
    with tempfile.TemporaryDirectory() as temporary, processes.module("provider", Path(temporary)) as provider:
        for name in sys.argv[1:] or INPUTS:
            large = INPUTS[name]
            usual = best_reading(large, large.usual, provider.url, Path(temporary))
            tenfold = best_reading(large, 10 * large.usual, provider.url, Path(temporary))
            all_right &= report(name, large, usual, tenfold)
    return int(not all_right)


if __name__ == "__main__":
    sys.exit(main())
