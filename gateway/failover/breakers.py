"""Each deployment's circuit breakers: one for each scope, so that a failure harms nothing outside its own."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from gateway.events import CircuitChanged, Emit
from gateway.failover.circuit import CLOSED, RECOVERY_SECONDS, Cause, Circuit, Phase, Signal, advance
from gateway.failover.condition import Condition, State
from gateway.failover.evidence import Evidence, Streak
from gateway.routes import Deployment
from gateway.state.bounded import BoundedDict
from gateway.state.ttl_table import SharedTables, TtlTable

MEMORY_SECONDS = 3600.0  # how long a circuit that nobody probes is remembered
PROBE_PATIENCE = 10.0  # a probe that has run this long no longer keeps the next one waiting
FIRST_RECOVERY_SHARE = 0.25
MAX_TRACKED = 10_000

_decode = msgspec.json.Decoder(Circuit).decode


@dataclass(frozen=True, eq=False)
class Breaker:
    scope: str
    key: Callable[[Deployment], str]
    is_local: bool = False  # what it sees may be this replica's own network, so other replicas are not told
    is_costly: bool = False


TARGET = Breaker("target", lambda one: f"target|{one.target.circuit}")
KEY = Breaker("key", lambda one: f"key|{one.name}")
REPLICA = Breaker("replica", lambda one: f"replica|{one.target.circuit}", is_local=True)
STREAMS = Breaker("streams", lambda one: f"streams|{one.target.circuit}", is_local=True, is_costly=True)
ROUTE = Breaker("route", lambda one: f"route|{one.target.circuit_on_route}", is_local=True, is_costly=True)

# The costly ones come first, since theirs is the condition to report.
FOR_STREAMS = (ROUTE, STREAMS, TARGET, REPLICA, KEY)
FOR_PLAIN_CALLS = (ROUTE, TARGET, REPLICA, KEY)
BY_SCOPE = {breaker.scope: breaker for breaker in FOR_STREAMS}


class Reading(NamedTuple):
    breaker: Breaker
    circuit: Circuit
    seconds_left: float

    @property
    def is_tripped(self) -> bool:
        return self.circuit.phase in (Phase.OPEN, Phase.PROBING)

    @property
    def condition(self) -> Condition:
        is_open = self.circuit.phase is Phase.OPEN
        if self.breaker.is_costly and self.is_tripped:
            state = State.DEGRADED
        else:
            state = State.CIRCUIT_OPEN if is_open else State.PROBING
        seconds_left = self.seconds_left if is_open else 0
        return Condition(state, category=self.circuit.category, reason=self.circuit.reason, seconds_left=seconds_left)


@dataclass
class _Probes:
    running: list[float] = field(default_factory=list)  # when each began
    latest_passed: float = float("-inf")


class Breakers:
    def __init__(self, tables: SharedTables, emit: Emit) -> None:
        self._shared = tables.breakers
        self._local = tables.local_breakers
        self._emit = emit
        self._evidence: BoundedDict[str, Evidence] = BoundedDict(MAX_TRACKED)
        self._probes: BoundedDict[str, _Probes] = BoundedDict(MAX_TRACKED)

    def not_closed(self, deployment: Deployment, breakers: tuple[Breaker, ...], now: float) -> list[Reading]:
        if not (self._shared.entries or self._local.entries):
            return []
        readings = (self._read(breaker, deployment, now) for breaker in breakers)
        return [reading for reading in readings if reading and reading.circuit.phase is not Phase.CLOSED]

    def is_tripped(self, breaker: Breaker, deployment: Deployment, now: float) -> bool:
        reading = self._read(breaker, deployment, now)
        return reading is not None and reading.is_tripped

    def admits(self, reading: Reading, deployment: Deployment, now: float, draw: Callable[[], float]) -> bool:
        """Traffic comes back by steps: one probe, one more at a time for each that passes, then a growing share."""
        if reading.circuit.phase is Phase.RECOVERING:
            return draw() < max(1 - reading.seconds_left / RECOVERY_SECONDS, FIRST_RECOVERY_SHARE)
        if reading.circuit.phase is not Phase.PROBING:
            return False
        probes = self._probes.get(reading.breaker.key(deployment)) or _Probes()
        return sum(now - began < PROBE_PATIENCE for began in probes.running) <= reading.circuit.passes

    def begin_probe(self, breaker: Breaker, deployment: Deployment, now: float) -> None:
        self._probes.setdefault(breaker.key(deployment), _Probes()).running.append(now)

    def end_probe(
        self, breaker: Breaker, deployment: Deployment, signal: Signal | None, *, began: float, now: float
    ) -> None:
        probes = self._probes.get(breaker.key(deployment)) or _Probes()
        if began in probes.running:
            probes.running.remove(began)
        if signal is Signal.PROBE_PASSED:
            probes.latest_passed = max(probes.latest_passed, began)
        is_outdated = signal is Signal.PROBE_FAILED and began < probes.latest_passed
        if signal and not is_outdated:
            self.signal(breaker, deployment, signal, now)

    def succeeded(self, deployment: Deployment, breakers: tuple[Breaker, ...]) -> None:
        if self._evidence:
            for breaker in breakers:
                if evidence := self._evidence.get(breaker.key(deployment)):
                    evidence.succeeded()

    def failed(self, breaker: Breaker, deployment: Deployment, now: float) -> Streak | None:
        """Count a failure. Return the streak that it completes, if that is reason to trip the breaker."""
        if self.is_tripped(breaker, deployment, now):
            return None
        # A quick error costs only a hop, so the file's order holds until most calls fail.
        least_share = 0.05 if breaker.is_costly else 0.5
        return self._evidence.setdefault(breaker.key(deployment), Evidence(least_share)).failed()

    def dismiss(self, breaker: Breaker, deployment: Deployment) -> None:
        if evidence := self._evidence.get(breaker.key(deployment)):
            evidence.dismiss()

    def trip(
        self, breaker: Breaker, deployment: Deployment, now: float, *, category: str, reason: str, is_partial: bool
    ) -> None:
        cause = Cause(category=category, reason=reason, is_partial=is_partial, is_costly=breaker.is_costly)
        self._advance(breaker, deployment, Signal.TRIPPED, cause, now)

    def signal(self, breaker: Breaker, deployment: Deployment, signal: Signal, now: float) -> None:
        self._advance(breaker, deployment, signal, Cause(is_costly=breaker.is_costly), now)

    def _advance(self, breaker: Breaker, deployment: Deployment, signal: Signal, cause: Cause, now: float) -> None:
        reading = self._read(breaker, deployment, now)
        before = reading.circuit if reading else CLOSED
        after = advance(before, signal, cause)
        if after is before:
            return
        if after.phase is Phase.CLOSED or not breaker.is_costly:
            self.dismiss(breaker, deployment)
        value = msgspec.json.encode(after).decode()
        self._table(breaker).post(breaker.key(deployment), value, after.seconds + MEMORY_SECONDS, now)
        is_well = after.phase in (Phase.CLOSED, Phase.RECOVERING)
        if signal is Signal.TRIPPED or is_well:
            state = State.HEALTHY if is_well else Reading(breaker, after, after.seconds).condition.state
            reason = "it passed its probes" if is_well else after.reason
            self._emit(CircuitChanged(deployment.target, scope=breaker.scope, state=state.name.lower(), reason=reason))

    def _read(self, breaker: Breaker, deployment: Deployment, now: float) -> Reading | None:
        """Time moves a circuit on when it is read, so no process has to run a timer for it."""
        table = self._table(breaker)
        entry = table.get(breaker.key(deployment), now) if table.entries else None
        if entry is None:
            return None
        circuit = _decode(entry.value)
        seconds_left = entry.until - MEMORY_SECONDS - now
        while circuit.seconds and seconds_left <= 1e-9:
            circuit = advance(circuit, Signal.TIME_UP, Cause())
            seconds_left += circuit.seconds
        return Reading(breaker, circuit, max(seconds_left, 0))

    def _table(self, breaker: Breaker) -> TtlTable:
        return self._local if breaker.is_local else self._shared
