"""Each call is judged here, once. Circuits, metrics, the status page and notices only count the judgments."""

from gateway.events import Verdict
from gateway.failover.call import Call
from providers.errors import (
    GatewayError,
    LostRaceException,
    StoppedException,
)

NOTICEABLE_SECONDS = 2.0  # a shorter delay is worth neither a second call nor any blame
GAVE_UP_SECONDS = 5.0  # a client that leaves sooner may only have changed its mind


def judge_call(call: Call, error: GatewayError | None, now: float) -> Verdict:
    if error and error.scope != "request":
        return Verdict("failed", "streams" if call.output_at is not None else error.scope, error.reason)
    if call.output_at is not None and call.delay >= NOTICEABLE_SECONDS:
        return behind_by(call.delay)
    if error is None:
        return Verdict("ok")
    silence = call.waited(now) if call.output_at is None else call.flow().pause if call.flow else 0
    if isinstance(error, LostRaceException):
        if call.was_late and error.head_start >= NOTICEABLE_SECONDS:
            return Verdict("slow", "route", describe_wait(call, now))
    elif isinstance(error, StoppedException) and silence >= GAVE_UP_SECONDS:  # it may be impatient, so no circuit moves
        return Verdict("slow", "request", f"the client left {'a stalled stream' if call.flow else 'before any answer'}")
    return Verdict("neutral", "request", error.reason)


def behind_by(seconds: float) -> Verdict:
    return Verdict("slow", "streams", f"its stream fell {seconds:.0f} s behind")


def describe_wait(call: Call, now: float) -> str:
    finding = f"no {'output' if call.kind.stream else 'answer'} in {call.waited(now):.1f} s"
    return f"{finding}; usually {call.thresholds.usual:.1f} s" if call.thresholds else finding
