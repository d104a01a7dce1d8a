from collections.abc import Callable
from dataclasses import dataclass

from gateway.admission.capacity import Capacity
from gateway.admission.low_share import Rooms
from gateway.admission.rates.limiter import Rates
from gateway.clock import Clock
from gateway.condition import Condition
from gateway.events import Emit
from gateway.failover.shared import FailoverState
from gateway.history.archive import Archive
from gateway.proxy.background.tracker import BackgroundResponses
from gateway.proxy.context import RequestContext
from gateway.proxy.cutoff import Cutoff
from gateway.proxy.learned_adjustments import LearnedAdjustments
from gateway.proxy.left_streams import LeftStreams
from gateway.proxy.notices import Notices
from gateway.proxy.reasoning_memory import ReasoningMemory
from gateway.proxy.streaming.finish_reasons import FinishReasons
from gateway.routes import Deployment
from gateway.routing.affinity import Sessions
from gateway.spend.budgets import Budgets
from gateway.state.ttl_table import SharedTables
from gateway.telemetry.tracing import Tracer
from providers.http.transport import Transport

# Given the time, it says why a request may not call a deployment now, if it may not.
Quota = Callable[[RequestContext, Deployment, float], Condition | None]


@dataclass(frozen=True, slots=True)
class Services:
    """What all requests of one process share. It outlives a reload."""

    clock: Clock
    emit: Emit
    transport: Transport
    failover: FailoverState
    reasoning_memory: ReasoningMemory
    adjustments: LearnedAdjustments
    finish_reasons: FinishReasons
    archive: Archive
    notices: Notices
    sessions: Sessions
    quotas: list[Quota]
    budgets: Budgets
    background: BackgroundResponses
    left_streams: LeftStreams
    rates: Rates
    capacity: Capacity
    rooms: Rooms
    cutoff: Cutoff
    tables: SharedTables
    tracer: Tracer | None
