"""Spend in a SQLite file, which the processes of one machine share. Every use of the disk is on a thread."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any

import msgspec

from gateway.spend.records import VERSION, Record
from gateway.spend.store import NewerVersionError, SpendStoreError

FILE_NAME = "spend.sqlite3"

_CREATE = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS spend (
    day TEXT, writer TEXT, client TEXT, calls INTEGER, revision INTEGER, record TEXT, PRIMARY KEY (day, writer, client)
);
CREATE INDEX IF NOT EXISTS spend_by_revision ON spend (revision);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_SAVE = """
INSERT INTO spend VALUES (:day, :writer, :client, :calls, (SELECT coalesce(max(revision), 0) + 1 FROM spend), :record)
ON CONFLICT (day, writer, client) DO UPDATE SET
    revision = excluded.revision,
    calls = max(calls, excluded.calls),
    record = CASE WHEN excluded.calls > calls THEN excluded.record ELSE record END
"""
_IN_DAYS = "SELECT record FROM spend WHERE day BETWEEN ? AND ?"
_CHANGED = "SELECT record FROM spend WHERE revision > ?"
_LATEST_REVISION = "SELECT coalesce(max(revision), 0) FROM spend"

_read_record = msgspec.json.Decoder(Record).decode


class SqliteSpendStore:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._connection: sqlite3.Connection | None = None
        self._inode = 0
        self._revision: int | None = None

    async def exchange(self, records: Sequence[Record], days: Sequence[date]) -> list[Record]:
        rows = [_row(record) for record in records]  # here, since requests go on adding to the records
        with self._own_errors():
            return await asyncio.to_thread(self._exchange, rows, days)

    async def read(self, first: date, last: date) -> list[Record]:
        with self._own_errors():
            return await asyncio.to_thread(self._read, first, last)

    async def close(self) -> None:
        connection = self._connection
        self._connection = None
        self._revision = None
        if connection:
            await asyncio.to_thread(connection.close)

    def _exchange(self, rows: list[dict[str, Any]], days: Sequence[date]) -> list[Record]:
        connection = self._connection or self._open()
        if self._path.stat().st_ino != self._inode:  # SQLite would go on writing to the deleted one
            raise SpendStoreError(f"{self._path} was replaced")
        with connection:
            connection.execute("BEGIN IMMEDIATE" if rows else "BEGIN")
            self._checked_version(connection)
            connection.executemany(_SAVE, rows)
            if self._revision is None:
                changed = _records(connection.execute(_IN_DAYS, (str(days[0]), str(days[-1]))))
            else:
                changed = _records(connection.execute(_CHANGED, (self._revision,)))
            (self._revision,) = connection.execute(_LATEST_REVISION).fetchone()
        return changed

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        connection = self._connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        self._inode = self._path.stat().st_ino
        is_new = self._checked_version(connection) == 0
        # With these, a commit waits for no reader and no disk, and still outlives its process.
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        if is_new:
            connection.executescript(_CREATE)
        return connection

    def _read(self, first: date, last: date) -> list[Record]:
        if not self._path.exists():
            raise SpendStoreError(f"{self._path} does not exist. Name the priority file that the gateway runs with.")
        with contextlib.closing(sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)) as connection:
            if self._checked_version(connection) == 0:
                return []
            return _records(connection.execute(_IN_DAYS, (str(first), str(last))))

    def _checked_version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise NewerVersionError(self._path, version)
        return version

    @contextlib.contextmanager
    def _own_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            raise SpendStoreError(f"{self._path}: {error}") from error


def _row(record: Record) -> dict[str, Any]:
    key = {"day": str(record.day), "writer": record.writer, "client": record.client}
    return key | {"calls": record.calls, "record": msgspec.json.encode(record).decode()}


def _records(rows: Iterable[tuple[str]]) -> list[Record]:
    return [_read_record(text) for (text,) in rows]
