"""Google's two APIs: the Gemini API, and Vertex."""

from pathlib import Path
from typing import Any, Self

from providers.errors import DependencyError, ProviderAuthException, ProviderConnectionException
from providers.profiles.models import profile_of
from providers.vendors.claude_betas import CLOUD_BETA_NAMES, VERTEX_BETAS
from providers.vendors.credentials import CredentialLookup
from providers.vendors.vendor import (
    ApiRequest,
    MissingSettingError,
    Vendor,
    VendorSettings,
    path_segment,
    version_in_body,
)
from providers.wire import field

_API_KEY_PREFIXES = ("AIza", "AQ.")
_ANTHROPIC_VERSION = "vertex-2023-10-16"
_COUNT_TOKENS = "count-tokens:rawPredict"
_MULTI_REGION_HOSTS = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}


class Gemini(Vendor):
    name = "gemini"

    def wire_format(self, model: str) -> str:
        return "gemini"

    def embeddings_format(self, model: str) -> str:
        return "gemini"

    def url(self, model: str, operation: str) -> str:
        version = "" if self.base_url.endswith(("/v1", "/v1beta")) else "/v1beta"
        return f"{self.base_url}{version}/{_model_path(model)}:{operation}"

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"x-goog-api-key": key}


class Vertex(Vendor):
    name = "vertex"
    resells_claude = True
    renamed_betas = CLOUD_BETA_NAMES
    betas = VERTEX_BETAS
    missing_anthropic_tools = ("web_fetch", "code_execution", "advisor", "mcp")
    takes_only_inline_media = True

    @classmethod
    def configure(cls, settings: VendorSettings) -> Self:
        base_url = _vertex_base_url(settings)
        signer = None if settings.has_key else GoogleSigner(settings.credentials_file)
        return cls(base_url, signer)

    def wire_format(self, model: str) -> str:
        return "messages" if profile_of(model).is_claude else "gemini"

    def repackage(self, request: ApiRequest) -> ApiRequest:
        """Claude's model is named in the URL, except when counting tokens, and the API's version in the body."""
        if not request.operation.startswith("messages"):
            return request
        fields = request.fields | {"anthropic_version": version_in_body(request, _ANTHROPIC_VERSION)}
        if request.operation == "messages/count_tokens":
            return ApiRequest(_COUNT_TOKENS, fields, request.headers)
        fields.pop("model", None)
        return ApiRequest("streamRawPredict" if field(fields, "stream") else "rawPredict", fields, request.headers)

    def embeddings_format(self, model: str) -> str:
        return "vertex_content" if "gemini" in model or "maas" in model else "vertex_predict"

    def url(self, model: str, operation: str) -> str:
        if operation == _COUNT_TOKENS:
            return f"{self.base_url}/publishers/anthropic/models/{operation}"
        if profile_of(model).is_claude:
            return f"{self.base_url}/publishers/anthropic/models/{path_segment(model, safe='@')}:{operation}"
        return f"{self.base_url}/publishers/google/{_model_path(model)}:{operation}"

    def auth_headers(self, key: str) -> dict[str, str]:
        """The key is an API key or an access token."""
        return {"x-goog-api-key": key} if key.startswith(_API_KEY_PREFIXES) else super().auth_headers(key)


def _model_path(model: str) -> str:
    return f"models/{path_segment(model.removeprefix('models/'))}"


def _vertex_base_url(settings: VendorSettings) -> str:
    project = settings.project or settings.environ.get("GOOGLE_CLOUD_PROJECT")
    location = settings.location or settings.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
    host = _MULTI_REGION_HOSTS.get(location, f"{location}-aiplatform")
    base_url = settings.base_url or f"https://{host}.googleapis.com"
    if "/projects/" in base_url:
        return base_url
    if not (project or settings.has_key):
        raise MissingSettingError("needs a project, or the variable GOOGLE_CLOUD_PROJECT")
    if not base_url.endswith(("/v1", "/v1beta1")):
        base_url += "/v1"
    return f"{base_url}/projects/{project}/locations/{location}" if project else base_url


class GoogleSigner:
    def __init__(self, credentials_file: Path | None) -> None:
        try:
            import google.auth.transport.requests  # noqa: F401
        except ImportError:
            raise DependencyError("Vertex without an api_key", "google") from None
        self._file = str(credentials_file) if credentials_file else None
        self._credentials: Any = None
        self._lookup = CredentialLookup(self._refresh)

    async def __call__(self, method: str, url: str, body: bytes) -> dict[str, str]:
        if not (self._credentials and self._credentials.valid):
            try:
                await self._lookup()
            except Exception as error:
                is_temporary = getattr(error, "retryable", False) or type(error).__name__ == "TransportError"
                kind = ProviderConnectionException if is_temporary else ProviderAuthException
                raise kind(f"no usable Google credentials ({type(error).__name__})") from error
        headers: dict[str, str] = {}
        self._credentials.apply(headers)
        return headers

    def _refresh(self) -> None:
        import google.auth
        from google.auth.transport.requests import Request

        auth: Any = google.auth
        if self._credentials is None:
            scopes = ["https://www.googleapis.com/auth/cloud-platform"]
            if self._file:
                self._credentials, _project = auth.load_credentials_from_file(self._file, scopes)
            else:
                self._credentials, _project = auth.default(scopes)
        if not self._credentials.valid:
            self._credentials.refresh(Request())
