"""CPU, memory and latency that a proxy adds. Run it with scripts/benchmark, which needs wrk and two cores."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks import proxies
from benchmarks.loads import LOADS, Load
from benchmarks.proxies import CLIENT_KEY, LOAD_CORE, TITLES, Route

CONNECTIONS = 16
LITELLM_STRETCH = 6  # LiteLLM is so slow that it gets fewer and longer runs

_NOT_SERVED = "—"
_HEADERS = {"Content-Type": "application/json", "Authorization": f"Bearer {CLIENT_KEY}"}
_WRK_SCRIPT = """
wrk.method, wrk.body = "POST", io.open(os.getenv("BODY")):read("*a")
function done(summary, latency)
  local e = summary.errors
  local failed = e.status + e.connect + e.read + e.write + e.timeout
  print(summary.requests, failed, latency:percentile(50), latency:percentile(99))
end
"""


@dataclass(frozen=True)
class Run:
    requests: int
    p50_ms: float
    p99_ms: float


@dataclass
class Figures:
    cpu_ms: defaultdict[str, list[float]] = field(default_factory=lambda: defaultdict(list))  # by load, for each round
    added_p50_ms: dict[str, float] = field(default_factory=dict)
    added_p99_ms: dict[str, float] = field(default_factory=dict)
    memory_mb: float = 0

    def cpu(self, load: str) -> float:
        return statistics.median(self.cpu_ms[load])


def _body(route: Route, load: Load) -> bytes:
    return json.dumps(load.request | {"model": route.model}).encode()


def wrk(folder: Path, url: str, body: bytes, connections: int, seconds: int) -> Run:
    (folder / "post.lua").write_text(_WRK_SCRIPT)
    (folder / "body.json").write_bytes(body)
    command = ["env", f"BODY={folder / 'body.json'}", "taskset", "-c", str(LOAD_CORE)]
    command += ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "30s", "-s", str(folder / "post.lua")]
    command += [f"-H{name}: {value}" for name, value in _HEADERS.items()]
    output = subprocess.check_output([*command, url], text=True)
    requests, errors, p50, p99 = map(float, output.splitlines()[-1].split())
    if errors or not requests:
        raise SystemExit(f"{errors:.0f} of {requests:.0f} requests to {url} failed")
    return Run(requests=int(requests), p50_ms=p50 / 1000, p99_ms=p99 / 1000)


def whole_answers(url: str, body: bytes, seconds: int, clients: int = CONNECTIONS) -> int:
    """Return the count of answers read. wrk would cut the last ones short, and charge their CPU to the rest."""
    deadline = time.monotonic() + seconds
    opener = build_opener(ProxyHandler({}))

    def client(number: int) -> int:
        time.sleep(number * 0.013)  # so that the streams' events do not come in step
        answers = 0
        while not answers or time.monotonic() < deadline:
            with opener.open(Request(url, body, _HEADERS), timeout=60) as response:
                answer = response.read()
            cut_short = answer.startswith(b"data:") and b"[DONE]" not in answer[-20:]
            if cut_short or b'"error"' in answer:
                raise SystemExit(f"an answer from {url} ended in {answer[-500:]!r}")
            answers += 1
        return answers

    with ThreadPoolExecutor(clients, initializer=os.sched_setaffinity, initargs=(0, {LOAD_CORE})) as pool:
        return sum(pool.map(client, range(clients)))


def cpu_ms(folder: Path, route: Route, load: Load, seconds: int) -> float:
    body = _body(route, load)
    before = route.process.cpu_seconds()
    if load.request.get("stream"):
        requests = whole_answers(route.url, body, seconds)
    else:
        requests = wrk(folder, route.url, body, CONNECTIONS, seconds).requests
    return (route.process.cpu_seconds() - before) / requests * 1000


def measure(options: argparse.Namespace) -> dict[str, Figures]:
    starters = {
        "copy": proxies.copying_proxy,
        "gateway": proxies.gateway,
        "smg": partial(proxies.smg, environment=options.environments / "smg"),
        "tensorzero": partial(proxies.tensorzero, environment=options.environments / "tensorzero"),
        "litellm": partial(proxies.litellm, environment=options.environments / "litellm"),
    }
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        providers = stack.enter_context(proxies.providers(folder))
        running = {name: stack.enter_context(starters[name](providers)) for name in options.proxies}
        results = {name: Figures() for name in running}
        runs = [
            (load, name, route)
            for load in options.loads
            for name, proxy in running.items()
            if (route := proxy.get(LOADS[load].route))
        ]

        for load, _, route in runs:  # a proxy's first answers pay for its imports and connections
            whole_answers(route.url, _body(route, LOADS[load]), seconds=0, clients=2)
        for turn in range(options.rounds):  # the proxies take turns, so that a busy moment does not fall on one alone
            for load, name, route in runs:
                stretch = LITELLM_STRETCH if name == "litellm" else 1
                if turn % stretch == 0:
                    reading = cpu_ms(folder, route, LOADS[load], options.seconds * stretch)
                    results[name].cpu_ms[load].append(reading)

        for load, name, route in runs:
            figures = results[name]
            if load in ("small", "hop") and "hop" in options.loads:
                body = _body(route, LOADS[load])
                direct = wrk(folder, providers.urls["answers"], body, 1, options.seconds)
                proxied = wrk(folder, route.url, body, 1, options.seconds)
                figures.added_p50_ms[load] = proxied.p50_ms - direct.p50_ms
                figures.added_p99_ms[load] = proxied.p99_ms - direct.p99_ms
            figures.memory_mb = max(figures.memory_mb, route.process.memory_mb("VmHWM"))
        return results


def ratios(results: dict[str, Figures], other: str, load: str) -> list[float]:
    """A shared machine's speed drifts by more than the margin, so each reading is set against its own round's."""
    pairs = zip(results["gateway"].cpu_ms[load], results[other].cpu_ms[load], strict=True)
    return [ours / theirs for ours, theirs in pairs]


def _markdown(head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row + [''] * (len(head) - len(row)))} |" for row in [head, *rows]]
    lines.insert(1, "|---" + "|--:" * (len(head) - 1) + "|")
    return "\n".join(lines)


def _cpu_cell(figures: Figures, load: str) -> str:
    if load not in figures.cpu_ms:
        return _NOT_SERVED
    return f"{float(f'{figures.cpu(load):.3g}'):,g} ms"


def _ratio_cell(results: dict[str, Figures], other: str, load: str) -> str:
    if load not in results[other].cpu_ms:
        return _NOT_SERVED
    low, median, high = statistics.quantiles(ratios(results, other, load), method="inclusive")
    return f"{median:.2f} ({low:.2f} to {high:.2f})"


def cpu_table(results: dict[str, Figures], loads: list[str]) -> str:
    rows = [
        [TITLES[name], *(_cpu_cell(figures, load) for load in loads), f"{figures.memory_mb:.0f} MB"]
        for name, figures in results.items()
    ]
    for other in ("smg", "tensorzero"):
        if other in results and "gateway" in results:
            rows.append([f"Gateway ÷ {TITLES[other]}", *(_ratio_cell(results, other, load) for load in loads)])
    return _markdown(["CPU for each", *(LOADS[load].title for load in loads), "Peak memory"], rows)


def latency_table(results: dict[str, Figures]) -> str:
    rows = []
    for name, figures in results.items():
        added = [figures.added_p50_ms["small"], figures.added_p99_ms["small"]]
        if "hop" in figures.cpu_ms:
            added.append(figures.cpu("hop") - figures.cpu("small"))
            added.append(figures.added_p50_ms["hop"] - figures.added_p50_ms["small"])
        rows.append([TITLES[name], *(f"{ms:.2f} ms" for ms in added), *[_NOT_SERVED] * (4 - len(added))])
    head = ["Added to a small request", "Latency, p50", "Latency, p99", "A failover hop: CPU", "A failover hop: p50"]
    return _markdown(head, rows)


def _options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--proxies", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--loads", nargs="+", choices=LOADS, default=list(LOADS), help="small with hop adds latency")
    parser.add_argument("--rounds", type=int, default=15, help="at least 2")
    parser.add_argument("--seconds", type=int, default=2, help="of one run")
    parser.add_argument("--environments", type=Path, default=Path(), help="holds the other gateways' environments")
    parser.add_argument("--plot", type=Path, help="write a plot here; needs matplotlib")
    options = parser.parse_args()
    if options.rounds < 2:
        parser.error("--rounds must be at least 2")
    return options


def main() -> None:
    options = _options()
    results = measure(options)
    loads = [load for load in options.loads if load != "hop"]
    print(cpu_table(results, loads))
    if {"small", "hop"} <= set(options.loads):
        print(f"\n{latency_table(results)}")
    if options.plot:
        from benchmarks.plot import plot

        panels = {
            LOADS[load].title: {
                TITLES[name].strip("*"): figures.cpu(load) if load in figures.cpu_ms else None
                for name, figures in results.items()
            }
            for load in loads
        }
        plot(panels, options.plot)


if __name__ == "__main__":
    main()
