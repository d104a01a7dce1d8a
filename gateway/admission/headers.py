"""The request headers that the gateway itself reads."""

import math
import random
from collections.abc import Mapping

from gateway.text import printable
from providers.errors import BadRequestException

VIA = "x-gateway-via"
MAX_HOPS = 8


def label(headers: Mapping[str, str], name: str) -> str:
    """A header that goes into logs, labels and replies, made short and printable."""
    return printable(headers.get(name, "")[:200])


def run_id(headers: Mapping[str, str]) -> str:
    return label(headers, "x-request-id") or random.randbytes(16).hex()


def own_timeout(headers: Mapping[str, str]) -> float | None:
    given = headers.get("x-gateway-timeout")
    if given is None:
        return None
    try:
        seconds = float(given)
    except ValueError:
        seconds = 0
    if not 0 < seconds < math.inf:
        raise BadRequestException("x-gateway-timeout must be a positive number of seconds", code="invalid_header")
    return seconds


def asks_low_priority(headers: Mapping[str, str]) -> bool:
    given = headers.get("x-gateway-priority", "normal").strip().lower()
    if given not in ("low", "normal"):
        raise BadRequestException("x-gateway-priority must be 'low' or 'normal'", code="invalid_header")
    return given == "low"


def onward_headers(headers: Mapping[str, str], gateway_id: str) -> dict[str, str]:
    """The headers that go to every provider. One lists the gateways passed so far, to detect a loop."""
    passed = label(headers, VIA)
    if gateway_id in passed or passed.count(",") >= MAX_HOPS - 1:
        message = "This request has been through this gateway already: a provider's base_url leads back to it"
        raise BadRequestException(message, http_status=508, code="loop_detected")
    onward = {VIA: f"{passed},{gateway_id}" if passed else gateway_id}
    if "traceparent" in headers:
        for name in ("traceparent", "tracestate"):
            value = label(headers, name)
            if value:
                onward[name] = value
    return onward


def client_timeout(headers: Mapping[str, str]) -> float | None:
    """How long the client will wait, as the official SDKs state it. They write a word where there is no limit."""
    given = headers.get("x-stainless-read-timeout") or headers.get("x-stainless-timeout")
    if not given:
        return None
    try:
        seconds = float(given)
    except ValueError:
        return None
    return seconds if 0 < seconds < math.inf else None
