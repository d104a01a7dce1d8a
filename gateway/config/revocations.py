"""What a rejected file takes away. That applies at once, though the rest of the last good file stays in force.

A rejected file grants nothing. Each key that is in force is looked for in it, with one of three results:
the file still gives it to its client, the file plainly does not, or the file is too damaged to say.
In the last case an earlier result stands, and the key is lost only if the file that held it has gone or changed.
"""

import contextlib
import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, TypeVar

from msgspec import Struct, field
from pydantic import TypeAdapter, ValidationError

from gateway.config.document import Document
from gateway.config.fragments import Fragments
from gateway.config.load import Config
from gateway.config.resolve_clients import key_hashes
from gateway.config.salvage import folded
from gateway.config.values import Expiry
from providers.wire import as_dict

T = TypeVar("T")

_NEVER_WORKS = -math.inf
_LINE_PAST_CLIENTS = re.compile(rb"^clients *:.*?^[^\s#]", re.IGNORECASE | re.MULTILINE | re.DOTALL)
_DISABLED = re.compile(r"""enabled["']?\s*[:=]\s*["']?(false|no|off)\b""", re.IGNORECASE)


class Revocations(Struct, frozen=True):
    keys: dict[str, float] = field(default_factory=dict)  # by its hash, the time at which each stops working
    providers: frozenset[str] = frozenset()  # in lower case

    def applied_to(self, config: Config) -> Config:
        if not (self.keys or self.providers):
            return config
        return replace(config, access=config.access.revoking(self.keys), router=config.router.without(self.providers))

    def locked_out(self, config: Config) -> list[str]:
        clients = config.access.clients
        return sorted({clients[key].name for key, until in self.keys.items() if until == _NEVER_WORKS})


class Draft:
    """The clients and providers of a file that may be neither valid nor whole."""

    def __init__(self, content: bytes, document: Document) -> None:
        fragments = Fragments(content, document)
        self.content = content
        self.sections = {name: value for name, value in folded(fragments.sections).items() if name[:2] != "x_"}
        self.clients = as_dict(self.sections.get("clients"))
        self.is_last_line_read = fragments.is_last_line_read
        self._flag = TypeAdapter(bool)
        self._expiry = TypeAdapter(Expiry)
        self._unread_lines: dict[str, list[str]] = defaultdict(list)  # by each name that they may give a value to
        for line in fragments.unread:
            for name in re.split(r"""[:,{}"'=]""", line) + line.split()[:1]:
                self._unread_lines[name.strip()].append(line)
        self._anywhere: dict[str, list[Any]] = defaultdict(list)
        for name, value in _entries(self.sections):
            self._anywhere[name].append(value)

    def works_until(self, name: str, key_hash: str) -> float | None:
        """None if the file does not say, and so also if the client is not where it belongs."""
        if name not in self.clients:
            is_disabled = any(map(self._is_disabled, self._misplaced(name, key_hash)))
            return _NEVER_WORKS if is_disabled or self._is_disabled_on_unread_line(name) else None
        settings = _settings(self.clients[name])
        if self._is_disabled(settings):
            return _NEVER_WORKS
        if "key" not in settings:
            return None
        if key_hash not in _hashes(settings):
            return _NEVER_WORKS
        expires = _valid(self._expiry, settings.get("expires"))
        return expires.timestamp() if expires else math.inf

    def has_trace_of(self, name: str, key_hash: str) -> bool:
        """A slip in the indentation, or in the word `clients`, puts a client elsewhere and does not remove it."""
        return name in self.clients or name in self._unread_lines or bool(self._misplaced(name, key_hash))

    def is_provider_enabled(self, name: str) -> bool | None:
        for written, given in as_dict(self.sections.get("providers")).items():
            if written.lower() == name.lower():
                return _valid(self._flag, folded(given).get("enabled", True))
        return False if self._is_disabled_on_unread_line(name) else None

    def _misplaced(self, name: str, key_hash: str) -> list[dict[str, Any]]:
        return [settings for settings in map(_settings, self._anywhere.get(name, ())) if key_hash in _hashes(settings)]

    def _is_disabled(self, settings: dict[str, Any]) -> bool:
        return _valid(self._flag, settings.get("enabled")) is False

    def _is_disabled_on_unread_line(self, name: str) -> bool:
        lines = self._unread_lines.get(name, ())
        return any(line.strip(" \t\"'").startswith(name) and _DISABLED.search(line) for line in lines)


