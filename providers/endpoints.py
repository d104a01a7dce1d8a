"""Where each type of provider takes a request, and how it takes the key."""

from providers.provider import Destination


def url(destination: Destination, operation: str) -> str:
    """`operation` is the path that follows the API's version, such as `chat/completions`."""
    provider = destination.provider
    if provider.type == "anthropic":
        return f"{provider.base_url.removesuffix('/v1')}/v1/{operation}"
    return f"{provider.base_url}/{operation}"


def base_headers(provider_type: str) -> dict[str, str]:
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    if provider_type == "anthropic":
        headers["anthropic-version"] = "2023-06-01"  # the later version refuses every sampling setting
    return headers


def auth_headers(provider_type: str, key: str) -> dict[str, str]:
    if not key:
        return {}
    return {"x-api-key": key} if provider_type == "anthropic" else {"Authorization": f"Bearer {key}"}
