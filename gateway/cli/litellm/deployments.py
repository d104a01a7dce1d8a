"""Each entry of `model_list` becomes a target, in the group of its `model_name`."""

import math
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any

from gateway.cli.litellm.models import UnsupportedError, read_model
from gateway.cli.litellm.overrides import Overrides, refused_beside
from gateway.cli.litellm.providers import Providers
from gateway.cli.litellm.section import Section
from gateway.cli.litellm.tags import Tags, read_tags
from gateway.cli.litellm.variables import Variables, is_reference

MAX_SECONDS = 86_400
MAX_WEIGHT = 1e9
_PRICES = {
    "input_cost_per_token": "input",
    "output_cost_per_token": "output",
    "cache_read_input_token_cost": "cached_input",
    "cache_creation_input_token_cost": "cache_write",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Deployment:
    provider: str
    model: str
    settings: dict[str, Any]  # the rest of our target
    order: float
    shares: dict[str, float | None]  # by weight, rpm and tpm
    retries: float | None
    tags: Tags  # those by which requests are routed to it

    @property
    def identity(self) -> str:
        """Deployments that agree on this make the same call."""
        return repr((self.provider, self.model, self.settings.get("override"), self.settings.get("drop")))

    def for_match(self, matched: str) -> "Deployment":
        """What a wildcard deployment calls for one name."""
        return replace(self, model=self.model.replace("*", matched)) if "*" in self.model else self


def read_groups(
    root: Section, providers: Providers, variables: Variables, *, routes_by_tag: bool
) -> dict[str, list[Deployment]]:
    groups: dict[str, list[Deployment]] = {}
    for entry in root.sections("model_list"):
        name = entry.text("model_name")
        if not name or not is_route_name(name, variables):
            entry.omit_whole("its model_name is missing, or cannot name a route")
            continue
        try:
            deployment = _deployment(name, entry, providers, variables, routes_by_tag=routes_by_tag)
        except UnsupportedError as error:
            entry.omit_whole(f"a deployment of {name}: {error}")
            continue
        groups.setdefault(name, []).append(deployment)
    return groups


def is_route_name(name: str, variables: Variables) -> bool:
    return 0 < len(name) <= 240 and name != "<<" and not is_reference(name) and variables.redact(name) == name


def tiers(group: list[Deployment], listed: set[str]) -> list[list[tuple[Deployment, float]]]:
    """The deployments that share traffic, with their weights, in the order that they are tried.

    LiteLLM weighs by the first of weight, rpm and tpm that any of them has. One that lacks it gets no traffic while
    the others are healthy. A deployment whose identity is in `listed` is left out, and the rest are added to it.
    """
    result = []
    for _, same_order in groupby(sorted(group, key=lambda one: one.order), key=lambda one: one.order):
        peers = list(same_order)
        measure = next((key for key in ("weight", "rpm", "tpm") if any(one.shares[key] for one in peers)), "weight")
        result.append(_each_once([(one, share) for one in peers if (share := one.shares[measure])], listed))
        result.append(_each_once([(one, 1) for one in peers if not one.shares[measure]], listed))
    return [tier for tier in result if tier]


def _each_once(tier: list[tuple[Deployment, float]], listed: set[str]) -> list[tuple[Deployment, float]]:
    """A deployment that comes twice among its peers gets both shares."""
    merged: dict[str, tuple[Deployment, float]] = {}
    for deployment, weight in tier:
        if (identity := deployment.identity) not in listed:
            first, so_far = merged.get(identity, (deployment, 0))
            merged[identity] = (first, min(so_far + weight, MAX_WEIGHT))
    listed.update(merged)
    return list(merged.values())


def _deployment(
    name: str, entry: Section, providers: Providers, variables: Variables, *, routes_by_tag: bool
) -> Deployment:
    params = entry.section("litellm_params")
    info = entry.section("model_info")
    model = read_model(params, variables)
    if not 0 < len(model.name) <= 256:
        raise UnsupportedError("its model's name is empty or too long")
    if model.name.count("*") > name.count("*"):
        raise UnsupportedError("its model has a * that its model_name lacks")
    tags = read_tags(params, variables) if routes_by_tag else Tags()
    provider = providers.provider_for(model, params, tags)
    override = Overrides(params, variables).read(provider.preset, model.name)
    dropped = [variables.redact(field) for field in params.names("additional_drop_params")]
    rates = {key: params.number(key, least=1) or entry.number(key, least=1) for key in ("rpm", "tpm")}
    settings = {
        "timeout": params.number("timeout", most=MAX_SECONDS) or params.number("request_timeout", most=MAX_SECONDS),
        "first_output_timeout": params.number("stream_timeout", most=MAX_SECONDS),
        "requests_per_minute": int(rates["rpm"] or 0),
        "tokens_per_minute": int(rates["tpm"] or 0),
        "price": _price(info) | _price(params),
        "override": override,
        "drop": list(dict.fromkeys(dropped + refused_beside(override, model.name))),
    }
    orders = [section.number("order", least=-1e9) for section in (params, info)]
    return Deployment(
        provider=provider.name,
        model=model.name,
        settings={key: value for key, value in settings.items() if value},
        order=next((order for order in orders if order is not None), math.inf),
        shares={"weight": params.number("weight", least=0), **rates},
        retries=params.number("num_retries", least=0, most=100),
        tags=tags,
    )


def _price(section: Section) -> dict[str, float]:
    per_token = {ours: section.number(theirs, least=0) for theirs, ours in _PRICES.items()}
    return {name: round(cost * 1_000_000, 9) for name, cost in per_token.items() if cost is not None}
