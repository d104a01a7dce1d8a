"""How an answer is cut up, into events or into packets, never changes it."""

import itertools
import json
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from providers.destination import Destination
from providers.formats.chat.endpoint import ChatEndpoint
from providers.formats.endpoint import Upstream
from providers.formats.messages.endpoint import MessagesEndpoint
from providers.formats.responses.endpoint import ResponsesEndpoint
from providers.formats.writer import StopStrings
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.neutral.types import Text
from providers.provider import Provider
from providers.vendors.table import VENDORS
from tests.rig import HELLO, PROVIDERS, Answer, Call, Think, answers, chain
from tests.rig.agents import AGENTS, Said

ENDPOINTS = {"chat": ChatEndpoint, "responses": ResponsesEndpoint, "messages": MessagesEndpoint}
TYPES = {"chat": "openai", "responses": "openai", "messages": "anthropic", "gemini": "gemini", "bedrock": "bedrock"}
PAIRS = [
    (endpoint, wire_format)
    for endpoint in ENDPOINTS
    for wire_format in TYPES
    if wire_format != "responses" or endpoint == "responses"
]

words = st.lists(st.sampled_from([*'a "\\\n\r\u2028é日🙂', "data: ", "[DONE]"]), min_size=1, max_size=6).map("".join)
calls = st.builds(
    Call, st.sampled_from(["weather", "clock"]), st.dictionaries(words, words | st.integers(0, 9), max_size=2)
)
parts = st.lists(words | st.builds(Think, words) | calls, min_size=1, max_size=4)
finishes = st.sampled_from([None, None, "length", "content_filter"])


def planned(endpoint, wire_format):
    body = {"model": "m", "stream": True, "input" if endpoint == "responses" else "messages": HELLO}
    provider = Provider("p", VENDORS[TYPES[wire_format]]("http://127.0.0.1"), responses=wire_format == "responses")
    front = ENDPOINTS[endpoint](endpoint)
    upstream = Upstream(Destination(provider, "m"), "000000", ReasoningFilter("p", mock.Mock()))
    return front.plan(front.read(json.dumps(body).encode(), {}, lambda: 0), upstream)


def relayed(endpoint, wire_format, packets):
    """The bytes that a client gets, with ids that count up in place of random ones."""
    plan, numbers = planned(endpoint, wire_format), itertools.count()
    reader = plan.reader(plan.draft)
    with mock.patch("secrets.token_hex", lambda _: str(next(numbers))):
        frames = [frame for packet in packets if not reader.whole for frame in reader.feed(packet)]
        frames += () if reader.whole else reader.end()
        if not plan.writer:
            return b"".join(frame.raw for frame in frames)
        return b"".join(plan.writer.write(frame.events) for frame in frames) + plan.writer.end(
            reader.finish, reader.usage
        )


@pytest.mark.parametrize(("endpoint", "wire_format"), PAIRS)
@settings(max_examples=12)
@given(parts, finishes, st.data())
def test_stream_split_at_any_byte_gives_the_same_result(endpoint, wire_format, parts, finish, data):
    stream = b"".join(Answer(parts, finish).frames(wire_format))
    cuts = sorted(data.draw(st.sets(st.integers(1, len(stream) - 1), max_size=8)))
    whole = relayed(endpoint, wire_format, [stream])
    for edges in (range(len(stream) + 1), [0, *cuts, len(stream)]):
        assert relayed(endpoint, wire_format, [stream[start:end] for start, end in itertools.pairwise(edges)]) == whole


@pytest.mark.parametrize("endpoint", AGENTS)
@pytest.mark.parametrize(
    "_", [pytest.param(n, marks=chain(PROVIDERS[n])) for n in ("responses", "openai", "anthropic", "gemini", "bedrock")]
)
@settings(max_examples=8, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(parts=parts, finish=finishes, cached=st.integers(0, 11))
async def test_streamed_and_plain_answers_agree(route, endpoint, _, parts, finish, cached):
    route.a.will(answers(*parts, finish=finish, cached=cached))
    made = [(part.name, part.arguments) for part in parts if isinstance(part, Call)]
    expected = Said(
        "".join(part for part in parts if isinstance(part, str)),
        "".join(part.text for part in parts if isinstance(part, Think)),
        made,
        finish or ("tool_calls" if made else "stop"),
        (11, 7, cached),
    )
    async with AGENTS[endpoint](route) as agent:
        for agent.stream in (False, True):
            assert await agent.ask("Go", **agent.tools("weather", "clock")) == expected


@given(st.lists(st.text("abc", min_size=1, max_size=3), min_size=1), st.lists(st.text("abc", max_size=4)))
def test_text_ends_where_the_first_stop_string_is_complete_however_it_is_cut(stops, pieces):
    def kept(pieces):
        enforcer = StopStrings(stops)
        events = [event for piece in pieces for event in enforcer.filter([Text(piece)], last=False)]
        return "".join(event.text for event in events + enforcer.filter([], last=True))

    text = "".join(pieces)
    assert kept(pieces) == kept([text]) == kept(text)
    assert text.startswith(kept(text)) and not any(stop in kept(text) for stop in stops)
