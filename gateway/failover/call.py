"""One call to a provider, as health sees it."""

from msgspec import Struct

from gateway.failover.breakers import FOR_PLAIN_CALLS, FOR_STREAMS, Breaker
from gateway.failover.latency import Wait
from gateway.routes import Deployment


class Work(Struct, frozen=True, kw_only=True):
    """The kind of a request. Each kind has a pace of its own."""

    operation: str
    stream: bool = False
    may_race: bool = True  # false for what acts or stores at the provider, or is too dear to make twice
    acts: bool = False  # it does something at the provider, so it is sent again only if it surely did not run
    tests_health: bool = True  # false where no model is run, so that the outcome says little of the target

    @property
    def breakers(self) -> tuple[Breaker, ...]:
        return FOR_STREAMS if self.stream else FOR_PLAIN_CALLS


class Call(Struct, eq=False, kw_only=True):
    deployment: Deployment
    work: Work
    began: float
    waits: list[Wait]  # for the answer or first output, and then for a stream's flow
    probes: list[Breaker] = []  # the tripped breakers that its outcome decides
    overrules_cooldown: bool = False
    rival_waits: list[Wait] | None = None  # of the call that was started beside it

    @property
    def has_output(self) -> bool:
        return self.waits[0].answered

    @property
    def is_costly_probe(self) -> bool:
        return bool(self.probes) and any(breaker.is_costly for breaker in self.probes)

    def rival_of(self, wait: Wait) -> Wait | None:
        """The same wait of another target, for the same request."""
        rivals = self.rival_waits or ()
        return next((rival for rival in rivals if rival.pace.measure is wait.pace.measure), None)
