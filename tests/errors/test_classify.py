"""Each vendor's way of saying each thing, and the category that it must land in."""

import json
from typing import NamedTuple

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.errors import BY_CATEGORY, FailoverableException
from providers.errors.classify import classify
from providers.errors.fault import parse_error_body
from tests.rig.wire import claude_error as claude


def openai(code, message="", type=None, **fields):
    return {"error": {"message": message, "type": type, "param": None, "code": code, **fields}}


def bad(message, code=None):
    return openai(code, message, "invalid_request_error")


def detailed(type, error_code, message=""):
    return claude(type, message, details={"error_code": error_code})


def openrouter(status, message="", **metadata):
    return {"error": {"code": status, "message": message, "metadata": metadata}}


def mistral(type, message, code=None):
    return {"object": "error", "message": message, "type": type, "param": None, "code": code}


def xai(message, code="Client specified an invalid argument"):
    return {"code": code, "error": message}


def google(code, status, message="", *details):
    return {"error": {"code": code, "message": message, "status": status, "details": list(details)}}


def exhausted(message, *quota_ids):
    violations = [{"quotaId": f"GenerateRequests{name}PerProjectPerModel-FreeTier"} for name in quota_ids]
    failure = {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": violations}
    retry = {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "2s"}
    return google(429, "RESOURCE_EXHAUSTED", message, failure, retry)


class Aws(NamedTuple):
    """Bedrock names the kind of error in a header."""

    kind: str
    message: str = ""


INVALID = "invalid_request_error"
DEPLETED = "Your prepayment credits are depleted. Please go to AI Studio to manage your project and billing."
BAD_KEY = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}
TOO_MANY = "The input token count (1200000) exceeds the maximum number of tokens allowed (1048576)."
ON_DEMAND = "Invocation of model ID anthropic.claude-sonnet-4-5-20250929-v1:0 with on-demand throughput is unsupported."
QUOTA = "You exceeded your current quota, please check your plan and billing details."
SPENT = "Your team has either used all available credits or reached its monthly spending limit."
TOO_LONG = "This model's maximum context length is 8192 tokens. However, you requested 9000."
GROQ_LIMIT = "Rate limit reached. Need more tokens? Upgrade at console.groq.com/settings/billing"
OPENAI_BILLING_CODES = (
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
)

