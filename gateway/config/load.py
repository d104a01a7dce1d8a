"""Builds a Config from the priority file, or from the environment when there is none."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from gateway.admission.auth import Access, Client, is_loopback
from gateway.admission.limits import Limits
from gateway.config.document import ConfigError, Document, Snapshot, did_you_mean
from gateway.config.placeholders import fault_in_own_key
from gateway.config.resolve import Resolver, SettingError
from gateway.config.schema import ClientSettings, ServerSettings, Settings, SharedStateSettings
from gateway.routing.router import Router
from providers.formats.responses.ids import ResponseIds
from providers.vendors.presets import PRESETS

MAX_PROBLEMS_SHOWN = 10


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
    limits: Limits
    webhooks: list[Webhook]
    files: Snapshot
    fixed_at_start: dict[str, Any]  # the settings that a reload cannot change


@dataclass(frozen=True, slots=True)
class Source:
    path: Path | None
    environ: Mapping[str, str]
    flags: Mapping[str, Any]  # server settings from the command line, which win over the file's

    def document(self, already_read: Snapshot | None = None) -> Document:
        return Document(self.path or Path("the environment"), self.environ, already_read or {})

    def load(self, document: Document | None = None) -> Config:
        document = document or self.document()
        try:
            settings = Settings.model_validate(document.load() if self.path else self._from_environment())
            if not (settings.routes or settings.allow_chains):
                raise SettingError(("routes",), "missing; add a route such as 'chat: [openai/gpt-6.2-sol]'")
            return self._config(settings, document)
        except ValidationError as invalid:
            problems = [_located(error, document) for error in invalid.errors()[:MAX_PROBLEMS_SHOWN]]
            raise ConfigError("\n".join(problems)) from None
        except SettingError as error:
            raise ConfigError(document.locate(error.path, str(error))) from None

    def _config(self, settings: Settings, document: Document) -> Config:
        admin_key = settings.server.admin_key or self._key_variable("GATEWAY_ADMIN_KEY") or None
        server = settings.server.model_copy(update={**self.flags, "admin_key": admin_key})
        clients = dict(settings.clients)
        shortcut = self._key_variable("GATEWAY_API_KEY")
        if shortcut and not any(shortcut in client.key for client in clients.values()):
            clients.setdefault("default", ClientSettings.model_construct(key=[shortcut]))
        _check_keys_differ(clients)
        clients = {name: _with_exact_routes(name, client, settings) for name, client in clients.items()}
        if not (clients or server.open or is_loopback(server.host)):
            raise SettingError(
                ("server", "host"),
                f"anyone who can reach {server.host} could spend your credits; add 'clients' with keys,"
                " set GATEWAY_API_KEY, or say 'open: true' under 'server'",
            )
        resolver = Resolver(settings, document, self.environ)
        routes = [resolver.route(name, route, route.targets) for name, route in settings.routes.items()]
        router = Router(routes, resolver.providers, resolver.chain, allow_chains=settings.allow_chains)
        shared = settings.shared_state
        if shared and shared.ca_file:
            shared = shared.model_copy(update={"ca_file": str(document.path.parent / shared.ca_file)})
        fixed = {f"server.{name}": getattr(server, name) for name in ("host", "port", "workers")}
        fixed["shared_state"] = shared
        return Config(
            server=server,
            shared_state=shared,
            router=router,
            access=_access(clients, server),
            limits=Limits(
                max_body_mb=server.max_body_mb,
                max_requests=server.max_requests,
                max_buffered_mb=server.max_buffered_mb,
                client_timeout=server.client_timeout,
            ),
            webhooks=[
                Webhook(number, url=given.url, proxy=resolver.proxy_for(given.url))
                for number, given in enumerate(settings.notify, 1)
            ],
            files=document.files,
            fixed_at_start=fixed,
        )

    def _key_variable(self, name: str) -> str:
        key = self.environ.get(name, "").strip()
        fault = fault_in_own_key(key)
        if fault:
            raise ConfigError(f"the variable {name} {fault}")
        return key

    def _from_environment(self) -> dict[str, Any]:
        providers: dict[str, Any] = {}
        for name, preset in PRESETS.items():
            key = self.environ.get(preset.key_variable or "", "").strip()
            base_url = self.environ.get(f"{name.upper()}_BASE_URL", "").strip()
            if self._is_own_address(base_url):
                base_url = ""  # meant for the clients in this shell
            if key or (base_url and preset.needs_only_address):
                providers[name] = {"api_key": key, "base_url": base_url or None}
        if not providers:
            variables = ", ".join(preset.key_variable for preset in PRESETS.values() if preset.key_variable)
            raise ConfigError(
                f"No providers. Pass --config FILE, or set one of {variables} or OLLAMA_BASE_URL."
                " To see it work with no key, run: llm-gateway demo"
            )
        return {"providers": providers, "allow_chains": True}

    def _is_own_address(self, url: str) -> bool:
        port = self.flags.get("port", ServerSettings().port)
        return urlsplit(url).netloc in (f"127.0.0.1:{port}", f"localhost:{port}", f"[::1]:{port}")


def _access(clients: Mapping[str, ClientSettings], server: ServerSettings) -> Access:
    return Access(
        {key: _client(name, given, server) for name, given in clients.items() for key in given.key},
        admin_key=server.admin_key,
        any_host=server.open,
        allowed_hosts=server.allowed_hosts,
        cors_origins=server.cors_origins,
    )


def _client(name: str, given: ClientSettings, server: ServerSettings) -> Client:
    return Client(
        name,
        routes=None if given.routes is None else frozenset(given.routes),
        requests_per_minute=given.requests_per_minute,
        tokens_per_minute=given.tokens_per_minute,
        may_skip=given.may_skip,
        response_ids=ResponseIds(name, server.response_id_secret),
    )


def _check_keys_differ(clients: Mapping[str, ClientSettings]) -> None:
    owners: dict[str, str] = {}
    for name, client in clients.items():
        for key in client.key:
            if owners.setdefault(key, name) != name:
                raise SettingError(("clients", name, "key"), f"is also the key of '{owners[key]}'; give each its own")


def _with_exact_routes(name: str, client: ClientSettings, settings: Settings) -> ClientSettings:
    """A route may be named in any letter case. If two routes differ only in case, naming one allows only that one."""
    if client.routes is None:
        return client
    exact = []
    for given in client.routes:
        alike = (route for route in settings.routes if route.lower() == given.lower())
        route = given if given in settings.routes else next(alike, None)
        if route is None:
            hint = did_you_mean(given, settings.routes) or "; remove 'routes' to allow them all"
            raise SettingError(("clients", name, "routes"), f"no route named '{given}'{hint}")
        exact.append(route)
    return client.model_copy(update={"routes": exact})


def _located(error: ErrorDetails, document: Document) -> str:
    context = error.get("ctx", {})
    path = tuple(step for step in (*error["loc"], *context.get("below", ())) if step != "[key]")
    return document.locate(path, _explain(error), context.get("line_of"))


def _explain(error: ErrorDetails) -> str:
    if error["type"] == "missing":
        return "missing; add it"
    if error["type"] == "too_short":
        return "is empty; list at least one"
    if error["type"] == "string_pattern_mismatch":
        return "this name holds a space, slash or other character that it cannot; rename it"
    text = error["msg"].replace("Input should", "should").replace("dictionary", "mapping of 'name: settings'")
    if error["type"] == "literal_error":
        quoted_choices = error["ctx"]["expected"].split("'")[1::2]
        text += did_you_mean(str(error["input"]), quoted_choices)
    return text
