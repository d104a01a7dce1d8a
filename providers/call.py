"""One HTTP request to a provider, complete but for its credentials."""

from msgspec import Struct

from providers.provider import Provider


class Call(Struct):
    provider: Provider
    url: str
    body: bytes
    headers: dict[str, str]  # with lower-case names, as are the provider's
    method: str = "POST"
    acts: bool = False  # it does something at the provider, so it must not be sent twice
