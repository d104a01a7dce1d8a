"""Conversations in a SQLite file of their own, so that they never hold up spend or the secret."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from gateway.history.store import OVERHEAD_BYTES, VERSION, Bounds, Record
from gateway.state.sqlite import SqliteFile

FILE_NAME = "history.sqlite3"

_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS records (name TEXT PRIMARY KEY, parent TEXT, value BLOB);
CREATE TABLE IF NOT EXISTS uses (name TEXT PRIMARY KEY, used REAL) WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS by_age ON uses (used);
CREATE TABLE IF NOT EXISTS total AS SELECT 0 AS bytes;
CREATE TRIGGER IF NOT EXISTS added AFTER INSERT ON records
  BEGIN UPDATE total SET bytes = bytes + length(new.value) + {OVERHEAD_BYTES}; END;
CREATE TRIGGER IF NOT EXISTS changed AFTER UPDATE ON records
  BEGIN UPDATE total SET bytes = bytes + length(new.value) - length(old.value); END;
CREATE TRIGGER IF NOT EXISTS removed AFTER DELETE ON uses BEGIN
  UPDATE total SET bytes = bytes - {OVERHEAD_BYTES} - (SELECT length(value) FROM records WHERE name = old.name);
  DELETE FROM records WHERE name = old.name;
END;
"""
_SAVE = """
INSERT INTO records VALUES (?, ?, ?) ON CONFLICT (name) DO UPDATE
SET value = CASE WHEN ? OR value = excluded.value THEN excluded.value ELSE x'' END
"""
_NOTE_USE = "INSERT INTO uses VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET used = excluded.used"
_FIND = "SELECT parent, value FROM records JOIN uses USING (name) WHERE name = ? AND used > ?"

T = TypeVar("T")


class SqliteHistoryStore:
    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._writer = _Connection(self._path)
        self._reader = _Connection(self._path)  # a read never waits for the lock on writing

    async def write(self, records: Sequence[Record], used: Sequence[str], bounds: Bounds, now: float) -> None:
        def write(connection: sqlite3.Connection) -> None:
            connection.executemany("UPDATE uses SET used = ? WHERE name = ?", ((now, name) for name in used))
            connection.execute("DELETE FROM uses WHERE used <= ?", (now - bounds.seconds,))
            connection.executemany(_SAVE, ((one.name, one.parent, one.value, one.replaces) for one in records))
            connection.executemany(_NOTE_USE, ((one.name, now) for one in records))
            while connection.execute("SELECT bytes FROM total").fetchone()[0] > bounds.bytes:
                oldest = "DELETE FROM uses WHERE name = (SELECT name FROM uses ORDER BY used LIMIT 1)"
                if not connection.execute(oldest).rowcount:
                    break

        if bool(records) or await asyncio.to_thread(self._path.exists):  # a gateway that keeps nothing makes no file
            await self._writer.run(write, writes=True)

    async def read(self, names: Sequence[str], since: float, most_bytes: int) -> dict[str, bytes]:
        def read(connection: sqlite3.Connection) -> dict[str, bytes]:
            found: dict[str, bytes] = {}
            size = 0
            for name in names:
                while name and name not in found and size <= most_bytes:
                    row = connection.execute(_FIND, (name, since)).fetchone()
                    if row is None:
                        break
                    found[name] = row[1]
                    size += len(row[1])
                    name = row[0]
            return found

        return await self._reader.run(read, writes=False)

    async def close(self) -> None:
        await asyncio.gather(self._writer.close(), self._reader.close())


class _Connection:
    """It has one thread, so work that its caller gave up on is either never begun or finished before the next."""

    def __init__(self, path: Path) -> None:
        self._file = SqliteFile(path, content="conversations", version=VERSION, schema=_SCHEMA)
        self._thread = ThreadPoolExecutor(1, "history")

    async def run(self, work: Callable[[sqlite3.Connection], T], *, writes: bool) -> T:
        def in_transaction() -> T:
            try:
                with self._file.own_errors(), self._file.transaction(writes=writes) as connection:
                    return work(connection)
            except Exception:
                self._file.disconnect()  # the file may have been replaced
                raise

        return await asyncio.wrap_future(self._thread.submit(in_transaction))

    async def close(self) -> None:
        await asyncio.wrap_future(self._thread.submit(self._file.disconnect))
