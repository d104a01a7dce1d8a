"""What each cloud can send after its 200, and what the client then gets."""

import json

import pytest

from tests.rig import AZURE, BEDROCK, GEMINI, OPENAI, VERTEX, chain, refusal, replies, streams, wire
from tests.rig.wire_formats import aws_frame


def gemini(text="", finish=None, **part):
    content = {"role": "model", "parts": [{"text": text, **part}]}
    return wire.data({"candidates": [{"content": content, **({"finishReason": finish} if finish else {})}]})


def google_error(code, status):
    return {"error": {"code": code, "message": "It went wrong", "status": status}}


def aws(kind, **payload):
    return aws_frame(payload, event_type=kind)


def aws_exception(kind):
    return aws_frame({"message": "It went wrong"}, message_type="exception", exception_type=kind)


START, TEXT = aws("messageStart", role="assistant"), aws("contentBlockDelta", delta={"text": "Hi"})
FILTER_RESULTS = wire.chunk(choices=[], id="", model="", prompt_filter_results=[{"prompt_index": 0}])
ANNOTATION = wire.chunk(choices=[{"index": 0, "finish_reason": None, "content_filter_results": {}}])
BLOCKED = {"promptFeedback": {"blockReason": "SAFETY"}}


def rows(*table):
    """Each row is a provider, what it streams, and what follows from that."""
    return [
        pytest.param(frames, outcome, marks=chain(spec, OPENAI), id=f"{spec['type']}-{number}")
        for number, (spec, frames, outcome) in enumerate(table)
    ]


@pytest.mark.parametrize(
    ("frames", "category"),
    rows(
        (AZURE, [FILTER_RESULTS, wire.data(wire.error())], "overloaded"),
        (AZURE, [FILTER_RESULTS], "invalid_response"),
        (GEMINI, [wire.data(google_error(429, "RESOURCE_EXHAUSTED"))], "rate_limit"),
        (GEMINI, [json.dumps(google_error(429, "RESOURCE_EXHAUSTED"), indent=2)], "rate_limit"),
        (VERTEX, [json.dumps([google_error(503, "UNAVAILABLE")], indent=2)], "overloaded"),
        (GEMINI, [gemini(finish="MALFORMED_FUNCTION_CALL")], "invalid_response"),
        (BEDROCK, [START, aws_exception("throttlingException")], "rate_limit"),
        (BEDROCK, [START, aws_exception("serviceUnavailableException")], "overloaded"),
        (BEDROCK, [START, aws_exception("internalServerException")], "overloaded"),
        (BEDROCK, [START, aws_exception("modelStreamErrorException")], "overloaded"),
        (BEDROCK, [aws_frame({}, message_type="error", error_code="ThrottlingException")], "rate_limit"),
        (BEDROCK, [START], "invalid_response"),
    ),
)
async def test_failure_before_any_output_moves_on_unseen(route, frames, category):
    route.a.will(streams(*frames))
    assert await route.ask(stream=True) == "from b"
    assert await route.metric("gateway_provider_failed_over_total", category=category) == 1


@pytest.mark.parametrize(
    ("frames", "category"),
    rows(
        (GEMINI, [wire.data(BLOCKED)], "content_filter"),
        (GEMINI, [gemini("Hi")], "stream_error"),
        (GEMINI, [gemini("Hi", "STOP"), json.dumps(google_error(500, "INTERNAL"), indent=2)], "stream_error"),
        (BEDROCK, [START, aws_exception("validationException")], "invalid_request"),
        (BEDROCK, [START, TEXT], "stream_error"),
        (BEDROCK, [START, TEXT, aws_exception("modelStreamErrorException")], "stream_error"),
    ),
)
async def test_refusal_or_later_break_is_raised_by_the_sdk(route, frames, category):
    route.a.will(streams(*frames))
    assert ((await refusal(route.chunks())).body["error_category"], route.calls) == (category, [1, 0])


@pytest.mark.parametrize(
    ("frames", "finish"),
    rows(
        (AZURE, [FILTER_RESULTS, wire.text("Hi"), wire.chunk(finish="stop"), ANNOTATION, wire.DONE], "stop"),
        (AZURE, [wire.text("Hi"), wire.chunk(finish="content_filter"), wire.DONE], "content_filter"),
        (GEMINI, [gemini("Hmm", thought=True), gemini("H", "STOP"), gemini("i", "STOP")], "stop"),
        (VERTEX, [gemini("Hi"), gemini(finish="SAFETY")], "content_filter"),
        (BEDROCK, [START, TEXT, aws("messageStop", stopReason="end_turn")], "stop"),
        (BEDROCK, [START, TEXT, aws("messageStop", stopReason="guardrail_intervened")], "content_filter"),
        (BEDROCK, [START, TEXT, aws("messageStop", stopReason="content_filtered")], "content_filter"),
    ),
)
async def test_whole_stream_ends_once_with_its_reason(route, frames, finish):
    route.a.will(streams(*frames))
    choices = [choice for chunk in await route.chunks() for choice in chunk.choices]
    assert "".join(choice.delta.content or "" for choice in choices if choice.delta) == "Hi"
    assert [choice.finish_reason for choice in choices if choice.finish_reason] == [finish]


@chain(GEMINI, OPENAI)
async def test_prompt_blocked_inside_a_plain_200_is_a_content_filter_error(route):
    route.a.will(replies(200, BLOCKED))
    error = await refusal(route.ask())
    assert (error.status_code, error.body["error_category"], route.calls) == (400, "content_filter", [1, 0])


@chain(AZURE, OPENAI)
@pytest.mark.parametrize(
    "failure",
    [
        wire.event("error", error={"type": "too_many_requests", "code": "too_many_requests", "message": "Slow"}),
        wire.event("error", code="rate_limit_exceeded", message="Slow"),
        wire.event("response.failed", response={"error": {"code": "rate_limit_exceeded", "message": "Slow"}}),
    ],
    ids=["nested", "flat", "failed"],
)
async def test_azure_rate_limit_after_response_created_moves_on_unseen(route, failure):
    route.a.will(streams(wire.event("response.created", response={"id": "resp_1"}), failure))
    events = [event async for event in await route.client.responses.create(model=route.name, input="Hi", stream=True)]
    assert (events[-1].response.output_text, events[0].response.id) == ("from b", events[-1].response.id)
    assert await route.metric("gateway_provider_failed_over_total", category="rate_limit") == 1
