"""Each guide keeps its promise when its own file and commands are run, with fake providers on loopback."""

import asyncio
import contextlib
import json
import os
import re
import shutil
import signal
import textwrap
from pathlib import Path

import pytest
import yaml

from tests.rig import HELLO, Gateway, after, eventually, fails, says
from tests.rig.process import PATIENCE, PROGRAM, _environment, _home

GUIDES = Path(__file__).parents[2] / "docs/guides"


class Reader:
    """Follows one page in a folder. Only the providers' addresses and the gateway's port differ from the page."""

    def __init__(self, page, folder, upstream, cleanup):
        text = (GUIDES / f"{page}.md").read_text()
        blocks = re.findall(r"^ *```(\w+)\n(.*?)^ *```$", text, re.MULTILINE | re.DOTALL)
        self.file, *self.edits = (yaml.safe_load(body) for kind, body in blocks if kind == "yaml")
        self.commands = [textwrap.dedent(body) for kind, body in blocks if kind == "sh"]
        self.not_run = set(self.commands)
        self.folder, self.gateway, self._cleanup = folder, None, cleanup
        self.env = {name: f"{name.lower()}-0123456789abcdef" for name in re.findall(r"\b[A-Z_]+_KEY\b", text)}
        self.env["PATH"] = os.pathsep.join([str(Path(PROGRAM).parent), os.environ["PATH"]])
        self.providers = {}
        for name, settings in self.file["providers"].items():
            fake = upstream.provider(name, type="anthropic" if name == "anthropic" else "openai")
            self.providers[name] = fake.will(says(f"from {name}"))
            settings["base_url"] = fake.url
        self.save()

    def save(self):
        (self.folder / "gateway.yaml").write_text(yaml.safe_dump(self.file, sort_keys=False))

    async def save_and_reload(self):
        reloads = len(self.gateway.logs(event="ConfigReloaded"))
        self.save()
        self.gateway.signal(signal.SIGHUP)
        await eventually(lambda: len(self.gateway.logs(event="ConfigReloaded")) > reloads)

    def serve(self):
        self.not_run.discard("llm-gateway serve\n")
        self.gateway = self._cleanup.enter_context(contextlib.closing(Gateway(self.folder, env=self.env)))

    async def run(self, words):
        """Run the page's first block of commands that has these words, and return what it printed."""
        block = next(block for block in self.commands if words in block)
        self.not_run.discard(block)
        if self.gateway:
            block = block.replace("http://127.0.0.1:8080", self.gateway.url)
            block = re.sub(r"llm-gateway (un)?drain", rf"\g<0> --url {self.gateway.url}", block)
        shell = await asyncio.create_subprocess_exec(
            *("sh", "-ec", block),
            cwd=self.folder,
            env=_environment(_home(self.folder) | self.env),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        output, errors = await asyncio.wait_for(shell.communicate(), PATIENCE)
        assert shell.returncode == 0, (output, errors)
        return output.decode()

    async def ask(self, key=None, *, model="chat", text="Hello", session=None):
        headers = {"authorization": f"Bearer {self.env[key]}"} if key else {}
        headers |= {"x-gateway-session": session} if session else {}
        body = {"model": model, "messages": [HELLO[0] | {"content": text}]}
        return await self.gateway.request("POST", "/v1/chat/completions", json=body, headers=headers)

    async def printed(self, words, expected):
        """Spend is saved a moment after the reply, so a report may need a second run."""

        async def output_if_expected():
            output = await self.run(words)
            return expected in output and output

        return await eventually(output_if_expected)


@pytest.fixture
def follow(tmp_path, upstream):
    with contextlib.ExitStack() as cleanup:
        yield lambda page: Reader(page, tmp_path, upstream, cleanup)


def answerer(curl_output):
    """The provider that the headers name, which must also be the one whose answer is in the body."""
    headers, _, body = curl_output.partition("\r\n\r\n")
    provider = re.search(r"^x-gateway-provider: (\w+)", headers, re.MULTILINE | re.IGNORECASE)[1]
    assert json.loads(body)["choices"][0]["message"]["content"] == f"from {provider}"
    return provider


async def test_first_failover(follow):
    reader = follow("first-failover")
    await reader.run("check --live")
    assert [len(fake.hits + fake.test_calls) for fake in reader.providers.values()] == [1, 1]
    reader.serve()
    assert answerer(await reader.run("curl")) == "openai"
    assert answerer(await reader.run("x-gateway-skip")) == "anthropic"
    reader.providers["openai"].will(fails(503))
    assert answerer(await reader.run("curl")) == "anthropic"
    assert not reader.not_run


async def test_onboard_a_team(follow):
    reader = follow("onboard-a-team")
    printed = await reader.run("llm-gateway key")
    reader.env["KEY"] = re.search(r"gw-\S+", printed)[0]
    laptop = reader.file["clients"]["laptop-17"]
    laptop["key"] = reader.env["HASH"] = re.search(r"sha256:\w+", printed)[0]
    reader.save()
    reader.serve()
    assert [(await reader.ask(key)).status for key in ("KEY", "INDEXER_KEY", "HASH", None)] == [200, 200, 401, 401]

    report = await reader.printed("llm-gateway spend", "indexer")
    assert re.search(r"search +laptop-17", report)
    budgets = {budget["name"]: budget for budget in json.loads(await reader.run("/v1/usage"))["budgets"]}
    assert 0 < budgets["laptop-17"]["used"] < budgets["search"]["used"]
    assert budgets["search"]["remaining"] < 5000

    laptop["enabled"] = False
    await reader.save_and_reload()
    assert [(await reader.ask(key)).status for key in ("KEY", "INDEXER_KEY")] == [401, 200]
    assert not reader.not_run


async def test_small_backup(follow):
    reader = follow("small-backup")
    local = reader.providers["local"].will(after(0.2, says("from local")))
    reader.serve()
    await reader.run("llm-gateway drain")
    batch = asyncio.gather(*(reader.ask("BATCH_KEY", text="Batch") for _ in range(40)))
    await eventually(lambda: len(local.hits) > 4)
    assert answerer(await reader.run("curl")) == "local"
    local.will(says("from local"))
    assert {reply.status for reply in await batch} <= {200, 429}

    prompts = [hit.body["messages"][0]["content"] for hit in local.hits]
    assert "Batch" in prompts[prompts.index("Hello") + 4 :], "the person did not go ahead of the waiting batch"
    assert max(sum(other.at <= hit.at < other.ended for other in local.hits) for hit in local.hits) == 4
    await reader.run("llm-gateway undrain")
    assert answerer(await reader.run("curl")) == "openai"
    reader.providers["openai"].will(fails(503))
    assert answerer(await reader.run("curl")) == "local"
    assert not reader.not_run


async def test_keep_data_in_a_region(follow):
    reader = follow("keep-data-in-a-region")
    reader.file["routes"] |= reader.edits[0]["routes"]
    reader.save()
    await reader.run("llm-gateway check")
    reader.serve()
    assert (await reader.ask("US_KEY", model="chat-eu")).headers["x-gateway-provider"] == "mistral"
    assert answerer(await reader.run("curl")) == "mistral"
    reader.providers["mistral"].will(fails(503))
    assert answerer(await reader.run("curl")) == "paris"
    reader.providers["paris"].will(fails(503))
    assert (await reader.run("curl")).startswith("HTTP/1.1 503")
    assert not reader.providers["openai"].hits
    assert (await reader.ask("US_KEY")).headers["x-gateway-provider"] == "openai"
    assert not reader.not_run


async def test_canary_a_model(follow):
    reader = follow("canary-a-model")
    reader.serve()

    async def on_canary(sessions):
        replies = {session: await reader.ask(session=session) for session in sessions}
        assert {reply.status for reply in replies.values()} == {200}
        return [session for session, reply in replies.items() if reply.headers["x-gateway-model"] == "gpt-6-luna"]

    chosen = await on_canary(f"session-{number}" for number in range(200))
    assert 2 <= len(chosen) <= 25
    assert await on_canary(chosen) == chosen
    assert "gpt-6.2-sol" in await reader.printed("llm-gateway spend", "gpt-6-luna")
    reader.providers["openai"].will(fails(400, "invalid_request_error"), says("from openai"))
    assert not await on_canary(chosen[:1])

    await reader.run("llm-gateway drain")
    assert not await on_canary(chosen)
    await reader.run("llm-gateway undrain")
    reader.file |= reader.edits[0]
    await reader.save_and_reload()
    assert await on_canary(["new-1", "new-2"]) == ["new-1", "new-2"]
    assert not reader.not_run


async def test_upgrade_or_move(follow, tmp_path_factory):
    reader = follow("upgrade-or-move")

    async def used():
        headers = {"authorization": f"Bearer {reader.env['APP_KEY']}"}
        return (await (await reader.gateway.request("GET", "/v1/usage", headers=headers)).json())["budgets"][0]["used"]

    async def serve_one_request_and_stop():
        reader.serve()
        before = await used()
        assert (await reader.ask("APP_KEY")).status == 200
        now = await used()
        reader.gateway.signal(signal.SIGTERM)
        assert reader.gateway.process.wait(PATIENCE) == 0
        return before, now

    # The delay is for load balancers, and would only make this test wait.
    reader.file["server"]["drain_delay"] = 0
    reader.save()
    await reader.run("llm-gateway check")
    _, cost = await serve_one_request_and_stop()
    assert cost > 0
    await reader.run("tar -czf")

    archive, reader.folder = reader.folder / "gateway.tgz", tmp_path_factory.mktemp("new-machine")
    shutil.copy(archive, reader.folder)
    assert "gpt-6.2-sol" in await reader.run("tar -xzf")
    assert await serve_one_request_and_stop() == pytest.approx((cost, 2 * cost))

    reader.folder = tmp_path_factory.mktemp("already-serving")
    reader.save()
    reader.serve()
    await reader.ask("APP_KEY")
    shutil.unpack_archive(archive, reader.folder / "old", filter="data")
    for _ in range(2):
        await reader.run("--carry-from")

    async def has_both_machines_spend():
        return await used() == pytest.approx(2 * cost)

    await eventually(has_both_machines_spend)
    assert not reader.not_run
