from dataclasses import dataclass

from gateway.clock import Clock
from gateway.events import Emit
from gateway.health import Health
from gateway.issuers import Issuers
from providers.transport import Transport


@dataclass(frozen=True, slots=True)
class Services:
    """What all requests of one process share. It outlives a reload."""

    clock: Clock
    emit: Emit
    transport: Transport
    health: Health
    issuers: Issuers
