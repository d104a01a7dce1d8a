"""Context windows, deprecation and prices, from the data that `genai-prices` ships. Nothing here uses the network.

The library is imported on first use, so that a command with no need of it starts quickly.
"""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from msgspec import Struct

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

MAX_LISTINGS = 5000  # clients can name new models

_PUBLIC_URL = re.compile(r"https://[^/:]+\.[a-z]+(?:[:/]|$)")


class ModelAddress(Struct, frozen=True, kw_only=True):
    """The vendor is found by `base_url`. Behind an address that the catalog does not know, `vendor` names it."""

    base_url: str
    vendor: str | None
    model: str

    @property
    def may_be_listed(self) -> bool:
        """Without a vendor, the catalog knows only HTTPS addresses with a domain name."""
        return self.vendor is not None or _PUBLIC_URL.match(self.base_url) is not None


class Listing(Struct, frozen=True):
    vendor: "Provider"
    model: "ModelInfo"


def vendors() -> list["Provider"]:
    """The first call takes a fraction of a second, so a server makes it before it serves."""
    from genai_prices.data import providers

    return providers


@lru_cache(MAX_LISTINGS)
def look_up(address: ModelAddress) -> Listing | None:
    if not (address.model and address.may_be_listed):
        return None
    at_address = [vendor for vendor in vendors() if re.match(vendor.api_pattern, address.base_url)]
    named = [vendor for vendor in vendors() if vendor.id == address.vendor]
    for vendor in at_address[:1] + named:
        if model := vendor.find_model(address.model, all_providers=vendors()):
            return Listing(vendor, model)
    return None
