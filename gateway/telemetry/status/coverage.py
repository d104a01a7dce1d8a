"""How much of its route a backup could take, going by the last hour's rehearsals."""

from collections import defaultdict

from msgspec import Struct

from gateway.events import Rehearsed
from gateway.telemetry.status.ring import Ring

COVERED_SHARE = 0.95

_REAL_CALL = "call:"
_TOO_LONG = "they are too long"
_PASSING_FAULTS = ("rate_limit", "overloaded", "timeout", "connection", "busy", "stopped")


class Coverage(Struct, frozen=True):
    share: float
    rehearsals: int
    text: str


def series_of(event: Rehearsed) -> str | None:
    """A passing fault says nothing of which requests a backup takes, so it is not counted."""
    if event.outcome in ("expressible", "answered"):
        return event.outcome
    if event.outcome == "unsupported":
        return event.reason or event.outcome
    if event.outcome in _PASSING_FAULTS:
        return None
    reason = _TOO_LONG if event.outcome == "context_overflow" else event.reason or event.outcome
    return _REAL_CALL + reason


def measure(provider: str, rehearsals: Ring) -> Coverage | None:
    """Real calls are a sample of the requests that pass a dry run, so the two shares multiply."""
    counts = {name: rehearsals.total(name) for name in rehearsals.series}
    if not counts:
        return None
    real = {name: count for name, count in counts.items() if name == "answered" or name.startswith(_REAL_CALL)}
    dry = {name: count for name, count in counts.items() if name not in real}
    lost: dict[str, float] = defaultdict(float)
    share = 1.0
    for stage, success in ((dry, "expressible"), (real, "answered")):
        total = sum(stage.values())
        for name, count in stage.items():
            if name != success:
                lost[name.removeprefix(_REAL_CALL)] += share * count / total
        if total:
            share *= stage.get(success, 0) / total
    commonest = sorted(lost, key=lost.__getitem__, reverse=True)[:2]
    parts = [f"{provider} could take {percent(share)} of this route"]
    parts += [_loss(reason, lost[reason]) for reason in commonest if lost[reason]]
    return Coverage(share=round(share, 4), rehearsals=sum(counts.values()), text="; ".join(parts))


def _loss(reason: str, share: float) -> str:
    if reason.startswith("they "):
        return f"{percent(share)} {reason.removeprefix('they ')}"
    return f"{percent(share)} would fail: {reason}"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    whole = round(share * 100)
    return f"{min(max(whole, 1), 99) if 0 < share < 1 else whole}%"
