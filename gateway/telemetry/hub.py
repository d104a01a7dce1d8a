"""The listeners of one gateway process. To add a listener, give it a row in `Telemetry._listeners`."""

import secrets
from collections.abc import Mapping

from gateway.clock import Clock
from gateway.config.load import Config
from gateway.events import AttemptEnded, Event, RequestFinished, TestCallEnded
from gateway.failover.health import MAX_TARGETS
from gateway.failover.latency import Latency
from gateway.routes import Target
from gateway.spend.charges import Charges
from gateway.spend.ledger import Ledger
from gateway.state.bounded import BoundedDict
from gateway.state.ttl_table import SharedTables
from gateway.telemetry import catalog
from gateway.telemetry.listeners import Listener, tell
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.notify.notifier import Notifier
from gateway.telemetry.report import Recorder, Report
from gateway.telemetry.samples import Sample
from gateway.telemetry.tracing import Tracer


class Telemetry:
    def __init__(self, log: Log, tracer: Tracer | None, tables: SharedTables, clock: Clock) -> None:
        self._log = log
        self._clock = clock
        self._metrics = Metrics(tables, clock)
        self._charges = Charges(self.emit)
        self.ledger = Ledger(writer=secrets.token_hex(8))
        self._recorder = Recorder()
        self.notifier = Notifier(tables, self.emit, clock)
        self._listeners: list[Listener] = [
            self._charges.listen,
            self.ledger.listen,
            self._metrics.listen,
            self._write_log,
            self._recorder.listen,
            self._note_target,
            self.notifier.listen,
            *([tracer.listen] if tracer else []),
        ]
        self._called: BoundedDict[str, Target] = BoundedDict(MAX_TARGETS)
        self._passed_last_test: BoundedDict[str, bool] = BoundedDict(MAX_TARGETS)
        self._dropped_lines_reported = 0

    def configure(self, config: Config) -> None:
        self._metrics.configure(config)
        self.notifier.configure(config)

    def add_listener(self, listener: Listener) -> None:
        self._listeners.append(listener)

    def emit(self, event: Event) -> None:
        tell(self._listeners, event, self._clock.wall())

    def take_report(self, gauges: Mapping[catalog.Gauge, float], latency: Latency) -> Report:
        """Its counts are those since the last report."""
        newly_dropped = self._log.dropped - self._dropped_lines_reported
        self._dropped_lines_reported += newly_dropped
        counts = [*self._metrics.take_samples(), Sample.of(catalog.LOG_LINES_DROPPED, value=newly_dropped)]
        usual_times = {key: latency.usual_seconds(target) for key, target in self._called.items()}
        return self._recorder.report(counts, gauges, usual_times)

    def _note_target(self, event: Event, when: float) -> None:
        if isinstance(event, AttemptEnded):
            self._called[event.target.circuit_on_route] = event.target

    def _write_log(self, event: Event, when: float) -> None:
        if isinstance(event, RequestFinished):
            self._log.listen(self._charges.with_cost(event), when)
        elif isinstance(event, TestCallEnded):  # of a run of answered test calls, only the first is news
            if event.error or not self._passed_last_test.get(event.target.circuit):
                self._log.listen(event, when)
            self._passed_last_test[event.target.circuit] = event.error is None
        else:
            self._log.listen(event, when)
