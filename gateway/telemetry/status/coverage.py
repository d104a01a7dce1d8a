"""How much of its route a backup could take, going by the last hour's rehearsals."""

from collections import defaultdict

from msgspec import Struct

from gateway.events import Rehearsed
from gateway.telemetry.status.ring import Ring

COVERED_SHARE = 0.95

_REAL_CALL = "call:"
_TOO_LONG = "they are too long"
_NO_ANSWER = "no answer"
_REMEDIES = {
    _TOO_LONG: "Add a backup with a larger context window.",
    "they name state that one provider stores": "Have clients send the content itself, in place of a provider's id.",
}


class Coverage(Struct, frozen=True):
    share: float
    rehearsals: int
    text: str
    remedy: str | None = None  # what would close the largest gap


def series_of(event: Rehearsed) -> str | None:
    """A call that failed by the backup's own fault says nothing of which requests it takes, so it is kept apart."""
    if event.outcome in ("expressible", "answered"):
        return event.outcome
    if event.outcome == "unsupported":
        return event.reason or event.outcome
    if event.verdict is None:  # it was skipped
        return None
    if event.verdict.kind != "neutral":
        return _NO_ANSWER
    reason = _TOO_LONG if event.outcome == "context_overflow" else event.reason or event.outcome
    return _REAL_CALL + reason


def measure(provider: str, rehearsals: Ring, *, is_failing: bool = False) -> Coverage | None:
    """Real calls are a sample of the requests that pass a dry run, so the two shares multiply."""
    counts = {name: rehearsals.total(name) for name in rehearsals.series}
    unanswered = counts.pop(_NO_ANSWER, 0)
    real = {name: count for name, count in counts.items() if name == "answered" or name.startswith(_REAL_CALL)}
    if is_failing and unanswered and not real:
        text = f"{provider} answered no real call, of {unanswered} tried"
        return Coverage(0, sum(counts.values()) + unanswered, text, "Check its base_url, key and model.")
    if not counts:
        return None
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
    remedy = None
    if commonest:
        remedy = _REMEDIES.get(commonest[0], "Add a backup like the first choice, or have clients leave that out.")
    elif not real:
        parts[0] += ", by dry runs alone"
    return Coverage(round(share, 4), sum(counts.values()), "; ".join(parts), remedy)


def _loss(reason: str, share: float) -> str:
    if reason.startswith("they "):
        return f"{percent(share)} {reason.removeprefix('they ')}"
    return f"{percent(share)} would fail: {reason}"


def percent(share: float) -> str:
    """Only none is 0%, and only all is 100%."""
    whole = round(share * 100)
    return f"{min(max(whole, 1), 99) if 0 < share < 1 else whole}%"
