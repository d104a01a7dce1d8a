"""Puts the priority file together, and lists what it lacks."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gateway.cli.litellm.deployments import MAX_SECONDS, read_groups
from gateway.cli.litellm.providers import Providers, read_budget
from gateway.cli.litellm.reader import read_config
from gateway.cli.litellm.routes import Routes
from gateway.cli.litellm.section import Omission, Section
from gateway.cli.litellm.variables import Variables
from gateway.config.document import ConfigError
from gateway.text import printable

LITELLM_PORT = 4000
# Why a setting is left out, or what takes its place, by a pattern for its name.
_HINTS = {
    r"environment_variables": "export those that are listed above",
    r"database_url|store_model_in_db": "keys, teams and models in the database are not read; add them to this file",
    r"redis_\w+": "see shared_state",
    r"\w*callbacks?": "there are JSON logs, /metrics and notify",
    r"cache|cache_params": "answers are not cached",
    r"allowed_fails|cooldown_time": "cooldowns follow each kind of error",
    r"routing_strategy": "targets go by priority and weight",
    r"tags|region_name|allowed_model_region": "see labels on a provider, and require on a client or route",
    r"drop_params": "translation drops what a target cannot take; see also a target's drop",
    r"temperature|top_p|seed|max_tokens": "a target's override can force it, even over the client's value",
}
# Settings that decide where data may go, who may send it or what is kept of it.
_PROTECTS_DATA = re.compile(
    r"(?<![a-z])(?:tags?|pii|zdr|jwt|ssl|store|polic(?:y|ies))(?![a-z])(?!_model_in_db)|guard|region|residency|redact|mask"
    r"|presidio|moderation|injection|secret_detect|hide_secrets|message_logging|no.log|retention|data_collection"
    r"|allowed_(?:ips|routes|models?)|access_group|team_id|blocked|banned|enforce_user|enforced_params|custom_auth",
    re.IGNORECASE,
)
_CALLBACK_LISTS = ("callbacks", "success_callback", "failure_callback")


@dataclass(frozen=True, slots=True)
class Imported:
    settings: dict[str, Any]
    report: list[str]  # lines for the user, which hold no secret


def convert(path: Path) -> Imported:
    config = read_config(path)
    root = Section(config)
    variables = Variables(config)
    router = root.section("router_settings")
    module = root.section("litellm_settings")
    credentials = {
        entry.text("credential_name"): entry.section("credential_values") for entry in root.sections("credential_list")
    }
    credentials.pop(None, None)
    providers = Providers(variables, credentials)
    routes_by_tag = str(router.values.get("enable_tag_filtering") or False).strip().lower() != "false"
    router.use("enable_tag_filtering")
    groups = read_groups(root, providers, variables, routes_by_tag=routes_by_tag)
    if not groups:
        lines = [f"{path}: no deployment under 'model_list' can be carried over", *_omitted(root.omissions())]
        raise ConfigError("\n".join(printable(variables.redact(line)) for line in lines))
    _add_provider_budgets(router.section("provider_budget_config"), providers)
    routes = Routes(groups, variables)
    routes.read_aliases(router.section("model_group_alias"))
    routes.read_fallbacks(router)
    routes.read_fallbacks(module)
    defaults = _defaults(router, module)
    general = root.section("general_settings")
    settings: dict[str, Any] = {
        "providers": {provider.name: provider.settings for provider in providers.all},
        "defaults": defaults,
        "routes": routes.build(default_retries=defaults.get("retries", 0)),
        "clients": _clients(general, module, variables),
        "notify": _notify(general, variables),
        "server": {"port": LITELLM_PORT},
    }
    notes = routes.notes
    if not settings["clients"]:
        notes.append("The file has no master_key. If LITELLM_MASTER_KEY held one, put it in GATEWAY_API_KEY.")
    if any("budget" in one for one in (*settings["providers"].values(), *settings["clients"].values())):
        notes.append("Budgets start from zero. Under one, check asks for the price of each model that it doesn't know.")
    to_set = [f"{name}: {origin}" if origin else name for name, origin in variables.to_set.items()]
    protections = {one: None for one in root.omissions() if _protects_data(one, module)}
    report = [
        *_titled(
            "These protect data, and do not work as before:", [*dict.fromkeys(routes.tag_notes), *_omitted(protections)]
        ),
        *_titled("Set these variables:", to_set),
        *_titled("Not carried over:", _omitted(one for one in root.omissions() if one not in protections)),
        *_titled("Also:", notes),
    ]
    return Imported(settings, [printable(variables.redact(line)) for line in report])


def _defaults(router: Section, module: Section) -> dict[str, Any]:
    retries = router.number("num_retries", least=0, most=100)
    if retries is None:
        retries = module.number("num_retries", least=0, most=100)
    defaults = {
        "timeout": module.number("request_timeout", most=MAX_SECONDS) or router.number("timeout", most=MAX_SECONDS),
        "first_output_timeout": router.number("stream_timeout", most=MAX_SECONDS),
        "retries": int(retries or 0),
    }
    if router.values.get("routing_strategy") == "simple-shuffle":
        router.use("routing_strategy")
    return {key: value for key, value in defaults.items() if value}


def _clients(general: Section, module: Section, variables: Variables) -> dict[str, Any]:
    key = variables.secret(general, "master_key", name="LITELLM_MASTER_KEY")
    if not key:
        return {}
    budget = read_budget(module, "max_budget", "budget_duration")
    return {"master": {"key": key, "budget": budget} if budget else {"key": key}}


def _notify(general: Section, variables: Variables) -> list[str]:
    if general.values.get("alerting") != ["slack"]:
        return []
    general.use("alerting")
    return [variables.reference("SLACK_WEBHOOK_URL")]


def _add_provider_budgets(budgets: Section, providers: Providers) -> None:
    by_prefix: dict[str, list[dict[str, Any]]] = {}
    for provider in providers.all:
        by_prefix.setdefault(provider.prefix, []).append(provider.settings)
    for prefix in budgets.values:
        matching = by_prefix.get(prefix, [])
        if len(matching) != 1 or "budget" in matching[0]:
            budgets.omit(prefix, "it does not fall on exactly one provider here; give each its own budget")
            continue
        budget = read_budget(budgets.section(prefix), "budget_limit", "time_period")
        if budget:
            matching[0]["budget"] = budget


def _protects_data(omission: Omission, module: Section) -> bool:
    """A list of callbacks does if it names a guardrail."""
    callbacks = [module.values.get(key) for key in _CALLBACK_LISTS if omission.path == module.path_of(key)]
    return bool(_PROTECTS_DATA.search(f"{omission.path} {callbacks}"))


def _omitted(omissions: Iterable[Omission]) -> list[str]:
    """One line for a setting that many deployments have."""
    places: dict[Omission, list[str]] = {}
    for omission in omissions:
        index = re.search(r"(?<=\[)\d+(?=\])", omission.path)
        path = re.sub(r"\[\d+\]", "[]", omission.path, count=1)
        places.setdefault(Omission(path, omission.reason or _hint(path)), []).append(index[0] if index else "")
    lines = []
    for omission, indexes in places.items():
        path = omission.path.replace("[]", f"[{', '.join(indexes)}]")
        lines.append(f"{path}: {omission.reason}" if omission.reason else path)
    return lines


def _hint(path: str) -> str:
    name = path.rpartition(".")[2]
    return "" if ".model_info." in path else next((hint for key, hint in _HINTS.items() if re.fullmatch(key, name)), "")


def _titled(title: str, lines: list[str]) -> list[str]:
    return [title, *(f"  {line}" for line in lines)] if lines else []
