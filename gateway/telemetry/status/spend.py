"""What has been spent since the start, read from the metrics' counts."""

from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from gateway.telemetry import catalog
from gateway.telemetry.report import Report


class Spent(Struct, kw_only=True):
    name: str = ""
    cost: float = 0
    input_tokens: int = 0
    output_tokens: int = 0


class Spend(Struct, kw_only=True):
    cost: float
    estimated_cost: float
    failover_cost: dict[str, float]  # by purpose
    clients: list[Spent]
    targets: list[Spent]


def since_start(report: Report) -> Spend:
    clients: dict[str, Spent] = defaultdict(Spent)
    targets: dict[str, Spent] = defaultdict(Spent)
    for sample in report.above_zero(catalog.CLIENT_TOKENS):
        _route, client, provider, model, kind = sample.series.label_values
        for spent in (clients[client], targets[f"{provider}/{model}"]):
            if kind == "input":
                spent.input_tokens += int(sample.value)
            elif kind == "output":
                spent.output_tokens += int(sample.value)
    for sample in report.above_zero(catalog.CLIENT_COST):
        _route, client, provider, model = sample.series.label_values
        for spent in (clients[client], targets[f"{provider}/{model}"]):
            spent.cost += sample.value
    failover_cost: dict[str, float] = defaultdict(float)
    for sample in report.above_zero(catalog.FAILOVER_COST):
        _route, purpose = sample.series.label_values
        failover_cost[purpose] += sample.value
    return Spend(
        cost=sum(spent.cost for spent in targets.values()),
        estimated_cost=sum(sample.value for sample in report.above_zero(catalog.ESTIMATED_COST)),
        failover_cost=dict(failover_cost),
        clients=_dearest_first(clients),
        targets=_dearest_first(targets),
    )


def _dearest_first(by_name: dict[str, Spent]) -> list[Spent]:
    named = [replace(spent, name=name) for name, spent in by_name.items()]
    return sorted(named, key=lambda spent: (-spent.cost, spent.name))
