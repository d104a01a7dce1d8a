"""Sets up a process that serves: its limits, its log and its event loop."""

import asyncio
import contextlib
import logging
import resource
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any

import uvloop

from gateway.clock import Clock
from gateway.telemetry.logs import Log


def process(main: Callable[[Log, Clock], Coroutine[Any, Any, None]]) -> None:
    # Each stream holds two sockets, and the usual soft limit of 1,024 would be a hidden cap.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    clock = Clock()
    with contextlib.closing(Log(sys.stdout.fileno(), clock.wall)) as log:
        logging.basicConfig(handlers=[log])
        with asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner:
            runner.run(main(log, clock))
