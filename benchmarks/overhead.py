"""CPU, memory and latency that a proxy adds. Run it with scripts/benchmark, which needs wrk and two cores."""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from benchmarks import processes
from benchmarks.processes import Process

PROXY_CORE, LOAD_CORE = 0, 1
MAX_RATIO, MAX_MEMORY_MB = 1.5, 80
LITELLM_STRETCH = 6
BASELINE, OURS, LITELLM = "byte-copying proxy", "llm-failover-gateway", "LiteLLM"
LOADS = {"small": "small request", "large": "200 KB request", "stream": "stream of 100 chunks"}

_TURN = 'Here is `parse_row()`:\n    return {"id": row[0], "name": row[1].strip()}\nWhy does it fail on an empty line? '
_BODIES = {
    "small": {"messages": [{"role": "user", "content": "Hello"}], "model": "answers"},
    "large": {
        "messages": [{"role": ("user", "assistant")[turn % 2], "content": _TURN * 17} for turn in range(101)],
        "model": "answers",
    },
    "stream": {"messages": [{"role": "user", "content": "Hello"}], "model": "streams", "stream": True},
    "hop": {"messages": [{"role": "user", "content": "Hello"}], "model": "hops"},
}
_WRK_SCRIPT = """
wrk.method, wrk.body = "POST", io.open(os.getenv("BODY")):read("*a")
wrk.headers["Content-Type"], wrk.headers["Authorization"] = "application/json", "Bearer sk-benchmark"
function done(summary, latency)
  local e = summary.errors
  local failed = e.status + e.connect + e.read + e.write + e.timeout
  print(summary.requests, failed, latency:percentile(50), latency:percentile(99))
end
"""


@dataclass
class Figures:
    cpu_ms: dict[str, list[float]] = field(default_factory=dict)
    latency_ms: dict[str, tuple[float, float]] = field(default_factory=dict)
    memory_mb: float = 0

    def cpu(self, load: str) -> float:
        return statistics.median(self.cpu_ms[load])


class Bench:
    def __init__(self, folder: Path, seconds: int) -> None:
        self._folder, self._seconds = folder, seconds
        (folder / "post.lua").write_text(_WRK_SCRIPT)
        for load, body in _BODIES.items():
            (folder / f"{load}.json").write_text(json.dumps(body))

    def wrk(self, url: str, load: str, connections: int, seconds: int | None = None) -> tuple[int, float, float]:
        """Return the number of requests, and the p50 and p99 in ms."""
        command = ["taskset", "-c", str(LOAD_CORE), "wrk", "-t1", f"-c{connections}", f"-d{seconds or self._seconds}s"]
        command += ["--timeout", "30s", "-s", str(self._folder / "post.lua"), url]
        output = subprocess.check_output(["env", f"BODY={self._folder / load}.json", *command], text=True)
        requests, errors, p50, p99 = map(float, output.splitlines()[-1].split())
        if errors or not requests:
            raise SystemExit(f"{errors:.0f} of {requests:.0f} '{load}' requests to {url} failed")
        return int(requests), p50 / 1000, p99 / 1000

    def cpu_ms(self, proxy: Process, url: str, load: str, seconds: int | None = None) -> float:
        before = proxy.cpu_seconds()
        requests, _, _ = self.wrk(url, load, 16, seconds)
        return (proxy.cpu_seconds() - before) / requests * 1000


def _url(name: str, proxy: Process, load: str) -> str:
    return f"{proxy.url}/{_BODIES[load]['model'] if name == BASELINE else 'v1'}/chat/completions"


@contextlib.contextmanager
def _proxies(folder: Path, upstream: str, litellm: Path | None) -> Iterator[dict[str, Process]]:
    kinds = ("answers", "streams", "refuses")
    config = {
        "providers": {
            kind: {"preset": "openai", "base_url": f"{upstream}/{kind}", "api_key": f"sk-{kind}-{'0' * 40}"}
            for kind in kinds
        },
        "routes": {kind: [f"{kind}/gpt-4o-mini", "answers/gpt-4o"] for kind in kinds[:2]}
        | {"hops": ["refuses/gpt-4o-mini", "answers/gpt-4o-mini"]},
        "clients": {"benchmark": {"key": "sk-benchmark"}},
    }
    with contextlib.ExitStack() as stack:
        proxies = {
            BASELINE: stack.enter_context(processes.module("baseline", folder, upstream, core=PROXY_CORE)),
            OURS: stack.enter_context(processes.gateway(config, folder, core=PROXY_CORE)),
        }
        if litellm:
            proxies[LITELLM] = stack.enter_context(_litellm(litellm, folder, upstream))
        yield proxies


