"""`check` and the JSON Schema find a weak or wrong file before an outage does."""

import json
from pathlib import Path

import jsonschema
import pytest
import yaml

from tests.rig import embeds, fails, hangs, run_cli

CONFIG_FOLDER = Path(__file__).parents[2] / "config"
SCHEMA = json.loads((CONFIG_FOLDER / "gateway.schema.json").read_text())
SHORT_FORMS = """
x-shared: &shared {timeout: 500ms}
providers:
  ollama:
  local: {type: openai, base_url: "http://127.0.0.1:9/v1", api_key: [k1, k2], errors: {status: 418, category: billing}}
defaults: {<<: *shared, retries: "${RETRIES:-1}", failover_on: timeout}
routes:
  one: local/m
  list: [local/m, {provider: ollama, priority: 1, weight: 2}]
  long: {targets: local}
clients:
  bare: a-key
  full: {key: [old, new], routes: one}
"""


def check(tmp_path, providers, routes, *flags):
    entries = {provider.name: provider.config for provider in providers}
    (tmp_path / "file.yaml").write_text(yaml.safe_dump({"providers": entries, "routes": routes}, sort_keys=False))
    return run_cli("check", "--config", "file.yaml", *flags, cwd=tmp_path)


def test_check_prints_each_chain_and_warns_of_weak_ones_without_calling_anyone(tmp_path, upstream):
    a, b = upstream.provider("a"), upstream.provider("b")
    peers = [{"provider": "a", "model": "x", "priority": 1, "weight": 3}, {"provider": "b", "priority": 1}]
    routes = {
        "sound": [*peers, "b/z"],
        "lonely": ["a/x", "a/y", {"provider": "b", "model": "z", "enabled": False}],
        "vectors": ["a/text-embedding-3-small", "b/nomic-embed-text"],
    }
    result = check(tmp_path, [a, b], routes)
    sound, lonely, one_vendor, vectors, unlike, verdict = result.stdout.splitlines()
    assert sound == "sound: a/x 75% | b/sound 25% -> b/z"
    assert lonely == "lonely: a/x -> a/y -> b/z (disabled)"
    assert "warning: one vendor only" in one_vendor
    assert vectors.startswith("vectors: ")
    assert "warning: b/nomic-embed-text is unlike" in unlike
    assert (result.returncode, verdict) == (0, "OK: 2 providers, 3 routes")
    assert a.hits == b.hits == a.test_calls == b.test_calls == []


def test_check_warns_of_retired_models_and_small_backups_and_still_passes(tmp_path, upstream):
    a, b = upstream.provider("a", type="anthropic"), upstream.provider("b", type="gemini")
    routes = {
        "old": ["a/claude-sonnet-4-5", "b/gemini-2.0-flash"],
        "small": ["b/gemini-4-argon", "a/claude-sonnet-5-6", "a/claude-haiku-4-5"],
    }
    result = check(tmp_path, [a, b], routes)
    retired, deprecated, small = [line for line in result.stdout.splitlines() if "warning" in line]
    assert "a/claude-sonnet-4-5 was retired by its maker on 2026-11-30" in retired
    assert "b/gemini-2.0-flash is deprecated" in deprecated
    assert "a/claude-haiku-4-5 takes 200,000 tokens" in small
    assert result.returncode == 0


def test_live_check_calls_every_target_once_and_finds_the_dead_backups(tmp_path, upstream):
    well = [upstream.provider("gpt"), upstream.provider("claude", type="anthropic", model="claude-sonnet-4-5")]
    vectors = upstream.provider("vectors", model="text-embedding-3-small").will(embeds([0.5]))
    routes = {"chat": [one.target for one in well], "again": [well[0].target], "embed": [vectors.target]}
    assert check(tmp_path, [*well, vectors], routes, "--live").returncode == 0
    assert [len(one.test_calls) for one in (*well, vectors)] == [1, 1, 1]

    revoked, gone = upstream.provider("revoked"), upstream.provider("gone", listening=False)
    revoked.will(fails(401, "invalid_api_key", f"Incorrect API key: {revoked.key}"))
    stuck = upstream.provider("stuck").will(hangs)
    routes = {"chat": [well[0].target, "revoked/m", "gone/m", {"provider": "stuck", "model": "m", "timeout": 0.2}]}
    result = check(tmp_path, [well[0], revoked, gone, stuck], routes, "--live")
    assert result.returncode == 1
    for line in ("ok   gpt/", "FAIL revoked/m: auth", "FAIL gone/m: connection", "FAIL stuck/m: timeout"):
        assert line in result.stdout
    assert revoked.key not in result.stdout


@pytest.mark.parametrize(
    ("text", "cause"),
    [(f"```yaml{SHORT_FORMS}```", "remove the ```"), (SHORT_FORMS.replace("one: ", "one:\xa0"), "line 8 holds U+00A0")],
    ids=["fence", "no-break-space"],
)
def test_fault_that_comes_with_pasting_is_named(tmp_path, text, cause):
    (tmp_path / "file.yaml").write_text(text)
    assert cause in run_cli("check", "--config", "file.yaml", cwd=tmp_path).stdout


def test_shipped_schema_is_current(tmp_path):
    jsonschema.Draft202012Validator.check_schema(SCHEMA)
    printed = json.loads(run_cli("schema", cwd=tmp_path).stdout)
    assert printed == SCHEMA, "run: llm-gateway schema > config/gateway.schema.json"


@pytest.mark.parametrize("text", [(CONFIG_FOLDER / "gateway.yaml").read_text(), SHORT_FORMS], ids=["example", "short"])
def test_schema_accepts_what_the_gateway_accepts(tmp_path, text):
    (tmp_path / "file.yaml").write_text(text)
    keys = {"OPENAI_API_KEY": "dummy", "ANTHROPIC_API_KEY": "dummy"}
    assert run_cli("check", "--config", "file.yaml", cwd=tmp_path, env=keys).returncode == 0
    assert list(jsonschema.Draft202012Validator(SCHEMA).iter_errors(yaml.safe_load(text))) == []


@pytest.mark.parametrize("word", ["clients", "base_url", "weight", "retries", "targets", "billing"])
def test_schema_rejects_a_misspelling(word):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(yaml.safe_load(SHORT_FORMS.replace(word, word[:-1])), SCHEMA)


def test_live_says_why_a_key_was_rejected_without_any_of_it(tmp_path, a):
    a.will(fails(401, "invalid_api_key", f"Incorrect API key provided: {a.key[:7]}***{a.key[-4:]}. It has expired."))
    file = tmp_path / "gateway.yaml"
    file.write_text(json.dumps({"providers": {"a": a.config}, "routes": {"chat": [a.target]}}))
    shown = run_cli("check", "--live", "--config", file, cwd=tmp_path).stdout
    assert "provided: [redacted] It has expired" in shown and a.key[-4:] not in shown
