"""One call to a provider, as health sees it."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec import Struct

from gateway.routes import Deployment


class RequestKind(Struct, frozen=True, kw_only=True):
    """Each kind has latency windows of its own."""

    operation: str
    stream: bool = False
    may_hedge: bool = True  # false for what acts at the provider, or is too dear to make twice
    acts: bool = False  # it does something at the provider, so it is sent again only if it surely did not run
    runs_model: bool = True  # where none is run, the outcome says little of the target


class Flow(NamedTuple):
    """A stream since its first output."""

    seconds: float  # spent waiting for the provider
    characters: int
    pause: float = 0  # since its last output


class Thresholds(NamedTuple):
    """How long requests of like size wait for an answer, or for a stream's first output."""

    quick: float
    usual: float
    late: float


class Call(Struct, eq=False, kw_only=True):
    deployment: Deployment
    kind: RequestKind
    client: str | None  # None for a test call; empty where there are no client keys
    prompt_tokens: int = 0
    began: float
    waiting_since: float  # later than `began` once a part of a split request has been answered
    output_at: float | None = None
    flow: Callable[[], Flow] | None = None
    thresholds: Thresholds | None = None  # looked up once the call has waited a while; None with no history
    probes: list[str] = []  # the keys of the circuits that were open when it began
    is_trial: bool = False  # a client's call to a target that was last found too slow
    overrules_cooldown: bool = False
    was_late: bool = False
    hedge_cost: float = 0
    is_alone: bool = True  # no other client's call has ended well at its target since it began
    most_behind: float = 0  # of its stream, in seconds
    delay: float = 0  # the seconds that it has cost its client, as far as its circuit has been told

    def waited(self, now: float) -> float:
        return (now if self.output_at is None else self.output_at) - self.waiting_since
