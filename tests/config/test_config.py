"""The priority file: what it can say, and how its mistakes are reported."""

from pathlib import Path

import pytest

from tests.rig import HELLO, fails, hangs, run_cli

GOOD = """\
providers:
  primary:
    type: openai
    base_url: http://127.0.0.1:9/v1
    api_key: "${PRIMARY_KEY}"
  anthropic: {base_url: "http://127.0.0.1:9", api_key: sk-written-in-the-file}
routes:
  chat:
    timeout: 30
    targets:
      - primary/gpt-4o
      - {provider: anthropic, model: claude-sonnet-4-5}
"""
ENV = {"PRIMARY_KEY": "sk-from-the-environment"}

# name: (text to replace, its replacement, the line to blame, words that lead to the fix)
MISTAKES = {
    "misspelt-setting": ("timeout", "timout", 9, ["timout", "timeout"]),
    "misspelt-provider-key": ("    base_url", "    base_ulr", 4, ["base_ulr", "base_url"]),
    "misspelt-section": ("routes", "rutes", 7, ["rutes", "routes"]),
    "misspelt-target-key": ("model:", "modle:", 12, ["modle", "model"]),
    "misspelt-secret": ("api_key: sk", "apikey: sk", 6, ["apikey", "api_key"]),
    "misspelt-type": ("type: openai", "type: opnai", 3, ["openai"]),
    "misspelt-category": ("timeout: 30", "failover_on: [overlaoded]", 9, ["overloaded"]),
    "duplicate-key": ("timeout: 30", "timeout: 30\n    timeout: 5", 10, ["timeout"]),
    "unknown-provider": ("primary/", "primry/", 11, ["primry", "primary"]),
    "unset-variable": ("PRIMARY_KEY", "MISSING_KEY", 5, ["MISSING_KEY"]),
    "negative-timeout": ("30", "-1", 9, ["timeout"]),
    "url-without-scheme": ("http://127.0.0.1:9/v1", "127.0.0.1:9/v1", 4, ["http"]),
    "broken-yaml": ("the-file}", "the-file}}", 6, []),
}


def run(tmp_path, command, content):
    file = tmp_path / "priorities.yaml"
    if content is not None:
        file.write_bytes(content.encode() if isinstance(content, str) else content)
    result = run_cli(command, "--config", file.name, cwd=tmp_path, env=ENV)
    assert "Traceback" not in result.stdout
    assert "sk-" not in result.stdout
    return result


async def served_by(gateway, model):
    body = {"model": model, "messages": HELLO}
    reply = await gateway.request("POST", "/v1/chat/completions", json=body)
    assert reply.status == 200, await reply.text()
    return reply.headers["x-gateway-provider"], reply.headers["x-gateway-model"]


def test_check_accepts_a_good_file(tmp_path):
    assert run(tmp_path, "check", GOOD).returncode == 0


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake_is_reported_with_its_line_and_likely_fix(tmp_path, name):
    old, new, line, words = MISTAKES[name]
    result = run(tmp_path, "check", GOOD.replace(old, new))
    assert result.returncode != 0
    for expected in (f"priorities.yaml:{line}", *words):
        assert expected in result.stdout


@pytest.mark.parametrize(
    "content",
    [None, "", "- a list", b"\xff\xfe\x00\xd8", "routes: &a {chat: *a}", "? [a]\n: b"],
    ids=["absent", "empty", "list", "binary", "circular", "list-as-key"],
)
def test_unusable_file_is_named(tmp_path, content):
    result = run(tmp_path, "check", content)
    assert result.returncode != 0
    assert "priorities.yaml" in result.stdout


def test_serve_refuses_a_bad_file(tmp_path):
    result = run(tmp_path, "serve", GOOD.replace("timeout", "timout"))
    assert result.returncode != 0
    assert "priorities.yaml:9" in result.stdout


async def test_every_form_of_provider_route_and_target(launch, upstream):
    known, local = upstream.provider("known"), upstream.provider("local")
    stuck = upstream.provider("stuck").will(hangs)
    gateway = launch(
        f"""
        providers:
          openai: {{base_url: "{known.url}/", api_key: "${{THE_KEY}}"}}
          local: {{type: openai, base_url: "{local.url}"}}
          stuck: {{type: openai, base_url: "{stuck.url}"}}
        defaults: {{timeout: 0.5}}
        routes:
          "gpt-*": [openai]
          gpt-exact: [local/org/model:7b]
          impatient:
            targets: [stuck/m, {{provider: local, model: spare, timeout: 20}}]
          "*": [local/catch-all]
        """,
        env={"THE_KEY": "sk-odd: #key"},
    )
    assert await served_by(gateway, "gpt-5") == ("openai", "gpt-5")
    assert await served_by(gateway, "gpt-exact") == ("local", "org/model:7b")
    assert await served_by(gateway, "impatient") == ("local", "spare")
    assert await served_by(gateway, "anything") == ("local", "catch-all")
    [hit] = known.hits
    assert (hit.path, hit.body["model"]) == ("/v1/chat/completions", "gpt-5")
    assert hit.headers["Authorization"] == "Bearer sk-odd: #key"
    assert "Authorization" not in local.hits[0].headers


async def test_with_no_file_the_client_names_a_chain_of_the_environments_providers(launch, upstream):
    first = upstream.provider("from-env").will(fails(503))
    second = upstream.provider("claude-from-env", type="anthropic")
    gateway = launch(
        env={
            "OPENAI_API_KEY": first.key,
            "OPENAI_BASE_URL": first.url,
            "ANTHROPIC_API_KEY": second.key,
            "ANTHROPIC_BASE_URL": second.url,
        }
    )
    assert await served_by(gateway, "openai/gpt-4o,anthropic/claude-sonnet-4-5") == ("anthropic", "claude-sonnet-4-5")
    assert first.hits[0].headers["Authorization"] == f"Bearer {first.key}"
    assert second.hits[0].headers["x-api-key"] == second.key
    reply = await gateway.request("POST", "/v1/chat/completions", json={"model": "nobody/m", "messages": HELLO})
    assert reply.status == 404
    assert "openai, anthropic" in await reply.text()


def test_with_no_file_and_no_key_it_says_what_to_set(tmp_path):
    result = run_cli("serve", cwd=tmp_path)
    assert result.returncode != 0
    assert "OPENAI_API_KEY" in result.stdout
    assert "--config" in result.stdout


async def test_vendors_key_variable_is_not_sent_to_another_host(launch, upstream):
    other = upstream.provider("other-host")
    config = {"providers": {"openai": {"base_url": other.url}}, "routes": {"chat": ["openai/m"]}}
    await served_by(launch(config, env={"OPENAI_API_KEY": "sk-for-openai-only"}), "chat")
    assert "Authorization" not in other.hits[0].headers


def test_it_listens_on_loopback_by_default(launch):
    gateway = launch(GOOD, env=ENV)
    table = Path("/proc/net/tcp")
    if not table.exists():
        pytest.skip("needs Linux's table of sockets")
    addresses = {line.split()[1] for line in table.read_text().splitlines() if line.split()[3] == "0A"}
    assert {address for address in addresses if address.endswith(f":{gateway.port:04X}")} == {
        f"0100007F:{gateway.port:04X}"
    }
