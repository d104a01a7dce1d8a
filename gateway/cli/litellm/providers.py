"""A deployment's address and credentials become a provider. Deployments that agree on them share one."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from gateway.cli.litellm.models import Model, UnsupportedError
from gateway.cli.litellm.section import Section
from gateway.cli.litellm.tags import Tags
from gateway.cli.litellm.variables import Template, Variables, is_reference
from providers.vendors.presets import PRESETS

# LiteLLM's prefixes that are not already the names of our presets.
_PRESET_OF_PREFIX = {
    "text-completion-openai": "openai",
    "azure_ai": "azure",
    "azure_text": "azure",
    "vertex_ai": "vertex",
    "vertex_ai_beta": "vertex",
    "bedrock_converse": "bedrock",
    "together_ai": "together",
    "ollama_chat": "ollama",
    "hosted_vllm": "vllm",
    "llamafile": "llamacpp",
}
# OpenAI-compatible services whose address LiteLLM knows. Their keys are in PREFIX_API_KEY.
_COMPATIBLE_URLS = {
    "cerebras": "https://api.cerebras.ai/v1",
    "codestral": "https://codestral.mistral.ai/v1",
    "deepinfra": "https://api.deepinfra.com/v1/openai",
    "fireworks_ai": "https://api.fireworks.ai/inference/v1",
    "moonshot": "https://api.moonshot.ai/v1",
    "nebius": "https://api.studio.nebius.ai/v1",
    "novita": "https://api.novita.ai/v3/openai",
    "nvidia_nim": "https://integrate.api.nvidia.com/v1",
    "perplexity": "https://api.perplexity.ai",
    "sambanova": "https://api.sambanova.ai/v1",
    "volcengine": "https://ark.cn-beijing.volces.com/api/v3",
}
_OWN_FORMAT = re.compile(r"cohere.*|sagemaker.*|watsonx.*|replicate|triton|petals|predibase|oci|auto_router")
# No password, query or fragment, and no path segment long enough to be a token.
_HARMLESS_URL = re.compile(r"https?://[\w.\[\]:-]+(/(?!sk-)[\w.-]{0,19})*", re.ASCII)
_HEADER_NAME = re.compile(r"(?!sk-)[A-Za-z]{1,20}([_-][A-Za-z]{1,20}){0,7}")
_PATH_WE_ADD = {
    "anthropic": r"/v1(/messages)?$",
    "azure": r"/(openai/deployments/.*|anthropic(/v1/messages)?|models)$",
    "gemini": r"/v1(beta)?$",
    "ollama": r"/(v1|api/chat|api/generate)$",
}
_PERIODS = {"1d": "day", "24h": "day", "7d": "week", "1w": "week", "30d": "month", "1mo": "month"}


@dataclass(slots=True)
class Provider:
    name: str
    prefix: str
    preset: str  # or, where there is none, the name of the service
    settings: dict[str, Any] = field(repr=False)


def read_budget(section: Section, amount_key: str, period_key: str) -> dict[str, Any] | None:
    period = _PERIODS.get(str(section.values.get(period_key)).lower())
    if period is None:
        section.omit(amount_key, "a budget needs a period of a day, a week or a month")
        return None
    amount = section.number(amount_key, least=1e-15)
    if amount is None:
        return None
    section.use(period_key)
    return {"amount": amount, "per": period}


class Providers:
    def __init__(self, variables: Variables, credentials: dict[str | None, Section]) -> None:
        self._variables = variables
        self._credentials = credentials
        self._by_settings: dict[str, Provider] = {}
        self._name_counts: Counter[str] = Counter()

    @property
    def all(self) -> list[Provider]:
        return list(self._by_settings.values())

    def provider_for(self, model: Model, params: Section, tags: Tags) -> Provider:
        prefix = model.prefix
        if not re.fullmatch(r"[a-z][a-z0-9_-]{0,31}", prefix) or self._variables.redact(prefix) != prefix:
            raise UnsupportedError("its model names no provider")
        credential_name = params.text("litellm_credential_name")
        if credential_name and credential_name not in self._credentials:
            params.omit("litellm_credential_name", "not in credential_list; give the provider its key")
        connection = _Connection(model, params, self._credentials.get(credential_name, Section({})), self._variables)
        settings = connection.settings()
        settings["labels"] = sorted(tags)
        settings["budget"] = read_budget(params, "max_budget", "budget_duration")
        settings = {key: value for key, value in settings.items() if value}
        identity = repr((connection.name, settings, params.path if "budget" in settings else None))
        if identity not in self._by_settings:
            self._name_counts[connection.name] += 1
            count = self._name_counts[connection.name]
            name = connection.name if count == 1 else f"{connection.name}.{count}"
            if settings.get("preset") == name:
                del settings["preset"]
            self._by_settings[identity] = Provider(name, prefix, connection.name, settings)
        return self._by_settings[identity]


class _Connection:
    """How one deployment is reached. Its own parameters win over those of its named credential."""

    def __init__(self, model: Model, params: Section, credential: Section, variables: Variables) -> None:
        prefix = self._prefix = model.prefix
        self._region = model.region
        self._params = params
        self._credential = credential
        self._variables = variables
        self.name = _PRESET_OF_PREFIX.get(prefix, prefix)
        self._url_key = "base_url" if "base_url" in params.values else "api_base"
        address = str(self._holder(self._url_key).values.get(self._url_key) or "")
        self._url_variable = variables.first_defined(f"{prefix.upper()}_API_BASE", f"{prefix.upper()}_BASE_URL")
        if self.name == "openai" and address and not address.startswith("https://api.openai.com"):
            self.name = "compatible"

    def settings(self) -> dict[str, Any]:
        if _OWN_FORMAT.fullmatch(self._prefix):
            raise UnsupportedError(f"{self._prefix} has an API of its own, which the gateway does not speak")
        base_url = self._base_url() or _COMPATIBLE_URLS.get(self._prefix)
        if not (base_url or self.name in PRESETS):
            raise UnsupportedError(f"no preset for {self._prefix}; if it is OpenAI-compatible, give it an api_base")
        settings: dict[str, Any] = {"preset": self.name} if self.name in PRESETS else {"type": "openai"}
        settings["base_url"] = base_url
        # Not the vendor's usual variable, which may already hold another key that is not meant for this address.
        settings["api_key"] = self._secret("api_key", name=f"{self.name}_KEY")
        if self.name == "azure":
            settings |= self._azure(base_url, settings["api_key"])
        elif self.name == "vertex":
            settings |= self._vertex()
        elif self.name == "bedrock":
            settings |= self._bedrock()
        elif not settings["api_key"]:
            settings["api_key"] = self._usual_key()
        settings["headers"] = self._headers()
        return settings

    def _usual_key(self) -> str | None:
        if self._prefix in _COMPATIBLE_URLS:
            return self._variables.reference(f"{self._prefix.upper()}_API_KEY")
        variable = PRESETS[self.name].key_variable if self.name in PRESETS else None
        return self._variables.reference(variable) if variable else None

    def _base_url(self) -> str | None:
        holder = self._holder(self._url_key)
        url = holder.text(self._url_key)
        suffix = "/v1" if self.name == "ollama" else ""
        if url is None:
            return Template(self._variables.reference(self._url_variable) + suffix) if self._url_variable else None
        url = re.sub(_PATH_WE_ADD.get(self.name, "$"), "", url.rstrip("/"))
        if not is_reference(url) and _HARMLESS_URL.fullmatch(url) and self._variables.redact(url) == url:
            return url + suffix
        advice = ", without any password or query (put those in api_key, headers or api_version)"
        variable = self._variables.secret(holder, self._url_key, name=f"{self.name}_API_BASE", advice=advice)
        return Template(f"{variable}{suffix}")

    def _azure(self, base_url: str | None, key: str | None) -> dict[str, Any]:
        stem = "AZURE_AI" if self._prefix == "azure_ai" else "AZURE"
        version = self._plain("api_version")
        key = key or self._secret("azure_ad_token", name="AZURE_AD_TOKEN")
        return {
            "base_url": base_url or self._variables.reference(f"{stem}_API_BASE"),
            "api_key": key or self._variables.reference(f"{stem}_API_KEY"),
            "api_version": None if version in ("v1", "preview", "latest") else version,
        }

    def _vertex(self) -> dict[str, Any]:
        holder = self._holder("vertex_credentials")
        given = holder.values.get("vertex_credentials")
        if isinstance(given, str) and re.fullmatch(r"[\w./ -]+\.json", given):
            file = self._plain("vertex_credentials")
        else:
            # LiteLLM takes the JSON itself here too, so even a reference may not be the name of a file.
            holder.omit("vertex_credentials", "save the JSON in a file, and name it in the provider's credentials_file")
            file = None
        project = self._plain("vertex_project") or self._plain("vertex_ai_project")
        return {
            "project": project or self._variables.reference("VERTEXAI_PROJECT"),
            "location": self._plain("vertex_location") or self._plain("vertex_ai_location"),
            "credentials_file": file,
        }

    def _bedrock(self) -> dict[str, Any]:
        for key in ("aws_access_key_id", "aws_secret_access_key", "aws_session_token"):
            holder = self._holder(key)
            if holder.values.get(key) == f"os.environ/{key.upper()}":
                holder.use(key)
                self._variables.reference(key.upper())
            else:
                holder.omit(key, f"set {key.upper()}, or give the provider an AWS profile")
        settings = {
            "region": self._plain("aws_region_name") or self._region or self._variables.reference("AWS_REGION_NAME"),
            "profile": self._plain("aws_profile_name"),
        }
        self._url_key = "aws_bedrock_runtime_endpoint"
        endpoint = self._base_url()
        return settings | {"base_url": endpoint} if endpoint else settings

    def _headers(self) -> dict[str, str]:
        """Any header may be a credential, so none keeps its value."""
        headers = {"OpenAI-Organization": self._plain("organization")}
        for key in ("headers", "extra_headers"):
            given = self._holder(key).section(key)
            for name in map(str, given.values):
                if _HEADER_NAME.fullmatch(name) and self._variables.redact(name) == name:
                    headers[name] = self._variables.secret(given, name, name=f"{self.name}_{name}")
        return {name: value for name, value in headers.items() if value}

    def _holder(self, key: str) -> Section:
        return self._params if self._params.values.get(key) is not None else self._credential

    def _plain(self, key: str) -> str | None:
        return self._variables.plain(self._holder(key), key)

    def _secret(self, key: str, *, name: str) -> str | None:
        return self._variables.secret(self._holder(key), key, name=name)
