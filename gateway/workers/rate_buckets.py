"""The token buckets that all workers share, in memory under a lock, so that two workers cannot both take the last."""

import hashlib
import mmap
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

from gateway.state.gossip import Link
from gateway.state.rate_buckets import RateBuckets
from gateway.state.ttl_table import RATES, Fact

ROWS = 4096
SLOTS_PER_ROW = 8  # a name can be in any slot of its row
_COLUMN_BYTES = ROWS * SLOTS_PER_ROW * 8
_FILE_BYTES = 2 * _COLUMN_BYTES + 8  # hashes, times of being full, and the latest time
LOCK_TRIES = 400
LOCK_RETRY_SECONDS = 0.0002


def new_buckets_file() -> int:
    """The descriptor of a file with no name. On Linux it needs no writable folder."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("llm-gateway-rates")
    else:
        descriptor, path = tempfile.mkstemp()
        os.remove(path)
    os.ftruncate(descriptor, _FILE_BYTES)
    return descriptor


class WorkerRateBuckets(RateBuckets):
    """A slot holds a name's hash, and when its bucket is full. A machine's processes share the monotonic clock."""

    def __init__(self, descriptor: int, tell_replicas: Link) -> None:
        memory = memoryview(mmap.mmap(descriptor, _FILE_BYTES))
        self._hashes = memory[:_COLUMN_BYTES].cast("Q")
        self._full_times = memory[_COLUMN_BYTES:-8].cast("d")
        self._latest_time = memory[-8:].cast("d")
        self._descriptor = descriptor
        self._tell_replicas = tell_replicas
        self._is_lock_stuck = False
        self._untold: list[Fact] = []

    def apply(self, fact: Fact, now: float) -> None:
        """Record what another replica counted, without passing it on."""
        with self._locked(now):
            full_at = self._full_at(fact.key, now)
            self._set(fact.key, full_at + fact.seconds if fact.merge == "add" else max(full_at, now + fact.seconds))

    def _full_at(self, key: str, now: float) -> float:
        hashed = _hash(key)
        for slot in _row(hashed):
            if self._hashes[slot] == hashed:
                return max(self._full_times[slot], now)
        return now

    def _spend(self, key: str, seconds: float, now: float) -> None:
        self._set(key, self._full_at(key, now) + seconds)
        self._untold.append(Fact(table=RATES, key=key, value="", seconds=seconds, merge="add"))

    def _set(self, key: str, full_at: float) -> None:
        """A new name takes the slot whose bucket is full first, which it nearly always is already."""
        hashed = _hash(key)
        own = [slot for slot in _row(hashed) if self._hashes[slot] == hashed]
        slot = own[0] if own else min(_row(hashed), key=self._full_times.__getitem__)
        self._full_times[slot] = full_at
        self._hashes[slot] = hashed

    @contextmanager
    def _locked(self, now: float) -> Iterator[float]:
        """The kernel frees a dead worker's lock. A frozen worker's is waited for once, and then done without."""
        self._is_lock_stuck = not self._lock(tries=1 if self._is_lock_stuck else LOCK_TRIES)
        try:
            self._latest_time[0] = max(self._latest_time[0], now)
            yield self._latest_time[0]
        finally:
            os.lockf(self._descriptor, os.F_ULOCK, 0)
        if self._untold:
            self._tell_replicas(self._untold)
            self._untold = []

    def _lock(self, tries: int) -> bool:
        for tried in range(tries):
            if tried:
                time.sleep(LOCK_RETRY_SECONDS)
            try:
                os.lockf(self._descriptor, os.F_TLOCK, 0)
            except (BlockingIOError, PermissionError):
                continue
            return True
        return False


@lru_cache(maxsize=ROWS)
def _hash(key: str) -> int:
    """The built-in hash differs from process to process."""
    return int.from_bytes(hashlib.sha256(key.encode(errors="replace")).digest()[:8])


def _row(hashed: int) -> range:
    first = hashed % ROWS * SLOTS_PER_ROW
    return range(first, first + SLOTS_PER_ROW)