# category: [(vendor, status, body)]
TABLE = {
    "billing": [
        *[("openai", 429, openai(code)) for code in OPENAI_BILLING_CODES],
        ("openai", 429, openai(None, QUOTA, "insufficient_quota")),
        ("anthropic", 400, claude(INVALID, "Your credit balance is too low to access the API.")),
        ("anthropic", 400, claude(INVALID, "You have reached your specified API usage limits.")),
        ("anthropic", 400, claude(INVALID, "You've reached your specified API usage limits.")),
        ("anthropic", 400, claude(INVALID, "You reached your specified workspace API usage limits")),
        ("anthropic", 429, detailed("rate_limit_error", "enforced_spend_limit_reached")),
        ("anthropic", 429, detailed("rate_limit_error", "contract_spend_limit_reached")),
        ("anthropic", 402, claude("billing_error", "")),
        ("anthropic", 400, detailed(INVALID, "organization_on_hold")),
        ("openrouter", 402, openrouter(402, "Insufficient credits")),
        ("openrouter", 402, openrouter(402, "You requested 900 tokens, but can only afford 20")),
        ("openrouter", 403, openrouter(403, limit_source="openrouter_key_limit")),
        ("openrouter", 403, openrouter(403, limit_source="openrouter_workspace_budget")),
        ("openrouter", 403, openrouter(403, limit_source="openrouter_guardrail_budget")),
        ("openrouter", 429, openrouter(429, "Rate limit exceeded: free-models-per-day")),
        ("openrouter", 400, openrouter(400, error_type="token_limit_exceeded")),
        ("groq", 400, bad("", "blocked_api_access")),
        ("xai", 403, xai(SPENT, "The caller does not have permission")),
        ("xai", 429, xai(SPENT, "Some resource has been exhausted")),
        ("xai", 403, xai("You have run out of credits")),
        ("deepseek", 402, openai(INVALID, "Insufficient Balance", "unknown_error")),
        ("together", 402, ""),
        ("mistral", 402, {}),
        ("gemini", 402, google(402, "RESOURCE_EXHAUSTED", DEPLETED)),
        ("gemini", 429, exhausted(DEPLETED)),
        ("gemini", 429, exhausted("Your project has exceeded its monthly spending cap.")),
        ("gemini", 429, exhausted(QUOTA, "PerMinute", "PerDay")),
        ("gemini-openai", 429, [exhausted(QUOTA, "PerDay")]),
        ("gemini", 429, exhausted(f"{QUOTA} Quota exceeded for metric: requests, limit: 0\nPlease retry in 4s.")),
        ("azure", 403, {"statusCode": 403, "message": "Out of call volume quota. Quota will be replenished in 01:00."}),
        ("azure", 403, {"statusCode": 403, "message": "Token quota is exceeded. Try again in 2 hours."}),
        ("bedrock", 429, Aws("ThrottlingException", "Too many tokens per day, please wait before trying again.")),
        ("bedrock", 403, Aws("AccessDeniedException", "Model access is denied due to INVALID_PAYMENT_INSTRUMENT")),
        ("bedrock", 400, Aws("ServiceQuotaExceededException")),
        ("bedrock", 400, Aws("ServiceQuotaExceededException:http://internal.amazon.com/coral/")),
        ("bedrock", 400, Aws("com.amazon.bedrock#ServiceQuotaExceededException:http://internal.amazon.com/#x")),
    ],
    "rate_limit": [
        ("openai", 429, openai("rate_limit_exceeded", type="tokens")),
        ("openai", 429, openai("slow_down")),
        ("openai", 429, openai("rate_limit_exceeded", "Request too large for gpt-4o", "tokens")),
        ("openai", 429, [{"error": {"code": 429, "message": QUOTA}}]),
        ("anthropic", 429, claude("rate_limit_error", "")),
        ("anthropic", 429, detailed("rate_limit_error", "ramp_limit_exceeded")),
        ("openrouter", 429, openrouter(429, error_type="rate_limit_exceeded")),
        ("openrouter", 402, openrouter(402, limit_source="openrouter_in_flight_budget")),
        ("groq", 429, openai("rate_limit_exceeded", GROQ_LIMIT, "tokens")),
        ("groq", 413, openai("rate_limit_exceeded", "Please reduce your message size", "tokens")),
        ("mistral", 429, mistral("rate_limited", "Rate limit exceeded", "1300")),
        ("deepseek", 429, ""),
        ("xai", 429, xai("Too many requests", "Some resource has been exhausted")),
        ("together", 429, openai(None, error_type="dynamic_request_limited")),
        ("together", 429, openai(None, error_type="dynamic_token_limited")),
        ("ollama", 429, {"error": "too many requests"}),
        ("openai", 429, {"cloudflare_error": True, "error_code": 1015, "retry_after": 30}),
        ("azure", 429, openai("429", "Requests have exceeded token rate limit. Please retry after 86400 seconds.")),
        ("gemini", 429, exhausted(f"{QUOTA} Quota exceeded for metric: requests, limit: 10", "PerMinute")),
        ("vertex", 429, google(429, "RESOURCE_EXHAUSTED", "Resource exhausted. Please try again later.")),
        ("vertex", 429, [google(429, "RESOURCE_EXHAUSTED", "Resource exhausted.")]),
        ("bedrock", 429, Aws("ThrottlingException", "Too many tokens, please wait before trying again.")),
    ],
    "overloaded": [
        ("vllm", 500, openai(None, "Could not render 'my prompt is too long, shorten it'")),
        ("openai", 503, openai("server_is_overloaded", type="service_unavailable_error")),
        ("openai", 500, openai(None, type="server_error")),
        ("anthropic", 529, claude("overloaded_error", "Overloaded")),
        ("anthropic", 500, claude("api_error", "")),
        ("anthropic", 504, claude("timeout_error", "")),
        ("openrouter", 502, openrouter(502, error_type="provider_unavailable")),
        ("openrouter", 503, openrouter(503, error_type="provider_overloaded")),
        ("openrouter", 408, openrouter(408)),
        ("groq", 498, openai("capacity_exceeded")),
        ("mistral", 429, mistral(INVALID, "Service tier capacity exceeded for this model.")),
        ("ollama", 503, openai(None, "server busy, please try again", "api_error")),
        ("ollama", 500, {"error": "llama runner process has terminated"}),
        ("ollama", 502, {"error": "cloud model unreachable"}),
        ("vllm", 503, openai(503, "The engine is currently busy")),
        ("llamacpp", 503, openai(503, "Loading model", "unavailable_error")),
        ("llamacpp", 501, openai(501, "Embeddings are off", "not_supported_error")),
        *[(vendor, 503, "") for vendor in ("groq", "mistral", "deepseek", "xai", "together")],
        *[("openai", status, "<html>Origin error</html>") for status in range(520, 527)],
        ("openai", 525, {"cloudflare_error": True, "retryable": False}),
        ("azure", 429, openai("NoCapacity", "The system is currently experiencing high demand.")),
        ("azure", 503, openai("ServiceUnavailable")),
        ("gemini", 503, google(503, "UNAVAILABLE", "The model is overloaded.")),
        ("gemini", 500, google(500, "INTERNAL")),
        ("gemini", 504, google(504, "DEADLINE_EXCEEDED")),
        ("vertex", 503, [google(503, "UNAVAILABLE")]),
        ("bedrock", 503, Aws("ServiceUnavailableException")),
        ("bedrock", 500, Aws("InternalServerException")),
        ("bedrock", 408, Aws("ModelTimeoutException")),
        ("bedrock", 424, Aws("ModelErrorException")),
        ("bedrock", 429, Aws("ModelNotReadyException")),
        ("bedrock", 529, ""),
    ],
    "auth": [
        ("openai", 401, bad("Incorrect API key provided", "invalid_api_key")),
        ("openai", 403, openai("unsupported_country_region_territory")),
        ("anthropic", 401, claude("authentication_error", "invalid x-api-key")),
        ("anthropic", 403, claude("permission_error", "")),
        ("openrouter", 401, openrouter(401)),
        ("openrouter", 403, openrouter(403, "Forbidden")),
        ("xai", 400, xai("Incorrect API key provided: xa***bc.")),
        ("vllm", 401, {"error": "Unauthorized"}),
        ("groq", 403, ""),
        ("azure", 401, openai("401", "Access denied due to invalid subscription key or wrong API endpoint.")),
        ("azure", 403, openai("403", "Access denied due to Virtual Network/Firewall rules.")),
        ("gemini", 400, google(400, "INVALID_ARGUMENT", "API key expired.", BAD_KEY)),
        ("gemini-openai", 400, [google(400, "INVALID_ARGUMENT", "API key not valid. Please pass a valid API key.")]),
        ("gemini", 400, google(400, "FAILED_PRECONDITION", "User location is not supported for the API use.")),
        ("vertex", 401, google(401, "UNAUTHENTICATED")),
        ("vertex", 403, google(403, "PERMISSION_DENIED")),
        ("bedrock", 403, Aws("AccessDeniedException")),
        ("bedrock", 400, Aws("IncompleteSignature")),
        ("bedrock", 400, Aws("IncompleteSignatureException")),
        *[(vendor, 401, "") for vendor in ("groq", "mistral", "deepseek", "together", "llamacpp")],
    ],
    "model_unavailable": [
        ("openai", 404, bad("The model does not exist", "model_not_found")),
        ("anthropic", 404, claude("not_found_error", "model: claude-2")),
        ("openrouter", 400, openai(400, availability={"code": "model_not_found"})),
        ("openrouter", 404, openai(404, availability={"code": "no_endpoints"})),
        ("openrouter", 404, openai(404, availability={"code": "model_deprecated"})),
        ("mistral", 400, mistral("invalid_model", "Invalid model: x", "1500")),
        ("deepseek", 400, bad("Model Not Exist", INVALID)),
        ("ollama", 404, openai(None, 'model "x" not found, try pulling it first')),
        ("vllm", 404, openai(404, "The model `x` does not exist.", "NotFoundError")),
        ("azure", 404, openai("DeploymentNotFound", "The API deployment for this resource does not exist.")),
        ("gemini", 404, google(404, "NOT_FOUND", "models/gemini-1.0-pro is not found for API version v1beta")),
        ("vertex", 404, [google(404, "NOT_FOUND", "Publisher Model `x` was not found")]),
        ("bedrock", 400, Aws("ValidationException", "The provided model identifier is invalid.")),
        ("bedrock", 400, Aws("ValidationException", ON_DEMAND)),
        ("bedrock", 404, Aws("ResourceNotFoundException", "This model version has reached the end of its life.")),
        *[(vendor, 404, "") for vendor in ("groq", "xai", "together")],
    ],
    "context_overflow": [
        ("openai", 400, bad("", "context_length_exceeded")),
        ("openai", 400, bad(TOO_LONG)),
        ("openai", 400, bad("Your input exceeds the context window of this model.")),
        ("anthropic", 400, claude(INVALID, "prompt is too long: 210000 tokens > 200000 maximum")),
        ("anthropic", 400, claude(INVALID, "input length and `max_tokens` exceed context limit")),
        ("openrouter", 400, openrouter(400, error_type="context_length_exceeded")),
        ("groq", 400, bad("Please reduce the length of the messages or completion.")),
        ("mistral", 400, mistral(INVALID, "Prompt is too large for model with 32768 maximum")),
        ("deepseek", 400, bad(TOO_LONG, INVALID)),
        ("xai", 400, xai("This model's maximum prompt length is 131072")),
        ("together", 400, bad("`inputs` tokens + `max_new_tokens` must be <= 8193")),
        ("together", 403, bad("`inputs` tokens + `max_new_tokens` must be <= 8193")),
        ("ollama", 400, bad("the prompt is longer than the context length")),
        ("ollama", 400, bad("the input length exceeds the context length")),
        ("vllm", 400, openai(400, TOO_LONG, "BadRequestError")),
        ("vllm", 400, {"object": "error", "message": TOO_LONG, "code": 400}),
        ("llamacpp", 400, openai(400, type="exceed_context_size_error")),
        ("llamacpp", 500, openai(500, "Context size has been exceeded.", "server_error")),
        ("azure", 400, openai("context_length_exceeded", TOO_LONG)),
        ("gemini", 400, google(400, "INVALID_ARGUMENT", TOO_MANY)),
        ("vertex", 400, [google(400, "INVALID_ARGUMENT", TOO_MANY)]),
        ("bedrock", 400, Aws("ValidationException", "Input is too long for requested model.")),
        ("bedrock", 400, Aws("ValidationException", "The model returned the following errors: prompt is too long")),
        ("bedrock", 400, Aws("ValidationException", "400 Bad Request: Too many input tokens. Max input tokens: 8192")),
    ],
    "content_filter": [
        ("openai", 400, bad("", "content_policy_violation")),
        ("openai", 400, bad("", "invalid_prompt")),
        ("anthropic", 400, claude(INVALID, "Output blocked by content filtering policy")),
        ("openrouter", 403, openrouter(403, "Your input was flagged", reasons=["violence"])),
        ("openrouter", 400, openrouter(400, error_type="content_policy_violation")),
        ("openrouter", 400, openrouter(400, error_type="refusal")),
        ("deepseek", 400, bad("Content Exists Risk", INVALID)),
        ("azure", 400, openai("content_filter", param="prompt", status=400)),
        ("azure", 400, openai(None, innererror={"code": "ResponsibleAIPolicyViolation"})),
    ],
    "invalid_request": [
        ("openai", 400, bad("string too long", "string_above_max_length")),
        ("openai", 400, bad("Invalid schema for function 'get_billing_quota'")),
        ("openai", 400, bad("Invalid value: 'credit balance is too low'", "invalid_value")),
        ("openai", 400, bad("Unknown tool 'insufficient_quota'")),
        ("anthropic", 400, claude(INVALID, "max_tokens: Field required")),
        ("anthropic", 413, claude("request_too_large", "")),
        ("groq", 413, bad("Request Entity Too Large", "request_too_large")),
        ("mistral", 422, mistral(INVALID, {"detail": [{"type": "extra_forbidden"}]})),
        ("gemini", 400, google(400, "INVALID_ARGUMENT", 'Invalid JSON payload received. Unknown name "seed"')),
        ("bedrock", 400, Aws("ValidationException", "The toolConfig field must be defined")),
    ],
}
ROWS = [
    pytest.param(status, body, category, id=f"{category}-{vendor}-{status}")
    for category, rows in TABLE.items()
    for vendor, status, body in rows
]


