"""What a relay's wrapped error means, and which refusals need a test call."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.errors.classify import classify


def classified(status, **error):
    return classify(status, {}, {"error": error}, 0)


def in_metadata(body):
    return {"message": "Provider returned error", "code": 400, "metadata": {"raw": json.dumps(body)}}


def in_message(body):
    return {"message": f"litellm.BadRequestError: OpenAIException - {json.dumps(body)}. Group=chat", "code": "400"}


def twice(body):
    return in_message({"error": in_metadata(body)})


@pytest.mark.parametrize("wrap", [in_metadata, in_message, twice])
def test_wrapped_errors_code_and_words_reach_the_client(wrap):
    error = classified(400, **wrap({"error": {"code": "context_length_exceeded", "message": "Too long"}}))
    assert (error.category, error.code, error.message) == ("context_overflow", "context_length_exceeded", "Too long")


def test_spent_account_behind_a_relay_spares_the_relays_other_models():
    error = classified(400, **in_metadata({"error": {"message": "Your credit balance is too low"}}))
    assert (error.category, error.scope) == ("billing", "key")


def test_error_that_the_request_holds_is_not_unwrapped():
    error = classified(400, message='Cannot read {"error": {"code": "insufficient_quota"}}')
    assert error.category == "invalid_request"


@given(st.text("{}[]'\":, 1errormessage"))
def test_malformed_wrapped_error_is_still_a_refusal(text):
    assert classified(400, message=f"Error: {{{text}").category == "invalid_request"
    assert classified(400, metadata={"raw": text}).category == "invalid_request"


@pytest.mark.parametrize(
    "message",
    [
        "messages.1.content: Field required",
        "Invalid 'tools[0].function.name': empty string",
        "temperature: must be at most 1",
        "max_tokens is too large",
        "Unsupported parameter: 'verbosity'",
    ],
)
def test_refusal_that_names_a_parameter_needs_no_test_call(message):
    assert not classified(400, message=message).is_unclear


@pytest.mark.parametrize(
    "error",
    [
        {"message": "model: gpt-4.1 has been withdrawn"},
        {"message": "Invalid parameter: 'model'"},
        {"message": "Not for this account", "param": "model"},
        {"message": "account_closed: see https://example.com/help"},
    ],
)
def test_refusal_that_names_only_the_model_or_nothing_is_unclear(error):
    assert classified(400, **error).is_unclear


def test_models_broken_tool_call_moves_on_and_blames_nobody():
    error = classified(400, code="tool_use_failed", type="invalid_request_error", message="No tool was called")
    assert (error.category, error.scope) == ("invalid_response", "request")


@pytest.mark.parametrize("message", ["Prompt too long by 9 tokens", "Your input tokens exceed what the model takes"])
def test_overflow_is_known_in_other_words(message):
    assert classified(400, message=message).category == "context_overflow"