def _litellm(program: Path, folder: Path, upstream: str) -> contextlib.AbstractContextManager[Process]:
    models = [
        {
            "model_name": name,
            "litellm_params": {"model": "openai/gpt-4o-mini", "api_base": f"{upstream}/{kind}", "api_key": "sk-0"},
        }
        for name, kind in (("answers", "answers"), ("streams", "streams"), ("hops", "refuses"))
    ]
    router = {"fallbacks": [{"hops": ["answers"]}], "num_retries": 0, "disable_cooldowns": True}
    file, port = folder / "litellm.yaml", processes.free_port()
    file.write_text(
        yaml.safe_dump(
            {"model_list": models, "router_settings": router, "general_settings": {"master_key": "sk-benchmark"}}
        )
    )
    command = [program, "--config", file, "--host", "127.0.0.1", "--port", port, "--telemetry", "False"]
    return processes.running(
        command, port, folder / "litellm.log", core=PROXY_CORE, env={"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    )


def measure(rounds: int, seconds: int, litellm: Path | None) -> dict[str, Figures]:
    with (
        tempfile.TemporaryDirectory() as scratch,
        processes.module("provider", folder := Path(scratch), core=LOAD_CORE) as provider,
        _proxies(folder, provider.url, litellm) as proxies,
    ):
        bench, results = Bench(folder, seconds), {name: Figures() for name in proxies}
        runs = [(load, name) for load in _BODIES for name in proxies if (load, name) != ("hop", BASELINE)]
        for load, name in runs:
            bench.wrk(
                _url(name, proxies[name], load), load, 1 if name == LITELLM else 16, 3 if name == LITELLM else 1
            )  # warm up
        for turn in range(rounds):  # the proxies take turns, so that a busy moment does not fall on one alone
            for load, name in runs:
                # LiteLLM gets fewer, longer runs: requests cut off at the end of a short one would count against it.
                if name == LITELLM and turn % LITELLM_STRETCH:
                    continue
                longer = LITELLM_STRETCH * seconds if name == LITELLM else None
                figure = bench.cpu_ms(proxies[name], _url(name, proxies[name], load), load, longer)
                results[name].cpu_ms.setdefault(load, []).append(figure)
        _, direct_p50, direct_p99 = bench.wrk(f"{provider.url}/answers", "small", 1)
        for load, name in runs:
            if load in ("small", "hop"):
                _, p50, p99 = bench.wrk(_url(name, proxies[name], load), load, 1)
                results[name].latency_ms[load] = (p50 - direct_p50, p99 - direct_p99)
            results[name].memory_mb = proxies[name].memory_mb("VmHWM")
        return results


def table(results: dict[str, Figures]) -> str:
    columns = [*LOADS.values(), "peak memory", "added p50", "added p99", "a hop: CPU", "a hop: p50"]
    lines = [f"| | {' | '.join(columns)} |", "|---" + "|--:" * len(columns) + "|"]
    for name, own in results.items():
        cells = [f"{own.cpu(load):.3g} ms" for load in LOADS] + [f"{own.memory_mb:.0f} MB"]
        cells += [f"{added:.2f} ms" for added in own.latency_ms["small"]]
        if "hop" in own.cpu_ms:
            hop = (own.cpu("hop") - own.cpu("small"), own.latency_ms["hop"][0] - own.latency_ms["small"][0])
            cells += [f"{added:.2f} ms" for added in hop]
        lines.append(f"| {name} | {' | '.join(cells + [''] * (len(columns) - len(cells)))} |")
    return "\n".join(lines)


def ratio_quartiles(results: dict[str, Figures], load: str) -> list[float]:
    """A shared machine's speed drifts by more than the margin, so each reading is set against its own round's."""
    pairs = zip(results[OURS].cpu_ms[load], results[BASELINE].cpu_ms[load], strict=True)
    return statistics.quantiles([ours / baseline for ours, baseline in pairs], method="inclusive")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--litellm", type=Path, help="its command; left out if not given")
    parser.add_argument("--rounds", type=int, default=15, help="at least 2")
    parser.add_argument("--seconds", type=int, default=2)
    parser.add_argument("--plot", type=Path, help="write a plot here; needs matplotlib")
    arguments = parser.parse_args()
    results = measure(arguments.rounds, arguments.seconds, arguments.litellm)
    ratios = {title: ratio_quartiles(results, load) for load, title in LOADS.items()}
    print(table(results))
    print("\nAgainst the byte-copying proxy:")
    for title, (low, median, high) in ratios.items():
        print(f"  {title}: {median:.2f}x (half of the rounds lie between {low:.2f}x and {high:.2f}x)")
    if arguments.plot:
        from benchmarks.plot import plot

        plot(
            {title: {name: own.cpu(load) for name, own in results.items()} for load, title in LOADS.items()},
            arguments.plot,
        )
    return int(any(median > MAX_RATIO for _, median, _ in ratios.values()) or results[OURS].memory_mb >= MAX_MEMORY_MB)


if __name__ == "__main__":
    sys.exit(main())
