"""What happened, as frozen values. Logs, metrics, traces and the status page listen to them."""

from collections.abc import Callable
from typing import Literal, Protocol

from msgspec import Struct

from gateway.routes import Target
from gateway.timeline import Step
from providers.errors import GatewayError, Receipt, Scope
from providers.neutral.types import Usage
from providers.wire import Json, present


class Trace(Protocol):
    def begin_attempt(self, target: Target) -> dict[str, str]:
        """Return the headers that carry the attempt's span to the provider."""


class Run(Struct, frozen=True):
    """One routed request."""

    run_id: str
    agent_id: str
    route: str
    trace: Trace | None = None
    client: str = ""  # who authenticated; no header can change it
    is_game_day: bool = False  # it asked for providers to be skipped, so it says nothing of their health
    team: str = ""  # the client's


# Why a call was made. All but the first are what failover itself costs.
Purpose = Literal["first_choice", "backup", "failed", "lost_race", "test_call", "rehearsal"]


class Bill(Struct, frozen=True):
    """The tokens that a call used, before they are priced."""

    purpose: Purpose
    usage: Usage
    is_estimate: bool
    is_provisional: bool = False  # it is only logged, and `BilledLate` brings the one that is charged


class Verdict(Struct, frozen=True):
    """What a call says of its target. `failover/verdict.py` makes it, and everything else only counts it."""

    kind: Literal["ok", "failed", "slow", "neutral"]
    scope: Scope = "request"  # how far a failure reaches
    why: str = ""


# Rescued: a target failed or was skipped, and the client still got its answer. Refused: the request was at fault.
Result = Literal["answered", "rescued", "failed", "abandoned", "refused"]


class Outcome(Struct, frozen=True):
    """What became of one target: a call that answered or failed, or a reason not to call."""

    target: Target
    error: GatewayError | None
    seconds: float = 0
    skipped: str | None = None
    receipt: Receipt | None = None
    bill: Bill | None = None
    verdict: Verdict | None = None  # None if the target was not called

    def describe(self, *, for_client: bool) -> Json:
        """Only the client sees the provider's own words, since they can quote the prompt."""
        error = self.error
        return {
            "provider": self.target.provider,
            "model": self.target.model,
            "error_category": error and error.category,
            "status": error.provider_status if error else 200,
            "duration_ms": round(self.seconds * 1000, 1),
            "reason": error and (error.message if for_client else error.reason),
        } | present(
            skipped=self.skipped,
            provider_request_id=self.receipt and self.receipt.request_id,
            code=error and error.code,
            param=error and error.param,
        )


class ProviderFailedOver(Struct, frozen=True):
    run: Run
    target: Target
    to_target: Target
    error: GatewayError


class AgentFailedOver(Struct, frozen=True):
    run: Run
    target: Target
    error: GatewayError


class AgentFailed(Struct, frozen=True):
    run: Run
    error: GatewayError
    attempts: list[Outcome]


class AttemptEnded(Struct, frozen=True):
    run: Run
    target: Target
    verdict: Verdict
    error: GatewayError | None
    seconds: float
    usage: Usage | None  # as reported
    bill: Bill | None = None


class TargetSkipped(Struct, frozen=True):
    run: Run
    target: Target
    reason: str


class RetryAfterWaited(Struct, frozen=True):
    run: Run
    target: Target
    seconds: float


class StreamRescued(Struct, frozen=True):
    """A stream broke after its first output, and the client still got a whole answer."""

    run: Run
    target: Target
    to_target: Target
    error: GatewayError
    mode: str


class RequestHedged(Struct, frozen=True):
    run: Run
    target: Target
    to_target: Target
    won: bool
    reason: str


class TestCallEnded(Struct, frozen=True):
    """A tiny call of the gateway's own. It belongs to no request."""

    target: Target
    verdict: Verdict
    error: GatewayError | None
    seconds: float
    usage: Usage | None


class Rehearsed(Struct, frozen=True):
    """A backup was tried with a request that another target had answered."""

    run: Run
    target: Target
    # Of a dry run, `expressible` or `unsupported`. Of a real call, `answered` or an error category.
    outcome: str
    reason: str | None = None
    bill: Bill | None = None
    verdict: Verdict | None = None  # of a real call that was made and did not answer


