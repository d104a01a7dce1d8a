"""Caps on the requests and bytes in flight: a quick 503 in place of an out-of-memory kill."""

from gateway.config.schema import ServerSettings
from providers.errors import GatewayError


class BusyException(GatewayError):
    category = "busy"
    http_status = 503
    is_retryable = True

    def __init__(self, setting: str) -> None:
        super().__init__(f"The gateway is at its {setting}; try again shortly", code="gateway_busy", retry_after=1)


class Capacity:
    def __init__(self) -> None:
        self.requests = 0
        self.bytes = 0

    def admit(self, server: ServerSettings) -> "Lease":
        if self.requests >= server.max_requests:
            raise BusyException("max_requests")
        self.requests += 1
        return Lease(self, server.max_buffered_mb * 2**20)


class Lease:
    """One request's share."""

    __slots__ = ("_capacity", "_held", "_limit", "_released")

    def __init__(self, capacity: Capacity, limit: float) -> None:
        self._capacity, self._limit, self._held = capacity, limit, 0
        self._released = False

    def has_room(self, size: int) -> bool:
        """A request that is alone always has: it has limits of its own, and trying again would not help it."""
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
