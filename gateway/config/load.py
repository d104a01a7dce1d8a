"""Builds a Config from the priority file, or from the environment when there is none."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from gateway.admission.auth import Access, is_loopback
from gateway.admission.limits import Limits
from gateway.config.document import ConfigError, Document, Snapshot
from gateway.config.environment import VARIABLES, variables_set
from gateway.config.file_hash import hash_of_file
from gateway.config.placeholders import fault_in_own_key
from gateway.config.problems import UNSET, Problem, SettingError, noted_in, report
from gateway.config.resolve import RouteResolver
from gateway.config.resolve_clients import KeyHolder, resolve_clients
from gateway.config.resolve_providers import ProviderResolver
from gateway.config.salvage import salvage
from gateway.config.schema import ClientSettings, ServerSettings, Settings, SharedStateSettings
from gateway.config.schema_errors import schema_problems
from gateway.config.spend import budgets_of, state_folder, unpriced_budgets
from gateway.routes import account_name
from gateway.routing.router import Router
from gateway.spend.budgets import Budget
from gateway.spend.ledger import Spender
from providers.formats.responses.ids import Keyring, digest_of_account
from providers.provider import Provider


@dataclass(frozen=True, slots=True)
class Webhook:
    number: int  # its place under `notify`, from 1
    url: str = field(repr=False)
    proxy: str | None = field(repr=False)


@dataclass(frozen=True, slots=True)
class Config:
    server: ServerSettings
    shared_state: SharedStateSettings | None
    router: Router
    access: Access
    keyring: Keyring
    limits: Limits
    webhooks: list[Webhook]
    budgets: dict[Spender, Budget]
    teams: dict[str, str]  # by client
    required_labels: dict[str, frozenset[str]]  # by client, for those that require any
    unread_keys: list[str]  # for each client key that could not be read, whose it is and why
    state_dir: Path
    files: Snapshot
    config_hash: str
    settings: Settings = field(repr=False)  # as written, to tell what a later edit changes
    fixed_at_start: dict[str, Any]  # the settings that a reload cannot change

    def restart_needed_for(self, new: "Config") -> list[str]:
        return [name for name, value in self.fixed_at_start.items() if value != new.fixed_at_start[name]]


@dataclass(frozen=True, slots=True)
class Source:
    path: Path | None
    environ: Mapping[str, str]
    flags: Mapping[str, Any]  # server settings from the command line, which win over the file's

    def document(self, already_read: Snapshot | None = None) -> Document:
        return Document(self.path or Path("the environment"), self.environ, already_read or {})

    def load(self, document: Document | None = None, *, is_running: bool = False) -> Config:
        """Once the gateway runs, a client's key that cannot be read is no mistake: it is how a key is revoked."""
        document = document or self.document()
        content = self._content(document)
        faulty_providers: Sequence[str] = ()
        try:
            settings = Settings.model_validate(content)
        except ValidationError as invalid:
            document.problems += schema_problems(invalid, document)
            salvaged = salvage(content)
            if salvaged is None:
                raise ConfigError(report(document.problems + [one for _, one in document.unread_keys])) from None
            settings = salvaged.settings
            faulty_providers = salvaged.faulty_providers
        errors: list[SettingError] = []
        providers = ProviderResolver(settings, document, self.environ, errors, faulty=faulty_providers)
        with noted_in(errors):
            config = self._config(settings, document, providers, errors)
        located = [document.locate(error.path, str(error)) for error in errors if UNSET not in str(error)]
        if not is_running:
            document.problems += [problem for _, problem in _unread_keys(document, settings.clients)]
        if document.problems or errors:
            raise ConfigError(report(document.problems + located))
        return config

    def _content(self, document: Document) -> Any:
        try:
            content = document.load() if self.path else self._from_environment()
        except ConfigError as error:  # nothing past it can be read, so it comes last
            _refuse_litellm_file(document)
            document.problems += [problem for _, problem in document.unread_keys]
            last_line = max((problem.line for problem in document.problems), default=0)
            raise ConfigError(report([*document.problems, Problem(last_line, str(error))])) from None
        _refuse_litellm_file(document)
        return content

    def _config(
        self, settings: Settings, document: Document, providers: ProviderResolver, errors: list[SettingError]
    ) -> Config:
        if not (settings.routes or settings.allow_chains):
            errors.append(SettingError(("routes",), "missing; add a route such as 'chat: [openai/gpt-6.2-sol]'"))
        admin_key = settings.server.admin_key or self._key_variable("GATEWAY_ADMIN_KEY", document) or None
        server = settings.server.model_copy(update={**self.flags, "admin_key": admin_key})
        clients = resolve_clients(settings, self._key_variable("GATEWAY_API_KEY", document), errors)
        if not (clients or server.open or is_loopback(server.host)):
            problem = (
                f"anyone who can reach {server.host} could spend your credits; add 'clients' with keys,"
                " set GATEWAY_API_KEY, or say 'open: true' under 'server'"
            )
            errors.append(SettingError(("server", "host"), problem))
        resolver = RouteResolver(settings, providers, errors)
        routes = resolver.routes()
        errors += unpriced_budgets(routes, settings)
        router = Router(routes, providers.built, resolver.chain, allow_chains=settings.allow_chains)
        shared = settings.shared_state
        if shared and shared.ca_file:
            shared = shared.model_copy(update={"ca_file": str(document.path.parent / shared.ca_file)})
        fixed = {f"server.{name}": getattr(server, name) for name in ("host", "port", "workers", "state_dir")}
        fixed["shared_state"] = shared
        return Config(
            server=server,
            shared_state=shared,
            router=router,
            access=_access(clients, server),
            keyring=_keyring(clients, providers.built.values(), server),
            limits=Limits(
                max_body_mb=server.max_body_mb,
                max_requests=server.max_requests,
                max_buffered_mb=server.max_buffered_mb,
                has_several_clients=len(settings.clients) > 1,
                client_timeout=server.client_timeout,
            ),
            webhooks=[
                Webhook(number, url=given.url, proxy=providers.proxy_for(given.url))
                for number, given in enumerate(settings.notify, 1)
            ],
            budgets=budgets_of(settings),
            teams={holder.client.name: holder.client.team for holder in clients if holder.client.team},
            required_labels={name: frozenset(one.require) for name, one in settings.clients.items() if one.require},
            unread_keys=[f"{name}: {problem.text}" for name, problem in _unread_keys(document, settings.clients)],
            state_dir=state_folder(server.state_dir, self.path, self.environ),
            files=document.files,
            config_hash=hash_of_file(document.files.get(document.path) or b""),
            settings=settings,
            fixed_at_start=fixed,
        )

    def _key_variable(self, name: str, document: Document) -> str:
        key = self.environ.get(name, "").strip()
        fault = fault_in_own_key(key)
        if fault:
            document.problems.append(Problem(0, f"the variable {name} {fault}"))
        return key

    def _from_environment(self) -> dict[str, Any]:
        providers = {}
        for name, variables in variables_set(self.environ, self.flags.get("port", ServerSettings().port)).items():
            providers[name] = {setting: self.environ[variable].strip() for setting, variable in variables.items()}
        if not providers:
            raise ConfigError(
                f"No providers. Write ./gateway.yaml, pass --config FILE, or set one of {VARIABLES}."
                " To see it work with no key, run: llm-gateway demo"
            )
        return {"providers": providers, "allow_chains": True}


