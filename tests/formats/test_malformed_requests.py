"""A request of the wrong shape is passed on or refused by name. It never trips a TypeError or the like in our code."""

import contextlib
import copy
import json
from unittest import mock

import msgspec
import pytest

from providers.destination import Destination
from providers.errors import GatewayError
from providers.formats.endpoint import Upstream
from providers.formats.registry import all_endpoints
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.provider import Provider
from providers.vendors.presets import PRESETS
from providers.wire.checked import MalformedError

MISSING = object()
WRONG_VALUES = (MISSING, None, 7, True, "x", [7], [[]], {"x": []})
SCHEMA = {
    "type": "object",
    "properties": {"city": {"allOf": [{"properties": {"name": {"type": "string"}}, "required": ["name"]}]}},
    "required": ["city"],
    "additionalProperties": False,
    "anyOf": [{"properties": {}}],
}
REQUESTS = {
    "/v1/chat/completions": {
        "messages": [
            {"role": "user", "content": [{"type": "file", "file": {"file_data": "data:text/plain;base64,aGk="}}]},
            {
                "role": "assistant",
                "reasoning_details": [{"signature": "gwseal1_x"}],
                "tool_calls": [{"id": "c" * 50, "function": {"name": "f", "arguments": "{}"}}],
            },
            {"role": "tool", "tool_call_id": "c" * 50, "content": "ok"},
        ],
        "tools": [{"type": "function", "function": {"name": "f", "parameters": SCHEMA, "strict": True}}],
    },
    "/v1/messages": {
        "max_tokens": 100_000,
        "thinking": {"type": "adaptive", "budget_tokens": 2000},
        "output_config": {"effort": "high"},
        "messages": [
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "signature": "s"},
                    {"type": "tool_use", "id": "a.b", "name": "f", "input": {}},
                ],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a.b"}]},
            {"role": "assistant", "content": [{"type": "text", "text": "So ", "citations": [{"url": "u"}]}]},
        ],
    },
    "/v1/responses": {
        "include": ["reasoning.encrypted_content"],
        "max_output_tokens": 5,
        "input": [
            {"type": "reasoning", "id": "rs_1", "encrypted_content": "e"},
            {"type": "function_call", "id": "fc_1", "call_id": "c" * 70, "name": "f", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "c" * 70, "output": "ok"},
        ],
    },
}
MODELS = {
    "openai": "gpt-4o",
    "mistral": "mistral-large",
    "anthropic": "claude-haiku-4-5",
    "gemini": "gemini-3-pro",
    "bedrock": "anthropic.claude-haiku-4-5",
}


def damaged(value):
    """Every copy of the value with one part, at any depth, missing or of another type."""
    if not isinstance(value, dict | list):
        return
    for key in value if isinstance(value, dict) else range(len(value)):
        for replacement in (*WRONG_VALUES, *damaged(value[key])):
            changed = copy.copy(value)
            if replacement is MISSING:
                del changed[key]
            else:
                changed[key] = replacement
            yield changed


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("path", REQUESTS)
def test_request_of_any_wrong_shape_is_planned_or_refused_by_name(path, name):
    endpoint = all_endpoints()[path]
    preset = PRESETS[name]
    provider = Provider(name, preset.vendor("http://127.0.0.1"), server=preset.server, responses=preset.responses)
    memory = mock.Mock(issuer_of=lambda signature: None, recall=lambda *_: [])

    def plan(fields):
        request = endpoint.read(json.dumps(fields | {"model": "route"}).encode(), {}, lambda: 0)
        upstream = Upstream(Destination(provider, MODELS[name]), "000000", ReasoningFilter(name, memory))
        return endpoint.plan(request, upstream)

    assert plan(REQUESTS[path]).call.body
    for fields in damaged(REQUESTS[path]):
        with contextlib.suppress(GatewayError, MalformedError, msgspec.DecodeError):
            plan(fields)
