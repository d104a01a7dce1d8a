"""The mistakes in a priority file, gathered so that one run reports them all."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

MAX_PROBLEMS = 100
# It stands in for a variable with no value, so that the rest can be checked. What follows from it is not reported.
UNSET = "value-of-an-unset-variable"

KeyPath = tuple[str | int, ...]


class Problem(NamedTuple):
    line: int
    text: str  # it starts with the file and the line


class SettingError(Exception):
    def __init__(self, path: KeyPath, problem: str) -> None:
        super().__init__(problem)
        self.path = path


@contextlib.contextmanager
def noted_in(errors: list[SettingError]) -> Iterator[None]:
    try:
        yield
    except SettingError as error:
        errors.append(error)


def report(problems: list[Problem]) -> str:
    """In the order of the file."""
    lines = [problem.text for problem in sorted(dict.fromkeys(problems), key=lambda problem: problem.line)]
    if len(lines) > MAX_PROBLEMS:
        lines[MAX_PROBLEMS:] = ["There are more; fix these first."]
    return "\n".join(lines)
