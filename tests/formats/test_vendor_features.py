"""A request that uses one vendor's own features keeps its meaning at a target that has others."""

import json

import pytest

from providers.errors import ContextOverflowException
from providers.errors.rules import BUILT_IN_RULES
from tests.rig import BEDROCK, CLAUDE, GEMINI, HELLO, OPENAI, Call, answers, chain, replies

LAX = {"strict": False}
OPUS = CLAUDE | LAX | {"model": "claude-opus-5-6"}
HAIKU = CLAUDE | LAX | {"model": "claude-haiku-4-5"}
SONNET_5 = CLAUDE | LAX | {"model": "claude-sonnet-5"}
VERTEX = LAX | {"type": "vertex", "model": "claude-opus-5-6", "settings": {"project": "rig"}}
INVOKE = BEDROCK | LAX | {"model": "us.anthropic.claude-opus-5-6"}
OVERLOADED = replies(503, {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}})
LOW_EFFORT = {"role": "system", "content": [], "output_config": {"effort": "low"}}
CLEAR_THINKING = {"type": "clear_thinking_20251015", "keep": "all"}
WEATHER = {"name": "weather", "input_schema": {"type": "object"}}
LOOP = [
    *HELLO,
    {"role": "assistant", "content": [{"type": "tool_use", "id": "toolu_1", "name": "weather", "input": {}}]},
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": "12 C"}]},
]


def gpt(model):
    return LAX | {"type": "openai", "model": model, "settings": {"responses": True}}


def case(target, *values):
    return pytest.param(*values, marks=chain(target), id=target["model"])


def refusal(message):
    return replies(400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}})


async def post(route, path, headers=None, **fields):
    return await route.gateway.request("POST", f"/v1/{path}", json={"model": route.name, **fields}, headers=headers)


async def message(route, flags=None, **fields):
    headers = flags and {"anthropic-beta": flags}
    return await post(route, "messages", headers, **{"max_tokens": 20_000, "messages": HELLO} | fields)


@chain(OPUS)
async def test_first_choice_gets_the_history_as_written(route):
    blank = {"role": "assistant", "content": [{"type": "text", "text": " "}]}
    history = [*HELLO, LOW_EFFORT, blank, *HELLO]
    assert (await message(route, messages=history)).status == 200
    assert [hit.body["messages"] for hit in route.a.hits] == [history]


@chain(OPUS)
async def test_history_is_repaired_after_a_refusal_and_keeps_its_effort(route):
    route.a.will(refusal("text content blocks must contain non-whitespace text"), answers("Fine"))
    history = [*HELLO, LOW_EFFORT, {"role": "assistant", "content": " "}, *HELLO]
    assert (await message(route, messages=history)).status == 200
    assert [hit.body["messages"] for hit in route.a.hits] == [history, [*HELLO, LOW_EFFORT, *HELLO]]


@chain(OPENAI | LAX)
async def test_first_choice_keeps_a_long_call_id_in_chat(route):
    call = {"id": "c" * 60, "type": "function", "function": {"name": "f", "arguments": "{}"}}
    history = [*HELLO, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c" * 60}]
    await route.ask(history)
    assert route.a.body["messages"] == history


@chain(OPUS, HAIKU)
async def test_edit_that_needs_thinking_goes_with_it(route):
    route.a.will(OVERLOADED)
    other = {"type": "clear_tool_uses_20250919"}
    settings = {"thinking": {"type": "adaptive"}, "context_management": {"edits": [CLEAR_THINKING, other]}}
    assert (await message(route, messages=LOOP, tools=[WEATHER], **settings)).status == 200
    assert ("thinking" in route.b.body, route.b.body["context_management"]) == (False, {"edits": [other]})


@chain(OPUS, OPUS)
async def test_edit_goes_with_thinking_that_a_backup_refused(route):
    route.a.will(OVERLOADED)
    route.b.will(refusal("thinking: Extra inputs are not permitted"), answers("Fine"))
    await message(route, thinking={"type": "adaptive"}, context_management={"edits": [CLEAR_THINKING]})
    assert not route.b.hits[-1].body.keys() & {"thinking", "context_management"}


@chain(OPUS, SONNET_5)
async def test_system_messages_are_spelled_out_for_a_model_that_ignores_them(route):
    route.a.will(OVERLOADED)
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "weather"}}
    expired = {"role": "system", "content": "Old news", "clear_at": "next_user_message"}
    change = {"role": "system", "content": [removal, {"type": "text", "text": "Be brief"}]}
    tools = [WEATHER, WEATHER | {"name": "tide"}]
    await message(route, messages=[*HELLO, expired, LOW_EFFORT, *HELLO, change], tools=tools)
    sent = route.b.body
    assert sent["messages"] == [*HELLO, *HELLO, {"role": "user", "content": change["content"][1:]}]
    assert (sent["output_config"], sent["tools"]) == ({"effort": "low"}, tools[1:])


