"""What has been spent since the start, by the metrics' counts, and this month, by the ledger."""

from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from gateway.routes import Target
from gateway.spend.budgets import Budgets
from gateway.spend.pricing import is_free
from gateway.telemetry import catalog
from gateway.telemetry.report import Report


class Spent(Struct, kw_only=True):
    name: str = ""
    cost: float = 0
    input_tokens: int = 0
    output_tokens: int = 0
    is_free: bool = True  # by the file's word; otherwise a cost of 0 means that no price is known


class Spend(Struct, kw_only=True):
    cost: float
    estimated_cost: float
    failover_cost: dict[str, float]  # by purpose
    clients: list[Spent]
    targets: list[Spent]
    month_by_team: dict[str, float]  # the dearest first
    currency: str | None  # None where the file states prices, since those are in a currency of its own


def gather(report: Report, budgets: Budgets, in_use: list[Target]) -> Spend:
    free = {str(target) for target in in_use if is_free(target)}
    clients: dict[str, Spent] = defaultdict(Spent)
    targets: dict[str, Spent] = defaultdict(Spent)
    for sample in report.above_zero(catalog.CLIENT_TOKENS):
        _route, client, provider, model, kind = sample.series.label_values
        for spent in (clients[client], targets[f"{provider}/{model}"]):
            spent.is_free &= f"{provider}/{model}" in free
            if kind == "input":
                spent.input_tokens += int(sample.value)
            elif kind == "output":
                spent.output_tokens += int(sample.value)
    for sample in report.above_zero(catalog.CLIENT_COST):
        _route, client, provider, model = sample.series.label_values
        for spent in (clients[client], targets[f"{provider}/{model}"]):
            spent.cost += sample.value
            spent.is_free = False
    failover_cost: dict[str, float] = defaultdict(float)
    for sample in report.above_zero(catalog.FAILOVER_COST):
        _route, purpose = sample.series.label_values
        failover_cost[purpose] += sample.value
    teams = sorted(budgets.spent_by_team("month").items(), key=lambda pair: (-pair[1], pair[0]))
    return Spend(
        cost=sum(spent.cost for spent in targets.values()),
        estimated_cost=sum(sample.value for sample in report.above_zero(catalog.ESTIMATED_COST)),
        failover_cost=dict(failover_cost),
        clients=_dearest_first(clients),
        targets=_dearest_first(targets),
        month_by_team={team: cost for team, cost in teams if cost},
        currency=None if any(target.price and not is_free(target) for target in in_use) else "USD",
    )


def _dearest_first(by_name: dict[str, Spent]) -> list[Spent]:
    named = [replace(spent, name=name) for name, spent in by_name.items()]
    return sorted(named, key=lambda spent: (-spent.cost, spent.name))
