"""Sends production-like traffic through five outages and a calm control, to this gateway and to LiteLLM at once.

Usage: scripts/benchmark outages. Each outage has its own route, with a primary that fails and a healthy backup.
"""

import argparse
import asyncio
import contextlib
import functools
import statistics
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import aiohttp
import yaml
from matplotlib.figure import Figure

from benchmarks import processes, traffic
from benchmarks.outage_providers import Outage, Provider, Work
from benchmarks.outage_traffic import CHAT_PATIENCE, NOTICEABLE_SECONDS, Clients, Request
from benchmarks.processes import Process
from benchmarks.proxies import CLIENT_KEY

GATEWAY, LITELLM, TUNED_LITELLM = "llm-failover-gateway", "LiteLLM", "LiteLLM, tuned"
COLORS = {GATEWAY: "#1f6fb2", LITELLM: "#d9822b", TUNED_LITELLM: "#8b939f"}
MODEL = "gpt-4o-mini"

Urls = dict[str, tuple[str, str]]  # for each route, its primary's and its backup's
Launch = Callable[[Urls], contextlib.AbstractContextManager[Process]]


@dataclass(frozen=True)
class Route:
    outage: Outage
    providers: Sequence[Provider]
    clients: Clients


@dataclass(frozen=True)
class Figures:
    requests: int
    failed: int
    harmed: int
    mean_added_wait: float
    extra_tokens: float  # as a share of the tokens in the requests that were answered


def figures_of(routes: Sequence[Route]) -> Figures:
    results = [result for route in routes for result in route.clients.results]
    billed = sum(provider.billed_tokens for route in routes for provider in route.providers)
    return Figures(
        requests=len(results),
        failed=sum(not result.is_answered for result in results),
        harmed=sum(result.is_harmed for result in results),
        mean_added_wait=statistics.mean(result.added_wait for result in results),
        extra_tokens=billed / sum(result.work.tokens for result in results if result.is_answered) - 1,
    )


def gateway(urls: Urls, *, folder: Path) -> contextlib.AbstractContextManager[Process]:
    providers = {}
    for route, (primary, backup) in urls.items():
        providers[f"{route}-primary"] = {"type": "openai", "base_url": primary}
        providers[f"{route}-backup"] = {"type": "openai", "base_url": backup}
    routes = {route: [f"{route}-primary/{MODEL}", f"{route}-backup/{MODEL}"] for route in urls}
    clients = {"benchmark": {"key": CLIENT_KEY}}
    return processes.gateway({"providers": providers, "routes": routes, "clients": clients}, folder)


def litellm(
    urls: Urls, *, folder: Path, environment: Path, is_tuned: bool
) -> contextlib.AbstractContextManager[Process]:
    model: dict[str, Any] = {"model": f"openai/{MODEL}", "api_key": "sk-0"}
    router: dict[str, Any] = {"fallbacks": [{route: [f"{route}-backup"]} for route in urls]}
    primary_model = model
    if is_tuned:
        # The backup has no timeout, so that a long answer can still finish. Retries would repeat each timeout.
        primary_model = model | {"timeout": 30}
        router |= {"num_retries": 0, "allowed_fails": 3, "cooldown_time": 30}
    models = []
    for route, (primary, backup) in urls.items():
        models.append({"model_name": route, "litellm_params": primary_model | {"api_base": primary}})
        models.append({"model_name": f"{route}-backup", "litellm_params": model | {"api_base": backup}})
    settings = {"model_list": models, "router_settings": router, "general_settings": {"master_key": CLIENT_KEY}}
    port = processes.free_port()
    config = folder / f"litellm-{port}.yaml"
    config.write_text(yaml.safe_dump(settings))
    command = [environment / "bin/litellm", "--config", config, "--host", "127.0.0.1", "--port", port]
    command += ["--telemetry", "False"]
    return processes.running(command, port, config.with_suffix(".log"), env={"LITELLM_LOCAL_MODEL_COST_MAP": "True"})


