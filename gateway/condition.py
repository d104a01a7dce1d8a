"""A deployment's health, as the selector, the metrics and the status page see it."""

from collections.abc import Iterable
from enum import IntEnum
from typing import Literal

from msgspec import Struct

CLIENT_BUDGET = "client_budget"  # the category of a condition that bars one client from every target
LOW_PRIORITY = "low_priority"  # the category of one that keeps a target's room for normal requests


class State(IntEnum):
    """The numbers are those of the metric `gateway_target_state`."""

    HEALTHY = 0
    PROBING = 1
    RATE_LIMITED = 2
    CIRCUIT_OPEN = 3
    BILLING = 4
    AUTH = 5
    DISABLED = 6
    DEGRADED = 7
    OVER_BUDGET = 8
    DRAINED = 9


class Condition(Struct, frozen=True):
    state: State
    category: str = ""  # of the failure that led here
    reason: str = ""
    seconds_left: float = 0
    is_quota: bool = False  # a rate or a budget that the operator set, and no finding about the provider

    @property
    def skip_reason(self) -> str:
        return "at_rate" if self.is_quota and self.state is State.RATE_LIMITED else self.state.name.lower()

    @property
    def wait_reason(self) -> Literal["low_priority", "at_rate", "retry_after"]:
        """Of a rate limit."""
        if self.category == LOW_PRIORITY:
            return "low_priority"
        return "at_rate" if self.is_quota else "retry_after"

    @property
    def is_overridable(self) -> bool:
        """A rate limit, a drain and the file are binding. Anything else is overruled when nothing better is left."""
        return not self.is_quota and self.state not in (State.RATE_LIMITED, State.DISABLED, State.DRAINED)


def best_of(conditions: Iterable[Condition]) -> Condition:
    """A target is as well as its best key."""
    return min(conditions, key=lambda condition: (condition.seconds_left, condition.state))


HEALTHY = Condition(State.HEALTHY)
DISABLED = Condition(State.DISABLED, reason="disabled in the priority file")
