"""One model at one provider. This is where a vendor, a wire format and a profile come together."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any

from providers.call import Call
from providers.profiles.catalog import ModelAddress
from providers.profiles.models import ModelProfile, profile_of
from providers.profiles.servers import ServerProfile
from providers.provider import Provider
from providers.vendors.vendor import ApiRequest
from providers.wire import Json, dumps

_JSON_HEADERS = {"content-type": "application/json", "accept": "application/json, */*;q=0.9"}
_CAP_OF_UNKNOWN_MODEL = 8192
_HIGHEST_DEFAULT_CAP = 32_000  # roomy, yet far inside any context window


@dataclass(frozen=True)
class Destination:
    provider: Provider
    model: str
    _: KW_ONLY
    declared_prefill: bool | None = None
    declared_max_output: int | None = None
    override: Mapping[str, Any] = field(default_factory=dict)
    drop: tuple[str, ...] = ()

    @cached_property
    def profile(self) -> ModelProfile:
        return profile_of(self.model)

    @cached_property
    def catalog_address(self) -> ModelAddress:
        return ModelAddress(base_url=self.provider.base_url, vendor=self.provider.catalog_vendor, model=self.model)

    @cached_property
    def server(self) -> ServerProfile:
        return self.provider.vendor.server_of(self.model) or self.provider.server

    @cached_property
    def wire_formats(self) -> tuple[str, ...]:
        """The names of the formats in which the model takes a conversation, the usual one first."""
        vendor = self.provider.vendor
        usual = vendor.wire_format(self.model)
        if vendor.also_serves_messages(self.model) and not self.override:  # an override names the usual one's fields
            return (usual, "messages")
        return (usual, "responses") if self.provider.responses and usual == "chat" else (usual,)

    @property
    def prefill(self) -> bool:
        """Whether the model is known to carry on from a final assistant message."""
        if self.declared_prefill is not None:
            return self.declared_prefill
        return bool(self.profile.prefill) and self.provider.vendor.relays_prefill

    @property
    def needs_reasoning_content(self) -> bool:
        """Whether a past tool call in a chat request is refused without it."""
        return self.server.needs_reasoning_content or self.profile.needs_reasoning_content

    @property
    def max_output(self) -> int | None:
        return self.declared_max_output or self.profile.max_output

    @property
    def default_cap(self) -> int:
        """The output cap for a format that demands one, where the client gave none."""
        return self.declared_max_output or min(self.profile.max_output or _CAP_OF_UNKNOWN_MODEL, _HIGHEST_DEFAULT_CAP)

    def capped(self, tokens: int) -> int:
        return min(tokens, self.max_output or tokens)

    def json_call(self, operation: str, fields: Json, headers: Mapping[str, str]) -> Call:
        request = self.provider.vendor.repackage(ApiRequest(operation, fields, headers))
        return self.call(request.operation, dumps(request.fields), request.headers)

    def call(self, operation: str, body: bytes, headers: Mapping[str, str], method: str = "POST") -> Call:
        """Address a body to this model. It is JSON unless `headers` say otherwise."""
        url = self.provider.vendor.url(self.model, operation)
        return Call(self.provider, url=url, body=body, headers={**_JSON_HEADERS, **headers}, method=method)
