"""One process's copy of recent spend: its own as it happens, and everybody else's as the store last told it."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from typing import Literal

from msgspec import Struct

from gateway.events import Charged, Event
from gateway.spend.periods import day_of
from gateway.spend.records import Record, RecordKey


class Spender(Struct, frozen=True):
    kind: Literal["client", "team", "provider"]
    name: str


class Ledger:
    def __init__(self, writer: str) -> None:
        self._writer = writer
        self._records: dict[RecordKey, Record] = {}
        self._unsaved: set[RecordKey] = set()
        self._costs: dict[Spender, dict[date, float]] = defaultdict(dict)
        self._first_day = date.min

    def listen(self, event: Event, when: float) -> None:
        if type(event) is Charged:
            self._add(event, when)

    def cost(self, spender: Spender, days: Iterable[date]) -> float:
        """Rounded, so that ten calls at 0.1 reach a budget of 1."""
        by_day = self._costs[spender]
        return round(sum(by_day[day] for day in days if day in by_day), 9)

    def unsaved(self) -> list[Record]:
        return [self._records[key] for key in self._unsaved]

    def merge(self, stored: Iterable[Record]) -> None:
        """A record is saved once the store has shown a copy that is as new as ours."""
        for record in stored:
            key = record.key
            known = self._records.get(key)
            if known is None or record.calls > known.calls:
                self._replace(known, record)
            if record.calls == self._records[key].calls:
                self._unsaved.discard(key)

    def mark_all_unsaved(self) -> None:
        """For a store that may have lost data. That includes the records of processes that are gone."""
        self._unsaved = set(self._records)

    def forget_before(self, first_day: date) -> None:
        if first_day == self._first_day:
            return
        self._first_day = first_day
        self._records = {
            key: record for key, record in self._records.items() if key.day >= first_day or key in self._unsaved
        }
        for spender, by_day in self._costs.items():
            self._costs[spender] = {day: cost for day, cost in by_day.items() if day >= first_day}

    def _add(self, charge: Charged, wall: float) -> None:
        key = RecordKey(day_of(wall), self._writer, charge.client)
        record = self._records.get(key)
        if record is None:
            record = self._records[key] = Record(day=key.day, writer=key.writer, client=key.client, calls=0, lines=[])
        record.add(charge)
        self._unsaved.add(key)
        self._count(key, charge.target.provider, charge.cost or 0)

    def _replace(self, known: Record | None, record: Record) -> None:
        key = record.key
        self._records[key] = record
        for line in known.lines if known else ():
            self._count(key, line.provider, -line.cost)
        for line in record.lines:
            self._count(key, line.provider, line.cost)

    def _count(self, key: RecordKey, provider: str, cost: float) -> None:
        for spender in (Spender("client", key.client), Spender("provider", provider)):
            by_day = self._costs[spender]
            by_day[key.day] = by_day.get(key.day, 0) + cost
