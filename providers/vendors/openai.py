"""OpenAI, and every server that is compatible with it."""

from typing import Self

from providers.vendors.vendor import MissingSettingError, Vendor, VendorSettings


class OpenAI(Vendor):
    name = "openai"
    may_serve_responses = True
    relays_prefill = False  # a relay to Claude may or may not, and a wrong guess would garble an answer

    @classmethod
    def configure(cls, settings: VendorSettings) -> Self:
        if not settings.base_url:
            raise MissingSettingError("needs a base_url, or 'preset: openai'")
        return cls(settings.base_url)

    def wire_format(self, model: str) -> str:
        return "chat"

    def embeddings_format(self, model: str) -> str:
        return "openai"

    def url(self, model: str, operation: str) -> str:
        return f"{self.base_url}/{operation}"
