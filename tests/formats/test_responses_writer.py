"""What the gateway adds to an answer when it writes a response itself."""

import json

from providers.formats.registry import all_endpoints
from providers.neutral.types import Answer, Text, Usage
from tests.formats.test_malformed_json import upstream_for
from tests.rig import OPENAI, Call, answers, chain


def test_a_response_is_completed_when_its_answer_ends():
    endpoint = all_endpoints()["/v1/responses"]
    times = iter([1000, 1042])
    request = endpoint.read(json.dumps({"model": "m", "input": "Hello"}).encode(), {}, lambda: next(times))
    writer = endpoint.plan(request, upstream_for("chat")).writer
    response = writer.whole(Answer([Text("Hi")], "stop", Usage()))
    assert (response["created_at"], response["completed_at"]) == (1000, 1042)


@chain(OPENAI | {"target": {"drop": ["tools.namespace"]}}, OPENAI)
async def test_a_malformed_tool_that_was_never_sent_does_not_spoil_a_call_of_another(route):
    route.a.will(answers(Call("patch", {"input": "a diff"})))
    tools = [{"type": "namespace"}, {"type": "custom", "name": "patch"}]
    response = await route.client.responses.create(model=route.name, input="Go", tools=tools)
    assert [(item.type, item.input) for item in response.output] == [("custom_tool_call", "a diff")]
    assert route.calls == [1, 0]
