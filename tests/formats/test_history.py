"""What another vendor left in a history never keeps a request from a backup."""

import json

import pytest

from tests.rig import BEDROCK, CLAUDE, GEMINI, HELLO, OPENAI, Call, answers, chain, streams, wire
from tests.rig.agents import AGENTS, CITY

modes = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
MARK = {"type": "ephemeral", "ttl": "1h"}
PIXEL = "iVBORw0KGgo="
SEARCHES = {  # the tool, and the choice that forces it
    "responses": ({"type": "web_search"}, {"type": "web_search"}),
    "messages": ({"type": "web_search_20250305", "name": "web_search"}, {"type": "tool", "name": "web_search"}),
}


def said(role, *content):
    return {"role": role, "content": list(content)}


def text(words, **more):
    return {"type": "text", "text": words, **more}


async def post(route, endpoint, history, **fields):
    body = {"model": route.name, "input" if endpoint == "responses" else "messages": history, **fields}
    path = "chat/completions" if endpoint == "chat" else endpoint
    return await route.gateway.request("POST", f"/v1/{path}", data=json.dumps(body))


STEPS = {
    "responses": [{"type": "next_years_call", "id": "x", "code": 'say("a")\nb', "encrypted_state": "SECRET"}],
    "messages": [
        said(
            "assistant", {"type": "next_years_result", "content": [{"out": 'say("a")\nb', "encrypted_page": "SECRET"}]}
        )
    ],
    "chat": [said("assistant", {"type": "reasoning", "text": "Hmm"}, {"type": "next_years", "out": 'say("a")\nb'})],
}


@pytest.mark.parametrize("endpoint", STEPS)
@chain(GEMINI)
async def test_unknown_step_becomes_words_without_its_encrypted_state(route, endpoint):
    assert (await post(route, endpoint, [*HELLO, *STEPS[endpoint], *HELLO])).status == 200
    [part] = route.a.body["contents"][1]["parts"]
    assert 'say("a")\nb' in part["text"] and "SECRET" not in part["text"]


@pytest.mark.parametrize(
    ("endpoint", "item"),
    [
        ("responses", {"type": "compaction", "id": "c", "encrypted_content": "gAAA"}),
        ("messages", said("user", {"type": "container_upload", "file_id": "file_1"})),
        ("messages", said("user", {"type": "video", "source": {"type": "url", "url": "https://example.com/v"}})),
    ],
)
@chain(GEMINI)
async def test_content_that_words_would_lose_skips_the_target(route, endpoint, item):
    assert (await post(route, endpoint, [item, *HELLO])).status == 400
    assert not route.a.hits


@chain(CLAUDE)
async def test_image_that_the_assistant_made_follows_in_the_users_turn(route):
    await post(route, "responses", [*HELLO, {"type": "image_generation_call", "result": PIXEL}, *HELLO])
    assert route.a.body["messages"][2]["content"][1]["source"]["data"] == PIXEL


@chain(CLAUDE)
async def test_found_and_deferred_tools_are_sent_whole_without_the_search(route):
    found = {"type": "tool_search_output", "tools": [{"type": "function", "name": "found", "parameters": CITY}]}
    tools = [{"type": "tool_search"}, {"name": "deferred", "parameters": CITY, "defer_loading": True}]
    reply = await post(route, "responses", [*HELLO, found], tools=tools)
    assert [tool["name"] for tool in route.a.body["tools"]] == ["deferred", "found"]
    assert "tools.tool_search" in reply.headers["x-gateway-dropped"]


@chain(CLAUDE)
async def test_tool_search_that_the_client_runs_goes_on_working(route):
    route.a.will(answers(Call("tool_search", {"city": "Oslo"})), answers("Done"))
    tools = [{"type": "tool_search", "execution": "client", "parameters": CITY}]
    [call] = (await (await post(route, "responses", HELLO, tools=tools)).json())["output"]
    assert (call["type"], call["arguments"]) == ("tool_search_call", {"city": "Oslo"})
    found = {
        "type": "tool_search_output",
        "execution": "client",
        "call_id": call["call_id"],
        "tools": [{"name": "map"}],
    }
    await post(route, "responses", [*HELLO, call, found], tools=tools)
    assert [tool["name"] for tool in route.a.body["tools"]] == ["tool_search", "map"]
    assert route.a.body["messages"][-1]["content"][0]["content"] == [text("Tools found: map")]


@chain(OPENAI)
async def test_withdrawn_tool_is_not_offered(route):
    removal = said("system", {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "old"}})
    await post(route, "messages", [*HELLO, removal], **AGENTS["messages"].tools("old", "new"))
    assert [tool["function"]["name"] for tool in route.a.body["tools"]] == ["new"]


