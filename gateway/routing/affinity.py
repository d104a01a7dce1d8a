"""Keeps a conversation on the target that holds its prompt cache."""

from gateway.failover.health import HEALTHY, Health
from gateway.routes import Route, Seat, digest
from gateway.state.ttl_table import Board
from providers.formats.endpoint import ClientRequest
from providers.wire import field


class Sessions:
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
