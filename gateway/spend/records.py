"""Spend as it is stored. A change that an older gateway would misread needs a new `VERSION`.

Only the process that began a record adds to it, and it holds running totals. So of two copies the one with more calls
is right, and anybody may write a record any number of times without counting anything twice.
"""

from datetime import date

from msgspec import Struct

from gateway.events import Charged

VERSION = 1
MAX_LINES = 200  # on a glob route, clients choose the models' names
MAX_MODEL_CHARACTERS = 256


class Line(Struct, kw_only=True, omit_defaults=True, gc=False):
    """The calls to one target for one purpose."""

    provider: str
    model: str
    purpose: str
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    estimated_calls: int = 0
    estimated_cost: float = 0  # a part of `cost`
    unpriced_calls: int = 0

    def add(self, charge: Charged) -> None:
        self.calls += 1
        self.input_tokens += charge.usage.input
        self.output_tokens += charge.usage.output
        self.cost += charge.cost or 0
        if charge.cost is None:
            self.unpriced_calls += 1
        if charge.is_estimate:
            self.estimated_calls += 1
            self.estimated_cost += charge.cost or 0


class RecordKey(Struct, frozen=True):
    day: date
    writer: str  # a process, from its start to its end
    client: str


class Record(Struct, kw_only=True):
    """What one client spent through one process on one day."""

    day: date
    writer: str
    client: str
    calls: int
    lines: list[Line]

    @property
    def key(self) -> RecordKey:
        return RecordKey(self.day, self.writer, self.client)

    def add(self, charge: Charged) -> None:
        model = charge.target.model[:MAX_MODEL_CHARACTERS].encode(errors="replace").decode()
        self._line(charge.target.provider, model, charge.purpose).add(charge)
        self.calls += 1

    def _line(self, provider: str, model: str, purpose: str) -> Line:
        for line in self.lines:
            if line.model == model and line.provider == provider and line.purpose == purpose:
                return line
        if len(self.lines) >= MAX_LINES and model != "other":
            return self._line(provider, "other", purpose)
        self.lines.append(Line(provider=provider, model=model, purpose=purpose))
        return self.lines[-1]
