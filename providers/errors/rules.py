"""Which of our errors a provider's codes, phrases and statuses mean. The first rule that matches wins."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from providers.errors import (
    BY_CATEGORY,
    BadRequestException,
    ContentFilterException,
    ContextOverflowException,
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


@dataclass(frozen=True, slots=True)
class Rule:
    """Matches when the status is listed (or none is) and a code or the phrase is found (or neither is given)."""

    kind: type[GatewayError]
    statuses: Sequence[int] = ()
    _: KW_ONLY
    codes: str = ""  # separated by spaces
    phrase: str = ""  # a pattern, for the message in lower case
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

STOP_ORDER = Rule(StopOrderException, code_pattern="^misalignment")
BUILT_IN_RULES = (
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
        codes="quota_per_day",
        phrase=r"limit: 0(?!\.?\d)|too many tokens per day|free-models-per-day",
        scope="key",
    ),
    Rule(InsufficientCreditsException, [403, 429], phrase=_NO_CREDIT),
    # This one request exceeds the whole per-minute allowance: waiting is useless, and others may pass.
    Rule(RateLimitedException, [413], codes="rate_limit_exceeded", scope="request"),
    Rule(RateLimitedException, [429], phrase="^request too large", scope="request"),
    Rule(
        ProviderOverloadedException,
        [429],
        codes="modelnotreadyexception",
        phrase="experiencing high demand|capacity exceeded",
    ),
    Rule(RateLimitedException, [429], is_unclear=True),
    Rule(
        ProviderAuthException,
        codes="invalid_api_key api_key_invalid incompletesignature incompletesignatureexception",
    ),
    Rule(ProviderAuthException, codes="failed_precondition", is_unclear=True),
    # The key is good, but not for this endpoint or model, so the provider's other models stay in use.
    Rule(ProviderAuthException, [401], codes="missing_scope", phrase="permission|scope", scope="key", is_unclear=True),
    Rule(ProviderAuthException, [401], is_unclear=True),
    Rule(ModelUnavailableException, [404], phrase="is (not )?a chat model|only supported in v1/", scope="request"),
    Rule(
        ModelUnavailableException,
        codes="model_not_found deploymentnotfound model_deprecated model_decommissioned no_endpoints invalid_model",
        is_unclear=True,  # it may mean a tool's model, or this model at this endpoint
    ),
    # The model wrote a broken call. The request was sound, and another model may do better.
    Rule(InvalidResponseException, [400], codes="tool_use_failed", scope="request"),
    Rule(
        ContextOverflowException,
        code_pattern="(context|prompt_tokens?|input_tokens?).*(exceed|too_long|overflow)|exceed.*context|prompt_too_long"
        "|(exceed|too_many).*(prompt|input)_tokens",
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
        codes="invalid_value invalid_type unknown_parameter string_above_max_length previous_response_not_found",
        phrase=r"^(previous response|response|item|conversation) with id|^(no such )?file\b",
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
    Rule(ModelUnavailableException, [404, 405, 410], is_unclear=True),
    Rule(ProviderConnectionException, [*range(300, 400), 407, 421]),
    Rule(ProviderOverloadedException, [498]),
    Rule(ProviderOverloadedException, [408, 409, 424, 425, 499], is_unclear=True),
    Rule(BadRequestException, range(400, 500), is_unclear=True),
    Rule(ProviderOverloadedException, [500, 501, 504, 524], is_unclear=True),
    Rule(ProviderOverloadedException),
)
