"""The quick reading of a chat request must agree with the plain one."""

import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.errors import BadRequestException
from providers.formats.chat.soundness import split_if_sound
from providers.formats.registry import all_endpoints
from providers.wire import dumps

TEXT = st.text(alphabet='ab"[]{}:,\\ \né', max_size=8) | st.just('"messages": [')
VALUES = st.recursive(
    st.none() | st.integers(0, 9) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT | st.just("messages"), inner, max_size=3),
    max_leaves=8,
)
HISTORY = st.lists(st.fixed_dictionaries({"role": st.just("user"), "content": VALUES}), max_size=3)
OTHERS = st.dictionaries(TEXT, VALUES, max_size=2)


@given(OTHERS, HISTORY, OTHERS, st.sampled_from([None, 0, 2]))
def test_the_fields_are_those_of_the_body(before, history, after, indent):
    request = {**before, "messages": history, **after}
    fields = split_if_sound(json.dumps(request, indent=indent).encode())
    assert json.loads(dumps(fields)) == request


@pytest.mark.parametrize(
    "message",
    [
        {"tool_calls": [{"id": "x" * 41}]},
        {"tool_calls": [{"id": "a", "extra_content": {}}]},
        {"reasoning_details": [{"data": "signed"}]},
        "not an object",
    ],
)
def test_a_history_that_may_need_repair_is_not_called_sound(message):
    assert split_if_sound(json.dumps({"messages": [message], "model": "m"}).encode()) is None


@pytest.mark.parametrize("body", [b'{"messages": [] "model": "m"}', b'{"messages": []]}', b'{"messages": [],}'])
def test_damage_beside_the_history_is_not_called_sound(body):
    assert split_if_sound(body) is None


@pytest.mark.parametrize("operation", ["chat/completions", "messages", "responses", "embeddings"])
def test_byte_that_is_not_utf_8_is_refused_wherever_it_stands(operation):
    endpoint = all_endpoints()[f"/v1/{operation}"]
    call = {"id": "call_1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    history = [
        {"role": "user", "content": [{"type": "text", "text": "é"}]},
        {"role": "assistant", "tool_calls": [call]},
    ]
    request = {"model": "m", "user": "é", endpoint.history_field: history, "metadata": {"key": ["value"]}}
    body = json.dumps(request, ensure_ascii=False).encode()
    assert endpoint.read(body, {}, time.time).model == "m"
    for position in range(len(body)):
        with pytest.raises(BadRequestException):
            endpoint.read(body[:position] + b"\xff" + body[position:], {}, time.time)
