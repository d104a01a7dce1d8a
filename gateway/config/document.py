"""YAML bytes to plain values, with the line of each and with variables filled in.

Scalars stay text for the schema to interpret, so `no` can be a name, `4.10` a model and `"30"` a number.
"""

import difflib
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from gateway.config.problems import MAX_PROBLEMS, UNSET, KeyPath, Problem, report

MAX_BYTES = 2**20
MAX_DEPTH = 32
MAX_VALUES = 200_000  # after aliases are expanded

Snapshot = dict[Path, bytes | None]  # None for a file that could not be read

_VARIABLE = re.compile(r"\$(\$)(?=\{)|\$\{\s*(?:file:([^}]+)|(\w+)\s*(?::-([^}]*))?)\}|(\$\{)")


class ConfigError(Exception):
    """Its text names the file, the line and the likely fix, and never a secret."""


class Unquoted(str):
    """A scalar written without quotes, for the few places where YAML's own types apply."""


class _Anchor(NamedTuple):
    value: Any
    size: int  # the number of values that each alias of it adds


def closest(word: str, known: Iterable[str]) -> str | None:
    return next(iter(difflib.get_close_matches(word, list(known), n=1)), None)


def did_you_mean(word: str, known: Iterable[str]) -> str:
    close = closest(word, known)
    return f"; did you mean '{close}'?" if close else ""


def read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    except ValueError:
        raise ConfigError(f"{str(path)!r} is not a file name") from None


