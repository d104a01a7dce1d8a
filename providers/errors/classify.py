"""Turns a provider's failure into one of our errors: by code, then by phrase within a status, then by status."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from providers.errors import (
    BY_CATEGORY,
    BadRequestException,
    ContentFilterException,
    ContextOverflowException,
    FailoverableException,
    GatewayError,
    InsufficientCreditsException,
    InvalidResponseException,
    ModelUnavailableException,
    ProviderAuthException,
    ProviderConnectionException,
    ProviderOverloadedException,
    RateLimitedException,
    Scope,
    StopOrderException,
)
from providers.errors.fault import MAX_MESSAGE, Fault, read_fault
from providers.errors.retry_hints import retry_delay


@dataclass(frozen=True, slots=True)
class Rule:
    """Matches when the status is listed (or none is) and a code or the phrase is found (or neither is given)."""

    kind: type[GatewayError]
    statuses: Sequence[int] = ()
    codes: str = ""
    phrase: str = ""
    scope: Scope | None = None
    code_pattern: str = ""  # for a family of codes that a vendor adds to
    is_unclear: bool = False  # it goes by the status alone, which one request can cause as well as an outage

    def matches(self, status: int, codes: frozenset[str], message: str) -> bool:
        if self.statuses and status not in self.statuses:
            return False
        if not (self.codes or self.phrase or self.code_pattern):
            return True
        if self.code_pattern and any(re.search(self.code_pattern, code) for code in codes):
            return True
        return not codes.isdisjoint(self.codes.split()) or bool(self.phrase and re.search(self.phrase, message))


def custom_rule(category: str, status: int | None, phrase: str | None) -> Rule:
    return Rule(BY_CATEGORY[category], (status,) if status else (), phrase=re.escape((phrase or "").lower()))


def _opening(phrases: str) -> str:
    """A message can quote the prompt, so a phrase that overrules its status must precede any quote or colon."""
    return rf"""^(?:(?!: |(?<![a-z])')[^"`]){{0,120}}(?:{phrases})"""


_NO_CREDIT = (
    "used all available credits|run out of credits|monthly spending (limit|cap)|credits are depleted"
    "|invalid_payment_instrument|insufficient (balance|credits)"
)
_OVERFLOW = (
    "max(imum)? context length|exceeds? (the )?(available )?context|(prompt|input) (is )?too long|input tokens exceed"
    "|too many input tokens|exceeds the maximum number of tokens|reduce the length of the messages"
    "|too large for model with|maximum prompt length is|longer than the context length|`max_new_tokens` must be"
    "|context size has been exceeded"
)

# Whatever the wording, an overflow speaks of the input or the context, of tokens, of too much, and gives a count.
_COUNTED_OVERFLOW = (
    r"(?s)^(?=.*\b(?:context|prompt|inputs?|conversation|messages?|request)\b)(?=.*\btokens?\b)(?=.*\d,?\d{3})"
    r"(?=.*(?:exceed|too (?:long|large|many|big)|(?:long|larg|great|bigg)er than|more than|over the|not fit|at most))"
    r"(?!.*(?:output tokens|completion tokens|budget_tokens|per min|max_\w*tokens`? (?:is|must|should)))"
)
_ACCOUNT_LACKS = r"your (?:organi[sz]ation|account|plan|tier|subscription|workspace) (?:must|needs|does not|is not)"

_ONE_WORD_FIELDS = "messages|input|contents|prompt|system|tools|temperature|thinking|reasoning|stop|stream|seed|n"
# `model` is left out: a retired model or a closed account is refused under that name for every request.
_NAMES_A_PARAMETER = re.compile(
    r"(?<![\w./-])[a-z_]+(?:\[\d+\]|\.\d+[.:])"  # messages.1.content, tools[0]
    r"""|\b(?:parameter|argument|field|property|name)s?(?: supplied)?:? ['"`](?!model\b)\w"""
    rf"""|['"`](?:{_ONE_WORD_FIELDS})['"`.]|^(?:{_ONE_WORD_FIELDS})(?::|\.\w| must)"""
    r"|\b(?:max_\w{0,20}tokens|top_[pk]|tool_(?:choice|calls?|use)|response_format|reasoning_effort|\w{1,20}_penalty)\b"
)

_STOP_ORDER = Rule(StopOrderException, code_pattern="^misalignment")
_RULES = (
    Rule(RateLimitedException, codes="openrouter_in_flight_budget"),
    Rule(InsufficientCreditsException, [402], phrase="can only afford", scope="request"),
    Rule(
        InsufficientCreditsException,
        codes="insufficient_quota credit_balance_exhausted organization_spend_limit_exceeded billing_error"
        " project_spend_limit_exceeded organization_usage_limit_exceeded billing_hard_limit_reached billing_not_active"
        " enforced_spend_limit_reached contract_spend_limit_reached organization_on_hold blocked_api_access"
        " openrouter_key_limit openrouter_workspace_budget openrouter_guardrail_budget token_limit_exceeded"
        " servicequotaexceededexception",
    ),
    Rule(InsufficientCreditsException, [402]),
    # Daily allowances are kept for each model, so the provider's other models stay in use.
    Rule(
        InsufficientCreditsException,
        [429],
        "quota_per_day",
        r"limit: 0(?!\.?\d)|too many tokens per day|free-models-per-day",
        scope="key",
    ),
    Rule(InsufficientCreditsException, [403, 429], phrase=_NO_CREDIT),
    # This one request exceeds the whole per-minute allowance: waiting is useless, and others may pass.
    Rule(RateLimitedException, [413], "rate_limit_exceeded", scope="request"),
    Rule(RateLimitedException, [429], phrase="^request too large", scope="request"),
    Rule(ProviderOverloadedException, [429], "modelnotreadyexception", "experiencing high demand|capacity exceeded"),
    Rule(RateLimitedException, [429], is_unclear=True),
    Rule(
        ProviderAuthException,
        codes="invalid_api_key api_key_invalid incompletesignature incompletesignatureexception failed_precondition",
    ),
    Rule(ProviderAuthException, [401]),
    Rule(ModelUnavailableException, [404], phrase="is (not )?a chat model|only supported in v1/", scope="request"),
    Rule(
        ModelUnavailableException,
        codes="model_not_found deploymentnotfound model_deprecated model_decommissioned no_endpoints invalid_model",
    ),
    # The model wrote a broken call. The request was sound, and another model may do better.
    Rule(InvalidResponseException, [400], "tool_use_failed", scope="request"),
    Rule(
        ContextOverflowException,
        code_pattern="(context|prompt_tokens?|input_tokens?).*(exceed|too_long|overflow)|exceed.*context|prompt_too_long",
    ),
    # The request is sound, but this account may not make it. Others, such as those that don't stream, may pass.
    Rule(ModelUnavailableException, [400], phrase=_opening(_ACCOUNT_LACKS), scope="request"),
    Rule(
        ContentFilterException,
        codes="content_filter invalid_prompt refusal moderation_blocked",
        code_pattern="policy_?violation$|^(bio|cyber|safety|content|usage)_policy$",
    ),
    Rule(BadRequestException, [200], code_pattern="(^|_)image(_|$)"),  # how a failed response names a bad image
    Rule(
        BadRequestException,
        [400, 404, 422],
        "invalid_value invalid_type unknown_parameter string_above_max_length previous_response_not_found",
        r"^(previous response|response|item|conversation) with id|^(no such )?file\b",
    ),
    Rule(
        InsufficientCreditsException,
        [400],
        phrase=_opening("credit balance is too low|reached your specified (workspace )?api usage limits"),
    ),
    Rule(ProviderAuthException, [400], phrase=_opening("incorrect api key provided|api key not valid")),
    Rule(
        ModelUnavailableException,
        [400],
        phrase=_opening("model not exist|model not found|model identifier is invalid|on-demand throughput")
        + "|^invalid model|is not a valid model id$",
    ),
    Rule(ContextOverflowException, [400, 403, 413, 422], phrase=_OVERFLOW),
    Rule(ContextOverflowException, [400, 413, 422], phrase=_COUNTED_OVERFLOW),
    Rule(ContextOverflowException, [200, 500], phrase=_opening(_OVERFLOW)),
    Rule(
        ContentFilterException,
        [200, 400, 403],
        phrase="content filtering policy|content exists risk|content violates usage guidelines",
    ),
    Rule(InsufficientCreditsException, [403], phrase="out of (call volume|bandwidth|token) quota|quota (is )?exceeded"),
    Rule(ProviderAuthException, [403], scope="key", is_unclear=True),
    Rule(ModelUnavailableException, [404, 405, 410]),
    Rule(ProviderConnectionException, [*range(300, 400), 407, 421]),
    Rule(ProviderOverloadedException, [408, 409, 424, 425, 498, 499]),
    Rule(BadRequestException, range(400, 500), is_unclear=True),
    Rule(ProviderOverloadedException, [500], is_unclear=True),
    Rule(ProviderOverloadedException),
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
    rule = _first_match((_STOP_ORDER, *custom, *_RULES), meant, fault)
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
