"""From the model name that a client sends to a route, and to the order in which its deployments are tried."""

import fnmatch
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

from gateway.globs import is_glob
from gateway.routes import Route
from gateway.state.bounded import BoundedDict
from providers.errors import BadRequestException
from providers.provider import Provider

MAX_CHAIN = 16
MAX_REMEMBERED = 1000


class Link(NamedTuple):
    provider: str
    model: str | None = None


class Router:
    def __init__(
        self,
        routes: list[Route],
        providers: Mapping[str, Provider],
        build_chain: Callable[[str, list[Link]], Route],
        *,
        allow_chains: bool,
    ) -> None:
        self.routes = {route.name: route for route in routes}
        self.providers = providers
        self._build_chain = build_chain
        self._allow_chains = allow_chains
        self._exact = {name: route for name, route in self.routes.items() if not is_glob(name)}
        self._globs = [
            (re.compile(fnmatch.translate(name), re.IGNORECASE), route)
            for name, route in self.routes.items()
            if is_glob(name)
        ]
        self._found: BoundedDict[str, Route] = BoundedDict(MAX_REMEMBERED)
        self._models: dict[tuple[frozenset[str] | None, frozenset[str]], set[str]] = {}

    def without(self, providers: frozenset[str]) -> "Router":
        """The same routes, with these providers disabled. Their names are in lower case."""

        def disabled(route: Route) -> Route:
            targets = [
                replace(one, enabled=False) if one.provider.lower() in providers else one for one in route.targets
            ]
            return replace(route, targets=targets)

        return Router(
            [disabled(route) for route in self.routes.values()],
            self.providers,
            lambda name, links: disabled(self._build_chain(name, links)),
            allow_chains=self._allow_chains,
        )

    def find(self, model: str) -> Route | None:
        """An exact name wins, then a chain, then the first glob in the file."""
        if route := self._found.get(model):
            return route
        if not (0 < len(model) <= 1024 and model.isprintable()):
            raise BadRequestException("'model' must be at most 1,024 printable characters", param="model")
        route = (
            self._exact.get(model)
            or next((route for name, route in self._exact.items() if name.lower() == model.lower()), None)
            or self._chain(model)
            or next((route for pattern, route in self._globs if pattern.match(model)), None)
        )
        if route is None:
            return None
        route = route.for_model(model)
        if not all(target.model for target in route.targets):  # a `*` matched nothing
            return None
        self._found[model] = route
        return route

    def storing(self, provider: str | None, may_use: Callable[[str], bool], labels: frozenset[str]) -> Route | None:
        """A route by which a client may reach what this provider stores, or what the first one that stores any does."""
        able = [
            one
            for name, one in self.providers.items()
            if one.responses and (provider is None or provider.lower() == name)
        ]
        ways = [
            (route, target)
            for route in self.routes.values()
            for target in route.targets
            if may_use(route.name) and any(target.destination.provider is one for one in able)
            if labels <= target.labels and (provider or not target.is_canary)
        ]
        ways.sort(key=lambda way: (not way[1].enabled, way[1].is_canary))
        if ways:
            route, target = ways[0]
            return replace(route, targets=[target])
        chains = (self._build_chain(one.name, [Link(one.name)]) for one in able if may_use(""))
        return next((chain for chain in chains if labels <= chain.targets[0].labels), None)

    def models_of(self, route_names: frozenset[str] | None, labels: frozenset[str]) -> set[str]:
        """Of the targets with these labels, on these routes or else on all."""
        if (route_names, labels) not in self._models:
            routes = (self.routes[name] for name in (self.routes if route_names is None else route_names))
            targets = (target for route in routes for target in route.targets)
            self._models[route_names, labels] = {one.model for one in targets if one.enabled and labels <= one.labels}
        return self._models[route_names, labels]

    def unknown(self, model: str, visible: list[str]) -> BadRequestException:
        choices = [f"The routes are: {', '.join(visible)}."] if visible else []
        if self._allow_chains:
            names = ", ".join(provider.name for provider in self.providers.values())
            choices.append(f"Name a chain as 'provider/model,provider/model'. The providers are: {names}.")
        message = f"No route for model '{model[:100]}'. {' '.join(choices)}"
        return BadRequestException(message, http_status=404, code="model_not_found", param="model")

    def _chain(self, model: str) -> Route | None:
        links = [link.strip().partition("/") for link in model.split(",")] if self._allow_chains else []
        if not 0 < len(links) <= MAX_CHAIN or not all(p.lower() in self.providers and m for p, _, m in links):
            return None
        return self._build_chain(model, [Link(provider, name) for provider, _, name in links])
