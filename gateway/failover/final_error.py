"""The one honest error for a request that no target answered."""

import sys
from collections.abc import Callable

from gateway.condition import CLIENT_BUDGET, Condition, State
from gateway.events import Outcome
from gateway.routes import Target
from providers.errors import (
    BY_CATEGORY,
    BadRequestException,
    ClientBudgetException,
    FailoverableException,
    GatewayError,
    ProviderOverloadedException,
    ProviderTimeoutException,
    RateLimitedException,
    StoppedException,
)


def skipped_outcome(target: Target, condition: Condition) -> Outcome:
    error: GatewayError
    if condition.state is State.RATE_LIMITED:
        error = RateLimitedException(f"rate limited for {condition.seconds_left:.0f} s more")
    elif condition.category == CLIENT_BUDGET:
        error = ClientBudgetException(condition.reason)
    elif condition.state in (State.DISABLED, State.DRAINED) and not condition.is_quota:
        error = ProviderOverloadedException(condition.reason, code="disabled")
    elif condition.category in BY_CATEGORY:
        error = BY_CATEGORY[condition.category](f"skipped, since {condition.reason}")
    else:
        return Outcome(target, ProviderOverloadedException("at its max_concurrency", retry_after=1), skipped="busy")
    return Outcome(target, error, skipped=condition.skip_reason)


def final_error(outcomes: list[Outcome], condition_of: Callable[[Target], Condition]) -> GatewayError:
    """Each target's last failure counts. The status is that of the one most likely to clear first."""
    last = {one.target: one.error for one in outcomes if one.error and not isinstance(one.error, StoppedException)}
    if not last:
        return ProviderTimeoutException("the deadline passed before any target could be called")
    for condition in map(condition_of, last):
        if condition.category == CLIENT_BUDGET:  # whatever else failed, a retry would be refused
            return ClientBudgetException(condition.reason)

    def delay(target: Target) -> float | None:
        condition = condition_of(target)
        return condition.seconds_left if condition.state is State.RATE_LIMITED else last[target].retry_after

    def seconds_to_clear(target: Target) -> float:
        stated = delay(target) if isinstance(last[target], RateLimitedException) else None
        return sys.maxsize if last[target].code == "disabled" else stated or last[target].seconds_to_clear

    # A refusal is the last word only if no target is merely out, since that one might have taken the request.
    outages = [
        target for target, one in last.items() if isinstance(one, FailoverableException) and one.code != "disabled"
    ]
    soonest = min(outages or last, key=seconds_to_clear)
    error = last[soonest]
    if isinstance(error, BadRequestException):
        reasons = "; ".join(f"{target}: {one.message}" for target, one in last.items())
        return BadRequestException(f"No target can serve this request. {reasons}", code="unsupported_request")
    if not isinstance(error, FailoverableException):
        return error
    delays = [delay(target) for target in last if last[target].category == error.category]
    reasons = "; ".join(f"{target}: {one.message[:300]}" for target, one in last.items())
    return type(error)(
        "No target could answer", said=reasons, code=error.category, retry_after=min(filter(None, delays), default=None)
    )
