"""Claude Code and Codex finish a task whose primary dies between turns, on another vendor's current model."""

import json

import pytest

from tests.rig import CLAUDE, GEMINI, OPENAI, RESPONSES, Call, Think, answers, chain, resets

TASK = "What is the weather in Oslo and Bergen?"
ANSWER = "Take a coat."
GPT = RESPONSES | {"model": "gpt-6.2-sol"}
SONNET = CLAUDE | {"model": "claude-sonnet-5-6"}
OTHERS = {"gemini": GEMINI | {"model": "gemini-4-argon"}, "compatible": OPENAI | {"model": "gpt-6-luna"}}


def backups(primary, **specs):
    """The primary gets the client's own bytes, which go beyond the SDKs' types. The backups judge what they get."""
    cases = [pytest.param(name, marks=chain(primary | {"strict": False}, spec)) for name, spec in specs.items()]
    return pytest.mark.parametrize("backup", cases)


@pytest.fixture
def finishes_task(route, run, home):
    """`read(path)` is the call with which a model has this client read a file."""

    async def check(*command, read, **variables):
        (home / "oslo.txt").write_text("Sleet in Oslo")
        (home / "bergen.txt").write_text("Rain in Bergen")
        route.a.will(answers(Think("Oslo first."), "Let me look.", read(home / "oslo.txt")), resets)
        route.b.will(answers(Think("Bergen next."), read(home / "bergen.txt")), answers(ANSWER))
        output = await run(*command, **variables)
        assert [hit.refused for hit in route.b.hits] == [None, None]
        assert output.strip().endswith(ANSWER)
        assert len(route.a.hits) > 1, "the primary never died"
        assert b"Sleet in Oslo" in route.b.hits[0].raw
        assert b"Rain in Bergen" in route.b.hits[1].raw

    return check


@pytest.fixture
def gateway_url(route, launch):
    """Both agents choose their tools and settings by the model's name, so this gateway serves any name."""
    return launch({"providers": route.provider_config, "routes": {"*": route.config}}).url


@backups(SONNET, gpt=GPT, **OTHERS)
@pytest.mark.parametrize("model", ["agent", "claude-sonnet-5-6"])
async def test_claude_code(finishes_task, installed, gateway_url, backup, model):
    program = installed / "claude-code/node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs"
    await finishes_task(
        *("node", program, "--model", model, "--print", TASK),
        read=lambda path: Call("Read", {"file_path": str(path)}),
        ANTHROPIC_BASE_URL=gateway_url,
    )


@pytest.fixture
def codex(installed, home, gateway_url):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(f"""
        model_provider = "gateway"
        check_for_update_on_startup = false
        analytics.enabled = false
        feedback.enabled = false

        [model_providers.gateway]
        name = "Gateway"
        base_url = "{gateway_url}/v1"
        env_key = "OPENAI_API_KEY"
    """)
    return installed / "node/node_modules/.bin/codex", "exec", "--skip-git-repo-check"


def shell(path):
    return Call("exec_command", {"cmd": f"cat {path}", "login": False})


@backups(GPT, claude=SONNET, **OTHERS)
@pytest.mark.parametrize("model", ["agent", "gpt-5.5"])
async def test_codex(finishes_task, codex, backup, model):
    await finishes_task(*codex, "--model", model, TASK, read=shell)


@backups(GPT, claude=SONNET, **OTHERS)
async def test_codex_with_tools_declared_in_the_input(route, run, home, codex, backup):
    (home / "oslo.txt").write_text("Sleet in Oslo")
    script = f"text((await tools.exec_command({json.dumps(shell('oslo.txt').arguments)})).output)"
    route.a.will(resets)
    route.b.will(answers(Call("functions__exec", {"input": script})), answers(ANSWER))
    output = await run(*codex, "--model", "gpt-6.3-astra", TASK)
    assert output.strip().endswith(ANSWER)
    assert [hit.refused for hit in route.b.hits] == [None, None]
    assert b"Sleet in Oslo" in route.b.hits[1].raw


@chain(SONNET | {"strict": False, "settings": {"api_key": ["first-key", "second-key", "third-key"]}})
async def test_claude_code_keeps_one_key(route, run, installed, home, gateway_url):
    (home / "oslo.txt").write_text("Sleet in Oslo")
    reads = [answers(Call("Read", {"file_path": str(home / "oslo.txt")}, f"toolu_{turn}")) for turn in range(9)]
    route.a.will(*reads, answers(ANSWER))
    program = installed / "claude-code/node_modules/@anthropic-ai/claude-code/cli-wrapper.cjs"
    await run("node", program, "--model", "agent", "--print", TASK, ANTHROPIC_BASE_URL=gateway_url)
    assert len(route.a.hits) == 10
    assert len({hit.headers["x-api-key"] for hit in route.a.hits}) == 1