@pytest.mark.parametrize("has_budgets", [case(VERTEX | {"model": "claude-opus-5-5"}, True), case(INVOKE, False)])
async def test_a_betas_field_and_flag_stay_or_go_together(route, has_budgets):
    flags = "per-turn-control-2026-07-01,task-budgets-2026-03-13"
    config = {"task_budget": {"type": "tokens", "total": 50_000}}
    assert (await message(route, flags, messages=[*HELLO, LOW_EFFORT], output_config=config)).status == 200
    hit = route.a.hits[-1]
    sent_flags = hit.headers.get("anthropic-beta") or ",".join(hit.body["anthropic_beta"])
    assert ("per-turn-control" in sent_flags, hit.body["messages"][-1]) == (True, LOW_EFFORT)
    assert ("task-budgets" in sent_flags) == ("task_budget" in hit.body["output_config"]) == has_budgets


@chain(VERTEX, INVOKE, OPUS)
async def test_image_by_url_skips_the_clouds_that_cannot_fetch_it(route):
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "toolu_1", "content": [image]}]}
    await message(route, messages=[*LOOP[:2], result], tools=[WEATHER])
    await route.ask([{"role": "user", "content": [{"type": "image_url", "image_url": image["source"]}]}])
    assert route.calls == [0, 0, 2]


@chain(OPENAI)
@pytest.mark.parametrize(
    ("kind", "parameter"),
    [
        ("bash_20250124", "command"),
        ("text_editor_20250728", "insert_text"),
        ("memory_20250818", "new_path"),
        ("computer_20250124", "coordinate"),
    ],
)
async def test_claudes_client_tool_becomes_a_function(route, kind, parameter):
    route.a.will(answers(Call("own", {parameter: "x"})))
    reply = await (await message(route, tools=[{"type": kind, "name": "own"}])).json()
    assert parameter in route.a.body["tools"][0]["function"]["parameters"]["properties"]
    assert (reply["content"][0]["name"], reply["content"][0]["input"]) == ("own", {parameter: "x"})


@chain(CLAUDE)
@pytest.mark.parametrize(
    ("kind", "key", "arguments", "output"),
    [
        ("shell", "action", {"commands": ["ls"]}, [{"stdout": "done", "outcome": {"type": "exit", "exit_code": 0}}]),
        ("local_shell", "action", {"command": ["ls"]}, "done"),
        ("apply_patch", "operation", {"type": "delete_file", "path": "a"}, "done"),
    ],
)
async def test_openais_client_tool_makes_a_round_trip(route, kind, key, arguments, output):
    route.a.will(answers(Call(kind, arguments)), answers("Fine"))
    tools = [{"type": kind}]
    (call,) = (await (await post(route, "responses", input=HELLO, tools=tools)).json())["output"]
    assert (call["type"], call[key].items() >= arguments.items()) == (f"{kind}_call", True)
    result = {"type": f"{kind}_call_output", "call_id": call["call_id"], "output": output}
    assert (await post(route, "responses", input=[*HELLO, call, result], tools=tools)).status == 200
    (block,) = route.a.hits[-1].body["messages"][-1]["content"]
    assert (block["type"], "done" in block["content"][0]["text"]) == ("tool_result", True)


@chain(CLAUDE)
async def test_a_namespaces_description_arrives_once(route):
    members = [{"type": "function", "name": name} for name in ("find", "refund")]
    namespace = {"type": "namespace", "name": "crm", "description": "Customer records", "tools": members}
    await post(route, "responses", input="Hi", tools=[namespace])
    assert json.dumps(route.a.body).count("Customer records") == 1


@pytest.mark.parametrize(
    "tool",
    [
        case(GEMINI | LAX, {"codeExecution": {}}),
        case(gpt("gpt-5.5"), {"type": "code_interpreter", "container": {"type": "auto"}}),
    ],
)
async def test_code_runs_in_the_targets_own_sandbox(route, tool):
    await message(route, tools=[{"type": "code_execution_20260120", "name": "code_execution"}])
    assert route.a.body["tools"] == [tool]


@chain(VERTEX, OPENAI, OPUS)
async def test_only_an_empty_sandbox_moves_and_only_to_a_target_with_one(route):
    for container, status in (({"type": "auto"}, 200), ({"type": "auto", "file_ids": ["file-1"]}, 400)):
        tools = [{"type": "code_interpreter", "container": container}]
        assert (await post(route, "responses", input="Hi", tools=tools)).status == status
    assert route.calls == [0, 0, 1]


@chain(GEMINI | LAX)
async def test_web_fetch_moves_unless_it_must_keep_to_domains(route):
    fetch = {"type": "web_fetch_20250910", "name": "web_fetch"}
    assert (await message(route, tools=[fetch | {"allowed_domains": ["example.com"]}])).status == 400
    await message(route, tools=[fetch])
    assert route.a.body["tools"] == [{"urlContext": {}}]


