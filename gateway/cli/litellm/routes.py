"""Model groups, their aliases and their fallbacks become routes."""

from fnmatch import fnmatch
from typing import Any

from gateway.cli.litellm.deployments import Deployment, is_route_name, tiers
from gateway.cli.litellm.section import Section
from gateway.cli.litellm.tags import Tags, serves, tagged_name
from gateway.cli.litellm.variables import Template, Variables
from gateway.config.document import MAX_VALUES, ConfigError
from gateway.config.schema import RouteDefaults

MAX_FALLBACK_GROUPS = 20  # for one route
MAX_WILDCARDS = 200
MAX_TARGETS = MAX_VALUES // 10
_DEFAULT_ATTEMPTS = RouteDefaults.model_fields["max_attempts"].default
# Each kind of fallback, with the category that it adds to those that move a request on.
_KINDS = {
    "fallbacks": None,
    "context_window_fallbacks": "context_overflow",
    "content_policy_fallbacks": "content_filter",
}


class Routes:
    def __init__(self, groups: dict[str, list[Deployment]], variables: Variables) -> None:
        self.notes: list[str] = []
        self.tag_notes: list[str] = []
        self._groups = dict(groups)
        self._variables = variables
        self._aliases: dict[str, str] = {}
        self._fallbacks: dict[str, dict[str, list[str]]] = {kind: {} for kind in _KINDS}
        # LiteLLM tries the longest pattern first, and we try the first in the file.
        self._wildcards = sorted((name for name in groups if "*" in name), key=len, reverse=True)
        if len(self._wildcards) > MAX_WILDCARDS:
            raise ConfigError(f"model_list: more than the limit of {MAX_WILDCARDS} wildcard names")
        self._targets_left = MAX_TARGETS

    def read_aliases(self, aliases: Section) -> None:
        found = {}
        for alias, value in aliases.values.items():
            name = aliases.section(alias).text("model") if isinstance(value, dict) else aliases.text(alias)
            group = self._group(name or "")
            if name and "*" not in name and group and is_route_name(str(alias), self._variables):
                found[str(alias)] = group
                self._aliases[str(alias)] = name
            else:
                aliases.section(alias).omit_whole("names no model that was carried over")
                aliases.omit(alias, "names no model that was carried over")
        self._groups |= found

    def read_fallbacks(self, settings: Section) -> None:
        """What was read first wins."""
        for kind, table in self._fallbacks.items():
            for entry in settings.sections(kind):
                for name in entry.values:
                    if name == "*" or str(name) in self._groups:
                        table.setdefault(str(name), self._known(entry, name))
                    elif self._group(str(name)) and is_route_name(str(name), self._variables):
                        self._groups[str(name)] = self._group(str(name))
                        table.setdefault(str(name), self._known(entry, name))
                    else:
                        entry.omit(name, "is for no model that was carried over")
        defaults = self._known(settings, "default_fallbacks")
        if defaults:
            self._fallbacks["fallbacks"].setdefault("*", defaults)

    def build(self, default_retries: int) -> dict[str, Any]:
        exact = [name for name in self._groups if name not in self._wildcards]
        routes: dict[str, Any] = {}
        for name in exact + self._wildcards:
            routes |= self._routes_for(name, default_retries)
        return routes

    def _routes_for(self, name: str, default_retries: int) -> dict[str, Any]:
        """The gateway reads no tags in a request. So a name that they divide serves nobody, lest data go astray."""
        tag_sets = self._tag_sets(name)
        if len(tag_sets) == 1:
            return {name: self._route(name, default_retries, tag_sets[0])}
        routes = {tagged_name(name, tags): self._route(name, default_retries, tags) for tags in tag_sets}
        if taken := routes.keys() & self._groups.keys():
            raise ConfigError(f"model_list: {name} is split by tag, which needs the name {min(taken)}; rename that one")
        self.tag_notes.append(f"{name} was routed by tag. Apps must now name one of: {', '.join(routes)}")
        if any(other != name and fnmatch(name, other) for other in self._wildcards):  # which would take its requests
            first = self._groups[name][0]
            routes[name] = [{"provider": first.provider, "model": first.model, "enabled": False}]
        return routes

    def _tag_sets(self, name: str) -> list[Tags]:
        return list(dict.fromkeys(one.tags for one in self._groups[name]))

    def _known(self, section: Section, key: Any) -> list[str]:
        names = section.names(key)
        known = [
            name for name in names if "*" not in name and self._group(name) and is_route_name(name, self._variables)
        ]
        if len(known) < len(names):
            section.omit(key, "wildcards in it, and models that were not carried over, are left out")
        return list(dict.fromkeys(known))[: MAX_FALLBACK_GROUPS + 1]

    def _group(self, name: str) -> list[Deployment]:
        if name in self._groups:
            return self._groups[name]
        for pattern in self._wildcards:
            start, _, end = pattern.partition("*")
            if name.startswith(start) and name.endswith(end) and len(name) > len(start) + len(end):
                matched = name.removeprefix(start).removesuffix(end)
                self._count(self._groups[pattern])
                return [one.for_match(matched) for one in self._groups[pattern]]
        return []

    def _count(self, group: list[Deployment]) -> None:
        self._targets_left -= len(group)
        if self._targets_left < 0:
            raise ConfigError(f"the fallbacks and aliases expand past the limit of {MAX_TARGETS} targets")

    def _listed(self, name: str, kind: str) -> list[str]:
        table = self._fallbacks[kind]
        return [other for other in table.get(name, table.get("*", [])) if other != name]

    def _chain(self, name: str) -> list[str]:
        """The group and then its fallbacks. As in LiteLLM, a fallback's own come next, and none is tried twice."""
        chain = [name]
        pending = [other for kind in _KINDS for other in self._listed(name, kind)]
        while pending:
            other = pending.pop(0)
            if other in chain:
                continue
            if len(chain) > MAX_FALLBACK_GROUPS:
                self.notes.append(f"{name} keeps only its first {MAX_FALLBACK_GROUPS} fallbacks.")
                break
            chain.append(other)
            pending = self._listed(other, "fallbacks") + pending
        return chain

    def _is_self_contained(self, name: str) -> bool:
        """Only such a route is referred to by name, so no cycle can form. Others have their targets written out."""
        is_plain_group = name in self._groups and "*" not in name and name not in self._aliases
        return is_plain_group and not any(self._listed(name, kind) for kind in _KINDS)

    def _route(self, name: str, default_retries: int, tags: Tags) -> Any:
        targets: list[Any] = []
        listed: set[str] = set()
        for member in self._chain(name):
            original = self._aliases.get(member, member)
            group = self._group(member)
            self._count(group)
            fitting = [one for one in group if serves(one.tags, tags)]
            if not fitting:
                self.tag_notes.append(f"{name} does not fall back to {member} where their tags differ")
            unlisted = tiers(fitting, listed)
            if (
                unlisted
                and original != name
                and self._is_self_contained(original)
                and self._tag_sets(original) == [tags]
            ):
                targets.append(f"route:{original}")
                continue
            for tier in unlisted:
                priority = len(targets) + 1 if len(tier) > 1 else None
                targets += [_target(deployment, priority, weight) for deployment, weight in tier]
        own_retries = [int(one.retries) for one in self._groups[name] if one.retries is not None]
        retries = max(own_retries, default=default_retries)
        attempts = len(listed) * (retries + 1)
        settings: dict[str, Any] = {"require": sorted(tags)} if tags else {}
        if retries != default_retries:
            settings["retries"] = retries
        if attempts > _DEFAULT_ATTEMPTS:  # or retries would use them up before the last fallback is reached
            settings["max_attempts"] = attempts
        categories = [category for kind, category in _KINDS.items() if category and self._listed(name, kind)]
        if categories:
            settings["also_failover_on"] = categories
        return {**settings, "targets": targets} if settings else targets


def _target(deployment: Deployment, priority: int | None, weight: float) -> Any:
    settings = dict(deployment.settings)
    if priority:
        settings = {"priority": priority, "weight": weight, **settings}
    if settings or isinstance(deployment.model, Template):
        return {"provider": deployment.provider, "model": deployment.model, **settings}
    return f"{deployment.provider}/{deployment.model}"