async def set_up(stack: contextlib.AsyncExitStack, launch: Launch, seed: int) -> list[Route]:
    """Start one proxy, with providers and clients of its own."""

    async def serve(provider: Provider) -> str:
        return await stack.enter_async_context(traffic.serving(provider.answer)) + "/v1"

    pairs = {outage: (Provider(outage), Provider(Outage.CALM)) for outage in Outage}
    urls = {outage.route: (await serve(primary), await serve(backup)) for outage, (primary, backup) in pairs.items()}
    proxy = await asyncio.to_thread(stack.enter_context, launch(urls))
    unlimited = aiohttp.TCPConnector(limit=0, force_close=True)
    http = aiohttp.ClientSession(proxy.url, connector=unlimited, headers={"Authorization": f"Bearer {CLIENT_KEY}"})
    await stack.enter_async_context(http)
    routes = [Route(outage, pair, Clients(http, outage.route, seed)) for outage, pair in pairs.items()]
    for is_streamed in (False, True):  # a first request loads code
        request = Request(Work(1, prompt_tokens=50, thinking_tokens=0, answer_tokens=20), is_streamed, CHAT_PATIENCE)
        results = await asyncio.gather(*(route.clients.ask(request) for route in routes))
        if not all(result.is_answered for result in results):
            raise SystemExit("a proxy does not answer while its targets are well")
    return routes


async def measure(folder: Path, environment: Path, seed: int) -> dict[str, list[Route]]:
    launches: dict[str, Launch] = {
        GATEWAY: functools.partial(gateway, folder=folder),
        LITELLM: functools.partial(litellm, folder=folder, environment=environment, is_tuned=False),
        TUNED_LITELLM: functools.partial(litellm, folder=folder, environment=environment, is_tuned=True),
    }
    async with contextlib.AsyncExitStack() as stack:
        proxies = {name: await set_up(stack, launch, seed) for name, launch in launches.items()}
        routes = [route for own in proxies.values() for route in own]
        for route in routes:
            for provider in route.providers:
                provider.start_clock()
        await asyncio.gather(*(route.clients.play() for route in routes))
    return proxies


def tabulate(proxies: dict[str, list[Route]]) -> dict[str, dict[str, Figures]]:
    groups = {outage.value: {outage} for outage in Outage} | {"All five outages": set(Outage) - {Outage.CALM}}
    return {
        title: {name: figures_of([one for one in routes if one.outage in group]) for name, routes in proxies.items()}
        for title, group in groups.items()
    }


def print_table(table: dict[str, dict[str, Figures]]) -> None:
    print("| Outage | Proxy | Requests | Failed | Harmed | Mean added wait | Extra tokens |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for title, row in table.items():
        for name, own in row.items():
            counts = f"{own.requests} | {own.failed} | {own.harmed}"
            print(f"| {title} | {name} | {counts} | {own.mean_added_wait:.2f} s | {own.extra_tokens:.2%} |")


def draw(table: dict[str, dict[str, Figures]], file: Path) -> None:
    measures: dict[str, Callable[[Figures], float]] = {
        "Failed, % of requests": lambda own: 100 * own.failed / own.requests,
        f"Failed or over {NOTICEABLE_SECONDS} s late, %": lambda own: 100 * own.harmed / own.requests,
        "Mean added wait, s": lambda own: own.mean_added_wait,
        "Extra provider tokens, %": lambda own: 100 * own.extra_tokens,
    }
    figure = Figure(figsize=(11, 5.2), layout="constrained")
    panels = figure.subplots(1, len(measures), sharey=True)
    for axes, (heading, value_of) in zip(panels, measures.items(), strict=True):
        for place, (name, color) in enumerate(COLORS.items()):
            heights = [row + (place - 1) * 0.27 for row in range(len(table))]
            bars = axes.barh(heights, [value_of(row[name]) for row in table.values()], 0.25, color=color, label=name)
            axes.bar_label(bars, fmt="%.1f", padding=3, fontsize=9)
        axes.axhline(len(table) - 1.5, color="#d5d8de", linewidth=1)
        axes.set_title(heading, loc="left", fontsize=11)
        axes.set_xticks([])
        axes.margins(x=0.2, y=0.02)
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].set_yticks(range(len(table)), list(table))
    panels[0].invert_yaxis()
    figure.suptitle("The primary fails for two minutes, and the backup is healthy. Shorter bars are better.")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(file, dpi=130)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--environments", type=Path, required=True, help="the folder with LiteLLM's environment")
    parser.add_argument("--plot", type=Path, default=Path("docs/outages.png"))
    parser.add_argument("--seed", type=int, default=1, help="another seed gives other traffic")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        table = tabulate(asyncio.run(measure(Path(scratch), arguments.environments / "litellm", arguments.seed)))
    print_table(table)
    draw(table, arguments.plot)


if __name__ == "__main__":
    main()
