"""How many calls a target has room for: as `max_concurrency` states it, and as its 429s have shown."""

import sys
from collections import defaultdict

from gateway.routes import Target

SIZE_KEPT_SECONDS = 30.0  # then the target is offered more again


class Capacity:
    def __init__(self, workers: int) -> None:
        self._workers = workers
        self._running: dict[str, int] = defaultdict(int)  # by provider
        self._sizes: dict[str, tuple[int, float]] = {}  # by provider: its calls, and until when

    def room(self, target: Target) -> int:
        """Each worker has an equal share of a provider's calls."""
        if target.max_concurrency is None:
            return sys.maxsize
        return max(target.max_concurrency // self._workers, 1) - self._running[target.provider]

    def seems_full(self, target: Target, now: float) -> bool:
        """Whether it is running as many calls as when it last answered 429. That is a guess, so it binds nobody."""
        calls, until = self._sizes.get(target.provider, (0, now))
        return now < until and self._running[target.provider] >= calls

    def acquire(self, target: Target, calls: int = 1) -> None:
        self._running[target.provider] += calls

    def release(self, target: Target, calls: int = 1) -> None:
        self._running[target.provider] -= calls

    def rate_limited(self, target: Target, now: float) -> None:
        """Call it once the refused call has been released."""
        if running := self._running[target.provider]:
            self._sizes[target.provider] = (running, now + SIZE_KEPT_SECONDS)
