"""One worker runs without what Windows lacks. This takes those things away on Linux; it is not real Windows."""

import asyncio
import signal
import socket

import pytest

from tests.rig import HELLO, eventually, fails, run_cli, text_of
from tests.rig.fleet import ask, file_for

AS_ON_WINDOWS = """
import asyncio, ctypes, os, platform, select, signal, socket, sys, uuid
import aiohttp.web, pydantic  # these would look for the real Windows

def unsupported(*arguments):
    raise NotImplementedError

def default_loop():
    loop = asyncio.SelectorEventLoop()
    loop.add_reader = unsupported
    return loop

sys.modules.update(dict.fromkeys(["resource", "fcntl", "uvloop"]))
del signal.SIGHUP, signal.SIGKILL, select.PIPE_BUF, socket.SO_REUSEPORT, os.fork
asyncio.SelectorEventLoop.add_signal_handler = unsupported
asyncio.new_event_loop = asyncio.events.new_event_loop = default_loop
import sysconfig, zoneinfo
sysconfig.get_config_vars()
sys.platform = "win32"
"""


@pytest.fixture
def windows(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(AS_ON_WINDOWS)
    return {"PYTHONPATH": str(tmp_path)}


async def test_one_worker_fails_over_logs_reloads_and_stops(launch, a, b, windows):
    a.will(fails(503))
    gateway = launch(file_for(a, b), env=windows)
    assert await ask(gateway) == "from b"
    async with gateway.client() as client:
        stream = await client.chat.completions.create(model="chat", messages=HELLO, stream=True)
        assert text_of([chunk async for chunk in stream]) == "from b"
    gateway.write_config(file_for(b))
    await eventually(lambda: gateway.logs(event="ConfigReloaded"))
    gateway.signal(signal.SIGINT)
    assert await asyncio.to_thread(gateway.process.wait, 20) == 0
    assert len(gateway.logs(event="RequestFinished", status=200)) == 2
    assert not gateway.logs(event="Problem")


def test_several_workers_are_refused_with_the_way_out(tmp_path, windows):
    file = tmp_path / "gateway.yaml"
    file.write_text("providers: {a: {preset: vllm, base_url: 'http://127.0.0.1:9/v1'}}\nroutes: {chat: [a/model]}")
    result = run_cli("serve", "--config", file, "--workers", "2", cwd=tmp_path, env=windows)
    assert result.returncode == 1
    assert result.stdout.startswith("Windows can run only one worker. Use --workers 1")


def test_the_demo_gets_as_far_as_its_port(tmp_path, windows):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = run_cli("demo", "--port", taken.getsockname()[1], cwd=tmp_path, env=windows)
    assert "choose another with --port" in result.stdout
