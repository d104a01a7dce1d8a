"""The metrics' names, and their Prometheus text.

Values live in plain dicts: counting costs one addition, and the workers' numbers can be summed.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.exposition import generate_latest

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)

# A series is its metric's name and then its label values. A histogram's values are its buckets and then its sum.
Samples = dict[tuple[str, ...], list[float]]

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


class _Collector:
    def __init__(self, samples: Samples) -> None:
        self._by_name: dict[str, list[tuple[list[str], list[float]]]] = defaultdict(list)
        for (name, *labels), values in samples.items():
            self._by_name[name].append((labels, values))

    def collect(self) -> Iterator[Metric]:
        for kind, table in ((CounterMetricFamily, COUNTERS), (GaugeMetricFamily, GAUGES)):
            for name, (label_names, summary) in table.items():
                family = kind(f"gateway_{name}", summary, labels=label_names.split())
                for labels, (value,) in self._by_name[name]:
                    family.add_metric(labels, value)
                yield family
        for name, (label_names, summary) in HISTOGRAMS.items():
            histogram = HistogramMetricFamily(f"gateway_{name}", summary, labels=label_names.split())
            for labels, (*counts, total) in self._by_name[name]:
                bounds = [*(str(float(bound)) for bound in BUCKETS), "+Inf"]
                histogram.add_metric(labels, list(zip(bounds, accumulate(counts), strict=True)), total)
            yield histogram


def render(samples: Samples) -> bytes:
    return generate_latest(_Collector(samples))
