"""One attempt at one deployment, and what the loop asks of the request that it serves."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from gateway.condition import Condition
from gateway.events import Bill
from gateway.failover.call import Call, RequestKind
from gateway.failover.priority import Priority
from gateway.failover.time_limits import Limit
from gateway.routes import Deployment, Target
from providers.errors import GatewayError, Receipt
from providers.neutral.types import Usage

P = TypeVar("P")  # a request made ready for one target
T = TypeVar("T")  # an answer, or a stream at its first output
R = TypeVar("R", covariant=True)  # what is left to send to the client when the answer is whole


@dataclass(eq=False)
class Attempt(Generic[P, T]):
    call: Call
    plan: P
    number: int  # from 0, in the order of starting
    hedge_reason: str | None  # why it was started beside another
    is_last: Callable[[], bool]  # whether no other target is left for this request
    task: "asyncio.Task[T]" = field(init=False)
    usage: Usage | None = None
    receipt: Receipt | None = None
    won_at: float | None = None
    has_ended: bool = False
    _cut_by: GatewayError | None = None

    def __post_init__(self) -> None:
        self.deployment, self.target = self.call.deployment, self.call.deployment.target

    def cut(self, error: GatewayError) -> None:
        if self._cut_by is None:
            self._cut_by = error
            self.task.cancel()

    def output(self) -> T:
        """Of an attempt whose task is done. Raise its failure."""
        if self._cut_by and self.task.cancelled():
            raise self._cut_by
        return self.task.result()


class Caller(Protocol[P, T, R]):
    """All that the loop knows of a request."""

    kind: RequestKind
    prompt_tokens: int  # a rough count
    client_timeout: float | None  # how long the client says that it will wait

    @property
    def priority(self) -> Priority: ...

    @property
    def is_rewritten(self) -> bool:
        """Whether the next request is of the gateway's making, so that its rejection is not the client's fault."""

    @property
    def rescue_mode(self) -> str:
        """The name of the way in which a broken stream is made whole."""

    def limits(self, target: Target) -> list[Limit]:
        """The limits that somebody wrote for the wait for an answer or a first output."""

    def quota_obstacle(self, deployment: Deployment, now: float) -> Condition | None:
        """The rate or budget that a call would exceed. It is asked before every call."""

    async def prepare(self, deployment: Deployment) -> P:
        """Raise UntranslatableException to have the target skipped."""

    def reserve(self, deployment: Deployment, now: float) -> bool:
        """Count a call against its target's rate. Return False if another worker has just taken the room."""

    def settle(self, attempt: Attempt[P, T], error: GatewayError | None, now: float) -> Bill | None:
        """Replace what was reserved for an attempt that has ended by what it used, and return that."""

    async def send(self, attempt: Attempt[P, T]) -> T:
        """Make the call, and tell health of its answer or first output."""

    async def deliver(self, attempt: Attempt[P, T], output: T) -> R:
        """Pass the output on to the client. Raise if it breaks."""

    def recover(self, error: GatewayError) -> None:
        """After a break: raise, unless another target can still make the answer whole."""

    def discard(self, attempt: Attempt[P, T], output: T) -> None:
        """Close an output that will not be used."""
