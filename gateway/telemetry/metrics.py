"""Events as numbers."""

from bisect import bisect_left
from collections import defaultdict

from gateway import events
from gateway.config.load import Config
from gateway.targets import Target
from gateway.telemetry.exposition import BUCKETS, Sample
from providers.errors import StoppedException
from providers.neutral import Usage

MAX_CLIENT_VALUES = 100


class Bounded:
    """Label values that the file names always stand. Of those that clients choose, the first hundred do."""

    def __init__(self) -> None:
        self.configured: set[str] = set()
        self._chosen: set[str] = set()

    def __call__(self, value: str) -> str:
        if value not in self.configured and value not in self._chosen:
            if len(self._chosen) >= MAX_CLIENT_VALUES:
                return "other"
            self._chosen.add(value)
        return value


class Metrics:
    def __init__(self) -> None:
        self.targets: dict[tuple[str, str], Target] = {}  # those whose state is reported
        self._counts: defaultdict[tuple[str, ...], float] = defaultdict(float)
        self._histograms: defaultdict[tuple[str, ...], list[float]] = defaultdict(lambda: [0.0] * (len(BUCKETS) + 2))
        self._route, self._agent, self._model = Bounded(), Bounded(), Bounded()

    def configure(self, config: Config) -> None:
        routes = config.router.routes
        self.targets = {
            (one.provider, one.model): one for route in routes.values() for one in route.targets if one.model
        }
        self._route.configured |= routes.keys()
        self._agent.configured |= routes.keys()
        self._model.configured |= {model for _, model in self.targets}

    def samples(self) -> list[Sample]:
        return [(series, [value]) for series, value in self._counts.items()] + [
            (series, list(values)) for series, values in self._histograms.items()
        ]

    def listen(self, event: events.Event) -> None:
        counts = self._counts
        if isinstance(event, events.RequestRefused):
            counts["requests_refused", event.code] += 1
            return
        route = self._route(event.run.route)
        match event:
            case events.AttemptEnded():
                self._attempt(route, event)
            case events.RequestFinished():
                self._request(route, event)
            case events.TargetSkipped(_, target, reason):
                counts["targets_skipped", route, target.provider, self._model(target.model), reason] += 1
            case events.ProviderFailedOver(_, target, to_target, error):
                counts["provider_failed_over", route, target.provider, to_target.provider, error.category] += 1
            case events.AgentFailedOver(run):
                counts["agent_failed_over", route, self._agent(run.agent_id)] += 1
            case events.AgentFailed(run, error):
                counts["agent_failed", route, self._agent(run.agent_id), error.category] += 1
            case events.RetryAfterWaited(_, target, seconds):
                counts["retry_after_waits", route, target.provider] += 1
                counts["retry_after_wait_seconds", route, target.provider] += seconds

    def _attempt(self, route: str, event: events.AttemptEnded) -> None:
        target = event.target
        provider, model = target.provider, self._model(target.model)
        self._counts["attempts", route, provider, model, event.error.category if event.error else "success"] += 1
        if model != "other":
            self.targets.setdefault((provider, model), target)
        if event.usage:
            self._tokens(route, target, model, event.usage)

    def _tokens(self, route: str, target: Target, model: str, usage: Usage) -> None:
        counts, provider = self._counts, target.provider
        counts["tokens", route, provider, model, "input"] += usage.input
        counts["tokens", route, provider, model, "output"] += usage.output
        if usage.cached:
            counts["tokens", route, provider, model, "cached"] += usage.cached

    def _request(self, route: str, event: events.RequestFinished) -> None:
        if event.error:
            self._counts["requests", route, "stopped" if isinstance(event.error, StoppedException) else "failed"] += 1
        else:
            self._counts["requests", route, "rescued" if event.rescued else "answered"] += 1
            self._observe(("request_duration_seconds", route), event.seconds)
        if event.served_by and event.first_output_seconds is not None:
            self._observe(("first_output_seconds", route, event.served_by.provider), event.first_output_seconds)

    def _observe(self, series: tuple[str, ...], seconds: float) -> None:
        values = self._histograms[series]
        values[bisect_left(BUCKETS, seconds)] += 1
        values[-1] += seconds
