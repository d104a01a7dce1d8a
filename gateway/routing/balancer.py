"""Which seats one request may use, and in what order: by stored state, or else by rank and weight."""

import random

from gateway.routes import Route, Seat
from providers.errors import BadRequestException
from providers.formats.endpoint import Pin


def seat_order(route: Route) -> list[Seat]:
    """Targets of one rank are drawn by weight, and a provider's keys are shuffled, to spread the load."""
    targets = route.targets
    seats: list[Seat] = []
    if route.has_peers:
        targets = sorted(targets, key=lambda target: (target.rank, random.expovariate(target.weight)))
    for target in targets:
        seats += target.seats if len(target.seats) == 1 else random.sample(target.seats, len(target.seats))
    return seats


def pinned_seats(route: Route, pin: Pin) -> list[Seat]:
    """State that did not pass through the gateway is taken to be at the route's first provider that can hold any."""
    able = [target for target in route.targets if target.destination.provider.responses]
    provider = (pin.provider or (able[0].provider if able else "")).lower()
    seats = [seat for target in able if target.provider.lower() == provider for seat in target.seats]
    if not seats:
        raise homeless(pin, 400, f"for route '{route.name}'")
    return [seat for seat in seats if pin.account and seat.account.endswith(pin.account)] or seats


def homeless(pin: Pin, status: int, scope: str) -> BadRequestException:
    where = f"is stored at provider '{pin.provider}', which is no longer configured" if pin.provider else None
    message = f"{pin.what} {where or 'needs a provider that stores responses, and none is configured'} {scope}."
    return BadRequestException(message, http_status=status, code="stored_state_unavailable")