@chain(OPUS, GEMINI | LAX)
async def test_video_goes_to_gemini(route):
    await route.ask([{"role": "user", "content": [{"type": "video_url", "video_url": {"url": "https://a.test/v"}}]}])
    assert route.b.body["contents"][0]["parts"][0]["fileData"]["mimeType"] == "video/mp4"


@chain(gpt("gpt-5.3-codex"))
async def test_past_messages_get_their_phase_and_cache_options_survive(route):
    call = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    working = {"role": "assistant", "content": "Looking", "tool_calls": [call]}
    history = [*HELLO, working, {"role": "tool", "tool_call_id": "c"}, {"role": "assistant", "content": "No"}, *HELLO]
    await route.post(messages=history, prompt_cache_options={"ttl": "30m"})
    assert [item["phase"] for item in route.a.body["input"] if "phase" in item] == ["commentary", "final_answer"]
    assert route.a.body["prompt_cache_options"] == {"ttl": "30m"}


@pytest.mark.parametrize("context", [case(gpt("gpt-5.3-codex"), None), case(gpt("gpt-6.2-sol"), "all_turns")])
async def test_reasoning_context_goes_to_the_models_that_take_it(route, context):
    await post(route, "responses", input="Hi", reasoning={"effort": "low", "context": "all_turns"})
    assert route.a.body["reasoning"].get("context") == context


@chain(LAX | {"type": "azure", "model": "Mistral-Large-3"})
async def test_mistral_on_azure_gets_its_own_cap_and_no_stream_options(route):
    await route.ask(max_completion_tokens=50, stream=True)
    assert route.a.body.keys() & {"max_tokens", "max_completion_tokens", "stream_options"} == {"max_tokens"}


@chain(GEMINI | LAX | {"model": "gemma-4-31b-it"})
@pytest.mark.parametrize(("effort", "level"), [("none", "MINIMAL"), ("low", "MINIMAL"), ("medium", "HIGH")])
async def test_gemma_gets_a_level_that_it_has(route, effort, level):
    await route.ask(reasoning_effort=effort)
    assert route.a.body["generationConfig"]["thinkingConfig"]["thinkingLevel"] == level


@pytest.mark.parametrize("code", ["too_many_prompt_tokens", "too_many_input_tokens", "exceeded_prompt_tokens"])
def test_a_code_for_too_many_input_tokens_is_an_overflow(code):
    rule = next(rule for rule in BUILT_IN_RULES if rule.matches(400, frozenset({code}), "no"))
    assert rule.kind is ContextOverflowException


@chain(CLAUDE)
async def test_each_choice_is_a_call_of_its_own(route):
    route.a.will(answers("One"), answers("Two"), answers("Three"))
    single = (await (await route.post()).json())["usage"]["prompt_tokens"]
    reply = await (await route.post(n=2)).json()
    assert [choice["index"] for choice in reply["choices"]] == [0, 1]
    assert {choice["message"]["content"] for choice in reply["choices"]} == {"Two", "Three"}
    assert reply["usage"]["prompt_tokens"] == 2 * single > 0


@chain(CLAUDE)
async def test_background_request_is_answered_only_if_it_can_be_fetched(route):
    assert (await post(route, "responses", input="Hi", background=True, store=False)).status == 400
    reply = await post(route, "responses", input="Hi", background=True)
    assert reply.headers["x-gateway-dropped"] == "background"
    fetched = await route.client.responses.retrieve((await reply.json())["id"])
    assert (fetched.status, fetched.output_text) == ("completed", "from a")


@chain(CLAUDE)
@pytest.mark.parametrize(("blocked", "status"), [("other.org", 200), ("old.example.com", 400), ("com", 400)])
async def test_blocked_domain_outside_the_allowed_ones_rules_no_target_out(route, blocked, status):
    search = {"type": "web_search", "filters": {"allowed_domains": ["example.com"], "blocked_domains": [blocked]}}
    assert (await post(route, "responses", input="Hi", tools=[search])).status == status


@chain(OPUS)
async def test_refusal_that_no_repair_could_mend_costs_one_call(route):
    route.a.will(refusal("messages: something else is wrong"))
    assert ((await message(route)).status, route.calls) == (400, [1])


@chain(LAX | {"type": "openai", "model": "mistral-small-latest", "settings": {"preset": "mistral"}})
@pytest.mark.parametrize(("call_id", "length"), [("Or5TU38vr", 4), ("call_from_elsewhere", 5)])
async def test_mistrals_own_history_keeps_its_order(route, call_id, length):
    call = {"id": call_id, "type": "function", "function": {"name": "f", "arguments": "{}"}}
    result = {"role": "tool", "tool_call_id": call_id, "content": "Done"}
    await route.ask([*HELLO, {"role": "assistant", "content": "", "tool_calls": [call]}, result, *HELLO])
    assert len(route.a.body["messages"]) == length
