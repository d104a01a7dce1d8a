"""Routes and their targets, as the failover loop sees them."""

import hashlib
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from gateway.globs import ModelPattern
from providers.destination import Destination
from providers.provider import Provider


class Rank(NamedTuple):
    priority: float
    place: int  # a target with no priority of its own follows the one above it


class RateLimit(NamedTuple):
    """Per minute. At least one of the two is set."""

    requests: int | None
    tokens: int | None

    def lowest(self, other: "RateLimit | None") -> "RateLimit":
        if other is None or other == self:
            return self
        return RateLimit(
            requests=min(filter(None, (self.requests, other.requests)), default=None),
            tokens=min(filter(None, (self.tokens, other.tokens)), default=None),
        )


@dataclass(frozen=True, slots=True)
class Prices:
    """For a million tokens, in the file's own currency. Where a cache price is None, that of input applies."""

    input: float
    output: float
    cached_input: float | None = None
    cache_write: float | None = None


@dataclass(slots=True, eq=False, kw_only=True)
class Target:
    route: str
    destination: Destination  # with no model, it takes the one that the client names
    model_pattern: ModelPattern | None = None  # or makes one from it
    rank: Rank
    timeout: float | None = None
    first_output_timeout: float | None = None
    connect_timeout: float = 5
    weight: float = 1
    enabled: bool = True
    labels: frozenset[str] = frozenset()  # its provider's
    canary_share: float | None = None
    max_concurrency: int | None = None
    test_calls: bool = True
    rate: RateLimit | None = None
    vector_space: str | None = None
    price: Prices | None = None  # from the file
    provider: str = field(init=False)
    model: str = field(init=False)
    circuit: str = field(init=False)
    circuit_on_route: str = field(init=False)
    accounts: str = field(init=False)  # it changes with a key, so a new key is not taken for a rejected one
    deployments: list["Deployment"] = field(init=False)

    def __post_init__(self) -> None:
        provider = self.destination.provider
        self.provider, self.model = provider.name, self.destination.model
        # Health is filed under these names. They outlive a reload, but not a new URL or key, and they hold no secret.
        self.circuit = f"{provider.name}|{digest(provider.base_url)}|{self.model}"
        self.circuit_on_route = f"{self.route}|{self.circuit}"
        accounts = [account_name(provider, key) for key in provider.keys]
        self.accounts = "".join(accounts)
        self.deployments = [
            Deployment(target=self, key=key, account=account, name=f"{account}|{self.model}")
            for key, account in zip(provider.keys, accounts, strict=True)
        ]

    def __str__(self) -> str:
        unnamed = self.model_pattern.text if self.model_pattern else "*"
        return f"{self.provider}/{self.model or unnamed}"

    @property
    def is_canary(self) -> bool:
        return self.canary_share is not None

    def for_model(self, name: str) -> "Target":
        """This target, for the name that a client sent."""
        return self.with_model(self.model_pattern.model_for(name, self.route) if self.model_pattern else name)

    def with_model(self, model: str) -> "Target":
        return self if self.model else replace(self, destination=replace(self.destination, model=model))

    def shares_vectors_with(self, other: "Target") -> bool:
        if self.vector_space and other.vector_space:
            return self.vector_space == other.vector_space
        return self.model == other.model


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Deployment:
    """One key at one target. Each has its own cooldowns."""

    target: Target
    key: str
    account: str
    name: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Policy:
    deadline: float
    max_attempts: int
    retries: int
    max_retry_after: float
    failover_on: frozenset[str]


@dataclass(frozen=True, slots=True)
class Route:
    name: str
    targets: list[Target]  # by rank; canaries have the last, so that no other target ranks as their backup
    policy: Policy
    on_stream_break: str = "auto"
    max_buffer_mb: float = 0
    hedge_after: float | Literal["auto", "off"] = "auto"
    rehearse: float = 0  # the share of answered requests that is also sent to each backup
    session_ttl: float = 0
    has_peers: bool = False  # whether any targets share a rank
    required_labels: frozenset[str] = frozenset()  # which all its targets have

    @property
    def usual_targets(self) -> list[Target]:
        return [target for target in self.targets if not target.is_canary]

    @property
    def has_canaries(self) -> bool:
        return self.targets[-1].is_canary

    @property
    def hedges_late_calls(self) -> bool:
        """A route that does not fail over on a timeout is hedged only if it says when."""
        if self.hedge_after == "auto":
            return "timeout" in self.policy.failover_on
        return self.hedge_after != "off"

    def targets_labelled(self, labels: frozenset[str]) -> list[Target]:
        return [target for target in self.targets if labels <= target.labels]

    def fails_over(self, target: Target, category: str) -> bool:
        """Whatever a canary makes of a request, the route behind it is still asked."""
        return category in self.policy.failover_on or target.is_canary

    def is_first_choice(self, target: Target) -> bool:
        """A canary is, for the requests that it gets."""
        return target.is_canary or self.is_usual_choice(target)

    def is_usual_choice(self, target: Target) -> bool:
        """Peers that share the first enabled rank all are."""
        if target.is_canary:
            return False
        for other in self.targets:
            if other.enabled:  # the first that is has the lowest rank
                return target.rank <= other.rank
        return True

    def for_model(self, model: str) -> "Route":
        return replace(self, targets=[target.for_model(model) for target in self.targets])


def account_name(provider: Provider, key: str) -> str:
    return f"{provider.name}|{digest(provider.base_url + key)}"


def digest(text: str, length: int = 12) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:length]