class BilledLate(Struct, frozen=True, kw_only=True):
    """What a call used became known only after its request had ended."""

    client: str
    team: str
    route: str
    target: Target
    bill: Bill


class Charged(Struct, frozen=True, kw_only=True):
    """What one call to a provider used."""

    client: str  # empty where there are no client keys, and for calls that are billed to no client
    team: str = ""  # the client's, when the call was made
    route: str
    target: Target
    purpose: Purpose
    usage: Usage
    cost: float | None  # None where the target has no price
    is_estimate: bool


class CircuitChanged(Struct, frozen=True):
    """A target is skipped from now on, or is back."""

    target: Target
    scope: str
    state: str
    reason: str


class RequestFinished(Struct, frozen=True):
    run: Run
    endpoint: str
    status: int
    error: GatewayError | None
    served_by: Target | None
    result: Result
    gave_up: bool  # it was abandoned after a long wait for its first output, or for more
    attempts: int
    stream: bool
    seconds: float
    first_output_seconds: float | None
    usage: Usage | None
    outcomes: list[Outcome]
    on_first_choice: bool  # of an answered request
    faults: dict[Target, str]  # the targets that failed it or were skipped for their health, each with why
    diverted_from: Target | None  # the first choice, if its fault made a backup answer
    cost: float | None = None  # of all its calls; it is filled in for the log alone
    cost_is_estimate: bool = False  # a price was guessed, even if the tokens were not
    timeline: list[Step] = []


class RequestRefused(Struct, frozen=True):
    """A request that never reached a route."""

    run_id: str
    status: int
    code: str
    client: str = ""


class ConfigReloaded(Struct, frozen=True):
    restart_needed: list[str]  # changed settings that are not in force
    locked_out: list[str] = []  # each client whose key could not be read, and why
    config_hash: str = ""
    changes: list[str] = []  # what the edit did, in words and with no secret


class ConfigRejected(Struct, frozen=True):
    reason: str
    locked_out: list[str] = []  # the clients that have lost a key all the same
    disabled_providers: list[str] = []


class DrainChanged(Struct, frozen=True):
    name: str
    seconds: float  # 0 when it is ended
    caller: str | None  # an IP address
    store_error: str | None


class DrainOverruled(Struct, frozen=True):
    routes: list[str]  # they have only drained targets, and so go on using them


class AdminCallRefused(Struct, frozen=True):
    path: str
    status: int
    code: str
    caller: str | None


class SharedStateChanged(Struct, frozen=True):
    up: bool
    reason: str | None


class SpendStoreChanged(Struct, frozen=True):
    up: bool
    reason: str | None


class SpendCarriedOver(Struct, frozen=True):
    source: str
    destination: str
    records: int


class BudgetsInDoubt(Struct, frozen=True):
    """Budgets may leave out some of what was spent."""

    reason: str


class DurableStoreChanged(Struct, frozen=True):
    up: bool
    reason: str | None


class WebhookCalled(Struct, frozen=True):
    webhook: int  # its place under `notify`, from 1, since its URL is a secret
    outcome: str  # `delivered`, `retried` or `failed`
    reason: str | None


class WorkerReplaced(Struct, frozen=True):
    exit_code: int
    frozen: bool  # it had stopped answering, and was killed


Event = (
    ProviderFailedOver
    | AgentFailedOver
    | AgentFailed
    | AttemptEnded
    | TargetSkipped
    | RetryAfterWaited
    | StreamRescued
    | RequestHedged
    | TestCallEnded
    | Rehearsed
    | BilledLate
    | Charged
    | CircuitChanged
    | RequestFinished
    | RequestRefused
    | ConfigReloaded
    | ConfigRejected
    | DrainChanged
    | DrainOverruled
    | AdminCallRefused
    | SharedStateChanged
    | SpendStoreChanged
    | SpendCarriedOver
    | BudgetsInDoubt
    | DurableStoreChanged
    | WebhookCalled
    | WorkerReplaced
)
Emit = Callable[[Event], None]
