"""Anthropic, and every server that is compatible with it."""

from providers.vendors.vendor import Vendor


class Anthropic(Vendor):
    name = "anthropic"

    def wire_format(self, model: str) -> str:
        return "messages"

    def url(self, model: str, operation: str) -> str:
        return f"{self.base_url.removesuffix('/v1')}/v1/{operation}"

    def auth_headers(self, key: str) -> dict[str, str]:
        return {"x-api-key": key}
