"""A bounded table of facts that expire. Whatever workers or replicas share is kept on one."""

from collections.abc import Callable
from typing import Literal, NamedTuple

import msgspec

from gateway.state.bounded import BoundedDict

# How a new fact meets the current one: it replaces it, the later end wins, or their times add up.
Merge = Literal["replace", "later", "add"]

RATES = "rates"  # the one table that workers keep in shared memory, and do not pass to each other


class Entry(NamedTuple):
    value: str
    until: float


class Fact(NamedTuple):
    """An entry on its way to another process. It has a duration and no end time, so clock skew cannot shorten it."""

    table: str
    key: str
    value: str
    seconds: float
    merge: Merge


class TtlTable:
    def __init__(self, name: str, capacity: int = 10_000) -> None:
        self.name = name
        self.entries: BoundedDict[str, Entry] = BoundedDict(capacity)
        self.on_post: Callable[[Fact], None] | None = None

    def get(self, key: str, now: float) -> Entry | None:
        entry = self.entries.get(key)
        if entry and entry.until <= now:
            del self.entries[key]
            return None
        return entry

    def post(self, key: str, value: str, seconds: float, now: float, merge: Merge = "replace") -> None:
        self.apply(key, value, seconds, now, merge)
        if self.on_post:
            self.on_post(Fact(table=self.name, key=key, value=value, seconds=seconds, merge=merge))

    def clear(self, key: str, now: float) -> None:
        if self.get(key, now):
            self.post(key, "", 0, now)

    def apply(self, key: str, value: str, seconds: float, now: float, merge: Merge) -> None:
        """Record a fact without passing it on."""
        current = self.get(key, now)
        start = current.until if current and merge == "add" else now
        until = start + seconds
        if current and merge == "later" and current.until >= until:
            return
        self.entries.pop(key, None)
        if until > now:
            self.entries[key] = Entry(value, until)


class _Dated(msgspec.Struct):
    changed_at: float


class NewestWinsTable(TtlTable):
    """Each value is a JSON object with a `changed_at`, so the order in which facts arrive does not matter."""

    def apply(self, key: str, value: str, seconds: float, now: float, merge: Merge) -> None:
        current = self.get(key, now)
        if current is None or change_order(value) > change_order(current.value):
            super().apply(key, value, seconds, now, "replace")


def change_order(value: str) -> tuple[float, str]:
    return msgspec.json.decode(value, type=_Dated).changed_at, value


class SharedTables:
    """One table for each kind of fact, so that a flood of one kind cannot push out another."""

    def __init__(self) -> None:
        self.cooldowns = TtlTable("cooldowns")
        self.drains = NewestWinsTable("drains")
        self.circuits = TtlTable("circuits")
        self.local_circuits = TtlTable("local_circuits")  # for the workers of one replica only
        self.standby_tests = TtlTable("standby_tests")
        self.adjustments = TtlTable("lessons")  # replicas of other versions know it by this name
        self.finish_reasons = TtlTable("finish_reasons")
        self.rates = TtlTable(RATES)
        self.issuers = TtlTable("issuers", 40_000)
        # The values that clients chose for the metrics' labels.
        self.agents = TtlTable("agents")
        self.clients = TtlTable("clients")
        self.models = TtlTable("models")
        self.chains = TtlTable("chains")
        self.sessions = TtlTable("sessions")
        self.outages = TtlTable("outages")
        self.notices_due = TtlTable("notices_due")
        self.notices_sent = TtlTable("notices_sent")
        self.notice_topics = TtlTable("notice_topics")
        self.notice_senders = TtlTable("notice_senders")
        self.priorities = TtlTable("priorities")
        self.running = TtlTable("running", 100_000)
