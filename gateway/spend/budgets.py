"""Whether a client, a team or a provider may spend more, by the ledger in memory."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from typing import Literal

from msgspec import Struct

from gateway.clock import Clock
from gateway.condition import CLIENT_BUDGET, Condition, State
from gateway.routes import Deployment, Target
from gateway.spend.ledger import Ledger, Spender
from gateway.spend.periods import Per, day_of, end_of, period_around
from gateway.spend.pricing import is_free, unpriced
from providers.errors import ClientBudgetException


@dataclass(frozen=True, slots=True)
class Budget:
    amount: float
    per: Per


class BudgetUse(Struct, frozen=True, kw_only=True):
    """How much of one budget the whole gateway has used in the current period."""

    kind: Literal["client", "team", "provider"]
    name: str
    amount: float
    per: Per
    used: float
    since: date
    seconds_left: float

    def has_reached(self, percent: int) -> bool:
        return self.used >= round(self.amount * percent / 100, 9)

    @property
    def allowance(self) -> str:
        return f"budget of {self.amount:,.10g} per {self.per}"


class Budgets:
    def __init__(self, ledger: Ledger, clock: Clock) -> None:
        self._ledger = ledger
        self._clock = clock
        self._budgets: Mapping[Spender, Budget] = {}
        self._teams: Mapping[str, str] = {}

    def configure(self, budgets: Mapping[Spender, Budget], teams_by_client: Mapping[str, str]) -> None:
        self._budgets = budgets
        self._teams = teams_by_client

    def spenders(self) -> list[Spender]:
        return list(self._budgets)

    def uses(self, spenders: Iterable[Spender] | None = None) -> list[BudgetUse]:
        """Of those of these spenders that have a budget, or of all."""
        return [self._use(one) for one in (self._budgets if spenders is None else spenders) if one in self._budgets]

    def uses_binding(self, client: str) -> list[BudgetUse]:
        """Of its own budget, and of its team's."""
        return self.uses(self._payers(client))

    def covers(self, client: str, target: Target) -> bool:
        """Whether any budget counts this client's calls to this target."""
        spenders = (*self._payers(client), Spender("provider", target.provider))
        return any(spender in self._budgets for spender in spenders)

    def spent_by(self, client: str, per: Per) -> float:
        return self._ledger.cost(Spender("client", client), period_around(day_of(self._clock.wall()), per))

    def spent_by_team(self, per: Per) -> dict[str, float]:
        days = period_around(day_of(self._clock.wall()), per)
        return {team: self._ledger.cost(Spender("team", team), days) for team in self._ledger.teams}

    def admit(self, client: str, targets: Iterable[Target]) -> None:
        """Refuse a client whose budget is spent, unless one of these targets is free."""
        if self._budgets and (spent := self._spent_client(client)) and not any(map(self._is_free, targets)):
            raise ClientBudgetException(spent.reason)

    def affordable(self, client: str, deployments: list[Deployment]) -> list[Deployment]:
        """All of them, or the free ones once the client's budget is spent. If there are none, it is refused."""
        if not (self._budgets and self._spent_client(client)):
            return deployments
        self.admit(client, (deployment.target for deployment in deployments))
        return [deployment for deployment in deployments if self._is_free(deployment.target)]

    def obstacle(self, client: str, target: Target) -> Condition | None:
        """Why this client may not call this target now, if it may not."""
        if not self._budgets:
            return None
        obstacle = self._spent_client(client) or self._spent_provider(target) or self._unpriced(client, target)
        return None if obstacle and self._is_free(target) else obstacle

    def shown_condition(self, target: Target, health: Condition) -> Condition:
        """A target's condition for the status page and the metrics."""
        return (target.enabled and not self._is_free(target) and self._spent_provider(target)) or health

    def _is_free(self, target: Target) -> bool:
        """Only the file can say so. A model that the catalog gives no price for tokens may be billed by the second."""
        return target.enabled and is_free(target)

    def _spent_provider(self, target: Target) -> Condition | None:
        use = self._if_spent(Spender("provider", target.provider))
        return _over_budget(use, "billing", f"its {use.allowance} is spent") if use else None

    def _spent_client(self, client: str) -> Condition | None:
        spent = [use for use in self.uses_binding(client) if use.has_reached(100)]
        if not spent:
            return None
        use = max(spent, key=lambda use: use.seconds_left)
        return _over_budget(use, CLIENT_BUDGET, f"{use.kind.capitalize()} '{use.name}' has spent its {use.allowance}")

    def _payers(self, client: str) -> tuple[Spender, Spender]:
        return Spender("client", client), Spender("team", self._teams.get(client, ""))

    def _unpriced(self, client: str, target: Target) -> Condition | None:
        """For the models that clients name. The file's own were checked at load."""
        if not (target.price is None and self.covers(client, target) and unpriced([target])):
            return None
        reason = "it has no known price, so a budget could not count it"
        return Condition(State.DISABLED, category="invalid_request", reason=reason, is_quota=True)

    def _if_spent(self, spender: Spender) -> BudgetUse | None:
        if spender not in self._budgets:
            return None
        use = self._use(spender)
        return use if use.has_reached(100) else None

    def _use(self, spender: Spender) -> BudgetUse:
        budget = self._budgets[spender]
        wall = self._clock.wall()
        days = period_around(day_of(wall), budget.per)
        return BudgetUse(
            kind=spender.kind,
            name=spender.name,
            amount=budget.amount,
            per=budget.per,
            used=self._ledger.cost(spender, days),
            since=days[0],
            seconds_left=end_of(days[-1]) - wall,
        )


def _over_budget(use: BudgetUse, category: str, reason: str) -> Condition:
    return Condition(State.OVER_BUDGET, category=category, reason=reason, seconds_left=use.seconds_left, is_quota=True)
