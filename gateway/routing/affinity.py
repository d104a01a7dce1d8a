"""Remembers where a session that its client named was last served, so that it stays there after a failover."""

from gateway.condition import HEALTHY
from gateway.failover.health import Health
from gateway.routes import Deployment, Route, digest
from gateway.routing.conversations import named_session
from gateway.state.ttl_table import TtlTable
from providers.formats.endpoint import ClientRequest


class Sessions:
    def __init__(self, table: TtlTable, health: Health) -> None:
        self._table, self._health = table, health

    def name(self, client: str, route: Route, request: ClientRequest) -> str | None:
        """The route's order is part of the name, so that reordering it ends its sessions."""
        given = named_session(request)
        if not (given and route.session_ttl):
            return None
        return digest(
            ascii((client, route.name, [(str(one), one.rank, one.weight) for one in route.targets], given)), 24
        )

    def prefer(self, session: str, deployments: list[Deployment], now: float) -> list[Deployment]:
        note = self._table.get(session, now)
        home = next((deployment for deployment in deployments if note and deployment.name == note.value), None)
        if home is None or self._health.condition(home, now) is not HEALTHY:
            return deployments
        return [home, *(deployment for deployment in deployments if deployment is not home)]

    def served(self, session: str, route: Route, deployment: Deployment, now: float) -> None:
        """A stay on a backup is not renewed, or a busy session would never return to the first choice."""
        note = self._table.get(session, now)
        if deployment.target is route.targets[0] and len(deployment.target.deployments) == 1 and not route.has_peers:
            self._table.clear(session, now)
        elif note is None or note.value != deployment.name or deployment.target.rank == route.targets[0].rank:
            self._table.post(session, deployment.name, route.session_ttl, now)
