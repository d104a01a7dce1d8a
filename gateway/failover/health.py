"""Which targets rest, and why. A state machine, given each outcome and the time.

A rate limit's delay is binding. Every other rest is a guess, to be overruled when nothing better is left.
A circuit goes: closed -> open (for 5 s, doubling to 20 s) -> probing -> closed, or open again.
"""

from collections import Counter, deque
from enum import IntEnum
from typing import NamedTuple

from gateway.routes import Deployment, Target
from gateway.state.ttl_table import TtlTable
from providers.errors import GatewayError, InsufficientCreditsException, ProviderAuthException, RateLimitedException

FAILURES_IN_A_ROW = 3
RECENT_CALLS, FEWEST_RECENT_CALLS, RECENT_SECONDS = 20, 10, 60
FIRST_OPENING, LONGEST_OPENING = 5.0, 20.0
ACCOUNT_COOLDOWN = 60.0
SUSPICION = 3600.0  # how long an open circuit that nobody probes is remembered
MAX_TRACKED = 10_000


class State(IntEnum):
    HEALTHY = 0
    PROBING = 1
    RATE_LIMITED = 2
    CIRCUIT_OPEN = 3
    BILLING = 4
    AUTH = 5
    DISABLED = 6


class Condition(NamedTuple):
    state: State
    category: str = ""  # of the failure that led here
    seconds_left: float = 0


HEALTHY = Condition(State.HEALTHY)


class Health:
    def __init__(self, cooldowns: TtlTable, circuits: TtlTable, workers: int = 1) -> None:
        self._workers = workers
        self._cooldowns = cooldowns
        self._circuits = circuits
        self._recent: dict[str, deque[tuple[float, bool]]] = {}  # only for targets that failed lately
        self._probing: set[str] = set()
        self._running: Counter[str] = Counter()

    def condition(self, deployment: Deployment, now: float) -> Condition:
        if not deployment.target.enabled:
            return Condition(State.DISABLED)
        if self._cooldowns.entries:
            if note := self._cooldowns.get(f"limit|{deployment.name}", now):
                return Condition(State.RATE_LIMITED, note.value, note.until - now)
            if note := self._cooldowns.get(deployment.account, now) or self._cooldowns.get(deployment.name, now):
                return Condition(State[note.value.upper()], note.value, note.until - now)
        if self._circuits.entries:
            if note := self._circuits.get(f"open|{deployment.target.circuit}", now):
                return Condition(State.CIRCUIT_OPEN, note.value, note.until - now)
            if note := self._circuits.get(f"suspect|{deployment.target.circuit}", now):
                return Condition(State.PROBING, note.value.partition(" ")[0])
        return HEALTHY

    def best_condition(self, target: Target, now: float) -> Condition:
        return min(
            (self.condition(deployment, now) for deployment in target.deployments),
            key=lambda one: (one.seconds_left, one.state),
        )

    def is_ready(self, deployment: Deployment, condition: Condition) -> bool:
        if condition.state is State.PROBING:
            return deployment.target.circuit not in self._probing
        return condition is HEALTHY

    def has_room(self, target: Target) -> bool:
        """Each worker has an equal share of a provider's calls."""
        limit = target.max_concurrency
        return limit is None or self._running[target.provider] < max(limit // self._workers, 1)

    def started(self, deployment: Deployment, condition: Condition) -> bool:
        """Return whether this call is the circuit's one probe."""
        self._running[deployment.target.provider] += 1
        probe = condition.state is State.PROBING and self.is_ready(deployment, condition)
        if probe:
            self._probing.add(deployment.target.circuit)
        return probe

    def answered(self, deployment: Deployment, condition: Condition, now: float) -> None:
        """Only a call that began during a rest can end it: an older one says nothing of the present."""
        if condition is not HEALTHY:
            self._cooldowns.clear(deployment.account, now)
            self._cooldowns.clear(deployment.name, now)
            self._circuits.clear(f"open|{deployment.target.circuit}", now)
            self._circuits.clear(f"suspect|{deployment.target.circuit}", now)

    def release_probe(self, deployment: Deployment) -> None:
        self._probing.discard(deployment.target.circuit)

    def ended(self, deployment: Deployment, error: GatewayError | None, probe: bool, now: float) -> None:
        circuit = deployment.target.circuit
        self._running[deployment.target.provider] -= 1
        if probe:
            self.release_probe(deployment)
        if error is None:
            if circuit in self._recent:
                self._count(circuit, False, now)
        elif error.scope != "request":
            self._blame(deployment, error, probe, now)

    def _blame(self, deployment: Deployment, error: GatewayError, probe: bool, now: float) -> None:
        circuit, delay = deployment.target.circuit, error.retry_after
        if isinstance(error, InsufficientCreditsException | ProviderAuthException):
            resting = deployment.account if error.scope == "account" else deployment.name
            self._cooldowns.post(resting, error.category, ACCOUNT_COOLDOWN, now)
        elif delay and is_rate_limit(error):
            self._cooldowns.post(f"limit|{deployment.name}", error.category, delay, now, "later")
        elif suspicion := self._circuits.get(f"suspect|{circuit}", now):
            if probe:
                self._open(circuit, error, min(2 * float(suspicion.value.partition(" ")[2]), LONGEST_OPENING), now)
        elif self._count(circuit, True, now):
            self._open(circuit, error, FIRST_OPENING, now)
        if delay and not is_rate_limit(error):
            self._circuits.post(f"open|{circuit}", error.category, delay, now, "later")

    def _open(self, circuit: str, error: GatewayError, seconds: float, now: float) -> None:
        self._recent.pop(circuit, None)
        self._circuits.post(f"open|{circuit}", error.category, seconds, now, "later")
        self._circuits.post(f"suspect|{circuit}", f"{error.category} {seconds}", SUSPICION, now)

    def _count(self, circuit: str, failed: bool, now: float) -> bool:
        """Record an outcome, and return whether the circuit should open."""
        calls = self._recent.pop(circuit, None) or deque(maxlen=RECENT_CALLS)
        calls.append((now, failed))
        outcomes = [failed for _, failed in calls]
        if any(outcomes):
            self._recent[circuit] = calls
        if len(self._recent) > MAX_TRACKED:
            del self._recent[next(iter(self._recent))]
        recent = [failed for when, failed in calls if now - when <= RECENT_SECONDS]
        in_a_row = sum(outcomes[-FAILURES_IN_A_ROW:]) == FAILURES_IN_A_ROW
        return in_a_row or (len(recent) >= FEWEST_RECENT_CALLS and 2 * sum(recent) >= len(recent))


def is_rate_limit(error: GatewayError) -> bool:
    """A 429's delay binds even when its text speaks of overload."""
    return isinstance(error, RateLimitedException) or (error.provider_status == 429 and error.is_retryable)