def judge(status, body, headers=None):
    if isinstance(body, Aws):
        body, headers = {"message": body.message}, {"x-amzn-ErrorType": body.kind}
    raw = body if isinstance(body, str) else json.dumps(body)
    return classify(status, headers or {}, parse_error_body(raw.encode()), now=0)


@pytest.mark.parametrize(("status", "body", "category"), ROWS)
def test_vendors_error_lands_in_its_category(status, body, category):
    error = judge(status, body)
    assert error.category == category
    stays_put = category in ("invalid_request", "context_overflow", "content_filter")
    assert isinstance(error, FailoverableException) is not stays_put


@pytest.mark.parametrize(
    ("body", "category"),
    [
        (openai(None, "The server had an error", "server_error"), "overloaded"),
        (openai("rate_limit_exceeded"), "rate_limit"),
        (openai("insufficient_quota"), "billing"),
        (bad("", "context_length_exceeded"), "context_overflow"),
        (claude("overloaded_error", "Overloaded"), "overloaded"),
        (claude("rate_limit_error", ""), "rate_limit"),
        (claude(INVALID, "Output blocked by content filtering policy"), "content_filter"),
        (openrouter(429), "rate_limit"),
        (openrouter(402), "billing"),
        (openrouter(502), "overloaded"),
        (bad("Failed to call a function", "tool_use_failed"), "overloaded"),
        (openai(400, TOO_LONG, "BadRequestError"), "context_overflow"),
        ({"error": "runner crashed"}, "overloaded"),
        ({"type": "error", "error": {"type": "too_many_requests", "code": "no_capacity"}}, "rate_limit"),
        (google(503, "UNAVAILABLE"), "overloaded"),
        (exhausted(QUOTA, "PerMinute"), "rate_limit"),
        (exhausted(QUOTA, "PerDay"), "billing"),
        ({"code": "throttlingException", "message": "Too many tokens, please wait"}, "rate_limit"),
        ({"code": "serviceUnavailableException"}, "overloaded"),
        ({"code": "internalServerException"}, "overloaded"),
        ({"code": "modelStreamErrorException"}, "overloaded"),
        ({"code": "validationException", "message": "Malformed input"}, "invalid_request"),
        ({"code": "validationException", "message": "Input is too long"}, "context_overflow"),
    ],
)
def test_error_inside_a_200_is_judged_by_its_own_labels(body, category):
    error = judge(200, body)
    assert error.category == category
    assert error.http_status >= 400


