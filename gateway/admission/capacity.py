"""Caps on the requests and bytes in flight: a quick 503 in place of running out of memory or descriptors.

Room that a request has taken cannot be taken back. So where there are several clients, each must leave as much free as
it holds: one can fill half, two a third each, and there is always some left for the next.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

from gateway.admission.limits import Limits
from providers.errors import GatewayBusyException


class BusyException(GatewayBusyException):
    def __init__(self, limit: str) -> None:
        super().__init__(f"The gateway is at its {limit}; try again shortly")


@dataclass(slots=True)
class _Share:
    """What one client holds."""

    requests: int = 0
    bytes: int = 0


class Capacity:
    """A request holds two descriptors: its client's and its provider's.

    Four spare shares are set aside: one for the clients that are refused and for health checks, one for files and name
    look-ups, and two for hedged calls and idle connections to providers.
    """

    def __init__(self, open_files: int = sys.maxsize) -> None:
        self.requests = 0
        self.bytes = 0
        self._shares: defaultdict[str, _Share] = defaultdict(_Share)
        spare = min(open_files // 16, 256)
        self._most_requests = (open_files - 4 * spare) // 2
        self.max_connections = self._most_requests + spare

    def may_keep_alive(self) -> bool:
        """Connections that a burst left idle at one provider would take the descriptors needed to call the next."""
        return self.requests <= self._most_requests // 4

    def admit(self, limits: Limits, client: str = "") -> "Lease":
        share = self._shares[client]
        kept_for_others = share.requests if limits.has_several_clients else 0
        if self.requests + kept_for_others >= limits.max_requests:
            raise BusyException("max_requests")
        if self.requests + kept_for_others >= self._most_requests:
            raise BusyException("limit of open files")
        self.requests += 1
        share.requests += 1
        return Lease(self, share, limits)


class Lease:
    """One request's slot, and the bytes that it holds."""

    __slots__ = ("_capacity", "_held", "_limits", "_released", "_share", "on_release")

    def __init__(self, capacity: Capacity, share: _Share, limits: Limits) -> None:
        self._capacity = capacity
        self._share = share
        self._limits = limits
        self._held = 0
        self._released = False
        self.on_release: Callable[[], None] | None = None

    def has_room(self, size: int) -> bool:
        """A request that is alone always has room: other limits bound it, and a retry would not help it."""
        must_leave_room = self._limits.has_several_clients and self._share.bytes > self._held
        kept_for_others = self._share.bytes + size if must_leave_room else 0
        needed = self._capacity.bytes + size + kept_for_others
        return needed <= self._limits.max_buffered_mb * 2**20 or self._capacity.bytes == self._held

    def claim(self, size: int) -> None:
        """For a request's own bytes, which can be refused at no cost."""
        if not self.has_room(size):
            raise BusyException("max_buffered_mb")
        self.hold(size)

    def hold(self, size: int) -> None:
        """Never refuses, since an answer has been paid for. Past the limit, it is new requests that are refused."""
        if not self._released:  # a call that is being closed can outlive its request
            self._held += size
            self._share.bytes += size
            self._capacity.bytes += size

    def let_go(self, size: int) -> None:
        self.hold(-size)

    def release(self) -> None:
        self._capacity.requests -= 1
        self._share.requests -= 1
        self.let_go(self._held)
        self._released = True
        if self.on_release:
            self.on_release()
