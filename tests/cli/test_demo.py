"""`llm-gateway demo`, run as a newcomer would run it."""

import contextlib
import os
import re
import signal
import socket
import subprocess
import sys

import openai
import pytest

from gateway.cli import demo as demo_package
from gateway.cli.demo.simulated import SimulatedProvider
from tests.real.services import require
from tests.rig import HELLO, eventually, refusal, text_of
from tests.rig.process import PROGRAM, spare_port


class Demo:
    """Leads a process group of its own, so that a child it leaves behind can be seen."""

    def __init__(self, folder, *args, port=None, env=None):
        self.port = port or spare_port()
        self._output = folder / "output"
        with self._output.open("wb") as output:
            self.process = subprocess.Popen(
                [PROGRAM, "demo", "--port", str(self.port), *args],
                cwd=folder,
                env={"HOME": str(folder), "TMPDIR": str(folder), **(env or {})},
                stdout=output,
                stderr=output,
                start_new_session=True,
            )

    @property
    def output(self):
        return self._output.read_text()

    def between(self, start, end):
        return self.output.partition(start)[2].partition(end)[0]

    async def prints(self, text):
        await eventually(lambda: text in self.output or self.process.poll() is not None)
        assert text in self.output

    def finish(self):
        """Its exit status, once it has ended tidily."""
        status = self.process.wait(timeout=120)
        with pytest.raises(ProcessLookupError):
            os.killpg(self.process.pid, 0)
        assert list(self._output.parent.iterdir()) == [self._output]
        assert "Traceback" not in self.output
        return status

    def close(self):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(contextlib.closing(Demo(tmp_path, *args, **options)))


@pytest.fixture
async def served(start):
    demo = start("--serve")
    await demo.prints("Ctrl-C stops")
    return demo


def test_tour_tells_the_whole_story_even_behind_a_dead_proxy(start):
    proxy = f"http://127.0.0.1:{spare_port()}"
    demo = start(env={"HTTP_PROXY": proxy, "http_proxy": proxy})

    assert demo.finish() == 0, demo.output
    wait, hop, recovery, bad, down = (demo.between(f"\n{n}. ", f"\n{n + 1}. ") for n in (2, 3, 5, 6, 7))
    assert re.search(r"429 .*Retry-After: 1.*200 from primary.*RetryAfterWaited", wait, re.DOTALL)
    assert re.search(r"ProviderFailedOver .*provider=primary to_provider=backup", hop)
    assert '200 from backup: "Hello from the simulated backup."' in hop
    assert re.search(r"200 to a test call.*200 from primary", recovery, re.DOTALL)
    assert "400 invalid_request" in bad
    assert "FailedOver" not in bad
    assert re.search(r"AgentFailed .*error_category=overloaded", down)
    assert "gateway_provider_failed_over_total{" in demo.output
    assert "\x1b" not in demo.output


def test_tour_fails_when_a_step_does_not_go_as_told(monkeypatch, capsys):
    monkeypatch.setattr(SimulatedProvider, "will_fail", lambda *_: None)

    assert demo_package.run(serve=False, port=None) == 1
    printed = capsys.readouterr()
    assert "The demo failed: expected 200 by way of ['primary', 'primary']" in printed.err
    assert "Every step went as told" not in printed.out


def test_taken_port_is_explained(start):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        demo = start("--serve", port=taken.getsockname()[1])
        assert demo.finish() == 1
    assert f"port {demo.port}; choose another with --port" in demo.output


async def test_interrupted_tour_leaves_nothing_behind(start):
    demo = start()
    await demo.prints("\n2. ")
    demo.process.terminate()
    assert demo.finish() == 130


@pytest.mark.parametrize(
    ("send", "number"),
    [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM), (os.kill, signal.SIGHUP)],
    ids=["ctrl-c", "sigterm", "sighup"],
)
async def test_stopped_server_leaves_nothing_behind(served, send, number):
    send(served.process.pid, number)
    assert served.finish() == 0


async def test_each_served_route_does_what_its_comment_says(served):
    url = f"http://127.0.0.1:{served.port}/v1"
    direct = openai.DefaultAsyncHttpxClient(trust_env=False)
    async with openai.AsyncOpenAI(base_url=url, api_key="unused", max_retries=0, http_client=direct) as client:
        create = client.chat.completions.create
        answerers = {"chat": "primary", "rate-limited": "primary", "failover": "backup", "gpt-5.4": "primary"}
        for model, provider in answerers.items():
            plain = await create(model=model, messages=HELLO)
            chunks = [chunk async for chunk in await create(model=model, messages=HELLO, stream=True)]
            expected = f"Hello from the simulated {provider}."
            assert (plain.choices[0].message.content, text_of(chunks)) == (expected, expected)
        assert (await refusal(create(model="all-down", messages=HELLO))).status_code == 503

    await served.prints("ProviderFailedOver route=failover")
    await served.prints("AgentFailed route=all-down")


async def test_printed_sdk_example_runs(served):
    example = served.between("OpenAI SDK:\n", "\n\n")
    assert run_example(sys.executable, example) == "Hello from the simulated backup."


async def test_printed_curl_example_runs(served):
    require("curl")
    assert "Hello from the simulated backup." in run_example("sh", served.between("curl:\n", "\n\n"))


def run_example(interpreter, code):
    env = {"PATH": os.environ["PATH"]}
    return subprocess.check_output([interpreter, "-c", code], env=env, text=True, timeout=60)
