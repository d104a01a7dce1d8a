"""What the failover loops of one process share."""

from random import Random

from gateway.clock import Clock
from gateway.events import Emit
from gateway.failover.alarms import Alarms
from gateway.failover.health import Health
from gateway.failover.hedging import HedgeBudgets
from gateway.failover.monitor import Monitor
from gateway.failover.test_call import Tester
from gateway.state.ttl_table import SharedTables


class FailoverState:
    def __init__(
        self, tables: SharedTables, tester: Tester, clock: Clock, emit: Emit, random: Random, *, workers: int = 1
    ) -> None:
        self.clock = clock
        self.draw = random.random
        self.health = Health(tables, emit, workers)
        self.alarms = Alarms()
        self.hedge_budgets = HedgeBudgets()
        self.monitor = Monitor(self.health, tester, tables.standby_tests, clock, emit)
