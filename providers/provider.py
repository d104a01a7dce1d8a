"""One provider in the priority file."""

import ssl
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field

from providers.errors.rules import Rule
from providers.profiles.servers import ServerProfile
from providers.vendors.vendor import Vendor


@dataclass(frozen=True, slots=True, repr=False)
class Provider:
    name: str
    vendor: Vendor
    _: KW_ONLY
    keys: tuple[str, ...] = ("",)
    headers: Mapping[str, str] = field(default_factory=dict)
    server: ServerProfile = field(default_factory=ServerProfile)
    responses: bool = False  # whether it serves the Responses API beside the vendor's usual format
    catalog_vendor: str | None = None
    rules: tuple[Rule, ...] = ()
    proxy: str | None = None
    tls: ssl.SSLContext | bool = True

    @property
    def base_url(self) -> str:
        return self.vendor.base_url

    def auth_headers(self, key: str) -> dict[str, str]:
        return self.vendor.auth_headers(key) if key else {}
