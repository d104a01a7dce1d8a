"""Each outcome is judged here, once. Circuits, metrics, the status page and notices only count the judgments."""

from gateway.events import Result, Verdict
from gateway.failover.call import Call
from providers.errors import (
    REFUSALS,
    ClientBudgetException,
    ContentFilterException,
    GatewayError,
    LostRaceException,
    StoppedException,
)

NOTICEABLE_SECONDS = 2.0  # a shorter delay is worth neither a second call nor any blame
GAVE_UP_SECONDS = 5.0  # a client that leaves sooner may only have changed its mind

OK = Verdict("ok")


def judge_call(call: Call, error: GatewayError | None, now: float) -> Verdict:
    if error and error.scope != "request":
        return Verdict("failed", "streams" if call.output_at is not None else error.scope, error.reason)
    if call.output_at is not None and call.delay >= NOTICEABLE_SECONDS:
        return Verdict("slow", "streams", f"its stream fell {call.delay:.0f} s behind")
    if error is None:
        return OK
    if isinstance(error, LostRaceException):
        if call.was_late and error.head_start >= NOTICEABLE_SECONDS:
            return Verdict("slow", "route", describe_wait(call, now))
    elif isinstance(error, StoppedException) and call.output_at is None and call.waited(now) >= GAVE_UP_SECONDS:
        # The client may only be impatient, so this is shown and moves no circuit.
        return Verdict("slow", "request", "the client left before any answer")
    return Verdict("neutral", "request", error.reason)


def judge_request(error: GatewayError | None, *, detoured: bool) -> Result:
    """`detoured` says that a target failed, or was skipped for its health."""
    if error is None:
        return "rescued" if detoured else "answered"
    if isinstance(error, StoppedException):
        return "abandoned"
    return "refused" if isinstance(error, (*REFUSALS, ContentFilterException, ClientBudgetException)) else "failed"


def gave_up(result: Result, seconds: float, *, had_output: bool) -> bool:
    return result == "abandoned" and not had_output and seconds >= GAVE_UP_SECONDS


def describe_wait(call: Call, now: float) -> str:
    finding = f"no {'output' if call.kind.stream else 'answer'} in {call.waited(now):.1f} s"
    return f"{finding}; usually {call.thresholds.usual:.1f} s" if call.thresholds else finding
