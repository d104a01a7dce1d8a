"""When a running call is cut: at a limit that somebody wrote, or when it hangs and cannot be hedged."""

from typing import NamedTuple

from gateway.failover.call import Call
from gateway.failover.health import Health
from gateway.failover.latency import overdue_after
from gateway.routes import Route
from providers.errors import ProviderTimeoutException


class Limit(NamedTuple):
    """How long a call may take, and the setting that says so."""

    seconds: float
    setting: str
    blames_provider: bool = True
    spares_last_target: bool = False

    def exceeded(self, what: str) -> ProviderTimeoutException:
        reason = f"{what} within {self.setting} ({self.seconds:.3g} s)"
        return ProviderTimeoutException(reason, scope="route" if self.blames_provider else "request")


def limits_for(call: Call, written: list[Limit], route: Route, health: Health, now: float) -> list[Limit]:
    if call.kind.acts:  # it could not go to the next target
        return [limit for limit in written if not limit.spares_last_target]
    if written or (call.kind.may_hedge and route.hedges_late_calls) or "timeout" not in route.policy.failover_on:
        return written
    # Left to hang until the deadline, it would take the next target's turn with it.
    thresholds = health.thresholds(call, now)
    seconds = min(route.policy.deadline / 2, overdue_after(thresholds) if thresholds else route.policy.deadline)
    return [Limit(seconds, "the limit for a call that is not hedged", spares_last_target=True)]