def _refuse_litellm_file(document: Document) -> None:
    """Judged by its text, since LiteLLM takes YAML that we don't, such as a key given twice."""
    text = (document.files.get(document.path) or b"").decode("utf-8-sig", "replace")
    sections = set(re.findall(r"^(\w+) *:", text.lower(), re.MULTILINE))
    if sections & {"model_list", "litellm_settings", "general_settings"} and "providers" not in sections:
        command = f"llm-gateway import {document.path} > imported.yaml"
        raise ConfigError(f"{document.path}: this is a LiteLLM file; convert it with: {command}") from None


def _access(holders: list[KeyHolder], server: ServerSettings) -> Access:
    return Access(
        {key_hash: holder.client for holder in holders for key_hash in holder.key_hashes},
        is_locked=bool(holders),
        admin_key=server.admin_key,
        any_host=server.open,
        allowed_hosts=server.allowed_hosts,
        cors_origins=server.cors_origins,
    )


def _keyring(holders: list[KeyHolder], providers: Iterable[Provider], server: ServerSettings) -> Keyring:
    return Keyring(
        server.response_id_secret,
        provider_keys=[(digest_of_account(account_name(one, key)), key) for one in providers for key in one.keys],
        client_keys=[holder.key_hashes for holder in holders],
        are_client_keys_secret=len(holders) < 2 or sum(holder.has_plain_key for holder in holders) > 1,
    )


def _unread_keys(document: Document, clients: Mapping[str, ClientSettings]) -> list[tuple[str, Problem]]:
    """A disabled client needs no key."""
    return [(name, problem) for name, problem in document.unread_keys if name not in clients or clients[name].enabled]
