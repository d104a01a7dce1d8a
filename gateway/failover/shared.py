"""What the failover loops of one process share."""

from random import Random

from gateway.clock import Clock
from gateway.events import Emit
from gateway.failover.health import MAX_TARGETS, Health
from gateway.failover.hedging import HedgeBudget
from gateway.failover.monitor import Monitor
from gateway.failover.test_call import Tester
from gateway.routes import Route
from gateway.state.bounded import BoundedDict
from gateway.state.ttl_table import SharedTables


class FailoverState:
    def __init__(
        self, tables: SharedTables, tester: Tester, clock: Clock, emit: Emit, random: Random, *, workers: int = 1
    ) -> None:
        self.clock = clock
        self.draw = random.random
        self.health = Health(tables, emit, workers)
        self._hedge_budgets: BoundedDict[tuple[str, bool], HedgeBudget] = BoundedDict(MAX_TARGETS)
        self.monitor = Monitor(self.health, tester, tables.standby_tests, clock, emit)

    def hedge_budget(self, route: Route) -> HedgeBudget:
        key = (route.name, not isinstance(route.hedge_after, str))
        return self._hedge_budgets.get(key) or self._hedge_budgets.setdefault(key, HedgeBudget(is_fixed=key[1]))
