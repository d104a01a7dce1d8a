"""Only the first choice can call a request bad, and a backup is not lost over a field that only tunes the answer."""

import pytest

from tests.rig import CLAUDE, HELLO, OPENAI, after, chain, fails, limited, refusal, replies, says, streams, wire

both_modes = pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
LAX = OPENAI | {"strict": False, "model": "next-years-model"}
TOO_LONG = fails(400, "context_length_exceeded", "Too long")
BAD = fails(400, "invalid_value", "No such thing")
FILTERED = fails(400, "content_policy_violation", "Rejected")


def refuses(when, message, param=None, then="taken"):
    async def behaviour(request, hit):
        error = {"message": message, "type": "invalid_request_error", "param": param}
        return await (replies(400, {"error": error}) if when(hit.body) else says(then))(request, hit)

    return behaviour


@both_modes
@pytest.mark.parametrize("second", [TOO_LONG, BAD], ids=["too-long", "bad"])
@chain(OPENAI, OPENAI, OPENAI)
async def test_backups_refusal_is_passed_over_and_not_blamed(route, second, stream):
    route.a.will(fails(503)), route.b.will(*[second] * 4, says("from b"))
    assert [await route.ask(stream=stream) for _ in range(5)] == ["from c"] * 4 + ["from b"]


@pytest.mark.parametrize(("first", "status"), [(fails(503), 503), (limited(60), 429), (fails(402), 502)])
@pytest.mark.parametrize("second", [TOO_LONG, BAD], ids=["too-long", "bad"])
async def test_outage_is_never_the_clients_fault(route, first, status, second):
    route.a.will(first), route.b.will(second)
    for _ in range(2):
        error = await refusal(route.ask())
        assert error.status_code == status
        assert {"invalid_request", "context_overflow"} & {one["error_category"] for one in error.body["attempts"]}


async def test_first_choice_that_was_skipped_on_a_guess_is_tried(route):
    route.a.will(*[fails(503)] * 3, says("from a")), route.b.will(*[says("from b")] * 3, TOO_LONG)
    assert [await route.ask() for _ in range(4)] == ["from b"] * 3 + ["from a"]


@chain(OPENAI | {"target": {"enabled": False}}, OPENAI, OPENAI)
async def test_first_enabled_target_is_the_first_choice(route):
    route.b.will(BAD)
    assert ((await refusal(route.ask())).status_code, route.calls) == (400, [0, 1, 0])


@chain(OPENAI, OPENAI, OPENAI)
async def test_content_refusal_goes_to_the_client_from_any_target(route):
    route.a.will(fails(503)), route.b.will(FILTERED)
    assert ((await refusal(route.ask())).body["error_category"], route.calls) == ("content_filter", [1, 1, 0])


@chain(also_failover_on="content_filter")
async def test_also_failover_on_adds_to_the_usual_categories(route):
    route.a.will(FILTERED, fails(503))
    assert [await route.ask(), await route.ask()] == ["from b"] * 2


@both_modes
@pytest.mark.parametrize(
    "_", [pytest.param(0, marks=chain(first, OPENAI, also_failover_on="content_filter")) for first in (OPENAI, CLAUDE)]
)
async def test_listed_content_filter_covers_a_200_that_only_refuses(route, stream, _):
    route.a.will(says("", finish="refusal" if route.a.type == "anthropic" else "content_filter"))
    assert await route.ask(stream=stream) == "from b"


@chain(also_failover_on="content_filter")
async def test_refusal_in_the_models_words_moves_on_and_the_last_one_is_passed_on(route):
    declines = streams(wire.OPENING, wire.chunk({"refusal": "No."}), wire.chunk(finish="stop"), wire.DONE)
    route.a.will(declines), route.b.will(declines)
    assert [chunk.choices[0].delta.refusal for chunk in await route.chunks()].count("No.") == 1
    assert route.calls == [1, 1]


TOOL = {"type": "function", "function": {"name": "f", "strict": True, "parameters": {"properties": {"strict": {}}}}}
MARKED = [{"role": "user", "content": [{"type": "text", "text": "Hi", "cache_control": {"type": "ephemeral"}}]}]
ECHOED = [*HELLO, {"role": "assistant", "content": "Hi", "reasoning_content": "Hmm"}, *HELLO]


@pytest.mark.parametrize(
    ("fields", "refused", "message", "dropped", "sent"),
    [
        ({"top_p": 0.5}, '"top_p"', "Unsupported parameter: 'top_p'", "top_p", ""),
        ({"n": 1}, '"n"', "Unrecognized request argument supplied: n", "n", ""),
        ({"max_tokens": 90000}, "90000", "max_tokens: 90000 > 16,384, the most allowed", "max_tokens", "16384"),
        ({"max_tokens": 9}, '"max_tokens"', "'max_tokens' is not supported. Use 'max_completion_tokens'", None, ":9"),
        (
            {"reasoning_effort": "xhigh"},
            "xhigh",
            "Unsupported value: 'reasoning_effort' does not support 'xhigh'. Supported values are: 'low' and 'high'.",
            "reasoning_effort",
            '"high"',
        ),
        ({"tools": [TOOL]}, '"strict":true', "tools.0.function.strict: not permitted", "strict", '"strict":{}'),
        ({"messages": MARKED}, "cache_control", "This model has no prompt caching", "cache_control", "Hi"),
        ({"messages": ECHOED}, "Hmm", "property 'reasoning_content' is unsupported", "reasoning_content", "Hi"),
    ],
    ids=["sampling", "no-op", "cap", "caps-name", "effort", "strict", "cache-mark", "echoed-reasoning"],
)
@chain(LAX, LAX)
async def test_refused_tuning_field_is_changed_and_remembered(route, fields, refused, message, dropped, sent):
    route.a.will(fails(503))
    route.b.will(refuses(lambda body: refused in wire.compact(body), message))
    for _ in range(3):
        reply = await route.post(**fields)
        assert (reply.status, reply.headers.get("x-gateway-dropped")) == (200, dropped)
    assert len(route.b.hits) == 4 and sent in wire.compact(route.b.body)


