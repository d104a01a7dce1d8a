"""What the loop asks of a request's priority. The rule itself is in `gateway/admission/priority.py`."""

from collections.abc import Mapping
from typing import Protocol

from gateway.failover.call import Call
from gateway.routes import Deployment, Target
from providers.errors import GatewayError


class Priority(Protocol):
    is_low: bool

    def call_began(self, call: Call) -> None: ...

    def call_ended(self, call: Call, error: GatewayError | None, now: float) -> None: ...

    def passed_over(self, skipped: Mapping[Deployment, str], pause: float | None, now: float) -> None:
        """The request skipped these, and now pauses for so many seconds, or else goes on without them."""

    def outwaits_low(self, target: Target, seconds: float, now: float) -> bool:
        """Whether low requests have taken the target's room, so that this one should wait that much longer for it."""

    def refusal(self, error: GatewayError) -> GatewayError:
        """What the client is told when no target is left."""
