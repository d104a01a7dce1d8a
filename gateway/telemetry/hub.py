"""The listeners of one gateway process. To add a listener, give it a row in `Telemetry._listeners`."""

import asyncio
import secrets
from collections.abc import Mapping

from gateway.clock import Clock
from gateway.config.load import Config
from gateway.events import Event, RequestFinished
from gateway.failover.latency import Latency
from gateway.spend.charges import Charges
from gateway.spend.ledger import Ledger
from gateway.state.listings import Listings
from gateway.state.ttl_table import SharedTables
from gateway.telemetry import catalog
from gateway.telemetry.listeners import Listener, tell
from gateway.telemetry.logs import Log
from gateway.telemetry.metrics import Metrics
from gateway.telemetry.notify.notifier import Notifier
from gateway.telemetry.report import Recorder, Report
from gateway.telemetry.samples import Sample
from gateway.telemetry.tracing import Tracer
from gateway.telemetry.usual_times import CalledTargets

BATCH_SECONDS = 0.02


class Telemetry:
    def __init__(self, log: Log, tracer: Tracer | None, tables: SharedTables, clock: Clock) -> None:
        self._log = log
        self._tracer = tracer
        self._clock = clock
        self._metrics = Metrics(tables, clock)
        self.listings = Listings()
        self._charges = Charges(self.listings, self.emit)
        self.ledger = Ledger(writer=secrets.token_hex(8))
        self._recorder = Recorder()
        self._called = CalledTargets()
        self.notifier = Notifier(tables, self.emit, clock)
        self._listeners: list[Listener] = [
            self._metrics.listen,
            self._write_log,
            self._recorder.listen,
            self._called.listen,
            self.notifier.listen,
        ]
        self._accountants: list[Listener] = [self._charges.listen, self.ledger.listen]
        self._has_budgets = False
        self._pending: list[tuple[Event, float]] = []
        self._dropped_lines_reported = 0

    def configure(self, config: Config) -> None:
        self.flush()
        self._has_budgets = bool(config.budgets)
        self._metrics.configure(config)
        self.notifier.configure(config)

    def emit(self, event: Event) -> None:
        """Listeners get events in batches, which costs half as much. The tracer can't wait: it times its spans."""
        timed = (event, self._clock.wall())
        if self._tracer:
            tell([self._tracer.listen], [timed])
        if not self._pending:
            asyncio.get_running_loop().call_later(BATCH_SECONDS, self.flush)
        self._pending.append(timed)
        if self._has_budgets:  # the very next call must find this one in the budgets
            tell(self._accountants, [timed])

    def flush(self) -> None:
        """A listener can emit in turn, as a charge follows its call, and that joins the same batch."""
        batch = self._pending
        if not self._has_budgets:
            tell(self._accountants, batch)
        self._pending = []
        tell(self._listeners, batch)

    def take_report(self, gauges: Mapping[catalog.Gauge, float], latency: Latency) -> Report:
        """Its counts are those since the last report, so its cost follows the traffic and not the file's size."""
        self.flush()
        newly_dropped = self._log.dropped - self._dropped_lines_reported
        self._dropped_lines_reported += newly_dropped
        counts = [*self._metrics.take_samples(), Sample.of(catalog.LOG_LINES_DROPPED, value=newly_dropped)]
        return self._recorder.report(counts, gauges, self._called.usual_times(latency))

    def _write_log(self, event: Event, when: float) -> None:
        if type(event) is RequestFinished:
            self._charges.with_cost(event, when, self._log.listen)
        else:
            self._log.listen(event, when)
