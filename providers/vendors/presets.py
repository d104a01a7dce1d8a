"""The services that a provider's name is enough to configure."""

from dataclasses import dataclass

from providers.profiles import servers
from providers.profiles.servers import ServerProfile
from providers.vendors.anthropic import Anthropic
from providers.vendors.azure import Azure
from providers.vendors.bedrock import Bedrock
from providers.vendors.google import Gemini, Vertex
from providers.vendors.openai import OpenAI
from providers.vendors.vendor import Vendor


@dataclass(frozen=True, slots=True, kw_only=True)
class Preset:
    vendor: type[Vendor]
    base_url: str | None = None
    key_variable: str | None = None
    server: ServerProfile = servers.UNKNOWN
    catalog_vendor: str | None = None  # its name in the catalog of models
    responses: bool = False  # whether it serves the Responses API
    prefill: bool | None = None  # whether it carries on from a final assistant message; None goes by the model

    @property
    def needs_only_address(self) -> bool:
        """Whether a base URL with no key is enough to call it, as for a server on the user's own machine."""
        return self.base_url is not None and self.key_variable is None


PRESETS = {
    "openai": Preset(
        vendor=OpenAI,
        base_url="https://api.openai.com/v1",
        key_variable="OPENAI_API_KEY",
        catalog_vendor="openai",
        server=servers.OPENAI,
        responses=True,
    ),
    "anthropic": Preset(
        vendor=Anthropic,
        base_url="https://api.anthropic.com",
        key_variable="ANTHROPIC_API_KEY",
        catalog_vendor="anthropic",
    ),
    "azure": Preset(
        vendor=Azure,
        key_variable="AZURE_OPENAI_API_KEY",
        catalog_vendor="azure",
        server=servers.AZURE,
        responses=True,
    ),
    "gemini": Preset(
        vendor=Gemini,
        base_url="https://generativelanguage.googleapis.com",
        key_variable="GEMINI_API_KEY",
        catalog_vendor="google",
    ),
    "vertex": Preset(vendor=Vertex, catalog_vendor="google", server=servers.VERTEX),
    "bedrock": Preset(vendor=Bedrock, key_variable="AWS_BEARER_TOKEN_BEDROCK", catalog_vendor="aws"),
    "openrouter": Preset(
        vendor=OpenAI,
        base_url="https://openrouter.ai/api/v1",
        key_variable="OPENROUTER_API_KEY",
        catalog_vendor="openrouter",
        server=servers.OPENROUTER,
    ),
    "groq": Preset(
        vendor=OpenAI,
        base_url="https://api.groq.com/openai/v1",
        key_variable="GROQ_API_KEY",
        catalog_vendor="groq",
        server=servers.GROQ,
    ),
    "mistral": Preset(
        vendor=OpenAI,
        base_url="https://api.mistral.ai/v1",
        key_variable="MISTRAL_API_KEY",
        catalog_vendor="mistral",
        server=servers.MISTRAL,
    ),
    "deepseek": Preset(
        vendor=OpenAI,
        base_url="https://api.deepseek.com",
        key_variable="DEEPSEEK_API_KEY",
        catalog_vendor="deepseek",
        server=servers.DEEPSEEK,
    ),
    "xai": Preset(
        vendor=OpenAI,
        base_url="https://api.x.ai/v1",
        key_variable="XAI_API_KEY",
        catalog_vendor="x-ai",
        server=servers.COMPATIBLE,
    ),
    "together": Preset(
        vendor=OpenAI,
        base_url="https://api.together.ai/v1",
        key_variable="TOGETHER_API_KEY",
        catalog_vendor="together",
        server=servers.ONLY_MAX_TOKENS,
    ),
    "gemini-openai": Preset(
        vendor=OpenAI,
        base_url="https://generativelanguage.googleapis.com/v1beta/openai",
        catalog_vendor="google",
        server=servers.GEMINI_OPENAI,
    ),
    "ollama": Preset(vendor=OpenAI, base_url="http://127.0.0.1:11434/v1", server=servers.ONLY_MAX_TOKENS),
    "vllm": Preset(vendor=OpenAI, base_url="http://127.0.0.1:8000/v1", server=servers.COMPATIBLE),
    "llamacpp": Preset(
        vendor=OpenAI,
        base_url="http://127.0.0.1:8080/v1",
        server=servers.COMPATIBLE,
        prefill=True,
    ),
}


def default_preset(vendor: type[Vendor]) -> Preset:
    """For a provider that gives only a `type`. `type: openai` means any compatible server, not OpenAI's own."""
    if vendor is OpenAI or vendor.name not in PRESETS:
        return Preset(vendor=vendor)
    return PRESETS[vendor.name]
