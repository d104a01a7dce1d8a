"""Caps on the requests and bytes in flight: a quick 503 in place of running out of memory or descriptors."""

import sys

from gateway.admission.limits import Limits
from providers.errors import GatewayBusyException


class BusyException(GatewayBusyException):
    def __init__(self, limit: str) -> None:
        super().__init__(f"The gateway is at its {limit}; try again shortly")


class Capacity:
    """A request holds two descriptors: its client's and its provider's.

    Four spare shares are set aside: one for the clients that are refused and for health checks, one for files and name
    look-ups, and two for raced calls and idle connections to providers.
    """

    def __init__(self, open_files: int = sys.maxsize) -> None:
        self.requests = 0
        self.bytes = 0
        spare = min(open_files // 16, 256)
        self._most_requests = (open_files - 4 * spare) // 2
        self.max_connections = self._most_requests + spare

    def may_keep_alive(self) -> bool:
        """Connections that a burst left idle at one provider would take the descriptors needed to call the next."""
        return self.requests <= self._most_requests // 4

    def admit(self, limits: Limits) -> "Lease":
        if self.requests >= limits.max_requests:
            raise BusyException("max_requests")
        if self.requests >= self._most_requests:
            raise BusyException("limit of open files")
        self.requests += 1
        return Lease(self, limits.max_buffered_mb * 2**20)


class Lease:
    """One request's slot, and the bytes that it holds."""

    __slots__ = ("_capacity", "_held", "_limit", "_released")

    def __init__(self, capacity: Capacity, limit: float) -> None:
        self._capacity = capacity
        self._limit = limit
        self._held = 0
        self._released = False

    def has_room(self, size: int) -> bool:
        """A request that is alone always has room: other limits bound it, and a retry would not help it."""
        return self._capacity.bytes + size <= self._limit or self._capacity.bytes == self._held

    def hold(self, size: int) -> None:
        if not self.has_room(size):
            raise BusyException("max_buffered_mb")
        if not self._released:  # a probe can outlive its request
            self._held += size
            self._capacity.bytes += size

    def let_go(self, size: int) -> None:
        self._held -= size
        self._capacity.bytes -= size

    def release(self) -> None:
        self._capacity.requests -= 1
        self.let_go(self._held)
        self._released = True
