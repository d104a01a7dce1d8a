"""All that one process has counted and seen, in a form that can be sent and added to another's."""

from collections import deque
from collections.abc import Callable, Mapping

from msgspec import Struct, field

from gateway import events
from gateway.telemetry.exposition import Samples
from gateway.telemetry.logs import describe
from providers.wire import Json

RECENT_EVENTS = 50

_UNREMARKABLE = (events.AttemptEnded, events.RequestFinished, events.AgentFailedOver, events.RequestRefused)


class Report(Struct):
    counts: list[tuple[tuple[str, ...], list[float]]] = field(default_factory=list)
    gauges: dict[str, float] = field(default_factory=dict)
    recent: list[Json] = field(default_factory=list)
    reload_error: str | None = None
    restart_needed: list[str] = field(default_factory=list)

    def series(self) -> Samples:
        gauges = self.gauges | {
            "config_last_reload_successful": float(self.reload_error is None),
            "config_restart_needed": float(bool(self.restart_needed)),
        }
        return dict(self.counts) | {(name,): [value] for name, value in gauges.items()}


class Recorder:
    """The listener behind the status page."""

    def __init__(self, wall_clock: Callable[[], float]) -> None:
        self._wall_clock = wall_clock
        self._recent: deque[Json] = deque(maxlen=RECENT_EVENTS)
        self._reload_error: str | None = None
        self._restart_needed: list[str] = []

    def listen(self, event: events.Event) -> None:
        if isinstance(event, _UNREMARKABLE):
            return
        if isinstance(event, events.ConfigRejected):
            self._reload_error = event.reason
        elif isinstance(event, events.ConfigReloaded):
            self._reload_error, self._restart_needed = None, event.restart_needed
        if line := describe(event):
            self._recent.append(line | {"time": self._wall_clock()})

    def report(self, counts: Samples, gauges: Mapping[str, float]) -> Report:
        return Report(list(counts.items()), dict(gauges), list(self._recent), self._reload_error, self._restart_needed)
