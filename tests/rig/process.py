"""The installed `llm-gateway` command, run as a user would run it."""

import asyncio
import contextlib
import json
import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import aiohttp
import anthropic
import openai
import yaml
from prometheus_client.parser import text_string_to_metric_families

PROGRAM = str(Path(sys.executable).with_name("llm-gateway"))
CLIENT_KEY = "client-key-that-must-stay-here"
PATIENCE = 20
"""Seconds to wait for what must happen. Only a failing test spends them."""


def _environment(extra):
    """Built from nothing, so that no real key, proxy or cloud login can reach the gateway."""
    kept = ("PATH", "LD_LIBRARY_PATH", "SYSTEMROOT", "TMPDIR")
    inherited = {name: os.environ[name] for name in kept if name in os.environ}
    return inherited | {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"} | (extra or {})


def _home(folder):
    return {"HOME": str(folder), "XDG_STATE_HOME": str(Path(folder, ".local", "state"))}


def spare_port():
    """Below the range that the system hands out, so that no fake provider takes it while the gateway starts."""
    while True:
        port = 12_000 + secrets.randbelow(20_000)
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port


def run_cli(*args, cwd, env=None):
    """Run a command to its end, with both of its outputs in `stdout`."""
    return subprocess.run(
        [PROGRAM, *map(str, args)],
        cwd=cwd,
        env=_environment({**_home(cwd), **(env or {})}),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=PATIENCE,
        check=False,
    )


async def eventually(probe):
    """Return the first true result of `probe()`, which may be a coroutine function."""
    deadline = time.monotonic() + PATIENCE
    while True:
        result = probe()
        if result := await result if asyncio.iscoroutine(result) else result:
            return result
        assert time.monotonic() < deadline, "the condition never held"
        await asyncio.sleep(0.02)


class RunningGateway:
    """What a test can ask of a gateway, given its `url` and its `_log_file`."""

    def client(self, **options):
        defaults = {"api_key": CLIENT_KEY, "max_retries": 0, "timeout": PATIENCE}
        direct = openai.DefaultAsyncHttpxClient(trust_env=False)
        return openai.AsyncOpenAI(base_url=f"{self.url}/v1", http_client=direct, **defaults | options)

    def anthropic(self, **options):
        defaults = {"api_key": CLIENT_KEY, "max_retries": 0, "timeout": PATIENCE}
        direct = anthropic.DefaultAsyncHttpxClient(trust_env=False)
        return anthropic.AsyncAnthropic(base_url=self.url, http_client=direct, **defaults | options)

    async def request(self, method, path, **options):
        """Go round the SDK. The response's `text()` and `json()` remain usable."""
        async with (
            aiohttp.ClientSession() as http,
            http.request(method, self.url + path, **options) as response,
        ):
            await response.read()
            return response

    @property
    def output(self):
        return self._log_file.read_text()

    def logs(self, **fields):
        """The JSON log lines so far that have these field values."""
        whole_lines = self.output.split("\n")[:-1]
        records = (json.loads(line) for line in whole_lines if line.startswith("{"))
        return [record for record in records if fields.items() <= record.items()]

    async def samples(self, name, **labels):
        text = await (await self.request("GET", "/metrics")).text()
        lines = "".join(line for line in text.splitlines(True) if line.startswith(name))
        found = (s for family in text_string_to_metric_families(lines) for s in family.samples)
        return [s for s in found if s.name == name and labels.items() <= s.labels.items()]

    async def metric(self, name, **labels):
        """The sum of the series that have these labels."""
        return sum(sample.value for sample in await self.samples(name, **labels))


class Gateway(RunningGateway):
    """`llm-gateway serve` in a process of its own. With no `config` it is given no file."""

    def __init__(self, folder, config=None, *, args=(), env=None, open_files=None):
        self.config_file = folder / "priorities.yaml"
        self._log_file = folder / "output.log"
        self.port = spare_port()
        self.url = f"http://127.0.0.1:{self.port}"
        command = [PROGRAM, "serve", "--port", str(self.port), *args]
        if config is not None:
            self.write_config(config)
            command += ["--config", str(self.config_file)]
        if open_files:
            command = ["sh", "-c", f'ulimit -n {open_files} && exec "$@"', "sh", *command]
        with self._log_file.open("wb") as log:
            self.process = subprocess.Popen(
                command,
                cwd=folder,
                env=_environment({**_home(folder), **(env or {})}),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        try:
            self._await_port()
        except BaseException:
            self.close()
            raise

    def _await_port(self):
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
                return
            time.sleep(0.02)
        raise AssertionError(f"the gateway did not start:\n{self.output}")

    def write_config(self, config):
        text = config if isinstance(config, str) else yaml.safe_dump(config, sort_keys=False)
        self.config_file.write_text(text)

    def signal(self, number):
        self.process.send_signal(number)

    def close(self):
        if self.process.poll() is None:
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()
