"""A real llama.cpp server on loopback, for tests and benchmarks. scripts/install-llama installs it."""

import asyncio
import contextlib
import os
import signal
import socket
import subprocess
from pathlib import Path
from typing import Self

import aiohttp

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "llm-failover-gateway"
PROGRAM = CACHE / "llama.cpp/bin/llama-server"
MODEL = CACHE / "smollm2-135m-instruct.gguf"
START_TIMEOUT_S = 120


class LlamaServer:
    """Keeps its port across `kill` and `start`, as a provider keeps its address across an outage."""

    def __init__(self, log_file: Path, *, slots: int = 1, context_per_slot: int = 1024) -> None:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"http://127.0.0.1:{port}"
        self._log_file = log_file
        self._process: subprocess.Popen[bytes] | None = None
        self._command = [
            str(PROGRAM),
            *("--model", str(MODEL), "--alias", "smol"),
            *("--host", "127.0.0.1", "--port", str(port)),
            *("--parallel", str(slots), "--ctx-size", str(slots * context_per_slot)),
            *("--threads", "1", "--cache-ram", "0", "--offline", "--no-ui", "--metrics"),
        ]

    async def __aenter__(self) -> Self:
        await self.start()
        return self

    async def __aexit__(self, *_: object) -> None:
        self.kill()

    async def start(self) -> None:
        """Return once the model is loaded. Until then the server answers 503."""
        process = self._process = self._spawn()
        try:
            async with asyncio.timeout(START_TIMEOUT_S), aiohttp.ClientSession() as http:
                while not await self._is_ready(http):
                    if process.poll() is not None:
                        raise RuntimeError(f"llama-server exited:\n{self._log_file.read_text()[-2000:]}")
                    await asyncio.sleep(0.05)
        except BaseException:
            self.kill()
            raise

    def kill(self) -> None:
        """Crash the server: open streams are cut with no goodbye."""
        if self._process is not None:
            self._process.kill()
            self._process.wait()

    def freeze(self) -> None:
        """Hang the server: its connections stay open, and nothing more comes."""
        assert self._process is not None
        self._process.send_signal(signal.SIGSTOP)

    async def queued(self) -> int:
        """How many requests are waiting for a free slot."""
        async with aiohttp.ClientSession() as http, http.get(f"{self.url}/metrics") as response:
            lines = (await response.text()).splitlines()
        samples = dict(line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return int(samples["llamacpp:requests_deferred"])

    def _spawn(self) -> subprocess.Popen[bytes]:
        with self._log_file.open("ab") as log:
            return subprocess.Popen(self._command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    async def _is_ready(self, http: aiohttp.ClientSession) -> bool:
        with contextlib.suppress(aiohttp.ClientError):
            async with http.get(f"{self.url}/health") as response:
                return response.ok
        return False
