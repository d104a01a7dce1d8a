"""The metrics' names, and their Prometheus text.

Values live in plain dicts: counting costs one addition, and the workers' numbers can be summed. The text is written
here because prometheus_client takes over ten times as long, which for a large file is most of a second.
"""

import asyncio
from functools import lru_cache
from itertools import accumulate

from gateway.telemetry.encodable import valid_text

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)
SERIES_PER_TURN = 1000  # requests get their turn between so many

# A series is its metric's name and then its label values. A histogram's values are its buckets and then its sum.
# Tuples of numbers cost the garbage collector nothing, where as many lists would double the time of a scrape.
Samples = dict[tuple[str, ...], tuple[float, ...]]

COUNTERS = {
    "requests": ("route outcome", "Routed requests: answered, rescued by failover, failed or stopped"),
    "requests_refused": ("code", "Requests refused before they reached a route"),
    "attempts": ("route provider model outcome", "Calls to providers: success, or the error category"),
    "targets_skipped": ("route provider model reason", "Targets passed over without a call"),
    "provider_failed_over": ("route provider to_provider category", "Hops from a failed target to the next"),
    "agent_failed_over": ("route agent", "Hops, by the caller"),
    "agent_failed": ("route agent category", "Routed requests that ended in an error"),
    "retry_after_waits": ("route provider", "Waits for a provider's Retry-After"),
    "retry_after_wait_seconds": ("route provider", "Time spent in those waits"),
    "streams_rescued": ("route provider mode", "Streams that broke at this provider and were finished by another"),
    "hedges": ("route provider outcome", "Calls started beside this slow provider, and whether they answered first"),
    "tokens": ("route provider model kind", "Tokens as providers reported them; input includes cached"),
    "cost": ("route provider model", "Tokens times the prices in the priority file"),
    "log_lines_dropped": ("", "Log lines lost because nothing read the log"),
}
GAUGES = {
    "requests_in_flight": ("", "Requests being served"),
    "buffered_bytes": ("", "Bytes of requests and replies held in memory"),
    "tasks": ("", "Tasks on the event loop; a count that only grows is a leak"),
    "config_last_reload_successful": (
        "",
        "0 while the priority file on disk is broken and the last good one is in use",
    ),
    "config_restart_needed": ("", "1 while the file holds a change that only a restart applies"),
    "shared_state_up": ("", "0 while the store is out of reach and this replica carries on alone"),
    "workers": ("", "Worker processes that are serving, with --workers"),
    "route_targets": ("route", "Enabled targets"),
    "route_targets_healthy": ("route", "Targets in state 0"),
    "target_state": (
        "provider model",
        "0 healthy, 1 awaiting a probe, 2 rate limited, 3 circuit open, 4 out of credit, 5 key rejected, 6 disabled",
    ),
}
HISTOGRAMS = {
    "request_duration_seconds": ("route", "Time to the end of an answered request"),
    "first_output_seconds": ("route provider", "Time from a streamed request to its first output"),
}


_LABELS = {name: labels.split() for name, (labels, _summary) in (COUNTERS | GAUGES | HISTOGRAMS).items()}
_BOUNDS = [*(str(float(bound)) for bound in BUCKETS), "+Inf"]
_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n", "%": "%%"})


class Exposition:
    """Keeps each series' text as a template, so that a scrape only fills in the numbers."""

    def __init__(self) -> None:
        self._templates: dict[tuple[str, ...], bytes] = {}

    async def render(self, samples: Samples) -> bytes:
        families = _headings()
        templates = {}
        for position, (series, values) in enumerate(samples.items(), 1):
            name = series[0]
            template = templates[series] = self._templates.get(series) or _template(series)
            if name in HISTOGRAMS:
                *counts, total = values
                families[name].append(template % (*accumulate(counts), sum(counts), total))
            else:
                families[name].append(template % values)
            if position % SERIES_PER_TURN == 0:
                await asyncio.sleep(0)
        self._templates = templates
        return b"".join([text for family in families.values() for text in family])


def _headings() -> dict[str, list[bytes]]:
    return {
        name: [f"# HELP {_exposed(name)} {summary}\n# TYPE {_exposed(name)} {kind}\n".encode()]
        for kind, table in (("counter", COUNTERS), ("gauge", GAUGES), ("histogram", HISTOGRAMS))
        for name, (_labels, summary) in table.items()
    }


def _exposed(name: str) -> str:
    return f"gateway_{name}_total" if name in COUNTERS else f"gateway_{name}"


def _template(series: tuple[str, ...]) -> bytes:
    name, *values = series
    metric = _exposed(name)
    labels = ",".join([f'{label}="{_escaped(value)}"' for label, value in zip(_LABELS[name], values, strict=True)])
    if name not in HISTOGRAMS:
        return (f"{metric}{{{labels}}} %r\n" if labels else f"{metric} %r\n").encode()
    buckets = "".join([f'{metric}_bucket{{{labels},le="{bound}"}} %d\n' for bound in _BOUNDS])
    return f"{buckets}{metric}_count{{{labels}}} %d\n{metric}_sum{{{labels}}} %r\n".encode()


@lru_cache(maxsize=8192)
def _escaped(label_value: str) -> str:
    return valid_text(label_value).translate(_ESCAPES)
