"""Reads what it can of a file that is not valid YAML, by taking it apart along its indentation."""

import re
from collections.abc import Iterator
from typing import Any

from gateway.config.document import ConfigError, Document

MAX_SPLITS = 5  # sections, their entries and the entries' settings, with some to spare for lines that are out of place

_HEADING = re.compile(r"""["']?([^"':#{\[]+)["']?\s*:\s*(?:&\S+\s*)?(?:#.*)?""")


class Fragments:
    def __init__(self, content: bytes, document: Document) -> None:
        """The document fills in variables, and remembers anchors from one fragment to the next."""
        self._document = document
        self.unread: list[str] = []  # the lines that could not be made out
        self.is_last_line_read = True
        lines = content.decode("utf-8-sig", "replace").splitlines()
        self.sections = self._parse(content) or self._read_apart(
            [line for line in lines if line.strip()[:1] not in ("", "#")], MAX_SPLITS
        )

    def _read_apart(self, lines: list[str], splits: int) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for block in _blocks(lines):
            for name, value in self._read_block(block, splits).items():
                before = found.get(name)
                found[name] = before | value if isinstance(before, dict) and isinstance(value, dict) else value
        return found

    def _read_block(self, block: list[str], splits: int) -> dict[str, Any]:
        first, *rest = block
        if whole := self._parse("\n".join(block if rest else [first.strip()]).encode()):
            self.is_last_line_read = True
            return whole
        if not (rest and splits):
            self.unread += block
            self.is_last_line_read = False
            return {}
        if heading := _HEADING.fullmatch(first.strip()):
            return {heading[1].strip(): self._read_apart(rest, splits - 1)}
        return self._read_block([first], 0) | self._read_apart(rest, splits - 1)

    def _parse(self, content: bytes) -> dict[str, Any]:
        try:
            value = self._document.parse_fragment(content)
        except ConfigError:
            return {}
        return value if isinstance(value, dict) else {}


def _blocks(lines: list[str]) -> Iterator[list[str]]:
    """Each is a line and those that are indented below it, or are the items of its list."""
    block: list[str] = []
    for line in lines:
        if block and _indent(line) <= _indent(block[0]) and not line.lstrip().startswith("- "):
            yield block
            block = []
        block.append(line)
    if block:
        yield block


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
