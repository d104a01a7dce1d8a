"""Sets up each proxy with the same routes, in front of the same fake providers."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import trustme
import yaml

from benchmarks import processes
from benchmarks.processes import Process
from benchmarks.provider import CLAUDE

PROXY_CORE, LOAD_CORE = 0, 1
CLIENT_KEY = "sk-benchmark"
TITLES = {
    "copy": "A proxy that only copies bytes",
    "gateway": "**llm-failover-gateway**",
    "smg": "smg",
    "tensorzero": "TensorZero",
    "litellm": "LiteLLM",
}
_ROUTES = {
    "agent": ["agent"],
    "claude": ["claude"],
    "answers": ["answers"],
    "streams": ["streams"],
    "hops": ["refuses", "answers"],
}
_PLAIN_ROUTES = ("agent", "answers", "streams")  # those that need no translation and no failover
_GPT = "gpt-4o-mini"


@dataclass(frozen=True)
class Providers:
    folder: Path
    urls: dict[str, str]
    trust: dict[str, str]  # the variables that make a proxy trust the providers' certificate


@dataclass(frozen=True)
class Route:
    """Where a proxy serves a route, and the model that a client asks for there."""

    process: Process
    model: str
    path: str = "/v1/chat/completions"

    @property
    def url(self) -> str:
        return self.process.url + self.path


Proxy = dict[str, Route]  # lacks the routes that the proxy cannot serve


def _vendor_and_model(kind: str) -> tuple[str, str]:
    return ("anthropic", CLAUDE) if kind == "claude" else ("openai", _GPT)


@contextlib.contextmanager
def providers(folder: Path) -> Iterator[Providers]:
    authority = trustme.CA()
    authority.cert_pem.write_to_path(folder / "ca.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "provider.pem")
    with (
        processes.module("provider", folder, core=LOAD_CORE) as plain,
        processes.module("provider", folder, folder / "provider.pem", core=LOAD_CORE) as secure,
    ):
        urls = {kind: f"{plain.url}/{kind}" for kind in ("answers", "streams", "refuses")}
        urls |= {kind: f"https://127.0.0.1:{secure.port}/{kind}" for kind in ("agent", "claude")}
        yield Providers(folder, urls, trust={"SSL_CERT_FILE": str(folder / "ca.pem")})


@contextlib.contextmanager
def copying_proxy(behind: Providers) -> Iterator[Proxy]:
    upstreams = [f"{kind}={url}" for kind, url in behind.urls.items()]
    with processes.module("baseline", behind.folder, *upstreams, core=PROXY_CORE, env=behind.trust) as process:
        yield {route: Route(process, route, f"/{route}/chat/completions") for route in _PLAIN_ROUTES}


@contextlib.contextmanager
def gateway(behind: Providers) -> Iterator[Proxy]:
    vendors = {kind: {"type": "anthropic"} if kind == "claude" else {"preset": "openai"} for kind in behind.urls}
    config = {
        "providers": {
            kind: vendors[kind] | {"base_url": url, "api_key": f"sk-{kind}-{'0' * 40}"}
            for kind, url in behind.urls.items()
        },
        "routes": {
            route: [f"{first}/{_vendor_and_model(first)[1]}", "answers/gpt-4o"]
            for route, (first, *_) in _ROUTES.items()
        },
        "clients": {"benchmark": {"key": CLIENT_KEY}},
    }
    with processes.gateway(config, behind.folder, core=PROXY_CORE, env=behind.trust) as process:
        yield {route: Route(process, route) for route in _ROUTES}


@contextlib.contextmanager
def smg(behind: Providers, environment: Path) -> Iterator[Proxy]:
    """smg's OpenAI backend does not rename models, so each route has a process of its own."""

    def launch(route: str) -> contextlib.AbstractContextManager[Process]:
        port = processes.free_port()
        command = [environment / "bin/smg", "launch", "--backend", "openai", "--worker-urls", behind.urls[route]]
        command += ["--disable-health-check", "--history-backend", "none", "--host", "127.0.0.1", "--port", str(port)]
        command += ["--prometheus-host", "127.0.0.1", "--prometheus-port", str(processes.free_port())]
        command += ["--ca-cert-paths", behind.trust["SSL_CERT_FILE"]]
        return processes.running(command, port, behind.folder / "smg.log", core=PROXY_CORE, env=behind.trust)

    with contextlib.ExitStack() as stack:
        yield {route: Route(stack.enter_context(launch(route)), _GPT) for route in _PLAIN_ROUTES}


@contextlib.contextmanager
def tensorzero(behind: Providers, environment: Path) -> Iterator[Proxy]:
    lines = ["[gateway]", "disable_pseudonymous_usage_analytics = true", "observability.enabled = false"]
    for route, kinds in _ROUTES.items():
        lines += [f"[models.{route}]", f"routing = {json.dumps(kinds)}"]
        for kind in kinds:
            vendor, model = _vendor_and_model(kind)
            lines += [f"[models.{route}.providers.{kind}]", f'type = "{vendor}"', f'model_name = "{model}"']
            lines += [f'api_base = "{behind.urls[kind]}"', 'api_key_location = "env::PROVIDER_KEY"']
    config = behind.folder / "tensorzero.toml"
    config.write_text("\n".join(lines))
    url_file = behind.folder / "tensorzero.url"
    url_file.touch()

    def port() -> int | None:
        return urlsplit(url_file.read_text()).port

    command = [environment / "bin/python", "-P", Path(__file__).with_name("tensorzero_gateway.py"), config, url_file]
    log = behind.folder / "tensorzero.log"
    with processes.running(command, port, log, core=PROXY_CORE, env=behind.trust | {"PROVIDER_KEY": "sk-0"}) as process:
        path = "/openai/v1/chat/completions"
        yield {route: Route(process, f"tensorzero::model_name::{route}", path) for route in _ROUTES}


@contextlib.contextmanager
def litellm(behind: Providers, environment: Path) -> Iterator[Proxy]:
    models = [
        {
            "model_name": route,
            "litellm_params": {
                "model": "/".join(_vendor_and_model(kinds[0])),
                "api_base": behind.urls[kinds[0]],
                "api_key": "sk-0",
            },
        }
        for route, kinds in _ROUTES.items()
    ]
    router = {"fallbacks": [{"hops": ["answers"]}], "num_retries": 0, "disable_cooldowns": True}
    settings = {"model_list": models, "router_settings": router, "general_settings": {"master_key": CLIENT_KEY}}
    config = behind.folder / "litellm.yaml"
    config.write_text(yaml.safe_dump(settings))
    port = processes.free_port()
    command = [environment / "bin/litellm", "--config", config, "--host", "127.0.0.1", "--port", port]
    command += ["--telemetry", "False"]
    variables = behind.trust | {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
    with processes.running(command, port, behind.folder / "litellm.log", core=PROXY_CORE, env=variables) as process:
        yield {route: Route(process, route) for route in _ROUTES}
