"""Where a priority file keeps its spend, read with none of its keys, and where it kept it before."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import yaml
from pydantic import ValidationError

from gateway.config.document import ConfigError, Document, fold_key
from gateway.config.load import Config
from gateway.config.problems import UNSET, report
from gateway.config.schema import Settings, SharedStateSettings
from gateway.config.schema_errors import schema_problems
from gateway.config.spend import spend_store, state_folder
from gateway.routes import digest
from gateway.spend.moves import Moves, Start
from gateway.spend.store import SpendStore


class DocumentWithoutKeys(Document):
    def _note(self, event: yaml.Event, problem: str) -> None:
        """A variable that is not set matters only in the settings that are used, where its value shows it."""


def store_named_by(path: Path | None, environ: Mapping[str, str]) -> SpendStore:
    return spend_store(*place_named_by(path, environ))


def place_named_by(path: Path | None, environ: Mapping[str, str]) -> tuple[SharedStateSettings | None, Path]:
    if path is None:
        return None, state_folder(None, None, environ)
    document = DocumentWithoutKeys(path, environ, {})
    content = document.load()
    if not isinstance(content, dict):
        raise ConfigError(f"{path}: is not a priority file")
    shared_state = _setting(content, "shared_state")
    state_dir = None if shared_state else _setting(_setting(content, "server"), "state_dir")
    for key, value in {("shared_state",): shared_state, ("server", "state_dir"): state_dir}.items():
        if value and UNSET in repr(value):
            problem = "needs a variable or a file that is missing; export it, or pass --env-file"
            raise ConfigError(report([document.locate(key, problem)]))
    try:
        settings = Settings.model_validate(
            {"providers": {"unused": {}}, "shared_state": shared_state, "server": {"state_dir": state_dir}}
        )
    except ValidationError as invalid:
        raise ConfigError(report(list(schema_problems(invalid, document)))) from None
    shared = settings.shared_state
    if shared and shared.ca_file:
        shared = shared.model_copy(update={"ca_file": str(path.parent / shared.ca_file)})
    return shared, state_folder(settings.server.state_dir, path, environ)


def moves_of(config: Config) -> Moves:
    shared = config.shared_state
    path, content = next(iter(config.files.items()), (None, None))  # the priority file is read first
    start = Start(
        file=os.path.abspath(path).encode(errors="replace").decode() if path else "",
        file_digest=digest(ascii(content)),
        redis_digest=digest(_address(shared.url)) if shared else "",
        prefix=shared.prefix if shared else "",
    )

    def store_with_prefix(prefix: str) -> SpendStore:
        return spend_store(shared and shared.model_copy(update={"prefix": prefix}), config.state_dir)

    return Moves(config.state_dir, start, state_folder(None, path, os.environ), store_with_prefix)


def _address(url: str) -> str:
    """Without the password, since a new one does not make it another store."""
    parts = urlsplit(url)
    return ascii(parts.netloc.rpartition("@")[2] + parts.path)


def _setting(section: Any, name: str) -> Any:
    items = section.items() if isinstance(section, dict) else ()
    return next((value for key, value in items if fold_key(key) == name), None)
