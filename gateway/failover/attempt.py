"""One attempt at one deployment, and what the loop asks of the request that it serves."""

import asyncio
from collections.abc import Callable
from typing import Generic, NamedTuple, Protocol, TypeVar

from gateway.events import Bill
from gateway.failover.call import Call, RequestKind
from gateway.failover.condition import Condition
from gateway.routes import Deployment, Target
from providers.errors import GatewayError, ProviderTimeoutException, Receipt
from providers.neutral.types import Usage

P = TypeVar("P")  # a request made ready for one target
T = TypeVar("T")  # an answer, or a stream at its first output
R = TypeVar("R", covariant=True)  # what is left to send to the client when the answer is whole


class Limit(NamedTuple):
    """How long a call may take, and the setting that says so."""

    seconds: float
    setting: str
    blames_provider: bool = True
    spares_last_target: bool = False

    def exceeded(self, what: str) -> ProviderTimeoutException:
        reason = f"{what} within {self.setting} ({self.seconds:.3g} s)"
        return ProviderTimeoutException(reason, scope="route" if self.blames_provider else "request")


class Attempt(Generic[P, T]):
    task: "asyncio.Task[T]"

    def __init__(
        self, call: Call, plan: P, *, number: int, hedge_reason: str | None, is_last: Callable[[], bool]
    ) -> None:
        self.call = call
        self.deployment = call.deployment
        self.target = call.deployment.target
        self.plan = plan
        self.number = number  # from 0, in the order of starting
        self.hedge_reason = hedge_reason  # why it was started beside another
        self.is_last = is_last  # whether no other target is left for this request
        self.was_hedged = False
        self.usage: Usage | None = None
        self.receipt: Receipt | None = None
        self.won_at: float | None = None
        self.has_ended = False
        self._cut_by: GatewayError | None = None

    def end(self) -> None:
        self.has_ended = True
        del self.task  # its traceback leads back here, and that cycle would hold the request's body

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

    @property
    def kind(self) -> RequestKind: ...

    @property
    def prompt_tokens(self) -> int:
        """A rough count."""

    @property
    def client_timeout(self) -> float | None:
        """How long the client says that it will wait."""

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

    def settle(self, attempt: Attempt[P, T], error: GatewayError | None, bill: Bill | None, now: float) -> None:
        """Replace what was reserved for an attempt by what it used."""

    async def send(self, attempt: Attempt[P, T]) -> T:
        """Make the call, and tell health of its answer or first output."""

    async def deliver(self, attempt: Attempt[P, T], output: T) -> R:
        """Pass the output on to the client. Raise if it breaks."""

    def recover(self, error: GatewayError) -> None:
        """After a break: raise, unless another target can still make the answer whole."""

    def discard(self, attempt: Attempt[P, T], output: T) -> None:
        """Close an output that will not be used."""

    def bill(self, attempt: Attempt[P, T], error: GatewayError | None) -> Bill | None:
        """What an attempt that has ended used, if anything."""
