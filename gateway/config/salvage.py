"""What is sound in a file that fails the schema, so that the names in it can be checked in the same run."""

from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from gateway.config.document import fold_key
from gateway.config.includes import PREFIX
from gateway.config.problems import UNSET
from gateway.config.schema import (
    ClientSettings,
    ProviderSettings,
    RouteSettings,
    ServerSettings,
    Settings,
    TargetSettings,
    TeamSettings,
)
from gateway.config.values import Section
from providers.wire import as_dict

S = TypeVar("S", bound=Section)


class Salvaged(NamedTuple):
    settings: Settings  # fit to be checked, never to be served
    faulty_providers: list[str]


def salvage(content: Any) -> Salvaged | None:
    """None if there are no providers or no routes to check names against."""
    sections = folded(content)
    providers = {name: _valid(ProviderSettings, given) for name, given in as_dict(sections.get("providers")).items()}
    routes = {name: _route(given) for name, given in as_dict(sections.get("routes")).items()}
    if not (providers and routes):
        return None
    settings = Settings.model_construct(
        providers={name: provider for name, provider in providers.items() if provider},
        routes=routes,
        clients={name: _client(given) for name, given in as_dict(sections.get("clients")).items()},
        teams={name: TeamSettings() for name in as_dict(sections.get("teams"))},
        server=_valid(ServerSettings, sections.get("server")) or ServerSettings(),
    )
    return Salvaged(settings, [name for name, provider in providers.items() if not provider])


def _route(given: Any) -> RouteSettings:
    targets = folded(RouteSettings.from_short_form(given)).get("targets")
    listed = targets if isinstance(targets, list) else [targets]
    return RouteSettings.model_construct(targets=[_target(target) for target in listed])


def _target(given: Any) -> TargetSettings:
    """A faulty one is disabled, so that only its names are judged and not, say, the price that it lost here."""
    names = _only(TargetSettings.from_short_form(given), "provider", "model")
    if not str(names.get("provider")).lower().startswith(PREFIX):  # an included route takes no settings
        names["enabled"] = False
    return _valid(TargetSettings, given) or _valid(TargetSettings, names) or TargetSettings(provider=UNSET)


def _client(given: Any) -> ClientSettings:
    routes_only = _valid(ClientSettings, {"key": UNSET, **_only(given, "routes")})
    return _valid(ClientSettings, given) or routes_only or ClientSettings(key=[UNSET])


def _valid(kind: type[S], given: Any) -> S | None:
    try:
        return kind.model_validate(given)
    except ValidationError:
        return None


def _only(given: Any, *keys: str) -> dict[str, Any]:
    return {key: value for key, value in folded(given).items() if key in keys}


def folded(given: Any) -> dict[str, Any]:
    return {fold_key(key): value for key, value in as_dict(given).items()}
