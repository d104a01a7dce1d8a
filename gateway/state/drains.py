"""The providers and models that an operator has taken out for a while. It does no I/O."""

from collections.abc import Collection, Mapping

import msgspec

from gateway.condition import Condition, State
from gateway.routes import Route, Target
from gateway.state.ttl_table import TtlTable

VERSION = 1


class Drain(msgspec.Struct, frozen=True, kw_only=True):
    """The latest order about one name, as it is stored and shared. Its times are by the wall clock."""

    version: int
    name: str  # `provider` or `provider/model`
    changed_at: float
    until: float  # 0 after an undrain
    kept_until: float  # it outlasts the orders that it replaced, or a replica that missed it would bring them back

    @property
    def key(self) -> str:
        return self.name.lower()


decode = msgspec.json.Decoder(Drain).decode


class Drains:
    def __init__(self, table: TtlTable) -> None:
        self.table = table
        self.routes: Mapping[str, Route] = {}

    def condition(self, target: Target, now: float) -> Condition | None:
        """A later file, or two drains at once, can leave a route with only drained targets. It then uses them."""
        if not self.table.entries:
            return None
        seconds_left = max(self._seconds_left(key, now) for key in _keys(target))
        if not seconds_left:
            return None
        route = self.routes.get(target.route)
        if route and not target.is_canary and is_emptied(route, self.in_force(now)):
            return None
        return Condition(State.DRAINED, reason="drained by an operator", seconds_left=seconds_left)

    def in_force(self, now: float) -> dict[str, float]:
        """The seconds that each drain has left, by its name in lower case."""
        return {key: seconds for key in list(self.table.entries) if (seconds := self._seconds_left(key, now))}

    def overruling_routes(self, now: float) -> list[str]:
        drained = self.in_force(now)
        return [name for name, route in self.routes.items() if is_emptied(route, drained)] if drained else []

    def order(self, name: str, seconds: float, now: float, wall: float) -> None:
        """It replaces the last order about this name, even one dated by a clock that is ahead. 0 seconds undrains."""
        changed_at, kept_until = wall, wall + seconds
        if entry := self.table.get(name.lower(), now):
            last = decode(entry.value)
            changed_at, kept_until = max(wall, last.changed_at + 0.001), max(kept_until, last.kept_until)
        until = wall + seconds if seconds else 0
        drain = Drain(version=VERSION, name=name, changed_at=changed_at, until=until, kept_until=kept_until)
        self.table.post(drain.key, msgspec.json.encode(drain).decode(), kept_until - wall, now)

    def _seconds_left(self, key: str, now: float) -> float:
        entry = self.table.get(key, now)
        if entry is None:
            return 0
        drain = decode(entry.value)
        return max(entry.until - now - (drain.kept_until - drain.until), 0)


def is_emptied(route: Route, drained: Collection[str]) -> bool:
    """Whether the route has targets, and these drains take them all. A canary is nobody's backup."""
    targets = [target for target in route.usual_targets if target.enabled]
    return bool(targets) and all(any(key in drained for key in _keys(target)) for target in targets)


def _keys(target: Target) -> tuple[str, str]:
    return target.provider.lower(), str(target).lower()
