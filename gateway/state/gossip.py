"""Spreads what one process posts on its tables to the others."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from gateway.clock import Clock
from gateway.state.ttl_table import Merge, SharedTables, TtlTable


class Fact(NamedTuple):
    """It states how long it lasts, never when it ends, so that no clock's skew can shorten it."""

    table: str
    key: str
    value: str
    seconds: float
    merge: Merge


Link = Callable[[list[Fact]], None]  # it must not wait


class Gossip:
    def __init__(self, tables: SharedTables, clock: Clock) -> None:
        self.links: list[Link] = []
        self._tables: dict[str, TtlTable] = {table.name: table for table in vars(tables).values()}
        self._clock = clock
        for table in self._tables.values():
            table.on_post = self._posted

    def receive(self, facts: list[Fact], source: Link) -> None:
        now = self._clock.now()
        for name, key, value, seconds, merge in facts:
            if table := self._tables.get(name):
                table.apply(key, value, seconds, now, merge)
        for link in self.links:
            if link != source:
                link(facts)

    def current_facts(self, names: Iterable[str] | None = None) -> list[Fact]:
        """For a newcomer. Hearing them twice does no harm."""
        now = self._clock.now()
        return [
            Fact(name, key, note.value, note.until - now, "later")
            for name in names or self._tables
            for key, note in self._tables[name].entries.items()
            if note.until > now
        ]

    def _posted(self, table: str, key: str, value: str, seconds: float, merge: Merge) -> None:
        for link in self.links:
            link([Fact(table, key, value, seconds, merge)])
