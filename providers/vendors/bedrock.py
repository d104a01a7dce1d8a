"""Amazon Bedrock, with an API key or SigV4."""

import asyncio
import re
from collections.abc import Mapping
from typing import Any, Self

from providers.errors import DependencyError, ProviderAuthException
from providers.vendors.credentials import CredentialLookup
from providers.vendors.vendor import MissingSettingError, Vendor, VendorSettings, path_segment

_REGION_IN_HOST = re.compile(r"bedrock-runtime[\w-]*\.(?P<region>[\w-]+)\.")


class Bedrock(Vendor):
    name = "bedrock"

    @classmethod
    def configure(cls, settings: VendorSettings) -> Self:
        if settings.base_url and settings.has_key:
            return cls(settings.base_url)
        region = _region(settings)
        base_url = settings.base_url or f"https://bedrock-runtime.{region}.amazonaws.com"
        signer = None if settings.has_key else AwsSigner(region, settings.profile, settings.headers)
        return cls(base_url, signer)

    def wire_format(self, model: str) -> str:
        return "converse"

    def embeddings_format(self, model: str) -> str | None:
        return next((family for family in ("cohere", "titan") if family in model), None)

    def url(self, model: str, operation: str) -> str:
        return f"{self.base_url}/model/{path_segment(model)}/{operation}"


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
