"""Counts the calls that are running at each provider, for `max_concurrency`."""

import sys
from collections import defaultdict

from gateway.routes import Target


class Concurrency:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._running: dict[str, int] = defaultdict(int)

    def room(self, target: Target) -> int:
        """Each worker has an equal share of a provider's calls."""
        if target.max_concurrency is None:
            return sys.maxsize
        return max(target.max_concurrency // self._workers, 1) - self._running[target.provider]

    def acquire(self, target: Target, calls: int = 1) -> None:
        self._running[target.provider] += calls

    def release(self, target: Target, calls: int = 1) -> None:
        self._running[target.provider] -= calls
