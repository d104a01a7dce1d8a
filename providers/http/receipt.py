"""What a provider's reply headers say of the call itself: its id, and the allowance that is left."""

from collections.abc import Mapping

_REQUEST_ID_HEADERS = ("x-request-id", "request-id", "x-amzn-requestid", "apim-request-id", "x-goog-request-id")
_RATE_LIMIT_PREFIXES = ("x-ratelimit-", "anthropic-ratelimit-")
_LONGEST_VALUE = 200


def request_id(headers: Mapping[str, str]) -> str | None:
    """What the vendor's support asks for."""
    for name in _REQUEST_ID_HEADERS:
        value = headers.get(name)
        if value and _is_plain(value):
            return value
    return None


def rate_limit_headers(headers: Mapping[str, str]) -> dict[str, str]:
    named = ((name.lower(), value) for name, value in headers.items())
    return {name: value for name, value in named if name.startswith(_RATE_LIMIT_PREFIXES) and _is_plain(value)}


def _is_plain(value: str) -> bool:
    return len(value) <= _LONGEST_VALUE and value.isascii() and value.isprintable()
