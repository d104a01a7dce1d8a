"""The levels of OpenAI's reasoning effort."""

from collections.abc import Collection

LEVELS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


def nearest_effort(effort: str, missing: Collection[str]) -> str:
    """A level that is missing gives way to the next one towards `medium`, which every reasoning model has."""
    middle = LEVELS.index("medium")
    while effort in missing:
        place = LEVELS.index(effort)
        effort = LEVELS[place + 1 if place < middle else place - 1]
    return effort
