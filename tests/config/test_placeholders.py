"""A reference or a placeholder is never taken for a secret."""

import base64
import random

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gateway.config.document import ConfigError
from gateway.config.load import Source
from gateway.config.placeholders import fault_in_own_key
from tests.rig import run_cli

NOT_SECRETS = [
    *("os.environ/MASTER_KEY", "os.environ['X']", "process.env.X", "$X", "$KEY_2", "$master_key", "$env:X", "%X%"),
    *("{{ X }}", "${{ secrets.X }}", "$(cat key)", "env:X", "{env:X}", "OPENAI_API_KEY", "file:/etc/key"),
    *("vault:kv/llm#key", "op://team/llm/key", "arn:aws:secretsmanager:eu-west-1:1:secret:llm", "/run/secrets/key"),
    *("<your key>", "sk-<key>", "changeme", "CHANGE_ME", "change-me-in-production", "sk-...", "sk-ant-xxxxxxxx"),
    *("YOUR_API_KEY", "your-api-key-here", "sk-your-openai-key", "REPLACE_ME", "TODO", "********", "[REDACTED]"),
]
ORDINARY = [
    "k",
    "abc",
    "secret",
    "test-key",
    "sk-1234",
    "hunter2",
    "$ecretPassw0rd",
    "pa%ss%word",
    "key-of-env",
    "KEY1",
]
DUMMIES = ["ollama", "EMPTY", "unused", "not-needed", "lm-studio", "sk-no-key-required", "placeholder", "xxx", "NO_KEY"]
PROVIDER = {"type": "openai", "base_url": "http://127.0.0.1:9/v1"}
PLACES = {
    "clients.app.key": lambda value: {"clients": {"app": {"key": ["fine", value]}}},
    "server.admin_key": lambda value: {"server": {"admin_key": value}},
    "providers.p.api_key": lambda value: {"providers": {"p": PROVIDER | {"api_key": value}}},
    "headers.Authorization": lambda value: {
        "providers": {"p": PROVIDER | {"headers": {"Authorization": f"Bearer {value}"}}}
    },
    "headers.x-api-key": lambda value: {"providers": {"p": PROVIDER | {"headers": {"x-api-key": value}}}},
}


def write(folder, sections):
    file = folder / "priorities.yaml"
    file.write_text(yaml.safe_dump({"providers": {"p": PROVIDER}, "routes": {"chat": ["p/m"]}} | sections))
    return file


def complaint(folder, sections, **environ):
    with pytest.raises(ConfigError) as raised:
        Source(write(folder, sections), environ, {}).load()
    return str(raised.value)


@pytest.mark.parametrize("value", NOT_SECRETS)
def test_it_is_refused_in_every_place_with_what_to_write(tmp_path, value):
    for place, sections in PLACES.items():
        said = complaint(tmp_path, sections("${GIVEN}"), GIVEN=value)
        assert place in said
        assert "write a variable with braces" in said
    for variable in ("GATEWAY_API_KEY", "GATEWAY_ADMIN_KEY", "OPENAI_API_KEY"):
        sections = {"providers": {"p": PROVIDER, "openai": {}}}
        assert f"the variable {variable} is a" in complaint(
            tmp_path, sections, **{"OPENAI_API_KEY": "k", variable: value}
        )


@pytest.mark.parametrize("url", ["os.environ/REDIS_URL", "redis://:$PASSWORD@127.0.0.1", "redis://:changeme@127.0.0.1"])
def test_it_is_refused_in_the_redis_url(tmp_path, url):
    assert "write a variable with braces" in complaint(tmp_path, {"shared_state": {"url": url}})


def test_check_spells_out_the_variable(tmp_path):
    file = write(tmp_path, {"clients": {"app": {"key": "os.environ/MASTER_KEY"}}})
    result = run_cli("check", "--config", file, cwd=tmp_path)
    assert result.returncode != 0
    assert "${MASTER_KEY}" in result.stdout


@pytest.mark.parametrize("value", ["$QWZRTPLM", "<hunter2>", "env:hunter2", "{{hunter2}}"])
def test_what_may_be_a_real_secret_is_not_repeated(tmp_path, value):
    said = complaint(tmp_path, PLACES["clients.app.key"](value))
    assert "hunter2" not in said
    assert "QWZRTPLM" not in said


@pytest.mark.parametrize("value", ORDINARY + DUMMIES)
def test_ordinary_keys_and_the_dummies_of_local_servers_are_taken(tmp_path, value):
    sections = PLACES["providers.p.api_key"](value) | PLACES["clients.app.key"](value if value in ORDINARY else "k")
    assert Source(write(tmp_path, sections), {}, {}).load().router.providers["p"].keys == (value,)


@given(st.sampled_from(["", "sk-", "sk-ant-api03-", "gsk_"]), st.integers(0, 2**32))
def test_random_keys_are_taken(prefix, seed):
    raw = random.Random(seed).randbytes(24)
    for text in (raw.hex(), base64.b64encode(raw).decode(), base64.urlsafe_b64encode(raw).decode()):
        assert fault_in_own_key(prefix + text) is None
