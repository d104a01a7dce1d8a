"""What an edit to the priority file does, in words. The value of a setting that has `repr=False` is never shown."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from gateway.config.load import Config
from gateway.config.schema import RouteSettings, TargetSettings
from gateway.config.values import Section
from gateway.globs import is_glob
from gateway.routes import Route
from gateway.text import printable

MAX_LINES = 50
MAX_LINE_LENGTH = 300
MAX_NAMES = 5  # of those that changed in the same way

_Change = tuple[str, str]  # the name of a provider, route, team or client, and what happened to it


def describe_changes(old: Config, new: Config) -> list[str]:
    """Clients come last, since there can be thousands, and they must not crowd out a change to a route."""
    before, after = old.settings, new.settings
    lines = [
        *_grouped("provider", _entries(before.providers, after.providers)),
        *_grouped("route", _routes(old, new)),
        *_settings(before, after, besides=("providers", "routes", "teams", "clients")),
        *_grouped("team", _entries(before.teams, after.teams)),
        *_grouped("client", _entries(before.clients, after.clients)),
    ]
    if len(lines) > MAX_LINES:
        lines[MAX_LINES - 1 :] = [f"and {len(lines) - MAX_LINES + 1:,} more changes"]
    return [printable(_shortened(line, MAX_LINE_LENGTH)) for line in lines]


def _grouped(kind: str, changes: Iterator[_Change]) -> Iterator[str]:
    names_by_change: defaultdict[str, list[str]] = defaultdict(list)
    for name, change in changes:
        names_by_change[change].append(name)
    for change, names in names_by_change.items():
        more = f" and {len(names) - MAX_NAMES:,} more" if len(names) > MAX_NAMES else ""
        shown = ", ".join(_shortened(name, 40) for name in names[:MAX_NAMES])
        yield f"{kind}{'s' if len(names) > 1 else ''} {shown}{more}: {change}"


def _entries(old: Mapping[str, Section], new: Mapping[str, Section]) -> Iterator[_Change]:
    yield from ((name, "removed") for name in old if name not in new)
    for name, entry in new.items():
        if name not in old:
            yield name, "added"
        else:
            yield from ((name, change) for change in _settings(old[name], entry, besides=("targets",)))


def _routes(old: Config, new: Config) -> Iterator[_Change]:
    """Targets are compared as resolved, so a change to an included route shows on every route that it reaches."""
    before, after = old.settings.routes, new.settings.routes
    yield from _entries(before, after)
    for name, route in new.router.routes.items():
        if name in before:
            changes = (*_targets(old.router.routes[name], route), *_target_settings(before[name], after[name]))
            yield from ((name, change) for change in changes)
        else:
            yield name, f"the order is {_order(route)}"
    globs_before, globs_after = (
        [name for name in routes if is_glob(name) and name in before and name in after] for routes in (before, after)
    )
    moved = (name for name, earlier in zip(globs_after, globs_before, strict=True) if name != earlier)
    yield from ((name, "moved, and the first glob that matches wins") for name in moved)


def _targets(old: Route, new: Route) -> Iterator[str]:
    before, after = (
        dict.fromkeys(f"{'canary' if one.is_canary else 'target'} {one}" for one in route.targets)
        for route in (old, new)
    )
    yield from (f"{target} removed" for target in before if target not in after)
    yield from (f"{target} added" for target in after if target not in before)
    if _order(old) != _order(new):
        yield f"the order is now {_order(new)}"


def _order(route: Route) -> str:
    ranks = groupby(route.usual_targets, lambda target: target.rank)
    return " -> ".join(" | ".join(map(str, peers)) for _, peers in ranks)


def _target_settings(old: RouteSettings, new: RouteSettings) -> Iterator[str]:
    """A target that is listed twice is compared with its namesakes in order."""
    earlier: defaultdict[str, list[TargetSettings]] = defaultdict(list)
    for target in reversed(old.targets):
        earlier[_name_of(target).lower()].append(target)
    for target in new.targets:
        if namesakes := earlier[_name_of(target).lower()]:
            changes = _settings(namesakes.pop(), target, besides=("provider", "model"))
            yield from (f"target {_name_of(target)}: {change}" for change in changes)


def _name_of(target: TargetSettings) -> str:
    return f"{target.provider}/{target.model}" if target.model else target.provider


def _settings(old: Section, new: Section, besides: tuple[str, ...] = ()) -> Iterator[str]:
    for name, field in type(new).model_fields.items():
        if name in besides:
            continue
        before, after = _value(old, name), _value(new, name)
        if isinstance(before, Section) and isinstance(after, Section):
            yield from (f"{name}.{change}" for change in _settings(before, after))
        elif before == after:
            continue
        elif not field.repr:
            yield f"{name} {'changed' if before and after else 'added' if after else 'removed'}"
        else:
            yield f"{name} was {_shown(before)}, and is now {_shown(after)}"


def _value(section: Section, name: str) -> Any:
    """A setting that a route leaves out comes from `defaults`, so it is not the same as the built-in value."""
    is_inherited = isinstance(section, RouteSettings) and name not in section.model_fields_set
    return None if is_inherited else getattr(section, name)


def _shown(value: Any) -> str:
    if value is None:
        return "unset"
    if isinstance(value, Section):
        names = (name for name, field in type(value).model_fields.items() if field.repr)
        given = (f"{name}: {_shown(getattr(value, name))}" for name in names if getattr(value, name) is not None)
        return f"{{{', '.join(given)}}}"
    if isinstance(value, list):
        return _shortened(f"[{', '.join(map(_shown, value))}]", 100)
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 3]}..."
