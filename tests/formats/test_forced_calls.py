"""A model that cannot be forced to call a tool is told to."""

import json

import pytest

from tests.rig import BEDROCK, CLAUDE, HELLO, Call, answers, chain

TARGETS = {
    "messages": CLAUDE | {"model": "claude-sonnet-5-6"},
    "converse": BEDROCK | {"model": "us.anthropic.claude-sonnet-5-6"},
    "relay": {"type": "openai", "model": "anthropic/claude-sonnet-5.6", "strict": False},
}
WEATHER = {"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}
NAMED = {"type": "function", "function": {"name": "weather"}}


@pytest.mark.parametrize("target", [pytest.param(name, marks=chain(one)) for name, one in TARGETS.items()])
@pytest.mark.parametrize(("choice", "words"), [(NAMED, "the tool `weather`"), ("required", "one of the tools")])
async def test_chat_client_gets_its_call(route, target, choice, words):
    route.a.will(answers(Call("weather", {"city": "Oslo"})))
    reply = await route.post(tools=[WEATHER], tool_choice=choice)
    assert (await reply.json())["choices"][0]["message"]["tool_calls"][0]["function"]["name"] == "weather"
    sent = route.a.body
    assert words in json.dumps(sent)
    assert sent.get("tool_choice", sent.get("toolConfig", {}).get("toolChoice")) in (None, "auto", {"type": "auto"})


@chain(TARGETS["messages"])
async def test_messages_client_keeps_its_system_prompt_and_its_single_call(route):
    route.a.will(answers(Call("weather")))
    choice = {"type": "tool", "name": "weather", "disable_parallel_tool_use": True}
    tools = [{"name": "weather", "input_schema": {"type": "object"}}]
    body = {"model": route.name, "max_tokens": 99, "system": "Be brief", "messages": HELLO}
    reply = await route.gateway.request("POST", "/v1/messages", json=body | {"tools": tools, "tool_choice": choice})
    assert reply.status == 200
    own, added = route.a.body["system"]
    assert (own["text"], "`weather`" in added["text"]) == ("Be brief", True)
    assert route.a.body["tool_choice"] == {"type": "auto", "disable_parallel_tool_use": True}