def revocations(config: Config, good: Draft, rejected: Draft, earlier: Revocations) -> Revocations:
    """`good` is the file that `config` came from, read with the key files as they are now."""
    cut_off = _cut_off(good, rejected)
    keys = {}
    for key_hash, client in config.access.clients.items():
        name = client.name
        if name not in good.clients:  # it comes from the environment
            continue
        until = None if name in cut_off else rejected.works_until(name, key_hash)
        if until is None and (name in cut_off or rejected.has_trace_of(name, key_hash)):
            until = min(earlier.keys.get(key_hash, math.inf), good.works_until(name, key_hash) or math.inf)
        elif until is None:
            until = _NEVER_WORKS
        if until < client.works_until:
            keys[key_hash] = until
    providers = set()
    for name, provider in config.router.providers.items():
        is_enabled = rejected.is_provider_enabled(provider.name)
        if is_enabled is False or (is_enabled is None and name in earlier.providers):
            providers.add(name)
    return Revocations(keys, frozenset(providers))


def stops_mid_line(new: bytes, old: bytes) -> bool:
    """Some editors add no final newline, so its absence counts only when the last line is part of an old one."""
    last = new.rpartition(b"\n")[2]
    lines = old.splitlines()
    if not last.strip() or last in lines:
        return False
    return any(line.startswith(last) and line[len(last) :][:1].strip() for line in lines)


def _cut_off(good: Draft, rejected: Draft) -> set[str]:
    """The clients that may be missing or incomplete only because the file has not been written to its end."""
    if "clients" not in good.sections:
        return set()
    old_sections = list(good.sections)
    later_sections = old_sections[old_sections.index("clients") + 1 :]
    if "clients" in rejected.sections:
        if list(rejected.sections)[-1] != "clients" or _LINE_PAST_CLIENTS.search(rejected.content):
            return set()
    elif any(section in rejected.sections for section in later_sections):
        return set()
    names = list(good.clients)
    last_kept = max((place for place, name in enumerate(names) if name in rejected.clients), default=-1)
    missing_from_end = set(names[last_kept + 1 :])
    is_json = rejected.content.lstrip().startswith(b"{") and rejected.content.rstrip().endswith(b"}")
    if is_json and rejected.sections and rejected.is_last_line_read:
        return set()
    ends_line = rejected.content.endswith(b"\n")
    is_part_of_old = good.content.startswith(rejected.content)
    is_last_line_cut = (
        is_part_of_old or not rejected.is_last_line_read or stops_mid_line(rejected.content, good.content)
    )
    if is_last_line_cut and not ends_line:
        return missing_from_end | set(list(rejected.clients)[-1:])
    has_lost_final_newline = good.content.endswith(b"\n") and not ends_line and len(missing_from_end) > 1
    has_lost_everybody = len(names) > 1 and rejected.sections.get("clients") is None
    is_bare = "clients" not in rejected.sections and not _reaches_clients(rejected, good)
    stops_before_key = any("key" not in _settings(last) for last in list(rejected.clients.values())[-1:])
    if later_sections or stops_before_key or has_lost_final_newline or has_lost_everybody or is_bare:
        return missing_from_end
    return set()


def _reaches_clients(rejected: Draft, good: Draft) -> bool:
    """Whether it goes at least as far as the section that stood before `clients`."""
    before = list(good.sections)[:-1]
    return bool(before and rejected.sections.get(before[-1]))


def _entries(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield name, inner
            yield from _entries(inner)


def _settings(client: Any) -> dict[str, Any]:
    return {"key": client} if isinstance(client, str) else folded(client)


def _hashes(settings: dict[str, Any]) -> list[str]:
    given = settings.get("key")
    return key_hashes(key for key in (given if isinstance(given, list) else [given]) if isinstance(key, str))


def _valid(kind: TypeAdapter[T], given: Any) -> T | None:
    with contextlib.suppress(ValidationError):
        return kind.validate_python(given)
    return None
