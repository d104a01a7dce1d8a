"""Who may use the gateway: client keys, the admin key, and the guard against web pages when there are no keys."""

import base64
import contextlib
import copy
import ipaddress
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from gateway.admission.keys import hash_of_sent, hash_of_written
from providers.errors import BadRequestException

_EXPOSED = (
    "x-request-id, retry-after, x-should-retry, x-gateway-provider-request-id,"
    " x-gateway-provider, x-gateway-model, x-gateway-attempts, x-gateway-dropped, x-gateway-estimated"
)


@dataclass(frozen=True, slots=True)
class Client:
    name: str = ""
    routes: frozenset[str] | None = None
    requests_per_minute: int | None = None
    tokens_per_minute: int | None = None
    may_skip: bool = False
    is_low_priority: bool = False
    team: str = ""
    team_requests_per_minute: int | None = None
    team_tokens_per_minute: int | None = None
    works_until: float = math.inf  # by the wall clock; minus infinity if it is disabled or revoked

    def may_use(self, route: str) -> bool:
        return self.routes is None or route in self.routes


ANYONE = Client(may_skip=True)


class Access:
    """Keys are looked up by their hash, so the time taken tells nothing of how much of a guess was right."""

    def __init__(
        self,
        clients_by_key_hash: Mapping[str, Client],
        *,
        is_locked: bool,
        admin_key: str | None,
        any_host: bool,
        allowed_hosts: Iterable[str],
        cors_origins: Iterable[str],
    ) -> None:
        """A gateway that has clients is locked, even if none of them has a key that works."""
        self.clients = clients_by_key_hash
        self.is_locked = is_locked
        self._admin = hash_of_written(admin_key) if admin_key else None
        self._any_host = any_host
        self._hosts = {"localhost", "127.0.0.1", *(host.lower() for host in allowed_hosts)}
        self._origins = {origin.lower().rstrip("/") for origin in cors_origins}

    def revoking(self, ends_by_key_hash: Mapping[str, float]) -> "Access":
        access = copy.copy(self)
        access.clients = {
            key: replace(client, works_until=ends_by_key_hash[key]) if key in ends_by_key_hash else client
            for key, client in self.clients.items()
        }
        return access

    def client(self, headers: Mapping[str, str], wall: float) -> Client:
        if not self.is_locked:
            self._refuse_web_pages(headers)
            return ANYONE
        message = "Send a key from the gateway's 'clients' as 'Authorization: Bearer', 'x-api-key' or 'api-key'"
        for key in (_credentials(headers, "bearer"), headers.get("x-api-key"), headers.get("api-key")):
            client = self.clients.get(hash_of_sent(key)) if key else None
            if client and wall < client.works_until:
                return client
            if client:
                message = "This key has expired" if math.isfinite(client.works_until) else "This key has been revoked"
        raise BadRequestException(message, http_status=401, code="invalid_api_key")

    def admit_admin(self, headers: Mapping[str, str]) -> None:
        if self._admin is None and not self.is_locked:
            return self._refuse_web_pages(headers)
        key = _credentials(headers, "bearer")
        with contextlib.suppress(ValueError):
            key = key or base64.b64decode(_credentials(headers, "basic")).decode().partition(":")[2]
        if not key or hash_of_sent(key) != self._admin:
            how = "as a Bearer token or a Basic password" if self._admin else "which the priority file does not set yet"
            raise BadRequestException(f"This needs server.admin_key, {how}", http_status=401, code="invalid_admin_key")
        return None

    def admit_change(self, headers: Mapping[str, str]) -> None:
        """A browser adds a cached Basic password by itself, and an Origin to every POST, so neither is taken."""
        if "origin" in headers:
            raise BadRequestException("A web page cannot change the gateway", http_status=403, code="foreign_origin")
        key = _credentials(headers, "bearer")
        if not key or hash_of_sent(key) != self._admin:
            message = "This needs the gateway's admin key, as a Bearer token, and was sent no key or another one"
            if self._admin is None:
                message = "This needs an admin key, and the gateway has none; set server.admin_key in its priority file"
            raise BadRequestException(message, http_status=401, code="invalid_admin_key")

    def cors_headers(self, headers: Mapping[str, str]) -> dict[str, str]:
        origin = headers.get("origin")
        if not (origin and self._allows_origin(origin)):
            return {}
        cors = {"Access-Control-Allow-Origin": origin, "Access-Control-Expose-Headers": _EXPOSED, "Vary": "Origin"}
        if "access-control-request-method" in headers:
            cors["Access-Control-Allow-Methods"] = "GET, POST, DELETE"
            cors["Access-Control-Allow-Headers"] = headers.get("access-control-request-headers", "")
            cors["Access-Control-Max-Age"] = "600"
        return cors if all(value.isascii() for value in cors.values()) else {}

    def _allows_origin(self, origin: str) -> bool:
        return origin.lower() in self._origins or "*" in self._origins

    def _refuse_web_pages(self, headers: Mapping[str, str]) -> None:
        """Without client keys, any web page could spend the user's credits, directly or by DNS rebinding."""
        authority = headers.get("host", "localhost").lower()
        origin = headers.get("origin")
        host = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
        if not (host in self._hosts or self._any_host or is_loopback(host)):
            message = "This Host is refused while there are no client keys; add it to server.allowed_hosts"
            raise BadRequestException(message, http_status=403, code="foreign_host")
        if origin is not None and origin.lower() != f"http://{authority}" and not self._allows_origin(origin):
            message = "Web pages are refused while there are no client keys; add this Origin to server.cors_origins"
            raise BadRequestException(message, http_status=403, code="foreign_origin")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _credentials(headers: Mapping[str, str], scheme: str) -> str:
    given, _, credentials = headers.get("authorization", "").partition(" ")
    return credentials.strip() if given.lower() == scheme else ""
