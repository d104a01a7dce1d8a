"""The real gateway as a child process, and its log."""

import asyncio
import contextlib
import json
import os
import socket
import sys
import tempfile
from collections import deque
from collections.abc import AsyncIterator
from pathlib import Path

from gateway.cli.demo.error import DemoError
from gateway.cli.demo.wire import Json

START_TIMEOUT_S = 30
STOP_TIMEOUT_S = 4


class GatewayProcess:
    def __init__(self, port: int, output: asyncio.StreamReader) -> None:
        self.url = f"http://127.0.0.1:{port}"
        self._port = port
        self._output = output
        self._last_lines: deque[str] = deque(maxlen=20)

    async def next_event(self) -> Json:
        """The next JSON line of the log."""
        while line := (await self._output.readline()).decode(errors="replace"):
            self._last_lines.append(line)
            with contextlib.suppress(ValueError):
                event = json.loads(line)
                if isinstance(event, dict):
                    return event
        raise DemoError(f"the gateway stopped. Its last output:\n{''.join(self._last_lines)}")

    async def wait_until_listening(self, process: asyncio.subprocess.Process) -> None:
        while process.returncode is None:
            with contextlib.suppress(OSError):
                _, connection = await asyncio.open_connection("127.0.0.1", self._port)
                connection.close()
                return
            await asyncio.sleep(0.05)
        output = (await self._output.read()).decode(errors="replace")
        raise DemoError(f"the gateway did not start:\n{output}")


@contextlib.asynccontextmanager
async def running_gateway(priority_file: str, port: int) -> AsyncIterator[GatewayProcess]:
    port = _available(port)
    with tempfile.TemporaryDirectory(prefix="llm-gateway-demo-") as folder:
        config = Path(folder, "gateway.yaml")
        config.write_text(priority_file)
        process = await _spawn("serve", "--config", str(config), "--port", str(port), state_home=folder)
        try:
            assert process.stdout is not None
            gateway = GatewayProcess(port, process.stdout)
            try:
                await asyncio.wait_for(gateway.wait_until_listening(process), START_TIMEOUT_S)
            except TimeoutError:
                raise DemoError(f"the gateway did not start in {START_TIMEOUT_S} s") from None
            yield gateway
        finally:
            await _stop(process)


async def _stop(process: asyncio.subprocess.Process) -> None:
    """It holds nothing worth draining, but is given a moment to end a child of its own."""
    try:
        with contextlib.suppress(ProcessLookupError, TimeoutError):
            process.terminate()
            await asyncio.wait_for(process.communicate(), STOP_TIMEOUT_S)
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.communicate()


def _available(port: int) -> int:
    """Checked first, or the demo could take another server on that port for its own gateway."""
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise DemoError(f"can't listen on port {port}; choose another with --port. {error}") from error


async def _spawn(*arguments: str, state_home: str) -> asyncio.subprocess.Process:
    # The user's proxy, gateway and tracing settings are meant for real providers.
    env = {
        name: value
        for name, value in os.environ.items()
        if not name.upper().endswith("_PROXY") and not name.startswith(("GATEWAY_", "OTEL_"))
    }
    return await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", "gateway", *arguments),
        cwd=Path(__file__).parents[3],  # `-m` looks here first, so it finds this very package
        env=env | {"NO_PROXY": "*", "PYTHONUNBUFFERED": "1", "XDG_STATE_HOME": state_home},
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.STDOUT,
    )
