"""An agent keeps working, at every endpoint, when its provider changes between turns."""

import json
import types

import pytest

from tests.rig import BEDROCK, CLAUDE, GEMINI, OPENAI, PROVIDERS, RESPONSES, Call, Think, answers, chain, fails, resets
from tests.rig.agents import AGENTS, Said
from tests.rig.wire_formats import signature

WIRE_FORMATS = {"openai": OPENAI, "responses": RESPONSES, "anthropic": CLAUDE, "gemini": GEMINI, "bedrock": BEDROCK}

endpoints = pytest.mark.parametrize("endpoint", AGENTS)
modes = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
twins = pytest.mark.parametrize("_", [pytest.param(n, marks=chain(one, one)) for n, one in WIRE_FORMATS.items()])


def tour(position, first):
    """`first`, then every format, in an order that varies so that each follows each."""
    others = list(WIRE_FORMATS.values())
    return chain(first, *(others[(position + step * (1 + position % 4)) % 5] for step in range(5)), max_attempts=20)


def has_own_signature(provider, thought):
    return any(signature(provider.name, text).encode() in provider.hits[-1].raw for text in ("", thought))


def refusals(route):
    return [hit.refused for provider in route.providers for hit in provider.hits if hit.refused]


@endpoints
@modes
@pytest.mark.parametrize("_", [pytest.param(n, marks=tour(i, PROVIDERS[n])) for i, n in enumerate(PROVIDERS)])
async def test_tool_loop_outlives_each_provider_and_returns_to_the_first(route, endpoint, stream, _):
    async with AGENTS[endpoint](route, stream) as agent:
        options = agent.tools("weather", "clock") | agent.thinking()
        agent.history.append({"role": "user", "content": "Plan my trip"})
        for step, provider in enumerate(route.providers):
            calls = [("weather", {"city": f"Tromsø {step}"}), ("clock", {})]
            provider.will(answers(Think(f"Thought {step}"), "Let me see", *(Call(*one) for one in calls), cached=4))
            assert await agent.turn(**options) == Said("Let me see", f"Thought {step}", calls, "tool_calls", (11, 7, 4))
            agent.results(f"rain-{step}", f"noon-{step}")
            provider.will(resets)
        route.a.will(answers("Take a coat"))
        assert (await agent.turn(**options)).text == "Take a coat"

    assert not refusals(route)
    assert has_own_signature(route.a, "Thought 0")
    sent = route.a.hits[-1].raw.decode()
    places = [sent.index(f"{result}-{step}") for step in range(6) for result in ("rain", "noon")]
    assert places == sorted(places)
    assert "gwseal" not in sent


@endpoints
@twins
async def test_reasoning_finds_its_issuer_through_a_gateway_that_never_saw_it(route, endpoint, _, restarted):
    async with AGENTS[endpoint](route) as agent:
        options = agent.tools("weather") | agent.thinking()
        route.a.will(answers(Think("Hmm"), Call("weather")), answers("Done"), fails(503))
        await agent.ask("Go", **options)
        agent.results("rain")
    history = agent.history
    async with AGENTS[endpoint](types.SimpleNamespace(name=route.name, gateway=restarted)) as agent:
        agent.history = list(history)
        assert (await agent.turn(**options)).text == "Done"
        assert has_own_signature(route.a, "Hmm")
        agent.history = list(history)
        assert (await agent.turn(**options)).text == "from b"


@pytest.fixture(scope="module")
def restarted(gateway, tmp_path_factory):
    """A second process with the same file, and none of the first one's memory."""
    process = type(gateway)(tmp_path_factory.mktemp("restarted"), gateway.config_file.read_text())
    yield process
    process.close()


@modes
@pytest.mark.parametrize(
    "_", [pytest.param(n, marks=chain(WIRE_FORMATS[n])) for n in ("anthropic", "gemini", "bedrock")]
)
async def test_reasoning_is_put_back_for_a_client_that_keeps_only_the_calls(route, stream, _):
    route.a.will(answers(Think("Hmm"), Call("weather")), answers("Done"))
    async with AGENTS["chat"](route, stream) as agent:
        options = agent.tools("weather") | agent.thinking()
        await agent.ask("Go", **options)
        agent.history[-1] = {"role": "assistant", "tool_calls": agent.history[-1]["tool_calls"]}
        agent.results("rain")
        await agent.turn(**options)
    assert has_own_signature(route.a, "Hmm")


@endpoints
@pytest.mark.parametrize("_", [pytest.param(n, marks=chain(OPENAI, one)) for n, one in WIRE_FORMATS.items()])
async def test_awkward_history_is_made_valid_the_same_way_in_every_turn(route, endpoint, _):
    """One model reuses a long id with odd characters, and a tool returns nothing."""
    route.a.strict = False
    route.a.will(answers(" ", Call("weather", id="functions.weather:0|" + "x" * 60)))
    async with AGENTS[endpoint](route) as agent:
        options = agent.tools("weather")
        await agent.ask("Go", **options)
        agent.results("")
        await agent.turn(**options)
        agent.results("rain")
        route.a.will(fails(503))
        route.b.will(answers(Call("weather")), answers("Done"))
        await agent.turn(**options)
        agent.results("sun")
        assert (await agent.turn(**options)).text == "Done"
    earlier, later = (json.loads(hit.raw) for hit in route.b.hits)
    key = next(name for name in ("messages", "contents", "input") if name in earlier)
    assert later | {key: later[key][: len(earlier[key])]} == earlier


@endpoints
@modes
@twins
async def test_signature_on_a_plain_answer_spoils_no_later_turn(route, endpoint, stream, _):
    async with AGENTS[endpoint](route, stream) as agent:
        route.a.will(answers(Think("Hmm"), "One"), fails(503), answers("Three"))
        route.b.will(answers(Think("Only a thought"), finish="length"))
        await agent.ask("Go", **agent.thinking())
        for expected in ("", "Three"):
            agent.history.append({"role": "user", "content": "More"})
            assert (await agent.turn(**agent.thinking())).text == expected
    assert not refusals(route)
    assert has_own_signature(route.a, "Hmm")
