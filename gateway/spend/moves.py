"""Finds the stores in which this same gateway kept its spend before its file was moved or its store was changed.

Each start leaves a note in the state folder, which says what file the gateway ran with and where its spend went.
"""

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from msgspec import Struct

from gateway.spend.sqlite_store import FILE_NAME, SqliteSpendStore
from gateway.spend.store import SpendStore

NOTE_NAME = "last-start.json"


class Start(Struct, frozen=True, kw_only=True):
    version: int = 1
    file: str  # empty with no priority file
    file_digest: str
    redis_digest: str  # of its address; empty for SQLite
    prefix: str


@dataclass
class Earlier:
    stores: list[SpendStore] = field(default_factory=list)
    out_of_reach: str | None = None  # a Redis that the file no longer names


@dataclass(frozen=True)
class Moves:
    folder: Path
    start: Start
    default_folder: Path  # the one that the file would have with no `state_dir`
    store_with_prefix: Callable[[str], SpendStore]

    def earlier(self) -> Earlier:
        last = _read_note(self.folder)
        earlier = Earlier()
        folders = self._folders_before_a_move()
        if last is None and self.folder != self.default_folder:
            folders.append(self.default_folder)
        if self.start.redis_digest and not (last and last.redis_digest):
            folders.append(self.folder)
        earlier.stores += [SqliteSpendStore(folder) for folder in folders if os.path.exists(folder / FILE_NAME)]
        if last and last.redis_digest and last.file == self.start.file:  # other gateways may name the same folder
            if last.redis_digest != self.start.redis_digest:
                earlier.out_of_reach = f"the earlier shared_state with the prefix {last.prefix}"
            elif last.prefix != self.start.prefix:
                earlier.stores.append(self.store_with_prefix(last.prefix))
        return earlier

    def note(self) -> None:
        with contextlib.suppress(OSError):  # a replica may have no disk to write to
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.folder / NOTE_NAME).write_bytes(msgspec.json.encode(self.start))
            for folder in self._folders_before_a_move():
                (folder / NOTE_NAME).unlink()

    def _folders_before_a_move(self) -> list[Path]:
        """A file was moved if one with the same content is gone. A copy is another gateway."""
        return [
            path.parent
            for path in self.default_folder.parent.glob(f"*/{NOTE_NAME}")
            if (other := _read_note(path.parent))
            and other.file
            and path.parent != self.folder
            and other.file_digest == self.start.file_digest
            and not os.path.exists(other.file)
        ]


def _read_note(folder: Path) -> Start | None:
    try:
        return msgspec.json.decode((folder / NOTE_NAME).read_bytes(), type=Start)
    except (OSError, msgspec.DecodeError):
        return None
