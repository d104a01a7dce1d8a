"""Cloud credentials and signing, from the vendors' own libraries.

Those block, so each look-up has a thread of its own: a credential service that hangs stalls no other work.
"""

import asyncio
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from providers.errors import DependencyError, ProviderAuthException, ProviderConnectionException


class _Lookup:
    """Runs one blocking look-up at a time, and gives its outcome to all who wait.

    The thread is a daemon, as the process would wait at its exit for a pool's thread that hangs.
    """

    def __init__(self, find: Callable[[], Any]) -> None:
        self._find = find
        self._outcome: Future[Any] | None = None

    async def __call__(self) -> Any:
        if self._outcome is None or self._outcome.done():
            outcome = Future[Any]()
            outcome.set_running_or_notify_cancel()  # so that a waiter who gives up does not cancel it for the others
            threading.Thread(target=self._run, args=(outcome,), daemon=True).start()
            self._outcome = outcome
        return await asyncio.wrap_future(self._outcome)

    def _run(self, outcome: Future[Any]) -> None:
        try:
            outcome.set_result(self._find())
        except Exception as error:
            outcome.set_exception(error)


class AwsSigner:
    def __init__(self, region: str, profile: str | None, headers: Mapping[str, str]) -> None:
        try:
            import botocore.session  # noqa: F401
        except ImportError:
            raise DependencyError("Bedrock without an api_key", "aws") from None
        self._region, self._profile = region, profile
        # AWS wants every header of its own to be signed.
        self._signed_headers = {name: value for name, value in headers.items() if name.lower().startswith("x-amz")}
        self._credentials: Any = None
        self._lookup = _Lookup(self._current)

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


class GoogleSigner:
    def __init__(self, credentials_file: str | None) -> None:
        try:
            import google.auth.transport.requests  # noqa: F401
        except ImportError:
            raise DependencyError("Vertex without an api_key", "google") from None
        self._file = credentials_file
        self._credentials: Any = None
        self._lookup = _Lookup(self._refresh)

    async def __call__(self, method: str, url: str, body: bytes) -> dict[str, str]:
        if not (self._credentials and self._credentials.valid):
            try:
                await self._lookup()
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
