"""Which seats one request may use, and in what order: by stored state, then session, then rank and weight."""

import random

from gateway.board import Board
from gateway.doors.base import ClientRequest, Pin
from gateway.health import HEALTHY, Health
from gateway.targets import Route, Seat, digest
from providers.errors import BadRequestException
from providers.wire import field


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


class Sessions:
    """Keeps a conversation where its prompt cache is."""

    def __init__(self, board: Board, health: Health) -> None:
        self._board, self._health = board, health

    def name(self, client: str, route: Route, request: ClientRequest) -> str | None:
        """The route's order is part of the name, so that reordering it ends its sessions."""
        given = request.headers.get("x-gateway-session") or field(request.fields, "prompt_cache_key")
        if not (given and route.session_ttl and isinstance(given, str)):
            return None
        return digest(
            ascii((client, route.name, [(str(one), one.rank, one.weight) for one in route.targets], given)), 24
        )

    def prefer(self, session: str, seats: list[Seat], now: float) -> list[Seat]:
        note = self._board.get(session, now)
        home = next((seat for seat in seats if note and seat.name == note.value), None)
        if home is None or self._health.standing(home, now) is not HEALTHY:
            return seats
        return [home, *(seat for seat in seats if seat is not home)]

    def served(self, session: str, route: Route, seat: Seat, now: float) -> None:
        """A stay on a backup is not renewed, or a busy session would never return to the first choice."""
        note = self._board.get(session, now)
        if seat.target is route.targets[0] and len(seat.target.seats) == 1 and not route.has_peers:
            self._board.clear(session, now)
        elif note is None or note.value != seat.name or seat.target.rank == route.targets[0].rank:
            self._board.post(session, seat.name, route.session_ttl, now)
