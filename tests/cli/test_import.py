"""`import` turns a LiteLLM file into one that serves, names what it left out and writes no secret."""

import pytest
import yaml

from gateway.cli.litellm.convert import convert
from gateway.cli.litellm.writer import write
from gateway.config.document import ConfigError, Document
from gateway.config.load import Source
from tests.rig import HELLO, fails, run_cli, says


def deployment(name, model=None, **params):
    return {"model_name": name, "litellm_params": {"model": model or f"openai/{name}", **params}}


@pytest.fixture
def imported(tmp_path):
    def run(*deployments, **settings):
        config = {"model_list": list(deployments), **settings}
        (tmp_path / "config.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        return write(convert(tmp_path / "config.yaml"))

    return run


async def test_an_imported_file_serves_and_fails_over_though_its_fallbacks_form_a_cycle(imported, upstream, launch):
    a, b = upstream.provider("a"), upstream.provider("b")
    text = imported(
        deployment("main", api_base=a.url, api_key="os.environ/A_KEY"),
        deployment("spare", api_base=b.url, api_key=b.key),
        router_settings={"fallbacks": [{"main": ["spare"]}, {"spare": ["main"]}]},
        general_settings={"master_key": "sk-1234"},
    )
    env = {"A_KEY": a.key, "COMPATIBLE_KEY": b.key, "LITELLM_MASTER_KEY": "sk-1234"}
    gateway = launch(text, env=env)
    a.will(fails(503))
    b.will(says("from b"))
    async with gateway.client(api_key="sk-1234") as client:
        reply = await client.chat.completions.create(model="main", messages=HELLO)
    assert reply.choices[0].message.content == "from b"
    assert (a.body["model"], b.body["model"]) == ("main", "spare")


def test_order_weights_aliases_wildcards_and_every_kind_of_fallback_are_kept(imported):
    text = imported(
        deployment("*", "openai/*"),
        deployment("anthropic/*", "anthropic/*"),
        deployment("chat", "groq/last", order=2, input_cost_per_token="3e-6", rpm=60),
        deployment("chat", "openai/x", order=1, weight=3),
        deployment("chat", "openai/y", order=1, weight=1),
        deployment("long"),
        router_settings={"model_group_alias": {"big": "long"}, "fallbacks": [{"chat": ["anthropic/claude"]}]},
        litellm_settings={"context_window_fallbacks": [{"chat": ["long"]}]},
    )
    routes = yaml.safe_load(text)["routes"]
    assert list(routes) == ["chat", "long", "big", "anthropic/*", "*"]
    assert routes["big"] == ["route:long"]
    assert routes["chat"] == {
        "also_failover_on": ["context_overflow"],
        "targets": [
            {"provider": "openai", "model": "x", "priority": 1, "weight": 3},
            {"provider": "openai", "model": "y", "priority": 1, "weight": 1},
            {"provider": "groq", "model": "last", "requests_per_minute": 60, "price": {"input": 3}},
            "anthropic/claude",
            "route:long",
        ],
    }


def test_a_named_credential_and_a_budget_reach_their_provider(imported):
    values = {"api_base": "https://r.openai.azure.com/", "api_key": "os.environ/K", "api_version": "2024-10-21"}
    text = imported(
        deployment("a", "azure/d", litellm_credential_name="c"),
        credential_list=[{"credential_name": "c", "credential_values": values}],
        router_settings={"provider_budget_config": {"azure": {"budget_limit": 5, "time_period": "1d"}}},
    )
    assert yaml.safe_load(text)["providers"]["azure"] == {
        "base_url": "https://r.openai.azure.com",
        "api_key": "${K}",
        "api_version": "2024-10-21",
        "budget": {"amount": 5, "per": "day"},
    }
    assert "Not carried over" not in text


def test_an_address_that_the_file_sets_by_variable_is_kept(imported):
    text = imported(deployment("a"), environment_variables={"OPENAI_API_BASE": "http://127.0.0.1:9/v1"})
    assert yaml.safe_load(text)["providers"]["openai"]["base_url"] == "${OPENAI_API_BASE}"


def test_what_is_left_out_is_named_and_no_secret_is_written(imported):
    text = imported(
        deployment("a", api_key="sk-hush1111", extra_headers={"X-Team": "hush2"}, novel_setting="hush3"),
        deployment("b", api_base="https://user:hush4@host/v1"),
        deployment("c", api_base="https://host/v1?key=hush5"),
        deployment("d", "vertex_ai/gemini", vertex_credentials='{"private_key": "hush6"}'),
        deployment("e", "bedrock/m", aws_secret_access_key="hush7"),
        deployment("f", "cohere/command"),
        deployment("sk-hush1111"),
        environment_variables={"ANY": "hush8"},
        general_settings={"master_key": "hush9", "database_url": "postgres://u:hush@db", "api_key hush": 1},
    )
    assert "hush" not in text
    for name in ("novel_setting", "vertex_credentials", "aws_secret_access_key", "model_list[5]", "database_url"):
        assert name in text
    assert "OPENAI_KEY: the value of model_list[0].litellm_params.api_key" in text


@pytest.mark.parametrize("name", ["${HOME}", "$${file:x}", "a\nserver: {open: true}", "a\u2028b: #", "null", "模型"])
def test_text_from_the_file_stays_text(imported, tmp_path, name):
    (tmp_path / "out.yaml").write_text(imported(deployment(name), deployment(name, "cohere/left-out")))
    loaded = Document(tmp_path / "out.yaml", {"OPENAI_API_KEY": "k"}, {}).load()
    assert loaded["routes"] == {name: [f"openai/{name}"]}
    assert loaded["server"] == {"port": "4000"}


def test_files_as_people_save_them_are_read_with_their_includes(tmp_path):
    main = "\ufeffinclude: [more.yaml]\r\nx: &x {model: groq/a}\r\nx: 1\r\nmodel_list:\r\n"
    (tmp_path / "config.yaml").write_text(main + "- {model_name: a, litellm_params: {<<: *x}}\r\n")
    (tmp_path / "more.yaml").write_text(yaml.safe_dump({"include": ["config.yaml"], "model_list": [deployment("b")]}))
    assert convert(tmp_path / "config.yaml").settings["routes"] == {"a": ["groq/a"], "b": ["openai/b"]}


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))
REFUSED = {
    "expands past": BOMB,
    "nested deeper": "a: " + "[" * 100 + "]" * 100,
    "larger than": "#" * 2**21,
    "its own anchor": "a: &a [*a]",
    "not valid YAML": "api_key: *hush",
    "tagged value": "api_key: !!int hush",
    "no deployment": "model_list: [hush]",
}


