"""Turns a provider's failure into one of our errors: by code, then by phrase within a status, then by status."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from providers.errors import (
    FailoverableException,
    GatewayError,
    ProviderAuthException,
    ProviderOverloadedException,
    RateLimitedException,
    Scope,
)
from providers.errors.fault import MAX_MESSAGE, Fault, read_fault
from providers.errors.retry_hints import retry_delay
from providers.errors.rules import BUILT_IN_RULES, STOP_ORDER, Rule

_ONE_WORD_FIELDS = "messages|input|contents|prompt|system|tools|temperature|thinking|reasoning|stop|stream|seed|n"
# `model` is left out: a retired model or a closed account is refused under that name for every request.
_NAMES_A_PARAMETER = re.compile(
    r"(?<![\w./-])[a-z_]+(?:\[\d+\]|\.\d+[.:])"  # messages.1.content, tools[0]
    r"""|\b(?:parameter|argument|field|property|name)s?(?: supplied)?:? ['"`](?!model\b)\w"""
    rf"""|['"`](?:{_ONE_WORD_FIELDS})['"`.]|^(?:{_ONE_WORD_FIELDS})(?::|\.\w| must)"""
    r"|\b(?:max_\w{0,20}tokens|top_[pk]|tool_(?:choice|calls?|use)|response_format|reasoning_effort|\w{1,20}_penalty)\b"
)

# An error inside a 200 has no status of its own, so its label stands in for one.
_STATUS_OF_CODE = {
    "tool_use_failed": 200,  # the model wrote a broken call; the request was sound
    "rate_limit_exceeded": 429,
    "rate_limit_error": 429,
    "rate_limited": 429,
    "slow_down": 429,
    "too_many_requests": 429,
    "resource_exhausted": 429,
    "throttlingexception": 429,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "invalid_argument": 400,
    "invalid_request_error": 400,
    "invalid_encrypted_content": 400,
    "previous_response_not_found": 400,
    "validationexception": 400,
}
_SUMMARY = {
    "rate_limit": "rate limited",
    "overloaded": "the provider is overloaded or failing",
    "connection": "the request was redirected or did not reach the provider",
    "billing": "the provider account is out of credit or quota",
    "auth": "the provider rejected the gateway's key",
    "invalid_response": "the answer was not valid",
    "model_unavailable": "the model is not available there",
}


def classify(
    status: int, headers: Mapping[str, str], payload: Any, now: float, custom: Sequence[Rule] = ()
) -> GatewayError:
    """`payload` is the parsed body, `status` is 200 for an error inside a reply, and `now` is Unix time."""
    fault = read_fault(status, headers, payload)
    meant = _implied_status(fault) if status == 200 else status
    rule = _first_match((STOP_ORDER, *custom, *BUILT_IN_RULES), meant, fault)
    kind = rule.kind
    goes_to_client = not issubclass(kind, FailoverableException)
    error = kind(
        f"{_SUMMARY.get(kind.category, 'the provider refused the request')} (HTTP {status})",
        # Auth errors quote parts of the key, which no exact match would find.
        said="" if kind is ProviderAuthException else fault.message,
        provider_status=status,
        http_status=meant if goes_to_client and 400 <= meant < 500 else None,
        code=_text_field(fault, "code"),
        param=_text_field(fault, "param"),
        retry_after=_delay(rule, fault, now),
        scope=_scope(rule, fault),
        is_unclear=rule.is_unclear and not (goes_to_client and (_names_a_parameter(fault) or status in (200, 413))),
    )
    error.hint = fault.message[:MAX_MESSAGE]
    return error


def _first_match(rules: Sequence[Rule], status: int, fault: Fault) -> Rule:
    messages = [layer.message[:MAX_MESSAGE].lower() for layer in fault.layers]
    return next(rule for rule in rules if any(rule.matches(status, fault.codes, message) for message in messages))


def _text_field(fault: Fault, name: str) -> str | None:
    values = (layer.error.get(name) for layer in fault.layers)
    return next((value for value in values if isinstance(value, str)), None)


def _names_a_parameter(fault: Fault) -> bool:
    param = _text_field(fault, "param")
    if param and param not in ("model", "None"):  # LiteLLM spells out a missing one
        return True
    return bool(_NAMES_A_PARAMETER.search(fault.message[:MAX_MESSAGE].lower()))


def _scope(rule: Rule, fault: Fault) -> Scope:
    """A wrapped error is about the relay's account at one provider, so its other models stay in use."""
    scope = rule.scope or rule.kind.scope
    return "key" if scope == "account" and fault.wrapper else scope


def _implied_status(fault: Fault) -> int:
    labelled = next((status for code, status in _STATUS_OF_CODE.items() if code in fault.codes), None)
    stated = str((fault.wrapper or fault).error.get("code"))
    return int(stated) if re.fullmatch("[45][0-9][0-9]", stated) else labelled or 200


def _delay(rule: Rule, fault: Fault, now: float) -> float | None:
    if rule.scope == "request":
        return None
    if rule.kind is RateLimitedException:
        return retry_delay(fault, now)
    # Cloudflare's edge puts fixed values on its own 5xx pages. They are no measure of recovery.
    from_edge = 520 <= fault.status <= 527 or "cloudflare_error" in fault.error
    from_edge |= fault.headers.get("server") == "cloudflare" and not fault.message
    if rule.kind is ProviderOverloadedException and not from_edge:
        return retry_delay(fault, now, rate_limited=fault.status == 429)
    return None
