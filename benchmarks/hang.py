"""Sends steady traffic through a hang of the primary, to this gateway and to LiteLLM at the same time.

Usage: scripts/benchmark hang. Each has a primary, a fallback and otherwise its default settings.
"""

import argparse
import asyncio
import contextlib
import random
import statistics
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import yaml
from aiohttp import web
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks import processes, traffic
from benchmarks.processes import Process
from benchmarks.proxies import CLIENT_KEY

HANG_BEGINS, HANG_ENDS, TRAFFIC_ENDS = 15, 55, 75  # seconds
REQUESTS_PER_SECOND = 4
CLIENT_TIMEOUT = 30
ANSWER_SECONDS = (0.6, 1.2)
TEXT = "A short answer."
TARGETS = ("primary", "backup")


@dataclass(frozen=True)
class Result:
    sent_at: float
    seconds: float
    is_answered: bool


class Providers:
    """One proxy's two targets. Like a stopped process, the primary answers its waiting calls when the hang ends."""

    def __init__(self) -> None:
        self.calls = 0
        self.primary_is_up = asyncio.Event()
        self.primary_is_up.set()

    async def answer(self, request: web.BaseRequest) -> web.Response:
        if request.method != "POST":  # LiteLLM asks for more than answers when it starts
            return web.Response(status=404)
        self.calls += 1
        body = await request.json()
        if request.path.startswith("/primary"):
            await self.primary_is_up.wait()
        # Seeded by the prompt, so that a request takes the same time behind either proxy.
        await asyncio.sleep(random.Random(body["messages"][0]["content"]).uniform(*ANSWER_SECONDS))
        choice = {"index": 0, "message": {"role": "assistant", "content": TEXT}, "finish_reason": "stop"}
        return web.json_response({"id": "1", "object": "chat.completion", "model": body["model"], "choices": [choice]})

    async def hang(self) -> None:
        await asyncio.sleep(HANG_BEGINS)
        self.primary_is_up.clear()
        await asyncio.sleep(HANG_ENDS - HANG_BEGINS)
        self.primary_is_up.set()


def gateway(url: str, folder: Path) -> contextlib.AbstractContextManager[Process]:
    addresses = {name: {"type": "openai", "base_url": f"{url}/{name}/v1"} for name in TARGETS}
    routes = {"chat": [f"{name}/gpt-4o-mini" for name in TARGETS]}
    return processes.gateway({"providers": addresses, "routes": routes}, folder)


def litellm(url: str, folder: Path, environment: Path) -> contextlib.AbstractContextManager[Process]:
    model = {"model": "openai/gpt-4o-mini", "api_key": "sk-0"}
    settings = {
        "model_list": [
            {"model_name": "chat", "litellm_params": model | {"api_base": f"{url}/primary/v1"}},
            {"model_name": "backup", "litellm_params": model | {"api_base": f"{url}/backup/v1"}},
        ],
        "router_settings": {"fallbacks": [{"chat": ["backup"]}]},
        "general_settings": {"master_key": CLIENT_KEY},
    }
    config = folder / "litellm.yaml"
    config.write_text(yaml.safe_dump(settings))
    port = processes.free_port()
    command = [environment / "bin/litellm", "--config", config, "--host", "127.0.0.1", "--port", port]
    command += ["--telemetry", "False"]
    return processes.running(command, port, folder / "litellm.log", env={"LITELLM_LOCAL_MODEL_COST_MAP": "True"})


async def ask(http: aiohttp.ClientSession, *, sent_at: float) -> Result:
    await asyncio.sleep(sent_at)
    body = {"model": "chat", "messages": [{"role": "user", "content": f"Asked at {sent_at}"}]}
    began = time.monotonic()
    try:
        async with asyncio.timeout(CLIENT_TIMEOUT), http.post("/v1/chat/completions", json=body) as response:
            is_answered = TEXT in await response.text()
    except (TimeoutError, aiohttp.ClientError):
        is_answered = False
    return Result(sent_at=sent_at, seconds=time.monotonic() - began, is_answered=is_answered)


def client_of(proxy: Process) -> aiohttp.ClientSession:
    unlimited = aiohttp.TCPConnector(limit=0, force_close=True)
    return aiohttp.ClientSession(proxy.url, connector=unlimited, headers={"Authorization": f"Bearer {CLIENT_KEY}"})


async def play(http: aiohttp.ClientSession, providers: Providers) -> list[Result]:
    providers.calls = 0
    hang = asyncio.create_task(providers.hang())
    numbers = range(TRAFFIC_ENDS * REQUESTS_PER_SECOND)
    results = await asyncio.gather(*(ask(http, sent_at=number / REQUESTS_PER_SECOND) for number in numbers))
    await hang
    return results


async def measure(folder: Path, environments: Path) -> dict[str, list[Result]]:
    providers = {"llm-failover-gateway": Providers(), "LiteLLM": Providers()}
    async with contextlib.AsyncExitStack() as stack:
        ours, theirs = [await stack.enter_async_context(traffic.serving(one.answer)) for one in providers.values()]
        proxies = [gateway(ours, folder), litellm(theirs, folder, environments / "litellm")]
        clients = [await stack.enter_async_context(client_of(stack.enter_context(proxy))) for proxy in proxies]
        for http in clients:  # a first request loads code
            if not (await ask(http, sent_at=0)).is_answered:
                raise SystemExit("a proxy does not answer while both targets are well")
        results = dict(zip(providers, await asyncio.gather(*map(play, clients, providers.values())), strict=True))
    print("| Proxy | Requests | Failed | Median wait in the hang | Longest wait | Calls |\n|---|---|---|---|---|---|")
    for name, own in results.items():
        failed = sum(not result.is_answered for result in own)
        median = statistics.median(result.seconds for result in own if HANG_BEGINS <= result.sent_at < HANG_ENDS)
        longest = max(result.seconds for result in own)
        print(f"| {name} | {len(own)} | {failed} | {median:.1f} s | {longest:.1f} s | {providers[name].calls} |")
    return results


def draw_panel(axes: Axes, name: str, results: list[Result]) -> None:
    answered = [result for result in results if result.is_answered]
    failed = [result for result in results if not result.is_answered]
    axes.axvspan(HANG_BEGINS, HANG_ENDS, color="#f1f2f5")
    axes.text((HANG_BEGINS + HANG_ENDS) / 2, CLIENT_TIMEOUT + 3, "the primary hangs", ha="center", color="#626b78")
    axes.plot([one.sent_at for one in answered], [one.seconds for one in answered], ".", c="#1f6fb2", label="answered")
    axes.plot([one.sent_at for one in failed], [one.seconds for one in failed], "x", c="#c22f2f", label="failed")
    axes.set_title(f"{name}: {len(failed)} of {len(results)} requests failed", loc="left")
    axes.set(xlabel="When the request was sent, s", xlim=(0, TRAFFIC_ENDS), ylim=(0, CLIENT_TIMEOUT + 6))
    axes.spines[["top", "right"]].set_visible(False)


def draw(results: dict[str, list[Result]], file: Path) -> None:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True)
    for axes, name in zip(panels, results, strict=True):
        draw_panel(axes, name, results[name])
    panels[0].set_ylabel(f"Latency, s (clients give up at {CLIENT_TIMEOUT})")
    panels[-1].legend(loc="center right", frameon=False)
    figure.savefig(file, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environments", type=Path, required=True, help="the folder with LiteLLM's environment")
    parser.add_argument("--plot", type=Path, default=Path("docs/hang.png"))
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        draw(asyncio.run(measure(Path(scratch), arguments.environments)), arguments.plot)


if __name__ == "__main__":
    main()
