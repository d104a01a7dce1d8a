"""Commands find the priority file and the variables, and report every mistake at once."""

import pytest

from tests.rig import HELLO, run_cli

FILE = """\
providers: {a: {type: openai, base_url: "http://127.0.0.1:9/v1"}}
routes: {chat: ["a/${MODEL}", "a/${SPARE:-none}"]}
"""
MANY_MISTAKES = """\
providers:
  a: {type: openai, api_base: "http://127.0.0.1:9/v1", extra_headers: {}, max_concurrency: 0}
  b: {type: openai, base_url: "${B_URL}", api_key: "${B_KEY}"}
  mystery: {api_key: "${C_KEY}"}
routes:
  chat:
    num_retries: 2
    targets:
      - a/m
      - b/m
      - {provider: nobody, timeout: -1}
      - route:cheep
      - {provder: a}
  cheap: [route:cheap]
clients:
  bot: {api_key: a-key, routes: [chatt]}
"""


@pytest.mark.parametrize(("name", "flags"), [("gateway.yaml", ()), ("gateway.yml", ()), ("x.yaml", ("-c", "x.yaml"))])
def test_the_file_is_found(tmp_path, name, flags):
    (tmp_path / name).write_text(FILE)
    assert "chat: a/m" in run_cli("check", *flags, cwd=tmp_path, env={"MODEL": "m"}).stdout


def test_env_file_fills_in_what_the_environment_lacks(tmp_path):
    (tmp_path / "gateway.yaml").write_text(FILE)
    (tmp_path / ".env").write_bytes(b'\xef\xbb\xbfexport SPARE = "spare" # why\r\nMODEL=from-file\r\n')
    result = run_cli("check", "--env-file", ".env", cwd=tmp_path, env={"MODEL": "real"})
    assert "chat: a/real -> a/spare" in result.stdout
    assert "absent: cannot be read" in run_cli("check", "--env-file", "absent", cwd=tmp_path).stdout


async def test_env_file_reaches_the_workers(launch, tmp_path, a):
    (tmp_path / "keys").write_text("MODEL=from-file\n")
    config = {"providers": {"a": a.config}, "routes": {"chat": ["a/${MODEL}"]}}
    gateway = launch(config, args=["--workers", "2", "--env-file", str(tmp_path / "keys")])
    await gateway.request("POST", "/v1/chat/completions", json={"model": "chat", "messages": HELLO})
    assert a.hits[0].body["model"] == "from-file"


def test_one_run_reports_every_mistake_once_and_nothing_that_follows_from_one(tmp_path):
    (tmp_path / "gateway.yaml").write_text(MANY_MISTAKES)
    expected = [
        (2, "max_concurrency"),
        (2, "did you mean 'base_url'"),
        (2, "did you mean 'headers'"),
        (3, "B_URL is not set"),
        (3, "B_KEY is not set"),
        (4, "C_KEY is not set"),
        (4, "unknown provider"),
        (7, "did you mean 'retries'"),
        (11, "timeout"),
        (11, "no provider named 'nobody'"),
        (12, "did you mean 'cheap'"),
        (13, "did you mean 'provider'"),
        (14, "cheap -> cheap"),
        (16, "did you mean 'key'"),
        (16, "no route named 'chatt'"),
    ]
    result = run_cli("check", cwd=tmp_path)
    assert result.returncode == 1
    for line, (number, words) in zip(result.stdout.splitlines(), expected, strict=True):
        assert line.startswith(f"gateway.yaml:{number}: ")
        assert words in line