@chain(LAX, LAX)
async def test_one_clients_odd_value_costs_nobody_else_their_setting(route):
    route.a.will(fails(503))
    route.b.will(refuses(lambda body: body.get("temperature", 0) > 1, "temperature must be at most 1"))
    assert [await route.ask(temperature=value) for value in (1.7, 0.2)] == ["taken"] * 2
    assert route.b.body["temperature"] == 0.2


def with_schema(schema):
    return {"tools": [{"type": "function", "function": {"name": "f", "strict": True, "parameters": schema}}]}


@pytest.mark.parametrize(
    ("odd", "message", "usual"),
    [
        ({"messages": MARKED * 5}, "A maximum of 4 blocks with cache_control may be provided", {"messages": MARKED}),
        (with_schema({"oneOf": []}), "'oneOf' is not supported in a strict schema", with_schema({})),
        (
            {"thinking": {"budget_tokens": 10}},
            "thinking.budget_tokens: Input should be greater than or equal to 1024",
            {"thinking": {"budget_tokens": 2000}},
        ),
        ({"thinking": {"type": "on"}}, "thinking: no such type", {"thinking": {"type": "enabled"}}),
        ({"temperature": 0, "top_p": 0.5}, "`temperature` and `top_p` cannot both be specified", {"temperature": 0}),
        ({"temperature": 0, "seed": 1}, "temperature is not supported when a seed is set", {"temperature": 0}),
        ({"max_tokens": 8000}, "max_tokens must be at most 300, given the prompt", {"max_tokens": 4000}),
    ],
    ids=["count", "schema", "inner-value", "inner-word", "pair", "condition", "room-left"],
)
@chain(LAX, LAX)
async def test_what_one_request_did_wrong_is_no_lesson_for_the_next(route, odd, message, usual):
    route.a.will(fails(503))
    route.b.will(refuses(bool, message), says("taken"))
    assert "x-gateway-dropped" in (await route.post(**odd)).headers
    assert (await route.post(**usual)).headers.get("x-gateway-dropped") is None


@chain(LAX, LAX)
async def test_change_that_did_not_help_is_not_remembered(route):
    route.a.will(fails(503))
    route.b.will(*[refuses(bool, "Unsupported parameter: 'seed'", param="seed")] * 2, says("taken"))
    await refusal(route.ask(seed=1))
    assert (await route.ask(seed=1), route.b.body["seed"]) == ("taken", 1)


@pytest.mark.parametrize(
    "fields",
    [{"tools": [TOOL]}, {"response_format": {"type": "json_object"}}, {"n": 2}, {"stop": ["x"]}],
    ids=lambda fields: next(iter(fields)),
)
@chain(LAX, LAX)
async def test_field_that_changes_the_answer_is_never_dropped(route, fields):
    [name] = fields
    route.a.will(fails(503))
    route.b.will(refuses(lambda body: name in body, f"Unsupported parameter: '{name}'", param=name))
    assert ((await route.post(**fields)).status, route.calls) == (503, [1, 1])


@chain(LAX, LAX)
async def test_first_choice_judges_the_clients_own_words(route):
    route.a.will(refuses(lambda body: "top_p" in body, "Unsupported parameter: 'top_p'", param="top_p"))
    assert ((await route.post(top_p=0.5)).status, route.calls) == (400, [1, 0])


@pytest.mark.parametrize(
    ("message", "moves"),
    [
        ("Your conversation of 70,012 tokens does not fit in this deployment", True),
        ("request has 9000 tokens, more than the 8192 allowed", True),
        ("max_tokens is too large: 99999. This model supports at most 4096 completion tokens in a request", False),
    ],
)
@chain(also_failover_on="context_overflow")
async def test_overflow_is_known_in_words_that_we_have_never_seen(route, message, moves):
    route.a.will(refuses(lambda body: "Hello" in str(body), message))
    assert (await route.post()).status == (200 if moves else 400)


SPOKEN = [{"role": "user", "content": [{"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}]}]


@chain(OPENAI, CLAUDE, first_output_timeout=0.2)
async def test_slow_call_is_not_cut_for_a_backup_that_cannot_express_the_request(route):
    route.a.will(after(0.6, says("from a")))
    assert (await route.ask(stream=True, messages=SPOKEN)) == "from a"


@chain(OPENAI, OPENAI | {"target": {"enabled": False}}, also_failover_on="content_filter")
async def test_last_enabled_targets_refusal_is_passed_on_as_it_is(route):
    route.a.will(says("", finish="content_filter"))
    assert (await route.chat()).choices[0].finish_reason == "content_filter"
