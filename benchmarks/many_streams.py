"""Holds 5,000 slow streams open at the same moment on one worker.

Usage: python -m benchmarks.many_streams. It fails if a stream is lost or wrong.
"""

import asyncio
import resource
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import uvloop
from aiohttp import web

from benchmarks import processes, traffic
from benchmarks.provider import chunk

STREAMS, OPENED_PER_S = 5000, 500
WORDS, GAP_S, MOST_SECONDS = 30, 1, 180


async def answer(request: web.BaseRequest) -> web.StreamResponse:
    provider, number, _ = await traffic.read_call(request)
    response = await traffic.start_reply(request, stream=True)
    await response.write(traffic.OPENING)
    for word in traffic.words(provider, number, WORDS):
        await response.write(chunk({"content": word}))
        await asyncio.sleep(GAP_S)
    await response.write_eof(traffic.ENDING)
    return response


async def main(folder: Path) -> int:
    flowing, most_flowing, failures = set(), 0, []

    async def client(http: aiohttp.ClientSession, number: int) -> None:
        nonlocal most_flowing
        endpoint = traffic.ENDPOINTS[number % len(traffic.ENDPOINTS)]
        await asyncio.sleep(number / OPENED_PER_S)
        try:
            async with traffic.post(http, endpoint, "chat", str(number), stream=True) as response:
                flowing.add(number)
                most_flowing = max(most_flowing, len(flowing))
                text = traffic.streamed_text(endpoint, await response.text())
            if text != "".join(traffic.words("slow", number, WORDS)):
                failures.append(f"stream {number}: wrong text: {text}")
        except (aiohttp.ClientError, TimeoutError, LookupError, ValueError) as error:
            failures.append(f"stream {number}: {error!r}")
        flowing.discard(number)

    async with traffic.serving(answer) as url:
        config = {"providers": {"slow": {"type": "openai", "base_url": f"{url}/slow/v1"}}, "routes": {"chat": ["slow"]}}
        with processes.gateway(config, folder) as gateway:
            await traffic.scrape(gateway.url)
            idle, began = gateway.memory_mb(), time.monotonic()
            async with traffic.client(gateway.url, MOST_SECONDS) as http:
                await asyncio.gather(*(client(http, number) for number in range(STREAMS)))
            seconds, peak, cpu = time.monotonic() - began, gateway.memory_mb("VmHWM"), gateway.cpu_seconds()
            total = await traffic.scrape(gateway.url)

    each, problems = (peak - idle) * 1024 / STREAMS, traffic.log_lines(folder, "Problem")
    print(f"{most_flowing:,} streams open at once, {len(failures):,} lost, in {seconds:.0f} s with {cpu:.0f} s of CPU")
    print(f"Memory: {idle:.0f} MB idle, {peak:.0f} MB at the peak, {each:.1f} KB for each stream")
    conditions = {
        f"{STREAMS:,} streams were open at the same moment": most_flowing == STREAMS,
        "every text is whole and right": not failures,
        "every stream is counted as answered": total("requests_total", outcome="answered") == STREAMS,
        "no Problem is logged": not problems,
    }
    return traffic.verdict(conditions, failures[:5] + problems)


if __name__ == "__main__":
    _, allowed = resource.getrlimit(resource.RLIMIT_NOFILE)
    if allowed < (needed := 2 * STREAMS + 100):
        sys.exit(f"This needs {needed:,} descriptors, and `ulimit -Hn` allows {allowed:,}.")
    resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, allowed))
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(uvloop.run(main(Path(scratch))))
