"""Spend as it is stored.

Only the process that began a record changes it, and it holds running totals. So of two copies the one of higher rank
is right, and anybody may write a record any number of times without counting anything twice.

A record of version 2 adds the team and the route to each line. One of version 1 is read as having neither, and is never
rewritten. A gateway that knows only version 1 passes over the new fields, so old and new can share a store.

A gateway that finds a newer store version leaves the store untouched and treats it as failed.

A line takes about 160 bytes. With 31 days of 2,000 clients through four workers, one target each, the SQLite file
measured 97 MB, and a process took 2.4 s of CPU and 44 MB of memory to read it.
"""

from datetime import date

from msgspec import Struct
from msgspec.structs import replace

from gateway.events import Charged

STORE_VERSION = 1  # raising it locks older gateways out, so it is for a change that they would misread
RECORD_VERSION = 2
MAX_LINES = 200  # on a glob route or in a chain, clients choose the names
MAX_NAME_CHARACTERS = 256
OTHER = "other"


class Line(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The calls to one target for one purpose, team and route."""

    provider: str
    model: str
    purpose: str
    team: str = ""  # the one that the client had at the time
    route: str = ""
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    estimated_calls: int = 0
    estimated_cost: float = 0  # a part of `cost`
    unpriced_calls: int = 0

    @classmethod
    def of(cls, charge: Charged) -> "Line":
        cost = charge.cost or 0
        return cls(
            provider=charge.target.provider,
            model=_storable(charge.target.model),
            purpose=charge.purpose,
            team=charge.team,
            route=_storable(charge.route),
            calls=1,
            input_tokens=charge.usage.input,
            output_tokens=charge.usage.output,
            cost=cost,
            estimated_calls=int(charge.is_estimate),
            estimated_cost=cost if charge.is_estimate else 0,
            unpriced_calls=int(charge.cost is None),
        )

    def is_like(self, other: "Line") -> bool:
        return (
            self.model == other.model
            and self.route == other.route
            and self.provider == other.provider
            and self.purpose == other.purpose
            and self.team == other.team
        )

    def add(self, other: "Line") -> None:
        self.calls += other.calls
        self.input_tokens += other.input_tokens
        self.output_tokens += other.output_tokens
        self.cost += other.cost
        self.estimated_calls += other.estimated_calls
        self.estimated_cost += other.estimated_cost
        self.unpriced_calls += other.unpriced_calls


class RecordKey(Struct, frozen=True, gc=False):
    day: date
    writer: str  # a process, from its start to its end
    client: str


class Record(Struct, kw_only=True, omit_defaults=True):
    """What one client spent through one process on one day."""

    day: date
    writer: str
    client: str
    calls: int  # never falls, even when the lines move to another day
    lines: list[Line]
    version: int = 1

    @property
    def key(self) -> RecordKey:
        return RecordKey(self.day, self.writer, self.client)

    @property
    def rank(self) -> tuple[int, int]:
        """A whole copy outranks one with which an older gateway refilled a store, which lacks the newer fields."""
        return self.calls, self.version

    def add(self, line: Line) -> None:
        self.calls += line.calls
        known = self._like(line)
        if known is None and len(self.lines) >= MAX_LINES:
            is_known_route = any(one.route == line.route for one in self.lines)
            line = replace(line, model=OTHER, route=line.route if is_known_route else OTHER)
            known = self._like(line)
        if known:
            known.add(line)
        else:
            self.lines.append(line)

    def _like(self, line: Line) -> Line | None:
        return next(filter(line.is_like, self.lines), None)


def _storable(name: str) -> str:
    return name[:MAX_NAME_CHARACTERS].encode(errors="replace").decode()
