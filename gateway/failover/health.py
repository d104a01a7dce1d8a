"""Which targets rest, and why. A state machine, given each outcome and the time.

A rate limit's delay is binding. Every other rest is a guess, to be overruled when nothing better is left.
A circuit goes: closed -> open (for 5 s, doubling to 20 s) -> probing -> closed, or open again.
"""

from collections import Counter, deque
from enum import IntEnum
from typing import NamedTuple

from gateway.routes import Seat, Target
from gateway.state.ttl_table import Board
from providers.errors import GatewayError, InsufficientCreditsException, ProviderAuthException, RateLimitedException

FAILURES_IN_A_ROW = 3
RECENT_CALLS, FEWEST_RECENT_CALLS, RECENT_SECONDS = 20, 10, 60
FIRST_OPENING, LONGEST_OPENING = 5.0, 20.0
ACCOUNT_REST = 60.0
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


class Standing(NamedTuple):
    state: State
    category: str = ""  # of the failure that led here
    seconds_left: float = 0


HEALTHY = Standing(State.HEALTHY)


class Health:
    def __init__(self, rests: Board, circuits: Board, workers: int = 1) -> None:
        self._workers = workers
        self._rests = rests
        self._circuits = circuits
        self._recent: dict[str, deque[tuple[float, bool]]] = {}  # only for targets that failed lately
        self._probing: set[str] = set()
        self._running: Counter[str] = Counter()

    def standing(self, seat: Seat, now: float) -> Standing:
        if not seat.target.enabled:
            return Standing(State.DISABLED)
        if self._rests.notes:
            if note := self._rests.get(f"limit|{seat.name}", now):
                return Standing(State.RATE_LIMITED, note.value, note.until - now)
            if note := self._rests.get(seat.account, now) or self._rests.get(seat.name, now):
                return Standing(State[note.value.upper()], note.value, note.until - now)
        if self._circuits.notes:
            if note := self._circuits.get(f"open|{seat.target.circuit}", now):
                return Standing(State.CIRCUIT_OPEN, note.value, note.until - now)
            if note := self._circuits.get(f"suspect|{seat.target.circuit}", now):
                return Standing(State.PROBING, note.value.partition(" ")[0])
        return HEALTHY

    def best_standing(self, target: Target, now: float) -> Standing:
        return min((self.standing(seat, now) for seat in target.seats), key=lambda one: (one.seconds_left, one.state))

    def is_ready(self, seat: Seat, standing: Standing) -> bool:
        if standing.state is State.PROBING:
            return seat.target.circuit not in self._probing
        return standing is HEALTHY

    def has_room(self, target: Target) -> bool:
        """Each worker has an equal share of a provider's calls."""
        limit = target.max_concurrency
        return limit is None or self._running[target.provider] < max(limit // self._workers, 1)

    def started(self, seat: Seat, standing: Standing) -> bool:
        """Return whether this call is the circuit's one probe."""
        self._running[seat.target.provider] += 1
        probe = standing.state is State.PROBING and self.is_ready(seat, standing)
        if probe:
            self._probing.add(seat.target.circuit)
        return probe

    def answered(self, seat: Seat, standing: Standing, now: float) -> None:
        """Only a call that began during a rest can end it: an older one says nothing of the present."""
        if standing is not HEALTHY:
            self._rests.clear(seat.account, now)
            self._rests.clear(seat.name, now)
            self._circuits.clear(f"open|{seat.target.circuit}", now)
            self._circuits.clear(f"suspect|{seat.target.circuit}", now)

    def release_probe(self, seat: Seat) -> None:
        self._probing.discard(seat.target.circuit)

    def ended(self, seat: Seat, error: GatewayError | None, probe: bool, now: float) -> None:
        circuit = seat.target.circuit
        self._running[seat.target.provider] -= 1
        if probe:
            self.release_probe(seat)
        if error is None:
            if circuit in self._recent:
                self._count(circuit, False, now)
        elif error.scope != "request":
            self._blame(seat, error, probe, now)

    def _blame(self, seat: Seat, error: GatewayError, probe: bool, now: float) -> None:
        circuit, delay = seat.target.circuit, error.retry_after
        if isinstance(error, InsufficientCreditsException | ProviderAuthException):
            resting = seat.account if error.scope == "account" else seat.name
            self._rests.post(resting, error.category, ACCOUNT_REST, now)
        elif delay and is_rate_limit(error):
            self._rests.post(f"limit|{seat.name}", error.category, delay, now, "later")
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
