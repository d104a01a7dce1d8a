"""Each vendor's plain reply and errors, as a client sees them. The gateway runs in this process, on mocked HTTP."""

from dataclasses import dataclass
from unittest.mock import Mock

import aiohttp
import pytest
from aioresponses import aioresponses

from tests.rig import HELLO, refusal, wire
from tests.rig.in_process import client_of_gateway

ORIGIN = "http://127.0.0.1:9"
KEY = "sk-key-of-the-provider-0000"


class MockedResponse(aiohttp.ClientResponse):
    """aioresponses 0.7.9 leaves out an argument that aiohttp requires since 3.14."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **{"stream_writer": Mock(output_size=0)} | options)


@dataclass(frozen=True)
class Vendor:
    path: str
    key_header: str
    answer: dict
    errors: dict  # by category: what the vendor sends
    base_path: str = ""

    @property
    def base_url(self):
        return ORIGIN + self.base_path


def failure(status, payload, headers=None):
    return {"status": status, "payload": payload, "headers": headers}


def google_failure(status, name, message):
    return failure(status, {"error": {"code": status, "status": name, "message": message}})


def aws_failure(status, name, message):
    return failure(status, {"message": message}, {"x-amzn-ErrorType": name})


OPENAI_ERRORS = {
    "rate_limit": failure(429, wire.error("rate_limit_exceeded", "Slow down"), {"Retry-After": "120"}),
    "billing": failure(429, wire.error("insufficient_quota", "You exceeded your current quota")),
    "auth": failure(401, wire.error("invalid_api_key", f"Incorrect API key provided: {KEY}")),
    "model_unavailable": failure(404, wire.error("model_not_found", "No such model")),
    "overloaded": failure(503, wire.error("server_error", "Overloaded")),
    "context_overflow": failure(400, wire.error("context_length_exceeded", "Too long")),
}
GOOGLE_ANSWER = {
    "candidates": [{"content": {"role": "model", "parts": [{"text": "Hi"}]}, "finishReason": "STOP"}],
    "usageMetadata": {"promptTokenCount": 11, "candidatesTokenCount": 7},
}
GOOGLE_ERRORS = {
    "rate_limit": google_failure(429, "RESOURCE_EXHAUSTED", "Resource exhausted"),
    "auth": google_failure(401, "UNAUTHENTICATED", "Invalid credentials"),
    "model_unavailable": google_failure(404, "NOT_FOUND", "models/m is not found"),
    "overloaded": google_failure(503, "UNAVAILABLE", "The model is overloaded"),
}
VENDORS = {
    "openai": Vendor(
        path="/chat/completions", key_header="authorization", answer=wire.completion("Hi"), errors=OPENAI_ERRORS
    ),
    "azure": Vendor(
        path="/openai/v1/chat/completions",
        key_header="api-key",
        answer=wire.completion("Hi"),
        errors=OPENAI_ERRORS | {"content_filter": failure(400, wire.error("content_filter", "It was filtered"))},
    ),
    "anthropic": Vendor(
        path="/v1/messages",
        key_header="x-api-key",
        answer=wire.claude_message([{"type": "text", "text": "Hi"}]),
        errors={
            "rate_limit": failure(429, wire.claude_error("rate_limit_error", "Slow down"), {"Retry-After": "120"}),
            "auth": failure(401, wire.claude_error("authentication_error", "invalid x-api-key")),
            "overloaded": failure(529, wire.claude_error("overloaded_error", "Overloaded")),
            "context_overflow": failure(400, wire.claude_error("invalid_request_error", "prompt is too long")),
        },
    ),
    "gemini": Vendor(
        path="/v1beta/models/m:generateContent", key_header="x-goog-api-key", answer=GOOGLE_ANSWER, errors=GOOGLE_ERRORS
    ),
    "vertex": Vendor(
        base_path="/v1/projects/p/locations/global",
        path="/publishers/google/models/m:generateContent",
        key_header="authorization",
        answer=GOOGLE_ANSWER,
        errors=GOOGLE_ERRORS,
    ),
    "bedrock": Vendor(
        path="/model/m/converse",
        key_header="authorization",
        answer={
            "output": {"message": {"role": "assistant", "content": [{"text": "Hi"}]}},
            "stopReason": "end_turn",
            "usage": {"inputTokens": 11, "outputTokens": 7},
        },
        errors={
            "rate_limit": aws_failure(429, "ThrottlingException", "Too many requests"),
            "auth": aws_failure(403, "UnrecognizedClientException", "The security token is invalid"),
            "overloaded": aws_failure(503, "ServiceUnavailableException", "Try again"),
            "context_overflow": aws_failure(400, "ValidationException", "Input is too long for requested model."),
        },
    ),
}


@pytest.fixture
def mocked():
    with aioresponses() as mock:
        yield mock


@pytest.fixture
def will(mocked, name):
    def reply_with(**reply):
        mocked.post(VENDORS[name].base_url + VENDORS[name].path, response_class=MockedResponse, repeat=True, **reply)

    return reply_with


@pytest.fixture
async def ask(name, tmp_path):
    provider = {"type": name, "base_url": VENDORS[name].base_url, "api_key": KEY}
    settings = {"providers": {"a": provider}, "routes": {"chat": ["a/m"]}, "defaults": {"max_retry_after": 0}}
    async with client_of_gateway(settings, tmp_path) as sdk:
        yield lambda: sdk.chat.completions.create(model="chat", messages=HELLO)


@pytest.mark.parametrize("name", VENDORS)
async def test_answer_arrives_with_its_usage(name, ask, will, mocked):
    will(payload=VENDORS[name].answer)
    reply = await ask()
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("Hi", "stop")
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens) == (11, 7)
    [[sent]] = mocked.requests.values()
    assert sent.kwargs["headers"][VENDORS[name].key_header].removeprefix("Bearer ") == KEY


@pytest.mark.parametrize(("name", "category"), [(name, kind) for name in VENDORS for kind in VENDORS[name].errors])
async def test_error_gets_its_category(name, category, ask, will):
    will(**VENDORS[name].errors[category])
    error = await refusal(ask())
    assert error.body["attempts"][0]["error_category"] == category
    assert KEY not in error.response.text


@pytest.mark.parametrize("name", VENDORS)
@pytest.mark.parametrize(
    ("reply", "category"),
    [
        ({"body": "<html>Sign in to this network</html>"}, "invalid_response"),
        ({"payload": {}}, "invalid_response"),
        ({"exception": aiohttp.ServerDisconnectedError()}, "connection"),
        ({"exception": aiohttp.ConnectionTimeoutError()}, "timeout"),
    ],
)
async def test_what_is_no_answer_is_the_providers_failure(name, reply, category, ask, will):
    will(**reply)
    error = await refusal(ask())
    assert error.body["attempts"][0]["error_category"] == category
