"""The one honest error for a request that no target answered."""

from collections.abc import Callable

from gateway.events import Outcome
from gateway.failover.health import Condition, State
from gateway.routes import Target
from providers.errors import (
    BY_CATEGORY,
    BadRequestException,
    FailoverableException,
    GatewayError,
    ProviderOverloadedException,
    ProviderTimeoutException,
    RateLimitedException,
    StoppedException,
)

# Rough seconds until each kind of failure clears, to rank them against a rate limit's stated delay.
_TIME_TO_CLEAR = {
    "rate_limit": 5,
    "overloaded": 15,
    "timeout": 20,
    "connection": 25,
    "invalid_response": 30,
    "context_overflow": 1e6,
    "content_filter": 1e6,
    "billing": 2e6,
    "auth": 3e6,
    "model_unavailable": 4e6,
}


def resting_outcome(target: Target, condition: Condition) -> Outcome:
    error: GatewayError
    if condition.state is State.RATE_LIMITED:
        error = RateLimitedException(f"rate limited for {condition.seconds_left:.0f} s more")
    elif condition.state is State.DISABLED:
        error = ProviderOverloadedException("disabled in the priority file", code="disabled")
    elif condition.category:
        error = BY_CATEGORY[condition.category](f"resting after a failure ({condition.category})")
    else:
        return Outcome(target, ProviderOverloadedException("at its max_concurrency", retry_after=1), skipped="busy")
    return Outcome(target, error, skipped=condition.state.name.lower())


def verdict(outcomes: list[Outcome], condition_of: Callable[[Target], Condition]) -> GatewayError:
    """Each target's last word counts. The status is that of the failure most likely to clear first."""
    last = {one.target: one.error for one in outcomes if one.error and not isinstance(one.error, StoppedException)}
    if not last:
        return ProviderTimeoutException("the deadline passed before any target could be called")

    def delay(target: Target) -> float | None:
        condition = condition_of(target)
        return condition.seconds_left if condition.state is State.RATE_LIMITED else last[target].retry_after

    def time_to_clear(target: Target) -> float:
        error = last[target]
        if error.code == "disabled":
            return 5e6
        if isinstance(error, RateLimitedException) and (seconds := delay(target)) is not None:
            return seconds
        return _TIME_TO_CLEAR.get(error.category, 9e6)

    soonest = min(last, key=time_to_clear)
    error = last[soonest]
    if isinstance(error, BadRequestException):
        reasons = "; ".join(f"{target}: {one.message}" for target, one in last.items())
        return BadRequestException(f"No target can serve this request. {reasons}", code="unsupported_request")
    if not isinstance(error, FailoverableException):
        return error
    delays = [seconds for target in last if last[target].category == error.category and (seconds := delay(target))]
    reasons = "; ".join(f"{target}: {one.message[:300]}" for target, one in last.items())
    return type(error)(
        "No target could answer", said=reasons, code=error.category, retry_after=min(delays, default=None)
    )
