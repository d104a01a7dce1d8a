"""/v1/models: a client's routes, and the names that its glob routes are known to serve."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice

from gateway.admission.auth import Client
from gateway.globs import is_glob, matches
from gateway.routes import Route, Target
from gateway.routing.router import Router
from gateway.state.bounded import BoundedDict
from providers.profiles.current import CURRENT_MODELS
from providers.wire import Json

MAX_ANSWERED = 200  # names kept for each client
MAX_GLOB_NAMES = 1000


class ModelList:
    """Only a client's own routes and requests are drawn on, since a model's name can be private."""

    def __init__(self) -> None:
        self._answered: defaultdict[str, BoundedDict[str, None]] = defaultdict(lambda: BoundedDict(MAX_ANSWERED))

    def note_answer(self, client: Client, name: str, listed: Route, answering_model: str | None) -> None:
        """A backup with a fixed model answers to any name, so only a model made from the name vouches for it."""
        if name in self._answered[client.name]:
            return
        if any(target.for_model(name).model == answering_model for target in _open_targets(listed)):
            self._answered[client.name][name] = None

    def for_client(self, client: Client, router: Router, labels: frozenset[str]) -> Json:
        def is_open(route: Route) -> bool:
            return client.may_use(route.name) and not all(one.is_canary for one in route.targets_labelled(labels))

        routes = list(filter(is_open, router.routes.values()))
        names = dict.fromkeys(route.name for route in routes if not is_glob(route.name))
        for name in islice(chain(self._answered[client.name], _likely_names(routes)), MAX_GLOB_NAMES):
            route = router.find(name) if name.isprintable() else None
            if route and is_glob(route.name) and is_open(route):
                names[name] = None
        return {"object": "list", "data": [model_entry(name) for name in names], "has_more": False}


def _likely_names(routes: list[Route]) -> Iterator[str]:
    """The names that would reach a model which these routes list, or a current one of the same vendor."""
    listed: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for route in routes:
        for target in route.targets:
            if target.model and target.enabled:
                listed[target.provider][target.model] = None
    for route in routes:
        for target in _open_targets(route):
            current = CURRENT_MODELS.get(target.destination.provider.catalog_vendor or "", ())
            for model in (*listed[target.provider], *current):
                name = target.model_pattern.name_for(model, route.name) if target.model_pattern else model
                if name and matches(route.name, name):
                    yield name


def _open_targets(route: Route) -> list[Target]:
    """Those whose model depends on the name that a client sends."""
    return [target for target in route.targets if target.enabled and not target.model]


def model_entry(name: str) -> Json:
    """In OpenAI's shape and Anthropic's at once."""
    return {
        "id": name,
        "object": "model",
        "created": 0,
        "owned_by": "llm-gateway",
        "type": "model",
        "display_name": name,
        "created_at": "1970-01-01T00:00:00Z",
    }