@modes
@chain(CLAUDE)
async def test_legacy_functions_are_answered_in_the_legacy_shape(route, stream):
    route.a.will(answers(Call("weather", {"city": "Oslo"})))
    call = {"role": "assistant", "function_call": {"name": "weather", "arguments": "{}"}}
    history = [*HELLO, call, {"role": "function", "name": "weather", "content": "Which city?"}]
    reply = await post(route, "chat", history, functions=[{"name": "weather", "parameters": CITY}], stream=stream)
    body = await reply.text()
    chunks = [line.removeprefix("data: ") for line in body.splitlines() if "choices" in line]
    choices = [json.loads(chunk)["choices"][0] for chunk in chunks]
    pieces = [choice["delta" if stream else "message"].get("function_call", {}) for choice in choices]
    assert json.loads("".join(piece.get("arguments", "") for piece in pieces)) == {"city": "Oslo"}
    assert choices[-1]["finish_reason"] == "function_call" and "tool_calls" not in body
    _, [use], [result] = (message["content"] for message in route.a.body["messages"])
    assert (result["tool_use_id"], result["content"][0]["text"]) == (use["id"], "Which city?")


@chain(GEMINI)
async def test_later_system_message_and_changing_stamp_leave_the_prefix_alone(route):
    later = [said("assistant", text("Hi")), *HELLO, said("system", text("Be brief"))]
    for stamp, history in enumerate([HELLO, HELLO + later]):
        await post(route, "messages", history, system=[text(f"x-anthropic-billing-header: cch={stamp}"), text("Rules")])
        assert route.a.body["systemInstruction"] == {"parts": [{"text": "Rules"}]}
    assert route.a.body["contents"][-1]["parts"][-1] == {"text": "<system-message>\nBe brief\n</system-message>"}


def openai_with(**settings):
    return chain(OPENAI | {"model": "gpt-5", "settings": {"type": None, "preset": "openai", **settings}})


@pytest.mark.parametrize(
    "key",
    [
        pytest.param("messages", marks=openai_with(responses=False)),
        pytest.param("input", marks=openai_with(responses=True)),
    ],
)
async def test_later_system_message_keeps_its_role_at_openai(route, key):
    options = AGENTS["messages"].tools("f") | AGENTS["messages"].thinking()
    await post(route, "messages", [*HELLO, said("system", text("Be brief")), *HELLO], **options)
    assert [message["role"] for message in route.a.body[key]] == ["user", "system", "user"]


@pytest.mark.parametrize("endpoint", SEARCHES)
@chain(BEDROCK)
async def test_search_is_left_out_only_where_it_was_offered_beside_other_tools(route, endpoint):
    search, forced = SEARCHES[endpoint]
    tools = [search, *AGENTS[endpoint].tools("weather")["tools"]]
    offered = await post(route, endpoint, HELLO, tools=tools)
    assert (offered.status, offered.headers["x-gateway-dropped"]) == (200, "tools.web_search")
    assert (await post(route, endpoint, HELLO, tools=tools, tool_choice=forced)).status == 400
    assert (await post(route, endpoint, HELLO, tools=[search])).status == 400


@pytest.mark.parametrize("_", [pytest.param(0, marks=chain(backup)) for backup in (CLAUDE, GEMINI)])
async def test_offline_search_never_becomes_a_live_one(route, _):
    search = {"type": "web_search", "external_web_access": False}
    offered = await post(route, "responses", HELLO, tools=[search, *AGENTS["responses"].tools("weather")["tools"]])
    assert (offered.status, offered.headers["x-gateway-dropped"]) == (200, "tools.web_search")
    assert "search" not in json.dumps(route.a.body).lower()
    assert (await post(route, "responses", HELLO, tools=[search])).status == 400


@pytest.mark.parametrize("place", ["request", "message", "part"])
@chain(CLAUDE)
async def test_cache_mark_reaches_claude_with_its_ttl(route, place):
    marks = {"request": {}, "message": {}, "part": {}} | {place: {"cache_control": MARK}}
    call = {"role": "assistant", "tool_calls": [{"id": "c", "function": {"name": "f"}}]}
    result = said("tool", text("12 C", **marks["part"])) | {"tool_call_id": "c"} | marks["message"]
    await post(route, "chat", [*HELLO, call, result], **marks["request"])
    [sent] = route.a.body["messages"][-1]["content"]
    assert (sent["cache_control"], sent["content"]) == (MARK, [text("12 C")])


@chain(OPENAI | {"strict": False})
async def test_reasoning_streamed_in_details_is_shown_and_goes_back_whole_with_its_signature(route):
    details = [{"text": "Let me "}, {"text": "see"}, {"signature": "c2ln"}]
    chunks = [wire.chunk({"reasoning_details": [{"type": "reasoning.text"} | detail]}) for detail in details]
    route.a.will(streams(wire.OPENING, *chunks, wire.text("Hi"), wire.ENDING))
    async with AGENTS["messages"](route, stream=True) as agent:
        await agent.ask("Go")
        assert agent.reply.content[0].thinking == "Let me see"
        agent.history += HELLO
        await agent.turn()
    [detail] = route.a.body["messages"][1]["reasoning_details"]
    assert (detail["text"], detail["signature"]) == ("Let me see", "c2ln")
