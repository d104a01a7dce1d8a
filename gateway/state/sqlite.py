"""SQLite files, which the processes of one machine share. Every use of the disk is on a thread."""

import asyncio
import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec

from gateway.state.store import VERSION, NewerVersionError, StoreError

FILE_NAME = "state.sqlite3"

_SCHEMA = "CREATE TABLE IF NOT EXISTS entries (kind TEXT, name TEXT, value TEXT, PRIMARY KEY (kind, name));"


class SqliteFile:
    """A file with a version. It is opened, and if need be made, at first use. It has one user at a time."""

    def __init__(self, path: Path, *, content: str, version: int, schema: str) -> None:
        self.path = path
        self._content = content
        self._version = version
        self._schema = schema
        self._connection: sqlite3.Connection | None = None
        self._inode = 0

    @contextlib.contextmanager
    def transaction(self, *, writes: bool) -> Iterator[sqlite3.Connection]:
        connection = self._connection or self._open()
        if self.path.stat().st_ino != self._inode:  # SQLite would go on writing to the deleted one
            raise StoreError(f"{self.path} was replaced")
        with connection:
            connection.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
            self.checked_version(connection)
            yield connection

    async def close(self) -> None:
        if self._connection:
            await asyncio.to_thread(self.disconnect)

    def disconnect(self) -> None:
        connection, self._connection = self._connection, None
        if connection:
            connection.close()

    def checked_version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > self._version:
            raise NewerVersionError(self.path, self._content, version, self._version)
        return version

    @contextlib.contextmanager
    def own_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError, msgspec.DecodeError) as error:
            raise StoreError(f"{self.path}: {error}") from error

    def _open(self) -> sqlite3.Connection:
        self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.suppress(FileExistsError):
            self.path.touch(mode=0o600, exist_ok=False)  # SQLite gives its side files the same mode
        connection = self._connection = sqlite3.connect(self.path, isolation_level=None, check_same_thread=False)
        self._inode = self.path.stat().st_ino
        is_new = self.checked_version(connection) == 0
        # With these, a commit waits for no reader and no disk, and still outlives its process.
        connection.execute("PRAGMA journal_mode = WAL")
        connection.execute("PRAGMA synchronous = NORMAL")
        if is_new:
            connection.executescript(f"BEGIN IMMEDIATE; {self._schema} PRAGMA user_version = {self._version}; COMMIT;")
        return connection


class SqliteDurableStore:
    def __init__(self, folder: Path) -> None:
        self._file = SqliteFile(folder / FILE_NAME, content="state", version=VERSION, schema=_SCHEMA)
        self._turn = asyncio.Lock()

    async def set_default(self, kind: str, name: str, value: str) -> str:
        upsert = (
            "INSERT INTO entries VALUES (?, ?, ?) ON CONFLICT (kind, name) DO UPDATE SET value = value RETURNING value"
        )
        [(stored,)] = await self._execute(upsert, (kind, name, value), writes=True)
        return str(stored)

    async def put(self, kind: str, name: str, value: str) -> None:
        await self._execute("INSERT OR REPLACE INTO entries VALUES (?, ?, ?)", (kind, name, value), writes=True)

    async def get(self, kind: str, name: str) -> str | None:
        rows = await self._execute("SELECT value FROM entries WHERE kind = ? AND name = ?", (kind, name), writes=False)
        return str(rows[0][0]) if rows else None

    async def remove(self, kind: str, names: list[str]) -> None:
        delete = "DELETE FROM entries WHERE kind = ? AND name IN (SELECT value FROM json_each(?))"
        await self._execute(delete, (kind, msgspec.json.encode(names).decode()), writes=True)

    async def read_all(self, kind: str) -> dict[str, str]:
        return dict(await self._execute("SELECT name, value FROM entries WHERE kind = ?", (kind,), writes=False))

    async def close(self) -> None:
        async with self._turn:
            await self._file.close()

    async def _execute(self, statement: str, values: tuple[str, ...], *, writes: bool) -> list[Any]:
        def execute() -> list[Any]:
            with self._file.own_errors(), self._file.transaction(writes=writes) as connection:
                return connection.execute(statement, values).fetchall()

        async def in_turn() -> list[Any]:
            async with self._turn:
                return await asyncio.to_thread(execute)

        return await asyncio.shield(in_turn())  # a thread cannot be stopped, so it keeps its turn if its caller leaves
