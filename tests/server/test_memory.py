"""What a burst of large requests leaves behind."""

import asyncio
import platform
import threading
from pathlib import Path

import pytest

from tests.rig import after, eventually, says

BURST = 30
MEGABYTE = [{"role": "user", "content": "x" * 2**20}]


def resident_mb(gateway):
    status = Path(f"/proc/{gateway.process.pid}/status").read_text()
    return int(status.partition("VmRSS:")[2].split()[0]) / 1024


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="only glibc is asked to return memory")
async def test_memory_of_a_burst_goes_back_while_some_of_its_requests_run_on(route):
    most_may_end, all_may_end = threading.Event(), threading.Event()
    ends = [all_may_end if number % 5 == 4 else most_may_end for number in range(BURST)]
    route.a.will(*(after(end, says("ok")) for end in ends))
    requests = []
    for _ in range(BURST):  # one by one, so that those which run on are spread over the heap
        requests.append(asyncio.create_task(route.post(messages=MEGABYTE)))
        await eventually(lambda: len(route.a.hits) == len(requests))
    peak = resident_mb(route.gateway)
    most_may_end.set()
    await eventually(lambda: resident_mb(route.gateway) < peak - BURST)
    all_may_end.set()
    assert {reply.status for reply in await asyncio.gather(*requests)} == {200}