@pytest.mark.parametrize("reason", REFUSED)
def test_a_file_that_cannot_be_used_is_refused_without_being_quoted(tmp_path, reason):
    (tmp_path / "config.yaml").write_text(REFUSED[reason])
    with pytest.raises(ConfigError, match=reason) as refused:
        convert(tmp_path / "config.yaml")
    assert "hush" not in str(refused.value)


def test_check_points_to_import_which_reports_in_comments_and_on_standard_error(imported, tmp_path):
    imported(deployment("a"), guardrails=[{}])
    assert "llm-gateway import config.yaml" in run_cli("check", "--config", "config.yaml", cwd=tmp_path).stdout
    lines = run_cli("import", "config.yaml", cwd=tmp_path).stdout.splitlines()
    assert {"#   guardrails", "  guardrails"} <= set(lines)


THINKING = {"type": "enabled", "budget_tokens": 2048}
TOOLS = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object", "properties": {}}}}]


async def test_what_makes_an_alias_differ_reaches_each_provider_in_its_own_format(imported, upstream, launch):
    kinds = ("anthropic", "bedrock", "gemini", "openai")
    claude, bedrock, gemini, gpt = (upstream.provider(kind, type=kind) for kind in kinds)
    vllm = upstream.provider("vllm", strict=False)
    extra = {"chat_template_kwargs": {"enable_thinking": False}, "min_p": 1e-6, "stop": None, "tag": "7"}
    on_bedrock = "bedrock/us-west-2/us.anthropic.claude-sonnet-4-5-20250929-v1:0"

    def at(provider):
        return {"api_base": provider.url, "api_key": "os.environ/KEY"}

    text = imported(
        deployment("claude", "anthropic/claude-sonnet-4-5", thinking=THINKING, **at(claude)),
        deployment("bedrock", on_bedrock, reasoning_effort="low", **at(bedrock)),
        deployment("gemini", "gemini/gemini-2.5-flash", thinking=THINKING, **at(gemini)),
        deployment("gpt", "openai/gpt-6.2-sol", reasoning_effort="high", api_key="os.environ/KEY"),
        deployment("vllm", "hosted_vllm/qwen", extra_body=extra, **at(vllm)),
        environment_variables={"OPENAI_API_BASE": gpt.url},
    )
    gateway = launch(text, env={"KEY": "a-key-for-all", "OPENAI_API_BASE": gpt.url})
    async with gateway.client() as client:
        for name in ("claude", "bedrock", "gemini", "vllm"):
            await client.chat.completions.create(model=name, messages=HELLO, max_tokens=100, temperature=0.5)
        await client.chat.completions.create(model="gpt", messages=HELLO)
        await client.chat.completions.create(model="gpt", messages=HELLO, tools=TOOLS)
        await client.responses.create(model="gpt", input="Hello")
    assert (claude.body["thinking"], claude.body["max_tokens"], claude.body.get("temperature")) == (
        THINKING,
        2148,
        None,
    )
    assert bedrock.body["additionalModelRequestFields"] == {"thinking": THINKING}
    config = gemini.body["generationConfig"]
    assert (config["thinkingConfig"]["thinkingBudget"], config["maxOutputTokens"]) == (2048, 100)
    assert vllm.body.items() >= extra.items()
    assert [hit.body.get("reasoning_effort") or hit.body["reasoning"]["effort"] for hit in gpt.hits] == ["high"] * 3
    assert [hit.wire_format for hit in gpt.hits] == ["chat", "responses", "responses"]


