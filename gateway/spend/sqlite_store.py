"""Spend in a SQLite file, which the processes of one machine share. Every use of the disk is on a thread."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Iterable, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from gateway.spend.records import STORE_VERSION, Record
from gateway.state.sqlite import SqliteFile
from gateway.state.store import StoreError

FILE_NAME = "spend.sqlite3"

_SCHEMA = """
CREATE TABLE IF NOT EXISTS spend (
    day TEXT, writer TEXT, client TEXT, calls INTEGER, revision INTEGER, record TEXT, PRIMARY KEY (day, writer, client)
);
CREATE INDEX IF NOT EXISTS spend_by_revision ON spend (revision);
"""
_SAVE = """
INSERT INTO spend VALUES (:day, :writer, :client, :calls, (SELECT coalesce(max(revision), 0) + 1 FROM spend), :record)
ON CONFLICT (day, writer, client) DO UPDATE SET
    revision = excluded.revision,
    calls = max(calls, excluded.calls),
    record = CASE WHEN (excluded.calls, :version) > (calls, coalesce(json_extract(record, '$.version'), 1))
        THEN excluded.record ELSE record END
"""
_DAYS = "SELECT DISTINCT day FROM spend ORDER BY day"
_OF_DAY = "SELECT record FROM spend WHERE day = ?"
_CHANGED = "SELECT record FROM spend WHERE revision > ?"
_LATEST_REVISION = "SELECT coalesce(max(revision), 0) FROM spend"

_read_record = msgspec.json.Decoder(Record).decode


class SqliteSpendStore:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self.place = str(self._path)
        self._file = SqliteFile(self._path, content="spend", version=STORE_VERSION, schema=_SCHEMA)
        self._revision: int | None = None

    async def exchange(self, records: Sequence[Record], days: Sequence[date]) -> list[Record]:
        rows = [_row(record) for record in records]  # here, since requests go on adding to the records
        with self._file.own_errors():
            return await asyncio.to_thread(self._exchange, rows)

    async def days(self) -> list[date]:
        with self._file.own_errors():
            return [date.fromisoformat(day) for (day,) in await asyncio.to_thread(self._select, _DAYS)]

    async def read(self, day: date) -> list[Record]:
        with self._file.own_errors():
            return _records(await asyncio.to_thread(self._select, _OF_DAY, str(day)))

    async def close(self) -> None:
        self._revision = None
        await self._file.close()

    def _exchange(self, rows: list[dict[str, Any]]) -> list[Record]:
        with self._file.transaction(writes=bool(rows)) as connection:
            if self._revision is None:
                (self._revision,) = connection.execute(_LATEST_REVISION).fetchone()
            connection.executemany(_SAVE, rows)
            changed = _records(connection.execute(_CHANGED, (self._revision,)))
            (self._revision,) = connection.execute(_LATEST_REVISION).fetchone()
        return changed

    def _select(self, query: str, *values: str) -> list[tuple[str]]:
        if not self._path.exists():
            raise StoreError(f"{self._path} does not exist. Name the priority file that the gateway runs with.")
        with contextlib.closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as connection:
            if self._file.checked_version(connection) == 0:
                return []
            return connection.execute(query, values).fetchall()


def _row(record: Record) -> dict[str, Any]:
    key = {"day": str(record.day), "writer": record.writer, "client": record.client}
    return key | {"calls": record.calls, "version": record.version, "record": msgspec.json.encode(record).decode()}


def _records(rows: Iterable[tuple[str]]) -> list[Record]:
    return [_read_record(text) for (text,) in rows]
