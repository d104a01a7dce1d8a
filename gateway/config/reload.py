"""Applies a changed priority file while the gateway runs, and keeps the last good one otherwise."""

import asyncio
import contextlib
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from gateway.admission.auth import is_loopback
from gateway.config.document import ConfigError, Snapshot, read_file
from gateway.config.load import Config, Source
from gateway.events import ConfigRejected, ConfigReloaded, Emit

POLL_SECONDS = 0.2


class Reloader:
    """Contents are compared, so it makes no difference how a file was replaced: in place, renamed over or relinked."""

    def __init__(self, source: Source, config: Config, apply: Callable[[Config], None], emit: Emit) -> None:
        self._source = source
        self._apply = apply
        self._emit = emit
        self._config = config
        self._seen = config.files
        self._asked = asyncio.Event()

    def reload_now(self) -> None:
        self._asked.set()

    async def watch(self) -> None:
        previous = self._seen
        while self._source.path:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._asked.wait(), POLL_SECONDS)
            asked = self._asked.is_set()
            self._asked.clear()
            current = await asyncio.to_thread(_read_all, self._seen)
            # A change must hold still for one poll, so that a save in progress is not read.
            if asked or (current != self._seen and current == previous):
                await self._reload(current)
            previous = current

    async def _reload(self, files: Snapshot) -> None:
        document = self._source.document(files)
        try:
            config = await asyncio.to_thread(self._source.load, document)
            self._refuse_harm(config)
        except ConfigError as error:
            self._emit(ConfigRejected(str(error)))
        except Exception as error:  # no file may end the watch; the error's text could quote a key
            self._emit(ConfigRejected(f"{self._source.path}: cannot be loaded: {type(error).__name__}"))
        else:
            running = self._config.fixed_at_start
            wanted = config.fixed_at_start
            self._config = replace(config, fixed_at_start=running)
            self._apply(self._config)
            self._emit(ConfigReloaded([name for name in running if running[name] != wanted[name]]))
        self._seen = document.files

    def _refuse_harm(self, new: Config) -> None:
        path = self._source.path
        old = self._config
        assert path
        if _stops_mid_line(new.files[path] or b"", old.files[path] or b""):
            raise ConfigError(f"{path}: stops in the middle of a line, so it looks half-written; end it with a newline")
        is_public = not is_loopback(old.fixed_at_start["server.host"])
        if is_public and not new.access.is_locked and (old.access.is_locked or not new.server.open):
            raise ConfigError(
                f"{path}: has no client keys, and a reload never opens a public address; restart to do so"
            )


def _stops_mid_line(new: bytes, old: bytes) -> bool:
    """Some editors add no final newline, so its absence counts only when the last line is part of an old one."""
    last = new.rpartition(b"\n")[2]
    lines = old.splitlines()
    if not last.strip() or last in lines:
        return False
    return any(line.startswith(last) and line[len(last) :][:1].strip() for line in lines)


def _read_all(paths: Iterable[Path]) -> Snapshot:
    files: Snapshot = {}
    for path in paths:
        try:
            files[path] = read_file(path)
        except ConfigError:
            files[path] = None
    return files
