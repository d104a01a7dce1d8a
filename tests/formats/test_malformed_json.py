"""JSON of any shape is either read or refused as malformed, so any other exception is a bug of ours."""

import contextlib
import dataclasses
import json
import random

import pytest

from gateway.clock import Clock
from gateway.proxy.reasoning_memory import ReasoningMemory
from gateway.state.ttl_table import TtlTable
from providers.destination import Destination
from providers.errors import GatewayError
from providers.errors.classify import classify
from providers.errors.fault import ReportedError
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import Plan, Upstream
from providers.formats.registry import all_endpoints
from providers.http.eventstream import EventStreamDecoder
from providers.http.sse import SseDecoder
from providers.http.transport import Reply
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.neutral.types import Conversation, Text, Usage
from providers.profiles import servers
from providers.provider import Provider
from providers.vendors.table import VENDORS
from providers.wire import MALFORMED_ERRORS
from providers.wire.checked import MalformedError
from tests.formats import malformed
from tests.formats.malformed import mutations
from tests.rig import HELLO, Answer
from tests.rig.wire_formats import aws_frame

ENDPOINTS = all_endpoints()
TARGETS = {  # the provider's type, and its model
    "chat": ("openai", "gpt-4o"),
    "responses": ("openai", "gpt-5"),
    "messages": ("anthropic", "claude-sonnet-4-5"),
    "gemini": ("gemini", "gemini-2.5-pro"),
    "bedrock": ("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
}
EVERY_REPAIR = dataclasses.replace(
    servers.MISTRAL, needs_reasoning_content=True, needs_thought_signature=True, thinking_blocks_forced_tools=True
)
PAIRS = [
    (operation, wire_format)
    for operation in ("chat/completions", "messages", "responses")
    for wire_format in TARGETS
    if wire_format != "responses" or operation == "responses"
]


def upstream_for(wire_format, model=None, drop=(), server=servers.COMPATIBLE):
    kind, usual_model = TARGETS[wire_format]
    provider = Provider("p", VENDORS[kind]("http://127.0.0.1"), server=server, responses=wire_format == "responses")
    memory = ReasoningMemory(TtlTable("issuers"), Clock())
    return Upstream(Destination(provider, model or usual_model, drop=drop), "000000", ReasoningFilter("p", memory))


def read(operation, fields):
    return ENDPOINTS[f"/v1/{operation}"].read(json.dumps({"model": "m"} | fields).encode(), {}, lambda: 0)


def planned(operation, upstream, **fields):
    return ENDPOINTS[f"/v1/{operation}"].plan(read(operation, fields), upstream)


def greeting(operation):
    return {"input" if operation == "responses" else "messages": HELLO}


def damaged(value):
    """Every single mutation, and a seeded sample of double ones."""
    singles = list(mutations(value))
    chooser = random.Random(0)
    return singles + [chooser.choice(list(mutations(once))) for once in chooser.sample(singles, 10)]


@contextlib.contextmanager
def read_or_refused(given):
    try:
        yield
    except (GatewayError, ReportedError, *MALFORMED_ERRORS):
        pass
    except Exception as error:
        error.add_note(json.dumps(given))
        raise


@pytest.mark.parametrize("operation", malformed.REQUESTS)
def test_request_of_any_shape_is_planned_or_refused(operation):
    endpoint = ENDPOINTS[f"/v1/{operation}"]
    upstreams = [
        *map(upstream_for, TARGETS),
        upstream_for("chat", "gpt-5", drop=("tools.web",), server=servers.OPENAI),
        upstream_for("chat", server=EVERY_REPAIR),
    ]
    assert endpoint.plan(read(operation, malformed.REQUESTS[operation]), upstreams[0])
    for fields in damaged(malformed.REQUESTS[operation]):
        if not isinstance(fields, dict):
            continue
        request = read(operation, fields)
        with contextlib.suppress(GatewayError):
            endpoint.pin(request, lambda _: None)
        endpoint.invites_silence(request)
        for upstream in upstreams:
            with read_or_refused(fields):
                plan = endpoint.plan(request, upstream)
                if isinstance(plan, Plan):
                    plan.reader(plan.draft)
        if isinstance(endpoint, ConversationEndpoint):
            endpoint.is_structured(request)
            endpoint.can_continue(request)
            with read_or_refused(fields):
                endpoint.continued(request.fields, "So far", None)


@pytest.mark.parametrize(("operation", "wire_format"), PAIRS)
def test_reply_of_any_shape_is_read_or_refused(operation, wire_format):
    upstream = upstream_for(wire_format)

    def inspect(reply):
        plan = planned(operation, upstream, **greeting(operation))
        return plan.inspect(Reply(content_type="application/json", body=json.dumps(reply).encode(), headers={}))

    usual = Answer(malformed.ANSWER_PARTS).whole(wire_format)
    assert b"Hi" in inspect(usual).body
    for reply in damaged(usual) + damaged(malformed.RARER_REPLIES[wire_format]):
        with read_or_refused(reply):
            inspect(reply)


@pytest.mark.parametrize(
    ("operation", "wire_format", "model"),
    [
        ("embeddings", "chat", "text-embedding-3-small"),
        ("embeddings", "gemini", "gemini-embedding-001"),
        ("embeddings", "bedrock", "amazon.titan-embed-text-v2:0"),
        ("embeddings", "bedrock", "cohere.embed-english-v3"),
        ("images/generations", "chat", None),
        ("messages/count_tokens", "messages", None),
    ],
)
def test_reply_that_is_no_conversation_is_read_or_refused(operation, wire_format, model):
    fields = {"messages": HELLO} if wire_format == "messages" else malformed.REQUESTS[operation] | {"dimensions": None}
    plan = planned(operation, upstream_for(wire_format, model), **fields)
    for reply in damaged(malformed.EMBEDDING_REPLY | {"input_tokens": 1}):
        with read_or_refused(reply):
            plan.inspect(Reply(content_type="application/json", body=json.dumps(reply).encode(), headers={}))


def mutated_frames(frame, wire_format):
    """Each damaged payload of one frame, with its bytes."""
    if wire_format == "bedrock":
        ((headers, payload),) = EventStreamDecoder().feed(frame)
        for event in mutations(json.loads(payload)):
            yield event, aws_frame(event, event_type=headers[":event-type"])
    elif b"[DONE]" not in frame:
        ((name, payload, _),) = SseDecoder().feed(frame)
        for event in mutations(json.loads(payload)):
            yield event, b"event: %b\ndata: %b\n\n" % (name, json.dumps(event).encode())


def relay(operation, upstream, stream):
    """Pass a stream on, and where its bytes pass, write an ending after them as a rescue would."""
    plan = planned(operation, upstream, stream=True, **greeting(operation))
    reader = plan.reader(plan.draft)
    frames = list(reader.feed(stream))
    if plan.writer:
        frames += () if reader.whole else reader.end()
        written = b"".join(plan.writer.write(frame.events) for frame in frames)
        return written + plan.writer.end(reader.finish, reader.usage)
    writer = ENDPOINTS[f"/v1/{operation}"].new_writer(read(operation, greeting(operation)), Conversation(), plan.draft)
    for frame in frames:
        if frame.raw and not reader.whole:
            writer.follow(frame)
    writer.hand_to(writer, "")
    return writer.write([Text("Hi")]) + writer.end("stop", Usage())


@pytest.mark.parametrize(("operation", "wire_format"), PAIRS)
def test_stream_event_of_any_shape_is_read_or_refused(operation, wire_format):
    upstream = upstream_for(wire_format)
    frames = Answer(malformed.ANSWER_PARTS).frames(wire_format)
    assert b"Hi" in relay(operation, upstream, b"".join(frames))
    for index, frame in enumerate(frames):
        before, after = b"".join(frames[:index]), b"".join(frames[index + 1 :])
        with read_or_refused(f"without frame {index}"):
            relay(operation, upstream, before + after)
        for event, changed in mutated_frames(frame, wire_format):
            for stream in (before + changed, before + changed + after):
                with read_or_refused(event):
                    relay(operation, upstream, stream)


def test_whole_reply_of_any_shape_in_a_chat_stream_is_read_or_refused():
    """Some servers ignore `stream`, and send their one reply as an event."""
    upstream = upstream_for("chat")
    for event in damaged(malformed.RARER_REPLIES["chat"]):
        with read_or_refused(event):
            relay("responses", upstream, b"data: %b\n\ndata: [DONE]\n\n" % json.dumps(event).encode())


@pytest.mark.parametrize("status", [200, 400, 429])
def test_error_of_any_shape_is_classified(status):
    for payload in damaged(malformed.ERROR_REPLY):
        assert isinstance(classify(status, {}, payload, 0.0, ()), GatewayError)


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"messages": [{"content": "Hi"}]}, "'role' is missing"),
        ({"messages": ["Hi"]}, "each item of 'messages' must be an object"),
        ({"messages": HELLO, "max_tokens": True}, "'max_tokens' must be an integer"),
        ({"messages": HELLO, "temperature": [1]}, "'temperature' must be a number"),
    ],
)
def test_refusal_names_the_field(fields, said):
    with pytest.raises(MalformedError, match=said):
        planned("chat/completions", upstream_for("messages"), **fields)


def test_cap_written_as_a_float_is_sent_as_an_integer():
    plan = planned("chat/completions", upstream_for("messages"), messages=HELLO, max_tokens=100.0)
    assert b'"max_tokens":100' in plan.call.body
    assert b"100.0" not in plan.call.body
