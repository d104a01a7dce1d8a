"""Starts the programs under measurement, and reads what they use from /proc. Linux only."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import yaml


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


class Process:
    def __init__(self, popen: "subprocess.Popen[bytes]", port: int) -> None:
        self.popen, self.port, self.url = popen, port, f"http://127.0.0.1:{port}"

    def cpu_seconds(self) -> float:
        return sum(int((task / "schedstat").read_text().split()[0]) for task in self._proc("task").iterdir()) / 1e9

    def memory_mb(self, kind: str = "VmRSS") -> float:
        return int(self._proc("status").read_text().partition(f"{kind}:")[2].split()[0]) / 1024

    def descriptors(self) -> int:
        return len(list(self._proc("fd").iterdir()))

    def _proc(self, name: str) -> Path:
        return Path(f"/proc/{self.popen.pid}/{name}")


@contextlib.contextmanager
def running(
    command: Sequence[object],
    port: int | Callable[[], int | None],
    log: Path,
    *,
    core: int | None = None,
    env: Mapping[str, str] | None = None,
) -> Iterator[Process]:
    """Yield once the port is open. A program that chooses its own port comes with a function that finds it.

    The environment is built from nothing, so no real key or proxy is inherited.
    """
    pin = [] if core is None else ["taskset", "-c", str(core)]
    environment = {name: os.environ[name] for name in ("PATH", "HOME", "PYTHONPATH") if name in os.environ}
    environment["XDG_STATE_HOME"] = str(log.absolute().parent / "state")
    with log.open("ab") as output:
        popen = subprocess.Popen(
            [*pin, *map(str, command)],
            stdout=output,
            stderr=output,
            env=environment | dict(env or {}),
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 120
        while True:
            number = port() if callable(port) else port
            if number and _is_open(number):
                break
            if popen.poll() is not None or time.monotonic() > deadline:
                raise SystemExit(f"{command[0]} did not start:\n{log.read_text()[-2000:]}")
            time.sleep(0.01)
        yield Process(popen, number)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(popen.pid, signal.SIGKILL)
        popen.wait()


def module(
    name: str, folder: Path, *arguments: object, core: int | None = None, env: Mapping[str, str] | None = None
) -> contextlib.AbstractContextManager[Process]:
    """One of this package's servers, which take their port first."""
    port = free_port()
    command = [sys.executable, "-m", f"benchmarks.{name}", port, *arguments]
    return running(command, port, folder / f"{name}.log", core=core, env=env)


def gateway(
    config: Mapping[str, Any],
    folder: Path,
    *,
    port: int | None = None,
    core: int | None = None,
    env: Mapping[str, str] | None = None,
) -> contextlib.AbstractContextManager[Process]:
    port = port or free_port()
    file = folder / f"gateway-{port}.yaml"
    file.write_text(yaml.safe_dump(dict(config), sort_keys=False))
    command = [sys.executable, "-m", "gateway", "serve", "--config", file, "--port", port]
    return running(command, port, file.with_suffix(".log"), core=core, env=env)


def _is_open(port: int) -> bool:
    with contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", port)):
        return True
    return False
