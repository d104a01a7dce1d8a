"""Where each type of provider takes a request, and how it takes the key."""

from urllib.parse import quote

from providers.errors import UntranslatableException
from providers.provider import Destination


def url(destination: Destination, operation: str) -> str:
    """`operation` is the part that names what to do, such as `chat/completions` or `converse`."""
    provider, model = destination.provider, destination.model
    base = provider.base_url
    if provider.type == "openai":
        return f"{base}/{operation}"
    if provider.type == "anthropic":
        return f"{base.removesuffix('/v1')}/v1/{operation}"
    if provider.type == "azure":
        base = base.removesuffix("/v1").removesuffix("/openai")
        if not provider.api_version:
            return f"{base}/openai/v1/{operation}"
        deployment = "" if operation.startswith("responses") else f"/deployments/{_segment(model)}"
        version = f"{'&' if '?' in operation else '?'}api-version={quote(provider.api_version)}"
        return f"{base}/openai{deployment}/{operation}{version}"
    if provider.type == "bedrock":
        return f"{base}/model/{_segment(model)}/{operation}"
    name = _segment(model.removeprefix("models/"))
    if provider.type == "vertex":
        return f"{base}/publishers/google/models/{name}:{operation}"
    return f"{base if base.endswith(('/v1', '/v1beta')) else f'{base}/v1beta'}/models/{name}:{operation}"


def base_headers(provider_type: str) -> dict[str, str]:
    headers = {"content-type": "application/json", "accept": "application/json, */*;q=0.9"}
    if provider_type == "anthropic":
        headers["anthropic-version"] = "2023-06-01"  # the later version refuses every sampling setting
    return headers


def auth_headers(provider_type: str, key: str) -> dict[str, str]:
    if not key:
        return {}
    if provider_type == "anthropic":
        return {"x-api-key": key}
    if provider_type == "azure" and not key.startswith("eyJ"):  # an Entra token is a JWT
        return {"api-key": key}
    if provider_type == "gemini" or (provider_type == "vertex" and key.startswith(("AIza", "AQ."))):
        return {"x-goog-api-key": key}
    return {"authorization": f"Bearer {key}"}


def _segment(model: str) -> str:
    """A client can name the model, and must not reach another path with it."""
    if not model.strip("."):
        raise UntranslatableException("the model's name cannot stand in a URL")
    return quote(model, safe="")