class Document:
    def __init__(self, path: Path, environ: Mapping[str, str], already_read: Snapshot) -> None:
        self.path = path
        self.files: Snapshot = {}  # the priority file and those it names, for the watcher
        self.problems: list[Problem] = []  # those that did not stop the reading
        self.unread_keys: list[tuple[str, Problem]] = []  # of clients, each with its name; they are not in `problems`
        self._already_read = already_read
        self._environ = environ
        self._lines: dict[KeyPath, int] = {}
        self._anchors: dict[str, _Anchor] = {}
        self._values = 0
        self._has_duplicates = False

    def load(self) -> Any:
        return self._parse(self.read(self.path))

    def parse_fragment(self, content: bytes) -> Any:
        """A duplicate key is an error here, since it would hide what the first one holds."""
        self.problems.clear()
        self._values = 0
        self._has_duplicates = False
        value = self._parse(content)
        if self._has_duplicates:
            raise ConfigError(report(self.problems))
        return value

    def _parse(self, content: bytes) -> Any:
        try:
            self._parser: Any = yaml.CSafeLoader(content)
            while self._parser.check_event(yaml.StreamStartEvent) or self._parser.check_event(yaml.DocumentStartEvent):
                self._parser.get_event()
            value = None if self._parser.check_event(yaml.StreamEndEvent) else self._value((), 0)
            while event := self._parser.get_event():
                if isinstance(event, yaml.NodeEvent) and getattr(event, "value", True):
                    raise self._error(event, "a second YAML document starts here; remove the '---' line above it")
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            hint = _syntax_hint(content, line)
            raise ConfigError(f"{self.path}:{line}: not valid YAML: {error.problem}; {hint}") from None
        except yaml.YAMLError:
            raise ConfigError(f"{self.path}: not readable as text; save it as UTF-8") from None
        if value is None:
            raise ConfigError(f"{self.path}:1: the file is empty; it needs 'providers' and 'routes'")
        return value

    def read(self, path: Path) -> bytes:
        self.files[path] = None
        content = self._already_read.get(path)
        content = self.files[path] = read_file(path) if content is None else content
        if len(content) > MAX_BYTES:
            raise ConfigError(f"{path}: larger than the limit of {MAX_BYTES // 2**20} MB")
        return content

    def locate(self, path: KeyPath, problem: str, line_of: str | None = None) -> Problem:
        """`line_of` is the last key as written, where `path` shows it shortened."""
        real = (*path[:-1], line_of) if line_of else path
        outermost_first = [_fold(real[:end]) for end in range(len(real) + 1)]
        line = next((self._lines[one] for one in reversed(outermost_first) if one in self._lines), 1)
        name = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")
        where = f"{self.path}:{line}"
        return Problem(line, f"{where}: {name}: {problem}" if name else f"{where}: {problem}")

    def _value(self, path: KeyPath, depth: int) -> Any:
        event = self._parser.get_event()
        self._lines.setdefault(_fold(path), _line(event))
        before = self._values
        self._values += 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"no anchor is named '{event.anchor}'; quote a name that starts with *")
            anchor = self._anchors[event.anchor]
            value = anchor.value
            self._values += anchor.size
        elif isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, path)
        elif depth >= MAX_DEPTH:
            raise self._error(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
        elif isinstance(event, yaml.MappingStartEvent):
            value = self._mapping(path, depth + 1)
        else:
            value = []
            while not self._parser.check_event(yaml.SequenceEndEvent):
                value.append(self._value((*path, len(value)), depth + 1))
            self._parser.get_event()
        if self._values > MAX_VALUES:
            raise self._error(event, f"more than the limit of {MAX_VALUES} values")
        if event.anchor and not isinstance(event, yaml.AliasEvent):
            self._anchors[event.anchor] = _Anchor(value, size=self._values - before)
        return value

    def _mapping(self, path: KeyPath, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        while True:
            event = self._parser.get_event()
            if isinstance(event, yaml.MappingEndEvent):
                return inherited | own
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be plain text; put it in quotes")
            key = event.value.strip()
            if key in own:
                self._has_duplicates = True
                first = self._lines[_fold((*path, key))]
                self._note(event, f"duplicate key '{key}', first given on line {first}; remove or rename one")
            self._lines.setdefault(_fold((*path, key)), _line(event))
            value = self._value((*path, key), depth)
            if key != "<<":
                own[key] = value
                continue
            for parent in value if isinstance(value, list) else [value]:
                if not isinstance(parent, dict):
                    raise self._error(event, "'<<' needs the alias of a mapping")
                inherited = parent | inherited

    def _scalar(self, event: yaml.ScalarEvent, path: KeyPath) -> str | None:
        if not event.style and event.value.lower() in ("", "~", "null"):
            return None
        value = _VARIABLE.sub(lambda found: self._fill(found, event, path), event.value).strip()
        return value if event.style else Unquoted(value)

    def _fill(self, found: re.Match[str], event: yaml.Event, path: KeyPath) -> str:
        dollar, file, name, default, malformed = found.groups()
        if dollar:
            return dollar
        try:
            if malformed:
                raise ConfigError("a variable is written ${NAME}, ${NAME:-default} or ${file:path}")
            return self._file_content(file.strip()) if file else self._variable(name, default)
        except ConfigError as error:
            if _is_client_key(path) and not malformed:
                self.unread_keys.append((str(path[1]), Problem(_line(event), str(self._error(event, str(error))))))
            else:
                self._note(event, str(error))
            return f"{UNSET}-{len(self.problems) + len(self.unread_keys)}"

    def _file_content(self, name: str) -> str:
        try:
            value = self.read(self.path.parent / name).decode("utf-8-sig").strip()
        except UnicodeError:
            raise ConfigError(f"the file {name} is not UTF-8") from None
        if not value:
            raise ConfigError(f"the file {name} is empty")
        return value

    def _variable(self, name: str, default: str | None) -> str:
        value = self._environ.get(name, "").strip() or default
        if value is None:
            is_reported = len(self.unread_keys) < MAX_PROBLEMS  # the search is too slow for thousands
            hint = did_you_mean(name, set(self._environ) - {name}) if is_reported else ""
            fix = f"export it, pass --env-file, or write ${{{name}:-default}}"
            raise ConfigError(f"the variable {name} is not set; {fix}{hint}")
        return value

    def _note(self, event: yaml.Event, problem: str) -> None:
        if len(self.problems) >= MAX_PROBLEMS:
            raise self._error(event, problem)
        self.problems.append(Problem(_line(event), str(self._error(event, problem))))

    def _error(self, event: yaml.Event, problem: str) -> ConfigError:
        return ConfigError(f"{self.path}:{_line(event)}: {problem}")


def _syntax_hint(content: bytes, line: int) -> str:
    """Text pasted from a web page brings faults that are hard to see, and that YAML may notice a line late."""
    lines_so_far = content.decode("utf-8-sig", "replace").split("\n")[:line]
    for number, text in list(enumerate(lines_so_far, 1))[-2:]:
        if text.startswith("```"):
            return "remove the ``` lines"
        odd = re.search(r"[^\S \t\r]", text)
        if odd:
            return f"line {number} holds U+{ord(odd[0]):04X}, which only looks like a space; retype it"
    return "check the indentation (spaces, not tabs), and quote values that hold *, : or ${...}"


def _is_client_key(path: KeyPath) -> bool:
    steps = _fold(path)
    return len(steps) > 1 and steps[0] == "clients" and steps[2:3] in ((), ("key",))


def _line(event: yaml.Event) -> int:
    return event.start_mark.line + 1 if event.start_mark else 1


def fold_key(key: str) -> str:
    return key.lower().replace("-", "_")


def _fold(path: KeyPath) -> KeyPath:
    """The short and long forms of a route share their lines."""
    steps = tuple(fold_key(step) if isinstance(step, str) else step for step in path)
    return steps[:2] + steps[3:] if steps[2:3] == ("targets",) and len(steps) > 3 else steps
