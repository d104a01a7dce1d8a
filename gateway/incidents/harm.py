"""Reads from a finished request's verdicts whose outage it met, when, and at what cost."""

from msgspec import Struct
from msgspec.structs import replace

from gateway.events import Outcome, RequestFinished
from gateway.routes import Target
from gateway.spend.pricing import cost_of
from providers.errors import ProviderTimeoutException, StoppedException


class Harm(Struct, frozen=True, kw_only=True):
    target: Target
    at: float
    category: str  # empty if the target was skipped
    is_evidence: bool  # if not, it counts in an outage that other requests show, and prolongs none
    is_unclear: bool  # the request itself may have caused it


def harm_to(request: RequestFinished, when: float) -> Harm | None:
    """A request counts once, against the best-ranked target that let it down."""
    was_left_waiting = request.gave_up or (request.result == "abandoned" and request.served_by in request.faults)
    if request.result not in ("rescued", "failed") and not was_left_waiting:
        return None
    calls = [one for one in request.outcomes if one.error and (one.target in request.faults or _was_outwaited(one))]
    suspects = [one for one in (*request.faults, *(call.target for call in calls)) if not one.is_canary]
    if not suspects:
        return None
    target = min(suspects, key=lambda one: one.rank)
    call = next((one for one in calls if one.target is target), None)
    at, category = when - request.seconds, ""
    if call and call.error and call.verdict:
        is_wait = isinstance(call.error, StoppedException | ProviderTimeoutException)
        category = "timeout" if is_wait else call.error.category
        if call.verdict.scope == "streams" or not is_wait:  # a hang begins with its call, and a break when it comes
            at += call.seconds
    was_diverted = request.diverted_from is not None
    is_evidence = was_left_waiting or (target in request.faults and (was_diverted or request.result == "failed"))
    is_unclear = bool(call and call.error and call.error.is_unclear)
    return Harm(target=target, at=at, category=category, is_evidence=is_evidence, is_unclear=is_unclear)


def extra_cost(request: RequestFinished, first_choice: Target, when: float) -> tuple[float, bool]:
    """Wasted calls in full, and a backup's price over the first choice's. Also whether that is an estimate."""
    amount, is_estimate = 0.0, False
    for outcome in request.outcomes:
        bill = outcome.bill
        if bill is None or bill.purpose == "first_choice":
            continue
        paid = cost_of(bill.usage, outcome.target, when)
        usual = 0.0
        if bill.purpose == "backup":
            billing = bill.usage.billing and replace(bill.usage.billing, cost=None, model="")  # the backup's own
            at_home = cost_of(replace(bill.usage, billing=billing), first_choice, when)
            usual = at_home.amount if at_home else 0
            is_estimate |= at_home is None or at_home.is_estimate
        amount += max(paid.amount - usual, 0) if paid else 0
        is_estimate |= bill.is_estimate or paid is None or paid.is_estimate
    return amount, is_estimate


def _was_outwaited(call: Outcome) -> bool:
    """A backup overtook it, or the client left, before it could be blamed."""
    return isinstance(call.error, StoppedException)
