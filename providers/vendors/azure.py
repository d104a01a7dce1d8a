"""Azure OpenAI and Claude in Foundry, where the model is the name of a deployment."""

import re
from typing import Self
from urllib.parse import quote

from providers.profiles.models import profile_of
from providers.profiles.servers import MISTRAL_ON_AZURE, ServerProfile
from providers.vendors.claude_betas import FOUNDRY_BETAS
from providers.vendors.vendor import MissingSettingError, Vendor, VendorSettings, path_segment

_JWT_PREFIX = "eyJ"
_MISTRAL_MODEL = re.compile(r"(mi|mini|code|dev|magi)stral|(mix|pix|vox)tral", re.IGNORECASE)
_FIRST_VERSION_WITH_RESPONSES = "2025-03-01"


class Azure(Vendor):
    name = "azure"
    resells_claude = True
    betas = FOUNDRY_BETAS

    def __init__(self, base_url: str, api_version: str | None = None) -> None:
        super().__init__(base_url)
        self._resource = base_url.removesuffix("/v1").removesuffix("/openai").removesuffix("/anthropic")
        self._root = f"{self._resource}/openai"
        self.may_serve_responses = not api_version or api_version >= _FIRST_VERSION_WITH_RESPONSES
        self._api_version = api_version  # of the dated API; without one, v1 is used

    @classmethod
    def configure(cls, settings: VendorSettings) -> Self:
        base_url = settings.base_url or settings.environ.get("AZURE_OPENAI_ENDPOINT", "").rstrip("/")
        if not base_url:
            raise MissingSettingError("needs a base_url")
        return cls(base_url, settings.api_version)

    def wire_format(self, model: str) -> str:
        return "messages" if profile_of(model).is_claude else "chat"

    def server_of(self, model: str) -> ServerProfile | None:
        return MISTRAL_ON_AZURE if _MISTRAL_MODEL.search(model) else None

    def embeddings_format(self, model: str) -> str:
        return "openai"

    def url(self, model: str, operation: str) -> str:
        if operation.startswith("messages"):
            return f"{self._resource}/anthropic/v1/{operation}"
        if not self._api_version:
            return f"{self._root}/v1/{operation}"
        deployment = "" if operation.startswith("responses") else f"/deployments/{path_segment(model)}"
        separator = "&" if "?" in operation else "?"
        return f"{self._root}{deployment}/{operation}{separator}api-version={quote(self._api_version)}"

    def auth_headers(self, key: str) -> dict[str, str]:
        """Claude's endpoint reads a key from `x-api-key`, and the others from `api-key`."""
        is_entra_token = key.startswith(_JWT_PREFIX)
        return super().auth_headers(key) if is_entra_token else {"api-key": key, "x-api-key": key}
