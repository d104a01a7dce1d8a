"""The strict providers are only evidence if they really refuse things."""

import json

import pytest
from botocore.eventstream import EventStreamBuffer
from google.genai.types import GenerateContentResponse

from tests.rig import HELLO, Answer, Call, Think, cloud_rules, rules
from tests.rig.agents import AGENTS, adapter, payloads
from tests.rig.wire_formats import signature

HEADERS = {"anthropic-version": "2023-06-01"}
USE = {"type": "tool_use", "id": "a", "name": "f", "input": {}}
CALL = {"id": "a", "type": "function", "function": {"name": "f", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"max_tokens": None}, "max_tokens"),
        ({"stop": ["x"]}, "unknown fields"),
        ({"temperature": 1.5}, "range"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "role"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "content.0"),
        ({"messages": [{"role": "user", "content": " "}]}, "non-whitespace"),
        ({"messages": [*HELLO, {"role": "assistant", "content": [USE]}, *HELLO]}, "tool_result"),
        ({"thinking": {"type": "enabled", "budget_tokens": 2000}}, "less than max_tokens"),
    ],
)
def test_fake_claude_refuses_what_the_real_one_does(change, reason):
    body = {"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": HELLO}
    assert not list(rules.messages_objections(body, HEADERS))
    assert reason in next(rules.messages_objections(body | change, HEADERS))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"system": "x"}, "unknown fields"),
        ({"stop": list("abcde")}, "at most 4"),
        ({"messages": [{"role": "assistant", "tool_calls": [CALL]}, *HELLO]}, "followed by"),
        ({"messages": [{"role": "assistant", "tool_calls": [CALL | {"id": "a" * 41}]}]}, "long"),
    ],
)
def test_fake_openai_refuses_what_the_real_one_does(change, reason):
    body = {"model": "gpt-4o", "messages": HELLO}
    assert not list(rules.chat_objections(body, {}))
    assert reason in next(rules.chat_objections(body | change, {}))


ANSWER = Answer([Think("Hmm"), "Hello there", Call("f", {"a": 1})], cached=3)


@pytest.mark.parametrize("wire_format", AGENTS)
def test_fake_answers_fit_the_sdks_types(wire_format):
    adapter(AGENTS[wire_format].reply_type).validate_python(ANSWER.whole(wire_format), strict=True)
    for event in payloads(b"".join(ANSWER.frames(wire_format))):
        assert event.get("type") == "ping" or adapter(AGENTS[wire_format].event_type).validate_python(
            event, strict=True
        )


def test_fake_gemini_answers_fit_googles_types():
    for reply in (ANSWER.whole("gemini"), *payloads(b"".join(ANSWER.frames("gemini")))):
        GenerateContentResponse.model_validate_json(json.dumps(reply))


def test_fake_bedrock_answers_fit_the_service_model():
    assert not list(cloud_rules.aws_mismatch(ANSWER.whole("bedrock"), cloud_rules.bedrock_operation().output_shape))
    events = cloud_rules.bedrock_operation("ConverseStream").output_shape.members["stream"]
    frames, buffer = ANSWER.frames("bedrock"), EventStreamBuffer()
    buffer.add_data(b"".join(frames))
    for _, message in zip(frames, buffer, strict=True):
        assert not list(cloud_rules.aws_mismatch({message.headers[":event-type"]: json.loads(message.payload)}, events))


def gemini(*turns):
    contents = [{"role": ("user", "model")[i % 2], "parts": [part]} for i, part in enumerate([{"text": "Hi"}, *turns])]
    return cloud_rules.gemini_objections({"contents": contents}, "gemini-3-flash", "me")


def bedrock(*turns, **fields):
    blocks = [{"text": "Hi"}, *turns]
    messages = [{"role": ("user", "assistant")[i % 2], "content": [block]} for i, block in enumerate(blocks)]
    return cloud_rules.bedrock_objections({"messages": messages, **fields}, "anthropic.claude-sonnet-4-5", "me")


def responses(*items):
    return rules.responses_objections({"model": "gpt-5", "input": [*HELLO, *items]}, {}, "me")


FORGED = signature("another", "Hmm")


@pytest.mark.parametrize(
    ("objections", "reason"),
    [
        (gemini({"txet": "x"}), "Invalid JSON payload"),
        (gemini({"text": "x", "thoughtSignature": FORGED}), "Corrupted thought signature"),
        (gemini({"functionCall": {"name": "f"}}, {"functionResponse": {"name": "f"}}), "missing a thought_signature"),
        (gemini({"functionCall": {"name": "f"}}, {"text": "x"}), "number of function response"),
        (bedrock({"text": " "}), "blank"),
        (bedrock(inferenceConfig={"temperature": 1.5}), "out of range"),
        (bedrock({"toolUse": {"toolUseId": "a|b", "name": "f", "input": {}}}), "constraint"),
        (bedrock({"toolUse": {"toolUseId": "a", "name": "f", "input": {}}}), "toolConfig"),
        (bedrock({"reasoningContent": {"reasoningText": {"text": "Hmm", "signature": FORGED}}}), "`signature`"),
        (responses({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": FORGED}), "not be verified"),
        (responses({"type": "function_call", "call_id": "a", "name": "f", "arguments": ""}), "No tool output"),
    ],
)
def test_other_fakes_refuse_what_the_real_ones_do(objections, reason):
    assert reason in next(objections)
