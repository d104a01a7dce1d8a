"""A bounded table of facts that expire. Whatever workers or replicas share is kept on one."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Literal, NamedTuple

# How a new fact meets a standing one: it replaces it, the later end wins, or their times add up.
Merge = Literal["replace", "later", "add"]


class Note(NamedTuple):
    value: str
    until: float


class Board:
    def __init__(self, name: str, capacity: int = 10_000) -> None:
        self.name = name
        self.notes: OrderedDict[str, Note] = OrderedDict()
        self.on_post: Callable[[str, str, str, float, Merge], None] | None = None
        self._capacity = capacity

    def get(self, key: str, now: float) -> Note | None:
        note = self.notes.get(key)
        if note and note.until <= now:
            del self.notes[key]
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
        standing = self.get(key, now)
        until = (standing.until if standing and merge == "add" else now) + seconds
        if standing and merge == "later" and standing.until >= until:
            return
        self.notes.pop(key, None)
        if until > now:
            self.notes[key] = Note(value, until)
            if len(self.notes) > self._capacity:
                self.notes.popitem(last=False)


class Boards:
    """One board for each kind of fact, so that a flood of one kind cannot push out another."""

    def __init__(self) -> None:
        self.rests = Board("rests")
        self.circuits = Board("circuits")
        self.client_limits = Board("client_limits")
        self.issuers = Board("issuers", 40_000)
        self.agents, self.models, self.chains = Board("agents"), Board("models"), Board("chains")  # label values
        self.sessions = Board("sessions")
        self.running = Board("running", 100_000)
