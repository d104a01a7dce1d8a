"""Cloud credentials and signing, from the vendors' own libraries.

Those block, so each signer has threads of its own: a credential service that hangs stalls no other work.
"""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from providers.errors import DependencyError, ProviderAuthException, ProviderConnectionException


class AwsSigner:
    def __init__(self, region: str, profile: str | None) -> None:
        try:
            import botocore.session  # noqa: F401
        except ImportError:
            raise DependencyError("Bedrock without an api_key", "aws") from None
        self._region, self._profile = region, profile
        self._credentials: Any = None
        self._threads = ThreadPoolExecutor(1)

    async def __call__(self, method: str, url: str, body: bytes) -> dict[str, str]:
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, self._sign, method, url, body)
        except Exception as error:  # each credential source raises its own kinds
            raise ProviderAuthException(f"no usable AWS credentials ({type(error).__name__})") from error

    def _sign(self, method: str, url: str, body: bytes) -> dict[str, str]:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.exceptions import NoCredentialsError
        from botocore.session import Session

        self._credentials = self._credentials or Session(profile=self._profile).get_credentials()
        if self._credentials is None:
            raise NoCredentialsError
        request = AWSRequest(method, url, data=body)
        SigV4Auth(self._credentials.get_frozen_credentials(), "bedrock", self._region).add_auth(request)
        return dict(request.headers)


class GoogleSigner:
    def __init__(self, credentials_file: str | None) -> None:
        try:
            import google.auth.transport.requests  # noqa: F401
        except ImportError:
            raise DependencyError("Vertex without an api_key", "google") from None
        self._file = credentials_file
        self._credentials: Any = None
        self._threads = ThreadPoolExecutor(1)

    async def __call__(self, method: str, url: str, body: bytes) -> dict[str, str]:
        if not (self._credentials and self._credentials.valid):
            try:
                await asyncio.get_running_loop().run_in_executor(self._threads, self._refresh)
            except Exception as error:
                passing = getattr(error, "retryable", False) or type(error).__name__ == "TransportError"
                kind = ProviderConnectionException if passing else ProviderAuthException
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
            found = auth.load_credentials_from_file(self._file, scopes) if self._file else auth.default(scopes)
            self._credentials = found[0]
        if not self._credentials.valid:
            self._credentials.refresh(Request())
