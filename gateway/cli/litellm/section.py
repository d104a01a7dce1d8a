"""The file's mappings, which remember what was read so that all the rest can be named."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from providers.wire import as_dict

_SETTING_NAME = re.compile(r"[a-z]{1,16}\d?(?:[_-][a-z]{1,16}\d?){0,9}|[A-Z]{1,16}\d?(?:_[A-Z]{1,16}\d?){0,9}")


class Omission(NamedTuple):
    path: str
    reason: str


class Section:
    """A value of the wrong kind reads as absent, and so is named with the rest."""

    def __init__(self, values: dict[Any, Any], path: str = "") -> None:
        self.values = values
        self.path = path
        self._places = {key: place for place, key in enumerate(values, 1)}
        self._used: set[Any] = set()
        self._reasons: dict[Any, str] = {}
        self._children: dict[Any, list[Section]] = {}
        self._whole_reason = ""

    def path_of(self, key: Any) -> str:
        """A missing colon or a slip of the hand can make a secret a key, so only plain words are shown."""
        is_plain = _SETTING_NAME.fullmatch(str(key)) and not str(key).startswith("sk-")
        name = key if is_plain else f"(key {self._places[key]})"
        return f"{self.path}.{name}".lstrip(".")

    def use(self, *keys: Any) -> None:
        self._used.update(keys)

    def omit(self, key: Any, reason: str) -> None:
        self._used.discard(key)
        self._reasons[key] = reason

    def omit_whole(self, reason: str) -> None:
        self._whole_reason = reason

    def text(self, key: Any) -> str | None:
        value = self.values.get(key)
        if value is None or isinstance(value, dict | list | bool):
            return None
        self.use(key)
        return str(value).strip() or None

    def number(self, key: str, *, least: float = 0.001, most: float = 1e9) -> float | None:
        try:
            number = float(str(self.values.get(key)))
        except ValueError:
            return None
        if not least <= number <= most:
            return None
        self.use(key)
        return int(number) if number.is_integer() else number

    def names(self, key: Any) -> list[str]:
        value = self.values.get(key)
        listed = value if isinstance(value, list) else [value]
        names = [str(name).strip() for name in listed if isinstance(name, str | int | float)]
        if len(names) == len(listed):
            self.use(key)
        return names

    def section(self, key: Any) -> "Section":
        value = self.values.get(key)
        if not isinstance(value, dict):
            return Section({})
        return self._children.setdefault(key, [Section(value, self.path_of(key))])[0]

    def sections(self, key: str) -> list["Section"]:
        listed = self.values.get(key)
        if not isinstance(listed, list):
            return []
        sections = []
        for index, value in enumerate(listed):
            section = Section(as_dict(value), f"{self.path_of(key)}[{index}]")
            if not isinstance(value, dict):
                section.omit_whole("not a mapping")
            sections.append(section)
        return self._children.setdefault(key, sections)

    def omissions(self) -> Iterator[Omission]:
        if self._whole_reason:
            yield Omission(self.path, self._whole_reason)
            return
        for key, value in self.values.items():
            if key in self._children:
                for child in self._children[key]:
                    yield from child.omissions()
            elif key not in self._used and value is not None:
                yield Omission(self.path_of(key), self._reasons.get(key, ""))
