"""How a command finds a running gateway, and calls it with the admin key."""

import argparse
import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import aiohttp
from pydantic import ValidationError
from yarl import URL

from gateway.admission.keys import is_hashed
from gateway.cli.arguments import source_from
from gateway.config.document import ConfigError
from gateway.config.problems import UNSET, report
from gateway.config.salvage import folded
from gateway.config.schema import ServerSettings, Settings
from gateway.config.schema_errors import schema_problems
from gateway.config.spend_places import DocumentWithoutKeys
from providers.wire import Json, as_dict

TIMEOUT_SECONDS = 15
_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


@dataclass(frozen=True, slots=True)
class RunningGateway:
    url: str
    admin_key: str = field(repr=False)

    @classmethod
    def named_by(cls, arguments: argparse.Namespace) -> Self:
        """With `--url`, only a file that was named is read, so that no key is sent to a gateway by accident."""
        source = source_from(arguments)
        path = arguments.config if arguments.url else source.path
        names = ("admin_key",) if arguments.url else ("admin_key", "host", "port")
        server = _server_settings(path, source.environ, names) if path else ServerSettings()
        keys = (server.admin_key, source.environ.get("GATEWAY_ADMIN_KEY", "").strip())
        key = next((key for key in keys if key and not is_hashed(key)), None)
        if not (key and key.isprintable()):
            raise ConfigError(
                "This needs the gateway's admin key itself, not its hash: set GATEWAY_ADMIN_KEY, or pass -c with a"
                " file that has server.admin_key. If the gateway has none, add one to its file; it needs no restart."
            )
        host = _LOOPBACK_FOR.get(server.host, server.host)
        return cls(_base_url(arguments.url or f"{f'[{host}]' if ':' in host else host}:{server.port}"), key)

    def post(self, path: str, body: Json) -> Json:
        try:
            status, reply = asyncio.run(self._post(path, body))
        except aiohttp.ClientConnectorError as error:
            raise ConfigError(
                f"Cannot reach a gateway at {self.url}: {error.strerror}. Nothing was changed."
                " If it listens elsewhere, pass --url."
            ) from None
        except (aiohttp.ClientError, TimeoutError):
            raise ConfigError(f"No answer from {self.url}, so the change may or may not be in force.") from None
        if status == 200 and "changed" in reply:
            return reply
        message = as_dict(reply.get("error")).get("message")
        raise ConfigError(
            message or f"{self.url}{path} answered {status}, and not as a gateway. Name a replica itself."
        )

    async def _post(self, path: str, body: Json) -> tuple[int, Json]:
        headers = {"Authorization": f"Bearer {self.admin_key}"}
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT_SECONDS)) as session,
            session.post(self.url + path, json=body, headers=headers, allow_redirects=False) as response,
        ):
            try:
                return response.status, as_dict(await response.json(content_type=None))
            except ValueError:
                return response.status, {}


def _base_url(given: str) -> str:
    """It may be written as clients have it, with /v1."""
    try:
        url = URL(given.strip() if "://" in given else f"http://{given.strip()}")
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host or url.user or url.password or url.query_string:
        raise ConfigError("--url should be an address such as http://127.0.0.1:8080")
    return str(url).rstrip("/").removesuffix("/v1")


def _server_settings(path: Path, environ: Mapping[str, str], names: tuple[str, ...]) -> ServerSettings:
    """Only these settings are read, so the file's other keys need not be at hand."""
    document = DocumentWithoutKeys(path, environ, {})
    given: dict[str, Any] = folded(folded(document.load()).get("server"))
    server = {name: given[name] for name in names if name in given}
    if UNSET in str(server.get("admin_key")):
        del server["admin_key"]
    for name, value in server.items():
        if UNSET in str(value):
            problem = "needs a variable or a file that is missing; export it, or pass --env-file or --url"
            raise ConfigError(report([document.locate(("server", name), problem)]))
    try:
        return Settings.model_validate({"providers": {"unused": {}}, "server": server}).server
    except ValidationError as invalid:
        raise ConfigError(report(list(schema_problems(invalid, document)))) from None
