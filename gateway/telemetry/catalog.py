"""Every metric. To add one, declare it here, count it in `metrics.py` and run scripts/reference.py."""

from dataclasses import dataclass
from typing import ClassVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily

BUCKETS = (0.01, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30, 60, 120, 300)  # of every histogram, in seconds
MAX_NAMED_CLIENTS = 100  # more would multiply the series


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    summary: str
    labels: tuple[str, ...] = ()

    family: ClassVar[type[CounterMetricFamily | GaugeMetricFamily | HistogramMetricFamily]]


class Counter(Metric):
    family = CounterMetricFamily


class Gauge(Metric):
    family = GaugeMetricFamily


class Histogram(Metric):
    family = HistogramMetricFamily


REQUESTS = Counter(
    "requests", "Routed requests by result: answered, rescued, failed, refused or stopped", labels=("route", "outcome")
)
REQUESTS_ABANDONED = Counter(
    "requests_abandoned",
    "Requests whose client left: at_once (within 5 s), unanswered (later) or mid_answer",
    labels=("route", "stage"),
)
REQUESTS_ON_BACKUP = Counter(
    "requests_on_backup", "Requests answered by a target that is not the route's first choice", labels=("route",)
)
REQUESTS_REFUSED = Counter("requests_refused", "Requests refused before they reached a route", labels=("code",))
LOW_PRIORITY_TURNED_AWAY = Counter(
    "low_priority_turned_away", "Low-priority requests for which no target had room", labels=("route",)
)
ATTEMPTS = Counter(
    "attempts", "Calls to providers, by success or error category", labels=("route", "provider", "model", "outcome")
)
TARGETS_SKIPPED = Counter(
    "targets_skipped", "Targets skipped without a call", labels=("route", "provider", "model", "reason")
)
PROVIDER_FAILED_OVER = Counter(
    "provider_failed_over",
    "Failovers from one target to the next",
    labels=("route", "provider", "to_provider", "category"),
)
AGENT_FAILED_OVER = Counter("agent_failed_over", "Failovers, by calling agent", labels=("route", "agent"))
AGENT_FAILED = Counter("agent_failed", "Routed requests that ended in an error", labels=("route", "agent", "category"))
RETRY_AFTER_WAITS = Counter("retry_after_waits", "Waits for a provider's Retry-After", labels=("route", "provider"))
RETRY_AFTER_WAIT_SECONDS = Counter(
    "retry_after_wait_seconds", "Time spent waiting for a provider's Retry-After", labels=("route", "provider")
)
STREAMS_RESCUED = Counter(
    "streams_rescued",
    "Streams that broke at this provider and were finished by another",
    labels=("route", "provider", "mode"),
)
HEDGES = Counter(
    "hedges",
    "Hedges started because this provider was slow: won or lost",
    labels=("route", "provider", "outcome"),
)
TEST_CALLS = Counter(
    "test_calls",
    "The gateway's own test calls, by success or error category",
    labels=("route", "provider", "model", "outcome"),
)
REHEARSALS = Counter(
    "rehearsals",
    "Sampled requests tried on a backup: expressible or unsupported (dry runs), answered or an error category "
    "(real calls)",
    labels=("route", "provider", "model", "outcome"),
)
TOKENS = Counter(
    "tokens",
    "Reported or estimated tokens: output, and input, which includes cached and cache_write",
    labels=("route", "provider", "model", "kind"),
)
COST = Counter("cost", "Tokens times their prices", labels=("route", "provider", "model"))
CLIENT_TOKENS = Counter(
    "client_tokens", "Tokens by authenticated client", labels=("route", "client", "provider", "model", "kind")
)
CLIENT_COST = Counter("client_cost", "Cost by authenticated client", labels=("route", "client", "provider", "model"))
TEAM_COST = Counter("team_cost", "Cost by the team of the authenticated client", labels=("team",))
FAILOVER_COST = Counter(
    "failover_cost",
    "Cost of calls other than the first choice's answers: backup, failed, lost_race, test_call or rehearsal",
    labels=("route", "purpose"),
)
ESTIMATED_COST = Counter("estimated_cost", "Cost that is based on estimated tokens", labels=("route", "provider"))
WEBHOOK_CALLS = Counter(
    "webhook_calls", "Posts to each webhook under notify: delivered, retried or failed", labels=("webhook", "outcome")
)
LOG_LINES_DROPPED = Counter("log_lines_dropped", "Log lines lost because nothing read the log")

REQUESTS_IN_FLIGHT = Gauge("requests_in_flight", "Requests being served")
BUFFERED_BYTES = Gauge("buffered_bytes", "Bytes of requests and replies held in memory")
TASKS = Gauge("tasks", "Tasks on the event loop; a count that only grows is a leak")
CONFIG_INFO = Gauge("config_info", "Always 1, with the hash of the priority file in use", labels=("config_hash",))
CONFIG_LAST_RELOAD_SUCCESSFUL = Gauge(
    "config_last_reload_successful", "0 while the priority file on disk is broken and the last good one is in use"
)
CONFIG_RESTART_NEEDED = Gauge("config_restart_needed", "1 while the file holds a change that only a restart applies")
CONFIG_CLIENTS_LOCKED_OUT = Gauge(
    "config_clients_locked_out", "Clients whose key could not be read, or that a rejected file has revoked"
)
SHARED_STATE_UP = Gauge("shared_state_up", "0 while this replica cannot reach the shared store")
SPEND_STORE_FAILING = Gauge("spend_store_failing", "Processes that cannot save spend, and count it in memory only")
BUDGET_USED = Gauge(
    "budget_used", "What a client, team or provider has spent in this period", labels=("kind", "name", "per")
)
BUDGET_AMOUNT = Gauge(
    "budget_amount", "What a client, team or provider may spend in one period", labels=("kind", "name", "per")
)
WORKERS = Gauge("workers", "Worker processes that are serving, with --workers")
ROUTE_TARGETS = Gauge("route_targets", "Enabled targets", labels=("route",))
ROUTE_TARGETS_HEALTHY = Gauge("route_targets_healthy", "Targets whose target_state is 0", labels=("route",))
TARGET_STATE = Gauge(
    "target_state",
    "The target's worst state on any route: 0 healthy, 1 being retested, 2 rate limited, 3 circuit open, 4 out of"
    " credit, 5 key rejected, 6 disabled, 7 degraded, 8 over budget, 9 drained",
    labels=("provider", "model"),
)
CANARY_SHARE = Gauge(
    "canary_share", "The share of conversations that go to this canary first", labels=("route", "provider", "model")
)
INCIDENT_ONGOING = Gauge(
    "incident_ongoing", "1 for each ongoing incident, of the 20 newest", labels=("provider", "model", "category")
)
TARGET_USUAL_SECONDS = Gauge(
    "target_usual_seconds",
    "The recent median time to a plain answer, or to a stream's first output",
    labels=("route", "provider", "model", "mode"),
)

REQUEST_DURATION_SECONDS = Histogram(
    "request_duration_seconds", "Time to the end of an answered request", labels=("route",)
)
FIRST_OUTPUT_SECONDS = Histogram(
    "first_output_seconds",
    "Time to a stream's first output, including time lost on failed targets",
    labels=("route", "provider"),
)

BY_NAME = {metric.name: metric for metric in globals().values() if isinstance(metric, Metric)}
