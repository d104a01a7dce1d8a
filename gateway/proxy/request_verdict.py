"""How a request ended and whose fault that was, from the verdicts on its calls."""

from gateway.condition import LOW_PRIORITY, Condition
from gateway.events import Outcome, Result
from gateway.failover.verdict import GAVE_UP_SECONDS
from gateway.globs import is_glob
from gateway.routes import Route, Target
from providers.errors import (
    REFUSALS,
    ClientBudgetException,
    ContentFilterException,
    GatewayError,
    StoppedException,
)


def judge_request(error: GatewayError | None, route: Route, model: str, *, detoured: bool) -> Result:
    """`model` is the name that the client sent. `detoured` says that a target failed, or was skipped for its health."""
    if error is None:
        return "rescued" if detoured else "answered"
    if isinstance(error, StoppedException):
        return "abandoned"
    if error.code == LOW_PRIORITY or any(_is_made_up(model, target, error.category) for target in route.targets):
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
