"""Sets up a process that serves: its limits, its log and its event loop."""

import asyncio
import contextlib
import ctypes
import gc
import logging
import platform
import signal
import sys
from collections.abc import Callable, Coroutine
from typing import Any

from gateway.clock import Clock
from gateway.telemetry.logs import Log

# Windows has no resource limits, no SIGHUP and no uvloop.
IS_WINDOWS = sys.platform == "win32"

_WINDOWS_SOCKETS = 512  # as many as select() can watch there
# While a thread translates, the event loop waits this long for the interpreter before each of its callbacks.
_SWITCH_SECONDS = 0.0001
_TRIM_SECONDS = 5
_M_TRIM_THRESHOLD = -1
_M_MMAP_THRESHOLD = -3
_M_ARENA_MAX = -8


def process(main: Callable[[Log, Clock], Coroutine[Any, Any, None]]) -> None:
    if not IS_WINDOWS:
        _raise_open_files_limit()
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    _tune_garbage_collector()
    sys.setswitchinterval(_SWITCH_SECONDS)
    clock = Clock()
    with contextlib.closing(Log(sys.stdout.fileno(), clock.wall)) as log:
        logging.basicConfig(handlers=[log])
        with asyncio.Runner(loop_factory=_new_event_loop) as runner:
            if platform.libc_ver()[0] == "glibc":
                _tune_malloc(runner.get_loop())
            runner.run(main(log, clock))


def open_files_limit() -> int:
    if IS_WINDOWS:
        return _WINDOWS_SOCKETS
    import resource

    limit, _hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit


def _raise_open_files_limit() -> None:
    """Each stream holds two sockets, and the usual soft limit of 1,024 would be a hidden cap."""
    import resource

    _soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def _new_event_loop() -> asyncio.AbstractEventLoop:
    if IS_WINDOWS:
        return asyncio.SelectorEventLoop()  # the default loop there cannot watch the listening socket
    import uvloop

    return uvloop.new_event_loop()


def _tune_garbage_collector() -> None:
    gc.freeze()  # what the imports made is never garbage, and need not be searched again
    gc.set_threshold(5000)
    gc.enable()


def _tune_malloc(loop: asyncio.AbstractEventLoop) -> None:
    glibc = ctypes.CDLL(None)
    # By default each large body is mapped, faulted in page by page and unmapped, at more cost than parsing it.
    glibc.mallopt(_M_MMAP_THRESHOLD, 4 * 2**20)
    glibc.mallopt(_M_TRIM_THRESHOLD, 4 * 2**20)
    glibc.mallopt(_M_ARENA_MAX, 1)  # or each helper thread would keep freed memory of its own

    def return_free_pages() -> None:
        """Unasked, malloc returns only the top of its heap, so one live block there keeps all that a burst used."""
        glibc.malloc_trim(0)
        loop.call_later(_TRIM_SECONDS, return_free_pages)

    loop.call_later(_TRIM_SECONDS, return_free_pages)