@pytest.mark.parametrize(
    "body",
    [
        bad("the reason"),
        [bad("the reason")],
        claude(INVALID, "the reason"),
        mistral(INVALID, "the reason"),
        mistral(INVALID, {"detail": [{"msg": "the reason"}]}),
        xai("the reason"),
        {"detail": "the reason"},
        "the reason",
    ],
)
def test_message_is_found_in_any_envelope(body):
    assert "the reason" in judge(400, body).message


@pytest.mark.parametrize("phrase", ["credit balance is too low", "Incorrect API key provided", "Model Not Exist"])
def test_quoted_prompt_cannot_take_a_provider_out_of_service(phrase):
    assert judge(400, bad(f"Unknown tool '{phrase}'")).category == "invalid_request"


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (429, openai("rate_limit_exceeded", "Request too large for gpt-4o on tokens per min", "tokens")),
        (413, openai("rate_limit_exceeded", "Request too large for model", "tokens")),
        (402, openrouter(402, "You requested 900 tokens, but can only afford 20")),
    ],
)
def test_one_oversized_request_neither_waits_nor_pauses_the_target(status, body):
    error = judge(status, body, {"Retry-After": "2"})
    assert (error.retry_after, error.scope) == (None, "request")


@pytest.mark.parametrize(
    ("status", "body"),
    [(429, openai("insufficient_quota")), (522, "<html></html>"), (502, {"cloudflare_error": True, "retry_after": 60})],
)
def test_delay_that_says_nothing_of_recovery_is_ignored(status, body):
    assert judge(status, body, {"Retry-After": "5"}).retry_after is None


@pytest.mark.parametrize("body", [exhausted(QUOTA, "PerDay"), Aws("ThrottlingException", "Too many tokens per day")])
def test_daily_allowance_pauses_one_model_and_overrides_a_short_hint(body):
    error = judge(429, body)
    assert (error.retry_after, error.scope) == (None, "key")


FIELDS = st.sampled_from(["error", "message", "code", "type", "details", "metadata", "headers", "violations"])
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(FIELDS, inner, max_size=4),
)


@given(st.just(200) | st.integers(300, 599), ANY_JSON)
def test_any_reply_at_all_gets_a_category(status, body):
    error = judge(status, body)
    assert error.category in BY_CATEGORY
    assert error.message
