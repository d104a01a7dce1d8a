"""Checked settings become clients: their routes and teams are found, and their keys hashed."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from gateway.admission.auth import Client
from gateway.admission.keys import hash_of_written, is_hashed
from gateway.config.document import did_you_mean
from gateway.config.includes import NamesInAnyCase
from gateway.config.problems import MAX_PROBLEMS, UNSET, SettingError
from gateway.config.schema import ClientSettings, Settings, TeamSettings


@dataclass(frozen=True, slots=True)
class KeyHolder:
    client: Client
    key_hashes: list[str]  # none if its key could not be read
    has_plain_key: bool


def key_hashes(written: Iterable[str]) -> list[str]:
    """What stands in for a key that could not be read is no secret, so it must never open anything."""
    return [hash_of_written(key) for key in written if UNSET not in key]


def resolve_clients(settings: Settings, key_from_environment: str, errors: list[SettingError]) -> list[KeyHolder]:
    resolver = _ClientResolver(settings, errors)
    holders = [resolver.holder(name, given) for name, given in settings.clients.items()]
    owners: dict[str, str] = {}
    for holder in holders:
        name = holder.client.name
        for key_hash in holder.key_hashes:
            if owners.setdefault(key_hash, name) != name:
                problem = f"is also the key of '{owners[key_hash]}'; give each its own"
                errors.append(SettingError(("clients", name, "key"), problem))
    is_new_key = key_from_environment and hash_of_written(key_from_environment) not in owners
    if is_new_key and "default" not in settings.clients:
        holders.append(resolver.holder("default", ClientSettings.model_construct(key=[key_from_environment])))
    return holders


class _ClientResolver:
    def __init__(self, settings: Settings, errors: list[SettingError]) -> None:
        self._settings = settings
        self._errors = errors
        self._routes = NamesInAnyCase(settings.routes)
        self._teams = NamesInAnyCase(settings.teams)
        self._no_team = TeamSettings()

    def holder(self, name: str, given: ClientSettings) -> KeyHolder:
        team_name = self._team(name, given.team) if given.team else ""
        team = self._settings.teams.get(team_name, self._no_team)
        client = Client(
            name,
            routes=None if given.routes is None else frozenset(self._route(name, route) for route in given.routes),
            requests_per_minute=given.requests_per_minute,
            tokens_per_minute=given.tokens_per_minute,
            may_skip=given.may_skip,
            is_low_priority=given.priority == "low",
            team=team_name,
            team_requests_per_minute=team.requests_per_minute,
            team_tokens_per_minute=team.tokens_per_minute,
            works_until=(given.expires.timestamp() if given.expires else math.inf) if given.enabled else -math.inf,
        )
        has_plain_key = any(UNSET not in key and not is_hashed(key) for key in given.key)
        return KeyHolder(client, key_hashes(given.key), has_plain_key)

    def _route(self, client: str, given: str) -> str:
        route = self._routes.find(given)
        if route is None:
            hint = self._hint(given, self._settings.routes) or "; remove 'routes' to allow them all"
            self._errors.append(SettingError(("clients", client, "routes"), f"no route named '{given}'{hint}"))
        return route or ""

    def _team(self, client: str, given: str) -> str:
        team = self._teams.find(given)
        if team is None:
            hint = self._hint(given, self._settings.teams) or "; add it under 'teams'"
            self._errors.append(SettingError(("clients", client, "team"), f"no team named '{given}'{hint}"))
        return team or ""

    def _hint(self, given: str, known: Mapping[str, object]) -> str:
        """The search is slow, and one renamed route can be a mistake in thousands of clients."""
        return did_you_mean(given, known) if len(self._errors) < MAX_PROBLEMS else ""
