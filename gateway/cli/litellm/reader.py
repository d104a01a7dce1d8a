"""Reads a LiteLLM file as LiteLLM does: YAML's own types, the last of two equal keys, and `include`."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from gateway.config.document import MAX_BYTES, MAX_DEPTH, MAX_VALUES, ConfigError, read_file

MAX_FILES = 100
MAX_SCALAR = 2**14
MAX_CHARACTERS = 8 * MAX_BYTES  # after aliases are expanded


@dataclass(slots=True)
class _Size:
    values: int = 1
    characters: int = 0
    depth: int = 0


def read_config(path: Path) -> dict[Any, Any]:
    """An included file extends lists and replaces every other value. The limits are for all files together."""
    merged: dict[Any, Any] = {}
    total = _Size()
    total_bytes = 0
    pending = deque([path])
    seen = {path.resolve()}
    while pending:
        file = pending.popleft()
        content = read_file(file)
        total_bytes += len(content)
        if total_bytes > MAX_BYTES:
            raise ConfigError(f"{file}: larger than the limit of {MAX_BYTES // 2**20} MB, included files counted")
        config = _parse(file, content, total)
        for included in _included(file, config.pop("include", None) or [], root=path):
            if included.resolve() not in seen:
                seen.add(included.resolve())
                pending.append(included)
        if len(seen) > MAX_FILES:
            raise ConfigError(f"{path}: includes more than the limit of {MAX_FILES} files")
        for key, value in config.items():
            extends = isinstance(value, list) and isinstance(merged.get(key), list)
            merged[key] = merged[key] + value if extends else value
    return merged


def _included(file: Path, names: Any, root: Path) -> list[Path]:
    if not isinstance(names, list) or len(names) > MAX_FILES:
        raise ConfigError(f"{file}: include: should be a list of up to {MAX_FILES} files")
    paths = []
    for index, name in enumerate(names):
        candidates = [folder / str(name) for folder in (file.parent, root.parent)]
        try:
            paths.append(next(candidate for candidate in candidates if candidate.is_file()))
        except (StopIteration, OSError):
            raise ConfigError(f"{file}: include[{index}]: no such file") from None
    return paths


def _parse(file: Path, content: bytes, total: _Size) -> dict[Any, Any]:
    """The parser's own messages are left out, as they quote the file."""
    try:
        _check_size(file, content, total)
        config = yaml.load(content, yaml.CSafeLoader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(f"{file}:{line}: not valid YAML; check the indentation, quotes, tags and aliases") from None
    except yaml.YAMLError:
        raise ConfigError(f"{file}: not readable as text; save it as UTF-8") from None
    except (ValueError, LookupError, AttributeError, OverflowError):  # what PyYAML's constructors let through
        raise ConfigError(f"{file}: a date, number or tagged value is not valid; put it in quotes") from None
    if not isinstance(config, dict):
        raise ConfigError(f"{file}: not a LiteLLM file; expected settings such as 'model_list'")
    return config


def _check_size(file: Path, content: bytes, total: _Size) -> None:
    """Measure what the aliases would expand to, before anything is built."""
    anchors: dict[str | None, _Size] = {}
    unfinished = [total]
    for event in yaml.parse(content, yaml.CSafeLoader):
        where = f"{file}:{event.start_mark.line + 1 if event.start_mark else 1}"
        if isinstance(event, yaml.CollectionStartEvent):
            size = anchors[event.anchor] = _Size()
            unfinished.append(size)
            _check_limits(where, _Size(depth=len(unfinished) - 1))
            continue
        if isinstance(event, yaml.CollectionEndEvent):
            size = unfinished.pop()
        elif isinstance(event, yaml.ScalarEvent):
            size = anchors[event.anchor] = _Size(characters=len(event.value))
            if not event.style and size.characters > MAX_SCALAR:  # PyYAML reads 1:2:3... in quadratic time
                raise ConfigError(f"{where}: an unquoted value is longer than the limit of {MAX_SCALAR} characters")
        elif isinstance(event, yaml.AliasEvent):
            size = anchors.get(event.anchor, _Size())
            if any(size is outer for outer in unfinished):
                raise ConfigError(f"{where}: an alias stands inside its own anchor")
        else:
            continue
        parent = unfinished[-1]
        parent.values += size.values
        parent.characters += size.characters
        parent.depth = max(parent.depth, size.depth + 1)
        _check_limits(where, parent)


def _check_limits(where: str, size: _Size) -> None:
    if size.depth > MAX_DEPTH:
        raise ConfigError(f"{where}: nested deeper than the limit of {MAX_DEPTH} levels")
    if size.values > MAX_VALUES or size.characters > MAX_CHARACTERS:
        raise ConfigError(f"{where}: expands past the limit of {MAX_VALUES} values or {MAX_CHARACTERS // 2**20} MB")
