"""One circuit's state, and the table of its transitions. A pair that is not in the table changes nothing."""

from collections.abc import Callable
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

FIRST_OPENING = 5.0
RECOVERY_SECONDS = 8.0
RELAPSE_SECONDS = 60.0
SEVERAL_PASSES = 6


class Phase(Enum):
    CLOSED = "closed"
    OPEN = "open"
    PROBING = "probing"
    RECOVERING = "recovering"  # it gets a growing share of its traffic


class Signal(Enum):
    TRIPPED = auto()
    TIME_UP = auto()
    PROBE_PASSED = auto()
    PROBE_FAILED = auto()


class Circuit(Struct, frozen=True, kw_only=True):
    phase: Phase = Phase.CLOSED
    seconds: float = 0  # how long the phase lasts; probing lasts until a probe decides
    opening: float = 0  # how long it was last open
    passes: int = 0
    passes_needed: int = 1
    category: str = ""
    reason: str = ""


class Cause(Struct, frozen=True, kw_only=True):
    """The failure behind a signal."""

    category: str = ""
    reason: str = ""
    is_partial: bool = False  # other calls succeeded meanwhile, so one good probe would prove little
    is_costly: bool = False  # such a failure hurts a client, where a quick error only costs a hop


CLOSED = Circuit()


def _open(circuit: Circuit, cause: Cause) -> Circuit:
    is_relapse = cause.is_costly and circuit.seconds > 0
    return Circuit(
        phase=Phase.OPEN,
        seconds=FIRST_OPENING,
        opening=FIRST_OPENING,
        passes_needed=SEVERAL_PASSES if cause.is_partial or is_relapse else 1,
        category=cause.category,
        reason=cause.reason,
    )


def _reopen(circuit: Circuit, cause: Cause) -> Circuit:
    # Traffic is back within 30 s of a recovery, and the probes of a costly failure take part of that time.
    longest = 10.0 if cause.is_costly or circuit.passes_needed > 1 else 20.0
    opening = min(2 * circuit.opening, longest)
    return replace(circuit, phase=Phase.OPEN, seconds=opening, opening=opening, passes=0)


def _start_probing(circuit: Circuit, cause: Cause) -> Circuit:
    return replace(circuit, phase=Phase.PROBING, seconds=0)


def _count_pass(circuit: Circuit, cause: Cause) -> Circuit:
    if circuit.passes + 1 < circuit.passes_needed:
        return replace(circuit, phase=Phase.PROBING, seconds=0, passes=circuit.passes + 1)
    if circuit.passes_needed > 1:
        return replace(circuit, phase=Phase.RECOVERING, seconds=RECOVERY_SECONDS)
    return _close(circuit, cause)


def _close(circuit: Circuit, cause: Cause) -> Circuit:
    return Circuit(seconds=RELAPSE_SECONDS)


def _forget(circuit: Circuit, cause: Cause) -> Circuit:
    return CLOSED


TRANSITIONS: dict[tuple[Phase, Signal], Callable[[Circuit, Cause], Circuit]] = {
    (Phase.CLOSED, Signal.TRIPPED): _open,
    (Phase.CLOSED, Signal.TIME_UP): _forget,
    (Phase.OPEN, Signal.TIME_UP): _start_probing,
    (Phase.OPEN, Signal.PROBE_PASSED): _count_pass,  # a last resort can be called while it is open
    (Phase.PROBING, Signal.PROBE_PASSED): _count_pass,
    (Phase.PROBING, Signal.PROBE_FAILED): _reopen,
    (Phase.RECOVERING, Signal.TRIPPED): _reopen,
    (Phase.RECOVERING, Signal.TIME_UP): _close,
}


def advance(circuit: Circuit, signal: Signal, cause: Cause) -> Circuit:
    transition = TRANSITIONS.get((circuit.phase, signal))
    return transition(circuit, cause) if transition else circuit
