"""Libraries on their defaults finish a conversation whose primary dies and returns, and one begun in an outage."""

import itertools
import json
import shutil

import pytest

from tests.clients.test_clients import PROGRAMS, either_mode
from tests.rig import CLAUDE, RESPONSES, Answer, Call, answers, chain, fails, replies, streams, wire

# The README's two models. The fakes refuse what the real ones do, such as a forced call to this Claude.
readme_route = chain(RESPONSES | {"model": "gpt-6.2-sol"}, CLAUDE | {"model": "claude-sonnet-5-6"})
either_outage = pytest.mark.parametrize("servers", ["aba", "baa"], ids=["dies-and-returns", "begins-in-an-outage"])
QUESTIONS = ["Question one", "Question two", "Question three"]
ANSWERS = ["Answer one", "Answer two", "Answer three"]


def turn_of(hit):
    return sum(question.encode() in hit.raw for question in QUESTIONS) - 1


def with_outage(route, servers, behaviour):
    """`servers` names the provider that is to answer each turn. The primary is down in the others."""

    async def primary(request, hit):
        is_up = hit.is_test_call or servers[turn_of(hit)] == "a"
        return await (behaviour if is_up else fails(503))(request, hit)

    route.a.will(primary)
    route.b.will(behaviour)


def assert_served_by(route, servers):
    assert {turn_of(hit) for hit in route.b.hits} == {servers.index("b")}, route.logs()
    assert turn_of(route.a.hits[-1]) == 2
    assert not [hit.refused for hit in route.a.hits + route.b.hits if hit.refused]


class StoringModel:
    """Calls the tool and then answers, in each turn. As OpenAI does, it knows only the items that it stored itself."""

    def __init__(self):
        self.histories = {}  # by turn: all that the model was shown for its answer
        self._items = {}
        self._numbers = itertools.count()

    async def __call__(self, request, hit):
        history = hit.body.get("input") or hit.body["messages"]
        references = [item["id"] for item in history if item.get("type") == "item_reference"]
        if unknown := [name for name in references if name not in self._items]:
            error = wire.error(None, f"Item with id '{unknown[0]}' not found.", "invalid_request_error")
            return await replies(404, error)(request, hit)
        turn = turn_of(hit)
        if f"Sleet in City {turn}".encode() in hit.raw:
            self.histories[turn] = json.dumps([history, [self._items[name] for name in references]])
            part = ANSWERS[turn]
        else:
            part = Call("weather", {"city": f"City {turn}"}, f"call_{next(self._numbers)}")
        if hit.wire_format != "responses":
            return await answers(part)(request, hit)
        return await self._stored(part, hit)(request, hit)

    def _stored(self, part, hit):
        answer = Answer([part], issuer=f"{next(self._numbers)}-{hit.provider.name}")  # which its ids are made from
        whole = answer.whole("responses")
        self._items |= {item["id"]: item for item in whole["output"]}
        return streams(*answer.frames("responses")) if hit.stream else replies(200, whole)


@readme_route
@either_outage
@either_mode
async def test_ai_sdk(route, run, installed, home, servers, mode):
    (home / "node_modules").symlink_to(installed / "ai-sdk/node_modules")
    with_outage(route, servers, model := StoringModel())
    output = await run("node", shutil.copy(PROGRAMS / "with_ai_sdk.mjs", home), mode, *QUESTIONS)
    assert output.splitlines() == ANSWERS
    assert_served_by(route, servers)
    for turn, history in model.histories.items():
        assert all(earlier in history for earlier in ANSWERS[:turn]), history


@readme_route
@either_outage
async def test_instructor(route, run, installed, servers):
    async def model(request, hit):
        return await answers(Call("Advice", {"text": ANSWERS[turn_of(hit)]}))(request, hit)

    with_outage(route, servers, model)
    output = await run(installed / "instructor/bin/python", PROGRAMS / "with_instructor.py", *QUESTIONS)
    assert output.splitlines() == ANSWERS
    assert_served_by(route, servers)
