"""Checked settings become routes: defaults are applied and names looked up."""

import math
from dataclasses import replace

from gateway.config import includes
from gateway.config.document import did_you_mean
from gateway.config.includes import Listed, NamesInAnyCase
from gateway.config.problems import MAX_PROBLEMS, KeyPath, SettingError, noted_in
from gateway.config.resolve_providers import ProviderResolver
from gateway.config.route_rules import canary_mistakes, missing_labels
from gateway.config.schema import Price, RouteDefaults, Settings, TargetSettings
from gateway.globs import ModelPattern, count_stars, is_glob
from gateway.routes import Policy, Prices, Rank, RateLimit, Route, Target
from gateway.routing.router import Link
from providers.destination import Destination

DEFAULT_DEADLINE = 600
_BEFORE_ALL = Rank(priority=-math.inf, place=0)


class RouteResolver:
    """It notes each mistake in `errors` and carries on. What it builds is fit to serve only if there are none."""

    def __init__(self, settings: Settings, providers: ProviderResolver, errors: list[SettingError]) -> None:
        self._errors = errors
        self._providers = providers
        self._route_names = NamesInAnyCase(settings.routes)
        self._routes: dict[str, Route] = {}
        self._required_by: dict[str, dict[str, str]] = {}  # by route and label, the route that asks for the label
        self._included_count = 0
        self._settings = settings

    def routes(self) -> list[Route]:
        """The file's routes, in its order."""
        listed = self._settings.routes
        order = includes.build_order({name: self._routes_included(listed[name].targets) for name in listed})
        for cycle in order.cycles:
            problem = f"includes itself: {' -> '.join(cycle)}; remove one of these 'route:' targets"
            self._errors.append(SettingError(("routes", cycle[0]), problem))
        for name in order.names:
            route = self._route(name, listed[name], listed[name].targets, names_model=not is_glob(name))
            required_by = self._required_by[name] = self._requirements(name)
            self._errors += missing_labels(name, route.targets, required_by)
            self._errors += canary_mistakes(name, route.targets)
            self._routes[name] = replace(route, required_labels=frozenset(required_by))
        return [self._routes[name] for name in listed]

    def _requirements(self, name: str) -> dict[str, str]:
        """A route takes on those of the routes that it includes, so that wrapping a route cannot undo them."""
        own = self._settings.routes[name]
        required_by: dict[str, str] = {}
        for included in sorted(self._routes_included(own.targets)):
            required_by |= self._required_by.get(included, {})
        return required_by | dict.fromkeys(own.require, name)

    def _route(self, name: str, own: RouteDefaults, listed: list[TargetSettings], *, names_model: bool) -> Route:
        chosen = {setting: getattr(own, setting) for setting in own.model_fields_set - {"targets", "require"}}
        settings = self._settings.defaults.model_copy(update=chosen)
        found = self._listed_targets(name, listed, settings)
        if names_model:  # health is kept by model, so a bare provider gets its model as soon as that is known
            found = [one._replace(target=one.target.for_model(name)) for one in found]
        targets = includes.without_repeats(found)
        longest_timeout = max((target.timeout or 0 for target in targets), default=0)
        # An unset deadline grows with a long timeout, which it would otherwise cut short.
        deadline = settings.deadline or max(DEFAULT_DEADLINE, 2 * longest_timeout)
        policy = Policy(
            deadline=deadline,
            max_attempts=settings.max_attempts,
            retries=settings.retries,
            max_retry_after=settings.max_retry_after,
            failover_on=frozenset(settings.failover_on + settings.also_failover_on),
        )
        return Route(
            name,
            targets,
            policy,
            on_stream_break=settings.on_stream_break,
            max_buffer_mb=settings.max_buffer_mb,
            hedge_after=settings.hedge_after,
            rehearse=settings.rehearse,
            session_ttl=settings.session_ttl,
            has_peers=len({target.rank for target in targets}) < len(targets),
        )

    def chain(self, name: str, links: list[Link]) -> Route:
        """A route that the file does not list, with the file's defaults."""
        listed = [TargetSettings.model_construct(provider=link.provider, model=link.model) for link in links]
        return self._route(name, RouteDefaults(), listed, names_model=False)

    def _listed_targets(self, name: str, listed: list[TargetSettings], settings: RouteDefaults) -> list[Listed]:
        found: list[Listed] = []
        rank = _BEFORE_ALL
        for index, given in enumerate(listed):
            if len(self._errors) > MAX_PROBLEMS:
                break
            path = ("routes", name, "targets", index)
            if given.weight and given.priority is None:
                problem = "needs a priority; targets of one priority share by weight"
                self._errors.append(SettingError((*path, "weight"), problem))
            if given.canary is not None and given.priority is not None:
                problem = "a canary goes first for its share, and is no backup; remove its priority"
                self._errors.append(SettingError((*path, "priority"), problem))
            with noted_in(self._errors):
                if self._reference(given) is not None:
                    for target in self._included(path, given, settings, route_name=name, after=rank):
                        found.append(Listed(target, is_included=True))
                        rank = rank if target.is_canary else target.rank
                    continue
                if given.canary is None:
                    rank = Rank(rank.priority, rank.place + 1) if given.priority is None else Rank(given.priority, 0)
                if self._has_sound_provider(path, given):
                    target = self._target(path, given, settings, route_name=name, rank=rank)
                    found.append(Listed(target, is_included=False))
        for place, one in enumerate(found):
            if one.target.is_canary:
                one.target.rank = Rank(math.inf, place)
        return found

    def _reference(self, given: TargetSettings) -> str | None:
        """The NAME of `route:NAME`, which may hold slashes. A provider that is itself named so wins."""
        provider = given.provider.lower()
        if not provider.startswith(includes.PREFIX) or provider in self._providers.names:
            return None
        name = given.provider[len(includes.PREFIX) :].strip()
        return f"{name}/{given.model}" if given.model else name

    def _routes_included(self, listed: list[TargetSettings]) -> set[str]:
        references = filter(None, map(self._reference, listed))
        return set(filter(None, map(self._route_names.find, references)))

    def _included(
        self, path: KeyPath, given: TargetSettings, route: RouteDefaults, *, route_name: str, after: Rank
    ) -> list[Target]:
        reference = self._reference(given) or ""
        name = self._route_names.find(reference)
        if name is None:
            raise SettingError(path, f"no route named '{reference}'{did_you_mean(reference, self._settings.routes)}")
        if given.model_fields_set - {"provider", "model"}:
            raise SettingError(path, f"an included route takes no settings; put them on the targets of '{name}'")
        if name not in self._routes:  # it is in a cycle, which is reported
            return []
        self._included_count += len(self._routes[name].targets)
        if self._included_count > includes.MAX_INCLUDED:
            raise SettingError(("routes",), f"include more than the limit of {includes.MAX_INCLUDED:,} targets in all")
        targets = includes.included_targets(self._routes[name], into=route_name, after=after)
        if after == _BEFORE_ALL:  # a route that is included as a backup leaves its canaries behind
            targets += [replace(one, route=route_name) for one in self._routes[name].targets if one.is_canary]
        for target in targets:
            target.timeout = target.timeout or route.timeout
            target.first_output_timeout = target.first_output_timeout or route.first_output_timeout
            target.vector_space = target.vector_space or route.vector_space
        return targets

    def _has_sound_provider(self, path: KeyPath, given: TargetSettings) -> bool:
        """A provider with a mistake of its own is not reported again at each target."""
        if given.provider.lower() not in self._providers.names:
            names = self._providers.names.values()
            hint = did_you_mean(given.provider, names) or f"; configured providers: {', '.join(names)}"
            if self._route_names.find(given.provider):
                hint = f"; to include that route, write 'route:{given.provider}'"
            raise SettingError(path, f"no provider named '{given.provider}'{hint}")
        return given.provider.lower() in self._providers.built

    def _target(
        self, path: KeyPath, given: TargetSettings, route: RouteDefaults, *, route_name: str, rank: Rank
    ) -> Target:
        provider = self._providers.built[given.provider.lower()]
        pattern = _model_pattern(path, given.model or "", route_name) if route_name in self._settings.routes else None
        owner = self._settings.providers[provider.name]
        declared = (given.prefill, owner.prefill, self._providers.presets[provider.name].prefill)
        prefill = next((value for value in declared if value is not None), None)
        destination = Destination(
            provider,
            "" if pattern else given.model or "",
            declared_prefill=prefill,
            declared_max_output=given.max_output_tokens,
            override=given.override,
            drop=tuple(given.drop),
        )
        rate = RateLimit(requests=given.requests_per_minute, tokens=given.tokens_per_minute)
        return Target(
            route=route_name,
            destination=destination,
            model_pattern=pattern,
            timeout=given.timeout or route.timeout,
            first_output_timeout=given.first_output_timeout or route.first_output_timeout,
            connect_timeout=given.connect_timeout or route.connect_timeout,
            rank=rank,
            weight=given.weight or 1,
            enabled=given.enabled and owner.enabled,
            labels=frozenset(owner.labels),
            canary_share=given.canary,
            max_concurrency=owner.max_concurrency,
            test_calls=owner.test_calls,
            rate=rate if any(rate) else None,
            price=_prices(given.price) if given.price else None,
            vector_space=given.vector_space or route.vector_space,
        )


def _prices(given: Price) -> Prices:
    return Prices(given.input, given.output, given.cached_input, given.cache_write)


def _model_pattern(path: KeyPath, model: str, route_name: str) -> ModelPattern | None:
    if not (is_glob(route_name) and count_stars(model)):
        return None
    if count_stars(model) > max(count_stars(route_name), 1):
        raise SettingError(path, "the model has more '*' than the route's name, which fills them in; remove one")
    return ModelPattern(model, glob=route_name)
