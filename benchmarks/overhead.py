"""CPU, memory and latency that a proxy adds. Run it with scripts/benchmark, which needs wrk and two cores."""

import argparse
import contextlib
import json
import os
import statistics
import subprocess
import sys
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
from benchmarks.proxies import CLIENT_KEY, LOAD_CORE, TITLES, Proxy

CONNECTIONS = 16
LITELLM_STRETCH = 6  # LiteLLM is so slow that it gets fewer and longer runs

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


def _body(proxy: Proxy, load: Load) -> bytes:
    return json.dumps(load.request | {"model": proxy.model_prefix + load.route}).encode()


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


def whole_streams(url: str, body: bytes, seconds: int) -> int:
    """Return the count of streams read. wrk would cut the last ones short, and charge their CPU to the rest."""
    deadline = time.monotonic() + seconds
    opener = build_opener(ProxyHandler({}))

    def client(number: int) -> int:
        time.sleep(number * 0.013)  # so that the streams' events do not come in step
        streams = 0
        while not streams or time.monotonic() < deadline:
            with opener.open(Request(url, body, _HEADERS), timeout=60) as response:
                answer = response.read()
            if b"[DONE]" not in answer[-20:] or b'"error"' in answer:
                raise SystemExit(f"a stream from {url} ended in {answer[-500:]!r}")
            streams += 1
        return streams

    with ThreadPoolExecutor(CONNECTIONS, initializer=os.sched_setaffinity, initargs=(0, {LOAD_CORE})) as pool:
        return sum(pool.map(client, range(CONNECTIONS)))


def cpu_ms(folder: Path, proxy: Proxy, load: Load, seconds: int) -> float:
    url, body = proxy.url(load.route), _body(proxy, load)
    before = proxy.process.cpu_seconds()
    if load.request.get("stream"):
        requests = whole_streams(url, body, seconds)
    else:
        requests = wrk(folder, url, body, CONNECTIONS, seconds).requests
    return (proxy.process.cpu_seconds() - before) / requests * 1000


def measure(options: argparse.Namespace) -> dict[str, Figures]:
    starters = {
        "copy": proxies.copying_proxy,
        "gateway": proxies.gateway,
        "tensorzero": partial(proxies.tensorzero, environment=options.environments / "tensorzero"),
        "litellm": partial(proxies.litellm, environment=options.environments / "litellm"),
    }
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        providers = stack.enter_context(proxies.providers(folder))
        running = {name: stack.enter_context(starters[name](providers)) for name in options.proxies}
        results = {name: Figures() for name in running}
        runs = [(load, name) for load in options.loads for name in running if (load, name) != ("hop", "copy")]

        for load, name in runs:
            warm_up_seconds = LITELLM_STRETCH if name == "litellm" else 1
            cpu_ms(folder, running[name], LOADS[load], warm_up_seconds)
        for turn in range(options.rounds):  # the proxies take turns, so that a busy moment does not fall on one alone
            for load, name in runs:
                stretch = LITELLM_STRETCH if name == "litellm" else 1
                if turn % stretch == 0:
                    reading = cpu_ms(folder, running[name], LOADS[load], options.seconds * stretch)
                    results[name].cpu_ms[load].append(reading)

        for load, name in runs:
            proxy, figures = running[name], results[name]
            if load in ("small", "hop") and "hop" in options.loads:
                body = _body(proxy, LOADS[load])
                direct = wrk(folder, providers.urls["answers"], body, 1, options.seconds)
                proxied = wrk(folder, proxy.url(LOADS[load].route), body, 1, options.seconds)
                figures.added_p50_ms[load] = proxied.p50_ms - direct.p50_ms
                figures.added_p99_ms[load] = proxied.p99_ms - direct.p99_ms
            figures.memory_mb = proxy.process.memory_mb("VmHWM")
        return results


def ratios(results: dict[str, Figures], other: str, load: str) -> list[float]:
    """A shared machine's speed drifts by more than the margin, so each reading is set against its own round's."""
    pairs = zip(results["gateway"].cpu_ms[load], results[other].cpu_ms[load], strict=True)
    return [ours / theirs for ours, theirs in pairs]


def _markdown(head: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row + [''] * (len(head) - len(row)))} |" for row in [head, *rows]]
    lines.insert(1, "|---" + "|--:" * (len(head) - 1) + "|")
    return "\n".join(lines)


def cpu_table(results: dict[str, Figures], loads: list[str]) -> str:
    rows = [
        [TITLES[name], *(f"{figures.cpu(load):.3g} ms" for load in loads), f"{figures.memory_mb:.0f} MB"]
        for name, figures in results.items()
    ]
    for other, title in (("copy", "copying proxy"), ("tensorzero", "TensorZero")):
        if other in results and "gateway" in results:
            quartiles = [statistics.quantiles(ratios(results, other, load), method="inclusive") for load in loads]
            cells = [f"{median:.2f} ({low:.2f} to {high:.2f})" for low, median, high in quartiles]
            rows.append([f"Gateway ÷ {title}", *cells])
    return _markdown(["CPU for each", *(LOADS[load].title for load in loads), "Peak memory"], rows)


def latency_table(results: dict[str, Figures]) -> str:
    rows = []
    for name, figures in results.items():
        added = [figures.added_p50_ms["small"], figures.added_p99_ms["small"]]
        if "hop" in figures.cpu_ms:
            added.append(figures.cpu("hop") - figures.cpu("small"))
            added.append(figures.added_p50_ms["hop"] - figures.added_p50_ms["small"])
        rows.append([TITLES[name], *(f"{ms:.2f} ms" for ms in added)])
    head = ["Added to a small request", "Latency, p50", "Latency, p99", "A failover hop: CPU", "A failover hop: p50"]
    return _markdown(head, rows)


def missed_targets(results: dict[str, Figures], loads: list[str]) -> list[str]:
    if not {"gateway", "copy"} <= results.keys():
        return []
    missed = []
    for load in loads:
        ratio, target = statistics.median(ratios(results, "copy", load)), LOADS[load].max_ratio
        if target and ratio > target:
            missed.append(f"{LOADS[load].title}: {ratio:.2f} times the copying proxy, against {target}")
    return missed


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


def main() -> int:
    options = _options()
    results = measure(options)
    loads = [load for load in options.loads if load != "hop"]
    print(cpu_table(results, loads))
    if {"small", "hop"} <= set(options.loads):
        print(f"\n{latency_table(results)}")
    if options.plot:
        from benchmarks.plot import plot

        panels = {
            LOADS[load].title: {TITLES[name].strip("*"): figures.cpu(load) for name, figures in results.items()}
            for load in loads
        }
        plot(panels, options.plot)
    missed = missed_targets(results, loads)
    for target in missed:
        print(f"Missed. {target}", file=sys.stderr)
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
