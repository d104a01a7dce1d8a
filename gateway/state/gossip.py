"""Spreads what one process posts on its tables to the others."""

from collections.abc import Callable, Iterable

from gateway.clock import Clock
from gateway.state.ttl_table import Fact, SharedTables, TtlTable

Link = Callable[[list[Fact]], None]  # sends facts to another process, without blocking


class Gossip:
    def __init__(self, tables: SharedTables, clock: Clock) -> None:
        self.links: list[Link] = []
        self._tables: dict[str, TtlTable] = {table.name: table for table in vars(tables).values()}
        self._clock = clock
        for table in self._tables.values():
            table.on_post = self._posted

    def receive(self, facts: list[Fact], source: Link) -> None:
        now = self._clock.now()
        for fact in facts:
            table = self._tables.get(fact.table)
            if table:
                table.apply(fact.key, fact.value, fact.seconds, now, fact.merge)
        for link in self.links:
            if link != source:
                link(facts)

    def current_facts(self, names: Iterable[str] | None = None) -> list[Fact]:
        """For a process that has just joined. Receiving them twice does no harm."""
        now = self._clock.now()
        return [
            Fact(table=name, key=key, value=entry.value, seconds=entry.until - now, merge="later")
            for name in names or self._tables
            for key, entry in self._tables[name].entries.items()
            if entry.until > now
        ]

    def _posted(self, fact: Fact) -> None:
        for link in self.links:
            link([fact])
