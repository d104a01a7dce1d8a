"""Events as log lines, which structlog renders. A thread writes them, so a blocked pipe stalls no request."""

import logging
import os
import select
import threading
import traceback
from collections import Counter, deque
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import count
from typing import Any, NamedTuple

from structlog.dev import ConsoleRenderer
from structlog.processors import JSONRenderer

from gateway import events
from gateway.telemetry.encodable import encode_anyway, type_name
from gateway.telemetry.log_lines import describe
from providers.wire import Json

MAX_QUEUED = 20_000
FLUSH_SECONDS = 0.05
ATOMIC_WRITE_BYTES = getattr(select, "PIPE_BUF", 4096)  # Windows has none, and only one worker
PROBLEM_REPEATS, PROBLEM_SECONDS = 5, 10  # one problem is logged so often in so long, and then only counted


class _Problem(NamedTuple):
    """Messages can hold an address or a task's name, so a problem is known by where it arose."""

    logged_at: str
    exception: str | None
    at: tuple[str, ...]


class Log(logging.Handler):
    """Also the handler for the standard library's warnings, so that every line has one format."""

    def __init__(self, descriptor: int, wall_clock: Callable[[], float]) -> None:
        super().__init__(logging.WARNING)
        self.dropped = 0
        self._descriptor, self._wall_clock = descriptor, wall_clock
        self._queue: deque[tuple[float, Json]] = deque()
        self._problems: Counter[_Problem] = Counter()
        self._problems_lock = threading.Lock()
        self._stopping = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)
        as_json = JSONRenderer(ensure_ascii=False, allow_nan=False, separators=(",", ":"), default=type_name)
        self._renderer = ConsoleRenderer(sort_keys=False) if os.isatty(descriptor) else as_json
        self._thread.start()

    def write(self, event: str, level: str = "info", **fields: Any) -> None:
        self._enqueue({"event": event, "level": level} | fields, self._wall_clock())

    def listen(self, event: events.Event, when: float) -> None:
        if line := describe(event):
            self._enqueue(line, when)

    def emit(self, record: logging.LogRecord) -> None:
        # An exception's own text can quote a request, so only its type and place are kept.
        error = record.exc_info[1] if record.exc_info else None
        frames = traceback.walk_tb(error.__traceback__ if error else None)
        where = [f"{frame.f_code.co_filename}:{line}" for frame, line in frames][-8:]
        problem = _Problem(f"{record.pathname}:{record.lineno}", type(error).__name__ if error else None, tuple(where))
        with self._problems_lock:
            self._problems[problem] += 1
            if self._problems[problem] > PROBLEM_REPEATS:
                return
        self.write("Problem", "error", message=_first_line(record), exception=problem.exception, at=where)

    def close(self) -> None:
        self._stopping.set()
        self._thread.join(1)

    def _enqueue(self, line: Json, when: float) -> None:
        if len(self._queue) < MAX_QUEUED:
            self._queue.append((when, line))
        else:
            self.dropped += 1

    def _run(self) -> None:
        for flushes in count(1):
            stopping = self._stopping.wait(FLUSH_SECONDS)
            if stopping or flushes % round(PROBLEM_SECONDS / FLUSH_SECONDS) == 0:
                self._sum_up_problems()
            self._flush()
            if stopping:
                return

    def _sum_up_problems(self) -> None:
        with self._problems_lock:
            problems, self._problems = self._problems, Counter()
        for problem, times in problems.items():
            if times > PROBLEM_REPEATS:
                fields = {"exception": problem.exception, "at": problem.at or [problem.logged_at]}
                self.write("Problem", "error", message="repeated", **fields, repeats=times - PROBLEM_REPEATS)

    def _flush(self) -> None:
        batch = b""
        while self._queue:
            when, line = self._queue.popleft()
            line["timestamp"] = datetime.fromtimestamp(when, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            try:
                data = encode_anyway(self._render, line)
            except Exception:  # no line may end this thread
                self.dropped += 1
                continue
            # Writes of up to PIPE_BUF are atomic, so the lines of several workers do not mix.
            if len(batch) + len(data) >= ATOMIC_WRITE_BYTES:
                self._send(batch)
                batch = b""
            batch += data + b"\n"
        self._send(batch)

    def _render(self, line: Json) -> bytes:
        return str(self._renderer(None, "", dict(line))).encode()  # a copy, since the console's takes fields out

    def _send(self, data: bytes) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])
            except OSError:
                self.dropped += data.count(b"\n")
                return


def _first_line(record: logging.LogRecord) -> str:
    try:
        return record.getMessage().partition("\n")[0]
    except Exception:  # its arguments do not fit its format
        return f"unreadable message from {record.pathname}:{record.lineno}"
