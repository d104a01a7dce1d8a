"""`init` writes a file that works, holds no secret and replaces nothing."""

import pytest

from providers.profiles.catalog import ModelAddress, look_up
from providers.profiles.current import CURRENT_MODELS
from providers.profiles.retirements import retirement_of
from providers.vendors.presets import PRESETS
from tests.rig import HELLO, fails, run_cli


async def test_the_file_fails_over_between_the_keys_that_are_set(tmp_path, launch, upstream):
    first = upstream.provider("first").will(fails(503))
    second = upstream.provider("second", type="anthropic")
    env = {"OPENAI_API_KEY": first.key, "OPENAI_BASE_URL": first.url}
    env |= {"ANTHROPIC_API_KEY": second.key, "ANTHROPIC_BASE_URL": second.url}
    result = run_cli("init", cwd=tmp_path, env=env)
    text = (tmp_path / "gateway.yaml").read_text()
    assert "llm-gateway serve" in result.stdout
    assert not any(value in text + result.stdout for value in env.values())
    body = {"model": "chat", "messages": HELLO}
    reply = await launch(text, env=env).request("POST", "/v1/chat/completions", json=body)
    assert (reply.status, reply.headers["x-gateway-provider"]) == (200, "anthropic")


def test_every_kind_of_key_gives_a_file_that_passes_check(tmp_path):
    env = {preset.key_variable: "sk-1234" for preset in PRESETS.values() if preset.key_variable}
    env |= {f"{name.upper()}_BASE_URL": "http://127.0.0.1:9" for name in PRESETS if name.isalpha()}
    env |= {"AWS_REGION": "eu-west-1", "GROQ_API_KEY": "your-key-here"}
    assert "Left out groq" in run_cli("init", cwd=tmp_path, env=env).stdout
    assert "OK: 13 providers, 2 routes" in run_cli("check", cwd=tmp_path, env=env).stdout


@pytest.mark.parametrize("name", ["gateway.yaml", "gateway.yml"])
def test_an_existing_file_is_neither_replaced_nor_hidden(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert run_cli("init", cwd=tmp_path, env={"OPENAI_API_KEY": "sk-1234"}).returncode == 1
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {name: "mine"}


def test_with_no_key_it_says_what_to_set(tmp_path):
    assert "OPENAI_API_KEY" in run_cli("init", cwd=tmp_path).stdout
    assert not list(tmp_path.iterdir())


def test_current_models_are_in_the_catalog_and_not_retiring():
    addresses = [
        ModelAddress(base_url="http://127.0.0.1:9", vendor=vendor, model=model)
        for vendor, models in CURRENT_MODELS.items()
        for model in models
    ]
    assert [one for one in addresses if not look_up(one) or look_up(one).model.deprecated] == []
    assert not any(retirement_of(one.model) for one in addresses)
