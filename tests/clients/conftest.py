"""These tests run other people's programs, so only `scripts/test-clients` starts them."""

import asyncio
import os
import signal
import socket
import tempfile
from pathlib import Path

import pytest

from tests.rig.process import CLIENT_KEY

INSTALLED = os.environ.get("REAL_CLIENTS")
collect_ignore_glob = [] if INSTALLED else ["*.py"]

PATIENCE = 120
NO_TELEMETRY = {
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DO_NOT_TRACK": "1",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "OTEL_SDK_DISABLED": "true",
    "PRAISONAI_TELEMETRY_DISABLED": "true",
}


@pytest.fixture
def installed():
    """The folder of the clients, given only where they can reach nothing but loopback."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        pytest.exit("real clients run only in a network namespace with just loopback: use scripts/test-clients", 2)
    return Path(INSTALLED)


@pytest.fixture
def home(installed):
    """Not under the system's temporary folder, where Codex will not set itself up."""
    with tempfile.TemporaryDirectory(prefix="home-", dir=installed, ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@pytest.fixture
def run(route, home):
    """`await run(*command)` gives a client's output. It knows only the gateway's URL, a key and the route's name."""
    environment = NO_TELEMETRY | {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "OPENAI_BASE_URL": f"{route.gateway.url}/v1",
        "OPENAI_API_KEY": CLIENT_KEY,
        "ANTHROPIC_AUTH_TOKEN": CLIENT_KEY,
        "MODEL": route.name,
    }

    async def start(*command, **variables):
        pipes = {"stdin": asyncio.subprocess.DEVNULL} | dict.fromkeys(("stdout", "stderr"), asyncio.subprocess.PIPE)
        process = await asyncio.create_subprocess_exec(
            *command, cwd=home, env=environment | variables, start_new_session=True, **pipes
        )
        try:
            out, err = map(bytes.decode, await asyncio.wait_for(process.communicate(), PATIENCE))
        finally:
            if process.returncode is None:
                os.killpg(process.pid, signal.SIGKILL)
                await process.wait()
        assert process.returncode == 0, f"{out}\n{err}\n{route.logs()}"
        return out

    return start
