"""One process's copy of recent spend: its own as it happens, and everybody else's as the store last told it."""

import zlib
from collections import defaultdict
from collections.abc import Iterable
from datetime import date
from typing import Literal

import msgspec
from msgspec import Struct

from gateway.events import Charged, Event
from gateway.spend.periods import day_of
from gateway.spend.records import RECORD_VERSION, Line, Record, RecordKey

_read_records = msgspec.json.Decoder(list[Record]).decode


class Spender(Struct, frozen=True):
    kind: Literal["client", "team", "provider"]
    name: str


class Ledger:
    def __init__(self, writer: str) -> None:
        self._writer = writer
        self._open_days: dict[date, dict[RecordKey, Record]] = {}
        # A past day's records serve only to refill a store. They are kept compressed.
        self._packed_days: dict[date, bytes] = {}
        self._unsaved: set[RecordKey] = set()
        self._costs: dict[date, dict[Spender, float]] = defaultdict(dict)
        self._today = date.min
        self.teams: set[str] = set()  # those that have spent; the empty name stands for everyone else

    def listen(self, event: Event, when: float) -> None:
        if type(event) is Charged:
            self._add(max(day_of(when), self._today), event.client, Line.of(event))

    def cost(self, spender: Spender, days: Iterable[date]) -> float:
        """Rounded, so that ten calls at 0.1 reach a budget of 1."""
        costs = self._costs
        return round(sum(costs[day].get(spender, 0) for day in days if day in costs), 9)

    def unsaved(self) -> list[Record]:
        return [self._records(key.day)[key] for key in self._unsaved]

    def merge(self, stored: Iterable[Record]) -> None:
        """A record is saved once the store has shown a copy that is as new as ours."""
        for record in stored:
            key = record.key
            records = self._records(key.day)
            known = records.get(key)
            if known is None or record.rank > known.rank:
                records[key] = record
                if known:
                    self._count(known, known.lines, sign=-1)
                self._count(record, record.lines)
            elif record.rank < known.rank:
                continue
            self._unsaved.discard(key)

    def merge_whole_day(self, day: date, stored: Iterable[Record]) -> None:
        """What the store lacks is to be saved again, for processes that are gone too."""
        self._unsaved.update(self._records(day))
        self.merge(stored)

    def turn_to(self, today: date) -> None:
        """File nothing before this day. What this process filed after it, by a clock that was ahead, moves to it."""
        if today == self._today and not any(key.day > today for key in self._unsaved):
            return
        self._today = today
        for day in [day for day in self._costs if day > today]:
            for key, record in self._records(day).items():
                if key.writer == self._writer and record.lines:
                    self._move(record, today)

    def tidy(self, first_day: date) -> None:
        """Pack the days before today, and forget those before the first, unless they have yet to be saved."""
        unsaved_days = {key.day for key in self._unsaved}
        for day in [day for day in self._open_days if day < self._today and day not in unsaved_days]:
            records = list(self._open_days.pop(day).values())
            self._packed_days[day] = zlib.compress(msgspec.json.encode(records), level=1)
        for day in [day for day in self._packed_days if day < first_day]:
            del self._packed_days[day]
            self._costs.pop(day, None)

    def _records(self, day: date) -> dict[RecordKey, Record]:
        if day not in self._open_days:
            packed = self._packed_days.pop(day, None)
            records = _read_records(zlib.decompress(packed)) if packed else []
            self._open_days[day] = {record.key: record for record in records}
        return self._open_days[day]

    def _add(self, day: date, client: str, line: Line) -> None:
        key = RecordKey(day, self._writer, client)
        records = self._records(day)
        if key not in records:
            records[key] = Record(day=day, writer=key.writer, client=client, calls=0, lines=[], version=RECORD_VERSION)
        self._count(records[key], [line])
        records[key].add(line)
        self._unsaved.add(key)

    def _move(self, record: Record, day: date) -> None:
        lines, record.lines = record.lines, []
        record.calls += 1  # so that the empty record outranks the stored one
        self._unsaved.add(record.key)
        self._count(record, lines, sign=-1)
        for line in lines:
            self._add(day, record.client, line)

    def _count(self, record: Record, lines: Iterable[Line], sign: int = 1) -> None:
        costs = self._costs[record.day]
        client = Spender("client", record.client)
        for line in lines:
            self.teams.add(line.team)
            for spender in (client, Spender("team", line.team), Spender("provider", line.provider)):
                costs[spender] = costs.get(spender, 0) + sign * line.cost
