"""The strict providers are only evidence if they really refuse things."""

import pytest

from tests.rig import HELLO, rules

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
