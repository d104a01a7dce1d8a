"""Holds clients and targets to their rates. Tokens are reserved by an estimate, and settled to what was used."""

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple

from gateway.admission.auth import Client
from gateway.admission.rates.estimate import Estimate, counts_cache_reads, counts_output_cap, input_tokens, output_cap
from gateway.admission.rates.headroom import Headroom, Mark
from gateway.clock import Clock
from gateway.condition import Condition, State
from gateway.routes import Deployment, RateLimit, Target
from gateway.state.bounded import BoundedDict
from gateway.state.rate_buckets import MINUTE, RateBuckets
from providers.errors import GatewayError, RateLimitedException, Receipt, StoppedException
from providers.formats.endpoint import ClientRequest
from providers.http.receipt import allowances
from providers.neutral.types import Usage

MAX_DEPLOYMENTS = 10_000
LONGEST_OVERDRAFT_SECONDS = 600


class _Limit(NamedTuple):
    kind: str  # `client` or `team`
    name: str
    unit: str
    per_minute: int

    @property
    def key(self) -> str:
        return f"{self.kind} {self.unit}|{self.name}"


class Rates:
    """What all the requests of a process share."""

    def __init__(self, buckets: RateBuckets, workers: int) -> None:
        self.buckets = buckets
        self.headrooms: BoundedDict[str, Headroom] = BoundedDict(MAX_DEPLOYMENTS)
        # Of the last prompt at each model whose rate leaves cache reads out.
        self.uncached_shares: BoundedDict[str, float] = BoundedDict(MAX_DEPLOYMENTS)
        self._workers = workers
        self._by_model: dict[str, RateLimit] = {}

    def configure(self, targets: Iterable[Target]) -> None:
        """A provider's model has one allowance, whatever routes it is in: the lowest that any of them states."""
        self._by_model = {}
        for target in targets:
            if target.rate:
                self._by_model[target.circuit] = target.rate.lowest(self._by_model.get(target.circuit))

    def of(self, target: Target) -> RateLimit | None:
        stated = self._by_model.get(target.circuit)
        return target.rate.lowest(stated) if target.rate else stated

    def admit_request(self, client: Client, now: float) -> None:
        if client.requests_per_minute or client.team_requests_per_minute:
            limits = _limits(client, "requests", client.requests_per_minute, client.team_requests_per_minute)
            self.take_all({limit: MINUTE / limit.per_minute for limit in limits}, now)

    def take_all(self, shares: dict[_Limit, float], now: float) -> None:
        """A request that one limit refuses takes nothing from the other."""
        if wait := self.buckets.take({limit.key: share for limit, share in shares.items()}, now):
            limit = max(shares, key=lambda limit: self.buckets.wait_for({limit.key: shares[limit]}, now))
            message = f"{limit.kind.capitalize()} '{limit.name}' is over its limit of {limit.per_minute} {limit.unit}"
            raise RateLimitedException(f"{message} per minute", code="client_rate_limit", retry_after=wait)

    def has_room_to_spare(self, deployment: Deployment, now: float) -> bool:
        """Whether the target is far from every known rate, so that a test call takes nothing from a client."""
        target = deployment.target
        rate = self.of(target) or RateLimit(None, None)
        half = {f"target tokens|{target.circuit}": MINUTE / 2} if rate.tokens else {}
        if rate.requests:
            half[f"target requests|{target.circuit}"] = MINUTE / 2 + MINUTE / rate.requests
        headroom = self.headrooms.get(deployment.name)
        return not ((half and self.buckets.wait_for(half, now)) or (headroom and headroom.is_low(now)))

    def count_test_call(self, deployment: Deployment, now: float) -> None:
        rate = self.of(deployment.target)
        if rate and rate.requests:
            self.buckets.correct(f"target requests|{deployment.target.circuit}", MINUTE / rate.requests, now)

    def new_headroom(self, deployment: Deployment) -> Headroom:
        self.headrooms[deployment.name] = Headroom(self._workers)
        return self.headrooms[deployment.name]


class _Reservation(NamedTuple):
    """Of tokens."""

    key: str
    per_minute: int
    tokens: int

    def share(self, tokens: int) -> float:
        return MINUTE * tokens / self.per_minute

    def correct(self, buckets: RateBuckets, extra_tokens: int, now: float) -> None:
        """One wild count from a provider must not shut a client or a target out for hours."""
        buckets.correct(self.key, min(self.share(extra_tokens), LONGEST_OVERDRAFT_SECONDS), now)


class _OpenCall(NamedTuple):
    reservation: _Reservation | None
    mark: Mark | None  # None until the deployment has sent rate-limit headers


