"""Each outcome is judged here, once. Circuits, metrics, the status page and notices only count the judgments."""

from gateway.condition import Condition
from gateway.events import Outcome, Result, Verdict
from gateway.failover.call import Call
from gateway.globs import is_glob
from gateway.routes import Route, Target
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


def judge_request(error: GatewayError | None, route: Route, model: str, *, detoured: bool) -> Result:
    """`model` is the name that the client sent. `detoured` says that a target failed, or was skipped for its health."""
    if error is None:
        return "rescued" if detoured else "answered"
    if isinstance(error, StoppedException):
        return "abandoned"
    if any(_is_made_up(model, target, error.category) for target in route.targets):
        return "refused"
    return "refused" if isinstance(error, (*REFUSALS, ContentFilterException, ClientBudgetException)) else "failed"


def find_faults(outcomes: list[Outcome], unwell: dict[Target, Condition], model: str) -> dict[Target, str]:
    """`unwell` has the targets that were skipped for their health. The words are never a vendor's or a client's."""
    faults = {
        target: condition.skip_reason.replace("_", " ")
        for target, condition in unwell.items()
        if not _is_made_up(model, target, condition.category)
    }
    for one in outcomes:
        error, verdict = one.error, one.verdict
        if error and verdict and verdict.scope != "request" and not _is_made_up(model, one.target, error.category):
            faults[one.target] = "too slow" if verdict.kind == "slow" else f"{error.category}, {verdict.why}"
    return faults


def diverted_from(route: Route, result: Result, served_by: Target | None, faults: dict[Target, str]) -> Target | None:
    if result != "rescued" or served_by is None or route.is_first_choice(served_by):
        return None
    return next(filter(route.is_usual_choice, faults), None)


def gave_up(result: Result, seconds: float, *, was_flowing: bool) -> bool:
    return result == "abandoned" and not was_flowing and seconds >= GAVE_UP_SECONDS


def _is_made_up(model: str, target: Target, category: str) -> bool:
    """A glob route passes on the client's name for a model, and no provider is at fault for lacking that one."""
    is_clients_name = target.model == model or target.model_pattern is not None
    return category == "model_unavailable" and is_clients_name and is_glob(target.route)


def behind_by(seconds: float) -> Verdict:
    return Verdict("slow", "streams", f"its stream fell {seconds:.0f} s behind")


def describe_wait(call: Call, now: float) -> str:
    finding = f"no {'output' if call.kind.stream else 'answer'} in {call.waited(now):.1f} s"
    return f"{finding}; usually {call.thresholds.usual:.1f} s" if call.thresholds else finding