def test_secrets_in_an_extra_body_become_variables(imported):
    source = {"authentication": {"key": "hush1"}, "url": "https://h/?sig=hush2", "headers": {"X-A": "hush3"}}
    text = imported(deployment("a", extra_body={"data_sources": [source], "team": "os.environ/TEAM", "index": "docs"}))
    assert "hush" not in text
    [target] = yaml.safe_load(text)["routes"]["a"]
    assert (target["override"]["team"], target["override"]["index"]) == ("${TEAM}", "docs")


def test_no_target_is_listed_twice_unless_its_requests_differ(imported):
    text = imported(
        *(deployment("pool", model) for model in ("openai/x", "openai/x", "openai/y")),
        deployment("main", "openai/x"),
        deployment("same", "openai/x"),
        deployment("deep", "openai/x", reasoning_effort="high"),
        router_settings={
            "model_group_alias": {"alias": "main"},
            "fallbacks": [{"main": ["alias", "same", "deep"]}, {"deep": ["main"]}],
        },
    )
    routes = yaml.safe_load(text)["routes"]
    assert [(target["model"], target["weight"]) for target in routes["pool"]] == [("x", 2), ("y", 1)]
    assert routes["main"] == [
        "openai/x",
        {"provider": "openai", "model": "x", "override": {"reasoning_effort": "high"}},
    ]


def test_model_names_mean_what_they_do_in_litellm(imported):
    arn = "arn:aws:bedrock:eu-west-1:1:application-inference-profile/p"
    kept = {
        "fireworks_ai/kimi": "fireworks_ai/accounts/fireworks/models/kimi",
        "fireworks_ai/accounts/me/models/own": "fireworks_ai/accounts/me/models/own",
        "bedrock/us-gov-west-1/amazon.nova-pro-v1:0": "bedrock/amazon.nova-pro-v1:0",
        f"bedrock/converse/{arn}": f"bedrock.2/{arn}",
        "vertex_ai/claude-sonnet-5-6": "vertex/claude-sonnet-5-6",
    }
    left_out = ["bedrock/mantle/m", "bedrock/converse_like/m", "vertex_ai/meta/llama-4", "vertex_ai/mistral-large"]
    text = imported(*(deployment(model, model) for model in (*kept, *left_out)))
    file = yaml.safe_load(text)
    assert file["routes"] == {model: [target] for model, target in kept.items()}
    assert file["providers"]["bedrock"]["region"] == "us-gov-west-1"
    assert all(f"a deployment of {model}: " in text for model in left_out)


def test_deployments_that_are_routed_by_tag_never_share_a_route(imported, tmp_path):
    text = imported(
        deployment("chat", "openai/paris", tags=["EU"]),
        deployment("chat", "openai/ohio", tags=["us", "default"]),
        deployment("spare", "openai/berlin", tags="eu"),
        deployment("*", "openai/*"),
        router_settings={"enable_tag_filtering": True, "default_fallbacks": ["spare"]},
    )
    (tmp_path / "gateway.yaml").write_text(text)
    routes = Source(tmp_path / "gateway.yaml", {"OPENAI_API_KEY": "sk-1"}, {}).load().router.routes
    assert {name: [one.model for one in route.targets if one.enabled] for name, route in routes.items()} == {
        "eu/chat": ["paris", "berlin"],
        "default+us/chat": ["ohio"],
        "chat": [],  # or the wildcard would take it
        "spare": ["berlin"],
        "*": [""],
    }
    assert routes["eu/chat"].required_labels == {"eu"}
    assert "chat was routed by tag" in text


def test_dropped_settings_that_protect_data_come_first_and_apart(imported):
    text = imported(
        deployment("chat", temperature=0, region_name="eu", guardrails=["pii"], tags=["eu"]),
        guardrails=[{"guardrail_name": "pii"}],
        litellm_settings={"callbacks": ["presidio"], "cache": True},
        general_settings={"allowed_ips": ["127.0.0.1"]},
    )
    protections, _, rest = text.partition("Set these variables:")
    assert "protect data" in protections
    for name in ("region_name", "params.guardrails", "   guardrails", "params.tags", "callbacks", "allowed_ips"):
        assert name in protections
        assert name not in rest
    assert "temperature" in rest
    assert "cache" in rest
