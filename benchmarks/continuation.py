"""Kills a real llama.cpp server mid-answer, and compares the continued answer with the uninterrupted one.

Usage: python -m benchmarks.continuation, after scripts/install-llama. Answers that differ are shown on stderr.
"""

import asyncio
import json
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import aiohttp

from benchmarks import processes, traffic
from tests.real.llama import LlamaServer

TOPICS = (
    "a volcano, gravity, a library, photosynthesis, a compiler, inflation, a glacier, jazz, a vaccine, democracy, "
    "a rainbow, a database, the Moon, a desert, chess, a battery, an earthquake, a poem, the internet, a coral reef, "
    "a prime number, yoga, a telescope, bread, a passport, a hurricane, DNA, a violin, a lighthouse, recycling"
)
PROMPTS = [f"What is {topic}? Answer in two sentences." for topic in TOPICS.split(", ")]
MODES = {"prefill": True, "instruction": False}
MAX_TOKENS = 160
SEED = 1


@dataclass
class Answer:
    provider: str = ""
    pieces: list[str] = field(default_factory=list)
    times: list[float] = field(default_factory=list)  # of each piece, and of the finish reason
    finish: str | None = None

    @property
    def text(self) -> str:
        return "".join(self.pieces)


@dataclass
class Trial:
    finished: bool
    identical: bool
    pause: float


def config(primary: LlamaServer, backup: LlamaServer) -> dict[str, object]:
    """Each kill has a primary of its own name, so a circuit that earlier kills opened cannot keep it from serving."""

    def provider(server: LlamaServer, **settings: bool) -> dict[str, object]:
        return {"type": "openai", "base_url": f"{server.url}/v1", **settings}

    providers, routes = {"whole": provider(primary)}, {"whole": ["whole/smol"]}
    for mode, prefill in MODES.items():
        providers[mode] = provider(backup, prefill=prefill)
        for name in (f"{mode}-{number}" for number in range(len(PROMPTS))):
            providers[name], routes[name] = provider(primary), [f"{name}/smol", f"{mode}/smol"]
    return {"providers": providers, "routes": routes, "defaults": {"on_stream_break": "continue"}}


async def ask(http: aiohttp.ClientSession, route: str, prompt: str, on_piece: Callable[[int], object] = int) -> Answer:
    body = {"model": route, "messages": [{"role": "user", "content": prompt}], "stream": True}
    body |= {"temperature": 0, "max_tokens": MAX_TOKENS, "cache_prompt": False}  # a real backup starts cold
    async with http.post("/v1/chat/completions", json=body, raise_for_status=True) as response:
        answer = Answer(response.headers.get("x-gateway-provider", ""))
        async for line in response.content:
            for choice in json.loads(line[6:]).get("choices", ()) if line.startswith(b"data: {") else ():
                if piece := choice["delta"].get("content"):
                    answer.pieces.append(piece)
                    answer.times.append(time.monotonic())
                    on_piece(len(answer.pieces))
                if finish := choice.get("finish_reason"):
                    answer.finish = finish
                    answer.times.append(time.monotonic())
    return answer


async def rescues(url: str) -> int:
    return (await traffic.scrape(url))("streams_rescued_total")


async def interrupt(
    http: aiohttp.ClientSession, url: str, primary: LlamaServer, route: str, prompt: str, whole: Answer, cut: int
) -> Trial:
    before = await rescues(url)
    answer = await ask(http, route, prompt, lambda count: count == cut and primary.kill())
    if answer.provider != route or answer.pieces[:cut] != whole.pieces[:cut]:
        raise SystemExit(f"{route}: the primary did not begin its usual answer")
    if answer.finish and await rescues(url) != before + 1:
        raise SystemExit(f"{route}: the kill did not fall mid-answer")
    if answer.text != whole.text:
        said, expected, got = ("".join(part) for part in (whole.pieces[:cut], whole.pieces[cut:], answer.pieces[cut:]))
        print(f"{route}: {said!r}\n  whole:     {expected!r}\n  continued: {got!r}", file=sys.stderr)
    pause = max((later - earlier for earlier, later in pairwise(answer.times[cut - 1 :])), default=0)
    await primary.start()
    return Trial(answer.finish is not None, answer.text == whole.text, pause)


async def main(folder: Path) -> int:
    chance, lengths = random.Random(SEED), []
    trials: dict[str, list[Trial]] = {mode: [] for mode in MODES}
    async with LlamaServer(folder / "primary.log") as primary, LlamaServer(folder / "backup.log") as backup:
        with processes.gateway(config(primary, backup), folder) as gateway:
            async with aiohttp.ClientSession(gateway.url) as http:
                for number, prompt in enumerate(PROMPTS):
                    whole = await ask(http, "whole", prompt)
                    lengths.append(len(whole.pieces))
                    cut = max(1, round(lengths[-1] * chance.uniform(0.2, 0.7)))
                    for mode in MODES:
                        trial = await interrupt(http, gateway.url, primary, f"{mode}-{number}", prompt, whole, cut)
                        trials[mode].append(trial)
    print(f"Uninterrupted answers: {min(lengths)} to {max(lengths)} tokens, median {statistics.median(lengths):.0f}\n")
    print("| Backup gets | Finished | Identical | Median pause | Longest pause |\n|---|---|---|---|---|")
    for mode, some in trials.items():
        finished, identical = sum(trial.finished for trial in some), sum(trial.identical for trial in some)
        pauses = [trial.pause for trial in some]
        print(
            f"| {mode} | {finished} of {len(some)} | {identical} ({identical / len(some):.0%})"
            f" | {statistics.median(pauses):.2f} s | {max(pauses):.2f} s |"
        )
    return 0 if all(trial.finished for some in trials.values() for trial in some) else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(asyncio.run(main(Path(scratch))))
