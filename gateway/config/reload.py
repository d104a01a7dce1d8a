"""Applies a changed priority file while the gateway runs, and keeps the last good one otherwise."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from gateway.admission.auth import is_loopback
from gateway.clock import wait_at_most
from gateway.config.changes import describe_changes
from gateway.config.document import ConfigError, Document, Snapshot, read_file
from gateway.config.load import Config, Source
from gateway.config.revocations import Draft, Revocations, revocations, stops_mid_line
from gateway.events import ConfigRejected, ConfigReloaded, Emit

POLL_SECONDS = 0.2
FILES_READ_PER_SECOND = 2000  # where each client has a key file, the polls are further apart


class Reloader:
    """Contents are compared, so it makes no difference how a file was replaced: in place, renamed over or relinked."""

    def __init__(
        self, source: Source, config: Config, apply: Callable[[Config, Revocations], None], emit: Emit
    ) -> None:
        self._source = source
        self._apply = apply
        self._emit = emit
        self._config = config
        self._revoked = Revocations()
        self._seen = config.files
        self._asked = asyncio.Event()

    def reload_now(self) -> None:
        self._asked.set()

    async def watch(self) -> None:
        previous = self._seen
        while self._source.path:
            await wait_at_most(max(POLL_SECONDS, len(self._seen) / FILES_READ_PER_SECOND), self._asked)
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
            config = await asyncio.to_thread(self._source.load, document, is_running=True)
            self._refuse_harm(config)
            changes = await asyncio.to_thread(describe_changes, self._config, config)
        except ConfigError as error:
            await self._reject(str(error), document, files)
        except Exception as error:  # no file may end the watch; the error's text could quote a key
            await self._reject(f"{self._source.path}: cannot be loaded: {type(error).__name__}", document, files)
        else:
            restart_needed = self._config.restart_needed_for(config)
            self._config = replace(config, fixed_at_start=self._config.fixed_at_start)
            self._revoked = Revocations()
            self._seen = document.files
            self._apply(self._config, self._revoked)
            self._emit(ConfigReloaded(restart_needed, config.unread_keys, config.config_hash, changes))

    async def _reject(self, reason: str, rejected: Document, files: Snapshot) -> None:
        # The last good file's key files stay watched, since deleting one must revoke its key at any time.
        self._seen = {path: files.get(path) for path in self._config.files} | rejected.files
        try:
            revoked, key_files = await asyncio.to_thread(self._revocations, self._seen)
        except Exception as error:  # as above
            reason += f"\nIt could not be searched for revoked keys: {type(error).__name__}"
        else:
            self._seen = self._seen | key_files
            if revoked != self._revoked:
                self._revoked = revoked
                self._apply(self._config, revoked)
        self._emit(ConfigRejected(reason, self._revoked.locked_out(self._config), sorted(self._revoked.providers)))

    def _revocations(self, files: Snapshot) -> tuple[Revocations, Snapshot]:
        """Also return the files that were read for them."""
        path = self._source.path
        assert path
        old, new = self._source.document(files), self._source.document(files)
        good = Draft(self._config.files[path] or b"", old)
        rejected = Draft(files[path] or b"", new)
        return revocations(self._config, good, rejected, self._revoked), old.files | new.files

    def _refuse_harm(self, new: Config) -> None:
        path = self._source.path
        old = self._config
        assert path
        if stops_mid_line(new.files[path] or b"", old.files[path] or b""):
            raise ConfigError(f"{path}: stops in the middle of a line, so it looks half-written; end it with a newline")
        if old.access.is_locked and not new.access.is_locked:
            raise ConfigError(
                f"{path}: has no client keys, and a reload never opens the gateway to everyone; restart to do so,"
                " or write 'clients: {}' to lock every client out"
            )
        if not (new.access.is_locked or new.server.open or is_loopback(old.fixed_at_start["server.host"])):
            raise ConfigError(f"{path}: has no client keys, and the gateway has a public address until it is restarted")


def _read_all(paths: Iterable[Path]) -> Snapshot:
    files: Snapshot = {}
    for path in paths:
        try:
            files[path] = read_file(path)
        except ConfigError:
            files[path] = None
    return files
