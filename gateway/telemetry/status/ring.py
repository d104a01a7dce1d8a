"""Counts over the last few slots of time, in bounded memory."""

from msgspec import Struct, field

SLOTS = 30
MAX_SERIES = 16


class Ring(Struct, array_like=True):
    """Each series begins with its newest slot and ends with its oldest count, so a second's worth is small to send."""

    newest: int = 0
    series: dict[str, list[int]] = field(default_factory=dict)

    def add(self, slot: int, name: str, amount: int = 1) -> None:
        if slot != self.newest:
            self.advance(slot)
        if name not in self.series and len(self.series) >= MAX_SERIES:
            name = "other"
        counts = self.series.setdefault(name, [])
        age = self.newest - slot
        if age >= len(counts):
            counts += [0] * (age + 1 - len(counts))
        counts[age] += amount

    def advance(self, slot: int) -> None:
        passed = slot - self.newest
        if abs(passed) >= SLOTS:  # a long silence, or the clock was set back
            self.series = {}
            self.newest = slot
        elif passed > 0:
            kept = SLOTS - passed
            self.series = {
                name: [0] * passed + counts[:kept] for name, counts in self.series.items() if any(counts[:kept])
            }
            self.newest = slot

    def merge(self, other: "Ring") -> None:
        for name, counts in other.series.items():
            for age, amount in enumerate(counts):
                if amount:
                    self.add(other.newest - age, name, amount)

    def total(self, name: str, slots: int = SLOTS) -> int:
        counts = self.series.get(name)
        return sum(counts[:slots]) if counts else 0
