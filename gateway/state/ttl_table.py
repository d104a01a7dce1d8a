"""A bounded table of facts that expire. Whatever workers or replicas share is kept on one."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Literal, NamedTuple

# How a new fact meets a standing one: it replaces it, the later end wins, or their times add up.
Merge = Literal["replace", "later", "add"]


class Entry(NamedTuple):
    value: str
    until: float


class TtlTable:
    def __init__(self, name: str, capacity: int = 10_000) -> None:
        self.name = name
        self.entries: OrderedDict[str, Entry] = OrderedDict()
        self.on_post: Callable[[str, str, str, float, Merge], None] | None = None
        self._capacity = capacity

    def get(self, key: str, now: float) -> Entry | None:
        note = self.entries.get(key)
        if note and note.until <= now:
            del self.entries[key]
            return None
        return note

    def post(self, key: str, value: str, seconds: float, now: float, merge: Merge = "replace") -> None:
        self.apply(key, value, seconds, now, merge)
        if self.on_post:
            self.on_post(self.name, key, value, seconds, merge)

    def clear(self, key: str, now: float) -> None:
        if self.get(key, now):
            self.post(key, "", 0, now)

    def apply(self, key: str, value: str, seconds: float, now: float, merge: Merge) -> None:
        """Record a fact without passing it on."""
        condition = self.get(key, now)
        until = (condition.until if condition and merge == "add" else now) + seconds
        if condition and merge == "later" and condition.until >= until:
            return
        self.entries.pop(key, None)
        if until > now:
            self.entries[key] = Entry(value, until)
            if len(self.entries) > self._capacity:
                self.entries.popitem(last=False)


class SharedTables:
    """One table for each kind of fact, so that a flood of one kind cannot push out another."""

    def __init__(self) -> None:
        self.cooldowns = TtlTable("cooldowns")
        self.circuits = TtlTable("circuits")
        self.client_limits = TtlTable("client_limits")
        self.issuers = TtlTable("issuers", 40_000)
        self.agents, self.models, self.chains = (
            TtlTable("agents"),
            TtlTable("models"),
            TtlTable("chains"),
        )  # label values
        self.sessions = TtlTable("sessions")
        self.running = TtlTable("running", 100_000)
