"""Amazon Bedrock, with an API key or SigV4."""

import asyncio
import base64
import re
from collections.abc import Mapping
from typing import Any, Self

from providers.errors import DependencyError, ProviderAuthException
from providers.profiles.models import profile_of
from providers.vendors.claude_betas import BEDROCK_BETAS, CLOUD_BETA_NAMES
from providers.vendors.credentials import CredentialLookup
from providers.vendors.vendor import (
    ApiRequest,
    MissingSettingError,
    Vendor,
    VendorSettings,
    path_segment,
    version_in_body,
)
from providers.wire import Json, dig, dumps, field

_REGION_IN_HOST = re.compile(r"bedrock-runtime[\w-]*\.(?P<region>[\w-]+)\.")
_INFERENCE_PROFILE_PREFIX = re.compile(r"^[a-z-]+\.(?=anthropic\.)")
_ANTHROPIC_VERSION = "bedrock-2023-05-31"


class Bedrock(Vendor):
    name = "bedrock"
    resells_claude = True
    renamed_betas = CLOUD_BETA_NAMES
    betas = BEDROCK_BETAS
    missing_anthropic_tools = ("web_search", "web_fetch", "code_execution", "advisor", "mcp")
    takes_only_inline_media = True
    uses_aws_event_stream = True

    @classmethod
    def configure(cls, settings: VendorSettings) -> Self:
        if settings.base_url and settings.has_key:
            return cls(settings.base_url)
        region = _region(settings)
        domain = "amazonaws.eu" if region.startswith("eusc-") else "amazonaws.com"
        base_url = settings.base_url or f"https://bedrock-runtime.{region}.{domain}"
        signer = None if settings.has_key else AwsSigner(region, settings.profile, settings.headers)
        return cls(base_url, signer)

    def wire_format(self, model: str) -> str:
        return "converse"

    def also_serves_messages(self, model: str) -> bool:
        return profile_of(model).bedrock_messages

    def counts_messages(self, model: str) -> bool:
        return profile_of(model).bedrock_counts_tokens

    def repackage(self, request: ApiRequest) -> ApiRequest:
        """InvokeModel has the model and the choice to stream in its URL, and Anthropic's headers in its body."""
        if not request.operation.startswith("messages"):
            return request
        fields = {name: value for name, value in request.fields.items() if name not in ("model", "stream")}
        fields["anthropic_version"] = version_in_body(request, _ANTHROPIC_VERSION)
        if "anthropic-beta" in request.headers:
            fields["anthropic_beta"] = request.headers["anthropic-beta"].split(",")
        if request.operation == "messages/count_tokens":
            return ApiRequest("count-tokens", _count_tokens_body(fields), headers={})
        operation = "invoke-with-response-stream" if field(request.fields, "stream") else "invoke"
        return ApiRequest(operation, fields, headers={"accept": "application/json"})

    def embeddings_format(self, model: str) -> str | None:
        return next((family for family in ("cohere", "titan") if family in model), None)

    def url(self, model: str, operation: str) -> str:
        if operation == "count-tokens":  # it takes only a foundation model's id
            model = _INFERENCE_PROFILE_PREFIX.sub("", model)
        return f"{self.base_url}/model/{path_segment(model)}/{operation}"


def _count_tokens_body(fields: Json) -> Json:
    """Bedrock counts a whole InvokeModel body, which needs a cap above its thinking budget."""
    budget = dig(field(fields, "thinking"), "budget_tokens")
    cap = budget + 1 if type(budget) is int else 1024
    body = dumps({"max_tokens": cap} | fields)
    return {"input": {"invokeModel": {"body": base64.b64encode(body).decode()}}}


def _region(settings: VendorSettings) -> str:
    if settings.region:
        return settings.region
    if in_host := _REGION_IN_HOST.search(settings.base_url or ""):
        return in_host["region"]
    region = settings.environ.get("AWS_REGION") or settings.environ.get("AWS_DEFAULT_REGION")
    if not region:
        raise MissingSettingError("needs a region, or the variable AWS_REGION")
    return region


class AwsSigner:
    def __init__(self, region: str, profile: str | None, headers: Mapping[str, str]) -> None:
        try:
            import botocore.session  # noqa: F401
        except ImportError:
            raise DependencyError("Bedrock without an api_key", "aws") from None
        self._region = region
        self._profile = profile
        # AWS wants every header of its own to be signed.
        self._signed_headers = {name: value for name, value in headers.items() if name.lower().startswith("x-amz")}
        self._credentials: Any = None
        self._lookup = CredentialLookup(self._current)

    async def __call__(self, method: str, url: str, body: bytes) -> dict[str, str]:
        try:
            credentials = await self._lookup()
        except Exception as error:  # each credential source raises its own kinds
            raise ProviderAuthException(f"no usable AWS credentials ({type(error).__name__})") from error
        return await asyncio.to_thread(self._sign, credentials, method, url, body)  # it hashes the whole body

    def _current(self) -> Any:
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        self._credentials = self._credentials or Session(profile=self._profile).get_credentials()
        if self._credentials is None:
            raise NoCredentialsError
        return self._credentials.get_frozen_credentials()

    def _sign(self, credentials: Any, method: str, url: str, body: bytes) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest(method, url, data=body, headers=self._signed_headers)
        SigV4Auth(credentials, "bedrock", self._region).add_auth(request)
        return dict(request.headers)
