"""Each real client finishes a turn with a tool call while the primary is down, or dies inside that call."""

import json
import shutil
from pathlib import Path

import pytest

from tests.rig import CLAUDE, OPENAI, Call, answers, chain, fails, replies, says, streams, wire
from tests.rig.carry import until

PROGRAMS = Path(__file__).with_name("programs")
ANSWER = "Take a coat."
PRIMARY = OPENAI | {"strict": False, "settings": {"responses": True}}  # it is down, so it judges nothing
LENIENT = OPENAI | {"strict": False}
"""For clients whose own bytes, which pass through, go beyond the SDK's types: a null field, a tool message's name."""

either_api = pytest.mark.parametrize("api", ["chat", "responses"])
either_mode = pytest.mark.parametrize("mode", ["plain", "streamed"])


def either_backup(compatible=OPENAI):
    backups = {"compatible": compatible, "anthropic": CLAUDE}
    cases = [pytest.param(name, marks=chain(PRIMARY, spec)) for name, spec in backups.items()]
    return pytest.mark.parametrize("backup", cases)


def calls_tool(name, arguments):
    async def behaviour(request, hit):
        if hit.path.endswith("/messages"):
            block = {"type": "tool_use", "id": "toolu_01", "name": name, "input": arguments}
            return await says("Let me look.", block, finish="tool_use")(request, hit)
        call = {"id": "call_01", "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        if not hit.body.get("stream"):
            whole = wire.completion(None, "tool_calls")
            whole["choices"][0]["message"]["tool_calls"] = [call]
            return await replies(200, whole)(request, hit)
        deltas = [call | {"function": {"name": name, "arguments": ""}}]
        deltas += [{"function": {"arguments": piece}} for piece in wire.pieces(json.dumps(arguments))]
        frames = [wire.chunk({"tool_calls": [{"index": 0} | delta]}) for delta in deltas]
        return await streams(wire.OPENING, *frames, wire.chunk(finish="tool_calls"), wire.DONE)(request, hit)

    return behaviour


def tool_results(body):
    results = []
    for message in body["messages"]:
        if message["role"] == "tool":
            results.append(message["content"])
        elif isinstance(message.get("content"), list):
            results += [block["content"] for block in message["content"] if block["type"] == "tool_result"]
    return results


@pytest.fixture
def finishes_turn(route, run):
    async def check(*command, streamed=None):
        route.a.will(fails(503))
        route.b.will(calls_tool("weather", {"city": "Oslo"}), says(ANSWER))
        output = await run(*command)
        assert output.strip().endswith(ANSWER), f"{output}\n{route.logs()}"
        assert route.a.hits, "the primary was never tried"
        assert len(route.b.hits) == 2, route.logs()
        [result] = tool_results(route.b.body)
        assert "Sleet in Oslo" in json.dumps(result)
        if streamed is not None:
            assert [bool(hit.body.get("stream")) for hit in route.b.hits] == [streamed] * 2

    return check


@pytest.fixture
def python(installed):
    return lambda package, program: (installed / package / "bin/python", PROGRAMS / program)


@either_backup()
@either_api
@either_mode
async def test_node_sdk(finishes_turn, installed, home, backup, api, mode):
    (home / "node_modules").symlink_to(installed / "node/node_modules")
    program = shutil.copy(PROGRAMS / "with_node.mjs", home)
    await finishes_turn("node", program, api, mode, streamed=mode == "streamed")


@either_backup()
@either_api
@either_mode
async def test_langchain(finishes_turn, python, backup, api, mode):
    await finishes_turn(*python("langchain", "with_langchain.py"), api, mode, streamed=mode == "streamed")


@either_backup()
@either_mode
async def test_agents_sdk(finishes_turn, python, backup, mode):
    await finishes_turn(*python("openai-agents", "with_agents.py"), mode, streamed=mode == "streamed")


@either_backup()
@either_api
async def test_pydantic_ai(finishes_turn, python, backup, api):
    await finishes_turn(*python("pydantic-ai", "with_pydantic_ai.py"), api, streamed=True)


@either_backup(LENIENT)
async def test_praisonaiagents(finishes_turn, python, backup):
    await finishes_turn(*python("praisonaiagents", "with_praisonai.py"))


@either_backup(LENIENT)
@pytest.mark.parametrize("provider", ["openai", "anthropic"])
async def test_chatflow_agent(finishes_turn, python, backup, provider):
    await finishes_turn(*python("chatflow-agent", "with_chatflow.py"), provider)


@either_backup(LENIENT)
@pytest.mark.parametrize(
    "client",
    [
        ("openai-agents", "with_agents.py", "streamed"),
        ("pydantic-ai", "with_pydantic_ai.py", "chat"),
        ("pydantic-ai", "with_pydantic_ai.py", "responses"),
    ],
    ids="-".join,
)
async def test_run_survives_a_primary_that_dies_inside_a_tool_call(route, run, python, backup, client):
    package, program, argument = client
    route.a.will(answers("One moment.", Call("weather", {"city": "Bergen"}), edit=until("Bergen")), fails(503))
    route.b.will(calls_tool("weather", {"city": "Oslo"}), says(ANSWER))
    output = await run(*python(package, program), argument)
    assert output.splitlines() == ["The tool ran.", ANSWER]
    [result] = tool_results(route.b.body)
    assert "Sleet in Oslo" in json.dumps(result)
    assert len(route.logs("StreamRescued")) == 1
