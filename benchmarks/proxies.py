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

PROXY_CORE, LOAD_CORE = 0, 1
CLIENT_KEY = "sk-benchmark"
TITLES = {
    "copy": "A proxy that only copies bytes",
    "gateway": "**llm-failover-gateway**",
    "tensorzero": "TensorZero",
    "litellm": "LiteLLM",
}
_ROUTES = {"agent": ["agent"], "answers": ["answers"], "streams": ["streams"], "hops": ["refuses", "answers"]}


@dataclass(frozen=True)
class Providers:
    folder: Path
    urls: dict[str, str]
    trust: dict[str, str]  # the variables that make a proxy trust the providers' certificate


@dataclass(frozen=True)
class Proxy:
    process: Process
    path: str = "/v1/chat/completions"
    model_prefix: str = ""

    def url(self, route: str) -> str:
        return self.process.url + self.path.format(route=route)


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
        urls["agent"] = f"https://127.0.0.1:{secure.port}/agent"
        yield Providers(folder, urls, trust={"SSL_CERT_FILE": str(folder / "ca.pem")})


@contextlib.contextmanager
def copying_proxy(behind: Providers) -> Iterator[Proxy]:
    upstreams = [f"{kind}={url}" for kind, url in behind.urls.items()]
    with processes.module("baseline", behind.folder, *upstreams, core=PROXY_CORE, env=behind.trust) as process:
        yield Proxy(process, path="/{route}/chat/completions")


@contextlib.contextmanager
def gateway(behind: Providers) -> Iterator[Proxy]:
    config = {
        "providers": {
            kind: {"preset": "openai", "base_url": url, "api_key": f"sk-{kind}-{'0' * 40}"}
            for kind, url in behind.urls.items()
        },
        "routes": {route: [f"{kinds[0]}/gpt-4o-mini", "answers/gpt-4o"] for route, kinds in _ROUTES.items()},
        "clients": {"benchmark": {"key": CLIENT_KEY}},
    }
    with processes.gateway(config, behind.folder, core=PROXY_CORE, env=behind.trust) as process:
        yield Proxy(process)


@contextlib.contextmanager
def tensorzero(behind: Providers, environment: Path) -> Iterator[Proxy]:
    lines = ["[gateway]", "disable_pseudonymous_usage_analytics = true", "observability.enabled = false"]
    for route, kinds in _ROUTES.items():
        lines += [f"[models.{route}]", f"routing = {json.dumps(kinds)}"]
        for kind in kinds:
            lines += [f"[models.{route}.providers.{kind}]", 'type = "openai"', 'model_name = "gpt-4o-mini"']
            lines += [f'api_base = "{behind.urls[kind]}"', 'api_key_location = "none"']
    config = behind.folder / "tensorzero.toml"
    config.write_text("\n".join(lines))
    url_file = behind.folder / "tensorzero.url"
    url_file.touch()

    def port() -> int | None:
        return urlsplit(url_file.read_text()).port

    command = [environment / "bin/python", "-P", Path(__file__).with_name("tensorzero_gateway.py"), config, url_file]
    log = behind.folder / "tensorzero.log"
    with processes.running(command, port, log, core=PROXY_CORE, env=behind.trust) as process:
        yield Proxy(process, path="/openai/v1/chat/completions", model_prefix="tensorzero::model_name::")


@contextlib.contextmanager
def litellm(behind: Providers, environment: Path) -> Iterator[Proxy]:
    models = [
        {
            "model_name": route,
            "litellm_params": {"model": "openai/gpt-4o-mini", "api_base": behind.urls[kinds[0]], "api_key": "sk-0"},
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
    variables = behind.trust | {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    with processes.running(command, port, behind.folder / "litellm.log", core=PROXY_CORE, env=variables) as process:
        yield Proxy(process)
