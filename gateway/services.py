from dataclasses import dataclass

from gateway.board import Boards
from gateway.capacity import Capacity
from gateway.clock import Clock
from gateway.cutoff import Cutoff
from gateway.events import Emit
from gateway.health import Health
from gateway.hedging import Hedges
from gateway.ledger import SealLedger
from gateway.seating import Sessions
from gateway.telemetry.tracing import Tracer
from providers.transport import Transport


@dataclass(frozen=True, slots=True)
class Services:
    """What all requests of one process share. It outlives a reload."""

    clock: Clock
    emit: Emit
    transport: Transport
    health: Health
    ledger: SealLedger
    sessions: Sessions
    hedges: Hedges
    capacity: Capacity
    cutoff: Cutoff
    boards: Boards
    tracer: Tracer | None
