"""Route names with wildcards, and the model names that are made from what they match."""

import fnmatch
import re
from dataclasses import dataclass

_STARS = re.compile(r"\*+(?![^\[]*\])")  # one between brackets stands for itself


def is_glob(name: str) -> bool:
    return "*" in name or "?" in name


def matches(glob: str, name: str) -> bool:
    return fnmatch.fnmatchcase(name.lower(), glob.lower())


def count_stars(text: str) -> int:
    return len(_STARS.findall(text))


def matched_parts(glob: str, name: str) -> tuple[str, ...]:
    """What each `*` stands for. Empty if the glob has none, or does not match."""
    first, *rest = (fnmatch.translate(piece)[:-2] for piece in _STARS.split(glob))  # each without its end anchor
    if not rest:
        return ()
    # The groups are atomic, so that no name can make the match backtrack.
    middle = "".join(f"(?>(.*?){piece})" for piece in rest[:-1])
    found = re.fullmatch(f"{first}{middle}(.*){rest[-1]}", name, re.IGNORECASE)
    return found.groups() if found else ()


@dataclass(frozen=True, slots=True)
class ModelPattern:
    """A target's model with `*` in it, in a glob route."""

    text: str
    glob: str  # the name of the route that lists the target

    def model_for(self, name: str, route: str) -> str:
        """`route` differs from `glob` where one route includes another, whose own glob may not match."""
        parts = iter(matched_parts(self.glob, name) or matched_parts(route, name) or (name,))
        return _STARS.sub(lambda _: next(parts, ""), self.text)

    def name_for(self, model: str, route: str) -> str | None:
        """The name that a client would send to this route to get that model, if there is one."""
        parts = iter(matched_parts(self.text, model))
        name = _STARS.sub(lambda _: next(parts, ""), route)
        return name if "?" not in name and self.model_for(name, route) == model else None