class RequestRates:
    """One request's use of its client's rate, and of the rates of the targets that it calls."""

    def __init__(self, rates: Rates, request: ClientRequest, body: bytes, *, runs_model: bool) -> None:
        self._rates = rates
        self._request = request
        self._body = b"" if request.form else body
        self._runs_model = runs_model  # counting tokens or fetching a stored response uses up no model's rate
        self._client_reservations: Iterable[_Reservation] = ()  # its own and its team's
        self._client_tokens = 0
        self._calls: dict[Deployment, _OpenCall] = {}

    def admit(self, client: Client, now: float) -> None:
        if (client.tokens_per_minute or client.team_tokens_per_minute) and self._runs_model:
            limits = _limits(client, "tokens", client.tokens_per_minute, client.team_tokens_per_minute)
            reserved = {limit: self._reservation(limit.key, limit.per_minute) for limit in limits}
            self._rates.take_all({limit: one.share(one.tokens) for limit, one in reserved.items()}, now)
            self._client_reservations = reserved.values()

    def close(self, error: GatewayError | None, now: float) -> None:
        """A request that failed is free. One that its client left is not."""
        for reservation in self._client_reservations:
            has_failed = error is not None and not isinstance(error, StoppedException)
            self._settle(reservation, 0 if has_failed else self._client_tokens, now)

    def late_counter(self, clock: Clock) -> Callable[[int], None]:
        """A way to count more of the client's tokens after `close`. It does not keep the request in memory."""
        reservations, buckets = tuple(self._client_reservations), self._rates.buckets

        def count(tokens: int) -> None:
            for reservation in reservations:
                reservation.correct(buckets, tokens, clock.now())

        return count

    def obstacle(self, deployment: Deployment, now: float, *, may_spill: bool) -> Condition | None:
        """Headers can be wrong, so with nowhere else to go the provider is left to say no for itself."""
        if not self._runs_model:
            return None
        rate = self._rates.of(deployment.target)
        wait = self._rates.buckets.wait_for(self._shares(deployment.target, rate), now) if rate else 0
        headroom = self._rates.headrooms.get(deployment.name)
        if headroom and may_spill:
            wait = max(wait, headroom.wait_for(self._tokens_for_headers(deployment.target), now))
        if not wait:
            return None
        return Condition(State.RATE_LIMITED, "rate_limit", "it is at its rate", seconds_left=wait, is_quota=True)

    def begin_call(self, deployment: Deployment, now: float) -> bool:
        """Return False if another worker has taken the room since `obstacle` was asked."""
        if not self._runs_model:
            return True
        target = deployment.target
        rate = self._rates.of(target)
        if rate and self._rates.buckets.take(self._shares(target, rate), now):
            return False
        headroom = self._rates.headrooms.get(deployment.name)
        if rate or headroom:
            self._calls[deployment] = _OpenCall(
                reservation=self._target_reservation(target, rate) if rate else None,
                mark=headroom.begin(self._tokens_for_headers(target), now) if headroom else None,
            )
        return True

    def read_headers(self, deployment: Deployment, receipt: Receipt, now: float, *, was_accepted: bool) -> None:
        headroom = self._rates.headrooms.get(deployment.name)
        if not (self._runs_model and (receipt.rate_limits or headroom)):
            return
        headroom = headroom or self._rates.new_headroom(deployment)
        call = self._calls.get(deployment)
        mark = call.mark if call and call.mark else headroom.begin(0, now)
        headroom.learn(mark, allowances(receipt.rate_limits), now, was_accepted=was_accepted)

    def end_call(
        self, deployment: Deployment, usage: Usage | None, error: GatewayError | None, now: float, *, for_client: bool
    ) -> None:
        """`usage` is None for a call that used nothing."""
        tokens = usage.input + usage.output if usage else 0
        if for_client:
            self._client_tokens = tokens  # a rescued stream's prompt counts once
        if error and error.receipt and error.receipt.rate_limits and (error.provider_status or 0) >= 400:
            self.read_headers(deployment, error.receipt, now, was_accepted=False)
        call = self._calls.pop(deployment, None)
        if call and call.reservation:
            self._settle_at_target(deployment.target, call.reservation, usage or Usage(), now)
        if headroom := self._rates.headrooms.get(deployment.name):
            if usage:
                headroom.used(usage)
            if error and error.is_rate_limit:
                headroom.rate_limited()

    @cached_property
    def input_tokens(self) -> int:
        return input_tokens(self._request, self._body)

    @cached_property
    def _estimate(self) -> Estimate:
        return Estimate(self.input_tokens, output_cap(self._request))

    def _reservation(self, key: str, per_minute: int) -> _Reservation:
        return _Reservation(key, per_minute, self._estimate.tokens(per_minute))

    def _target_reservation(self, target: Target, rate: RateLimit) -> _Reservation | None:
        if not rate.tokens:
            return None
        uncached = round(self.input_tokens * (self._rates.uncached_shares.get(target.circuit) or 1))
        tokens = self._estimate._replace(input=uncached).tokens(rate.tokens)
        if counts_output_cap(target.destination):
            tokens = max(tokens, min(self._tokens_for_headers(target), rate.tokens))
        return _Reservation(f"target tokens|{target.circuit}", rate.tokens, tokens)

    def _tokens_for_headers(self, target: Target) -> int:
        """What the vendor takes from its allowance as a call arrives."""
        cap = self._estimate.output_cap if counts_output_cap(target.destination) else None
        return self.input_tokens + (cap or 0)

    def _settle_at_target(self, target: Target, reservation: _Reservation, usage: Usage, now: float) -> None:
        used = usage.input + usage.output
        if usage.input and not counts_cache_reads(target.destination):
            used -= usage.cached
            self._rates.uncached_shares[target.circuit] = max(usage.input - usage.cached, 1) / usage.input
        if used and counts_output_cap(target.destination):
            used = max(used, usage.input + min(self._estimate.output_cap or 0, reservation.per_minute))
        self._settle(reservation, used, now)

    def _shares(self, target: Target, rate: RateLimit) -> dict[str, float]:
        shares = {f"target requests|{target.circuit}": MINUTE / rate.requests} if rate.requests else {}
        if reservation := self._target_reservation(target, rate):
            shares[reservation.key] = reservation.share(reservation.tokens)
        return shares

    def _settle(self, reservation: _Reservation, used: int, now: float) -> None:
        reservation.correct(self._rates.buckets, used - reservation.tokens, now)


def _limits(client: Client, unit: str, own: int | None, of_team: int | None) -> list[_Limit]:
    given = (("client", client.name, own), ("team", client.team, of_team))
    return [_Limit(kind, name, unit, per_minute) for kind, name, per_minute in given if per_minute]
