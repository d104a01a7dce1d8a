"""Pauses that need no more evidence: a stated delay, a rejected key, a spent account, an operator's drain."""

import msgspec

from gateway.condition import Condition, State
from gateway.routes import Deployment
from gateway.state.drains import Drains
from gateway.state.ttl_table import TtlTable
from providers.errors import GatewayError, InsufficientCreditsException, ProviderAuthException

ACCOUNT_COOLDOWN = 60.0

_decode = msgspec.json.Decoder(Condition).decode


class Cooldowns:
    def __init__(self, table: TtlTable, drains: TtlTable) -> None:
        self._table = table
        self.drains = Drains(drains)

    def condition(self, deployment: Deployment, now: float) -> Condition | None:
        drained = self.drains.condition(deployment.target, now)
        if drained or not self._table.entries:
            return drained
        for key in (f"limit|{deployment.name}", *_overridable_keys(deployment)):
            if entry := self._table.get(key, now):
                return msgspec.structs.replace(_decode(entry.value), seconds_left=entry.until - now)
        return None

    def start(self, deployment: Deployment, error: GatewayError, now: float, *, is_confirmed: bool) -> bool:
        """Start the cooldown that the error calls for, if any. Return whether that is all that it calls for.

        A stated delay binds at once. A key or an account rests only once it is sure that no request is to blame.
        """
        if is_confirmed and isinstance(error, InsufficientCreditsException | ProviderAuthException):
            key = deployment.account if error.scope == "account" else deployment.name
            state = State.AUTH if isinstance(error, ProviderAuthException) else State.BILLING
            self._post(key, state, error, ACCOUNT_COOLDOWN, now)
            return True
        if error.retry_after and error.is_rate_limit:
            self._post(f"limit|{deployment.name}", State.RATE_LIMITED, error, error.retry_after, now)
            return True
        if error.retry_after:
            self._post(deployment.target.circuit, State.CIRCUIT_OPEN, error, error.retry_after, now)
        return False

    def lift(self, deployment: Deployment, now: float) -> None:
        """An answer ends any cooldown but a rate limit, which runs its time whatever happens."""
        for key in _overridable_keys(deployment):
            self._table.clear(key, now)

    def _post(self, key: str, state: State, error: GatewayError, seconds: float, now: float) -> None:
        condition = Condition(state, category=error.category, reason=error.reason)
        self._table.post(key, msgspec.json.encode(condition).decode(), seconds, now, "later")


def _overridable_keys(deployment: Deployment) -> list[str]:
    return [deployment.account, deployment.name, deployment.target.circuit]
