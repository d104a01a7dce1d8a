"""Recent traffic. Each process hands over what is new in its report, and one `History` adds the reports up."""

from collections import deque
from operator import itemgetter
from typing import TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from gateway.telemetry.status.request_log import LoggedRequest, Quota, RequestLog
from gateway.telemetry.status.ring import Ring
from providers.wire import Json

SLOT_SECONDS = 10
REHEARSAL_SLOT_SECONDS = 120
MAX_NAMES = 10_000  # clients can choose the names of chains and models
CHANGES = 30

T = TypeVar("T")


class Failure(Struct, frozen=True, array_like=True):
    time: float
    category: str
    reason: str


class Activity(Struct, kw_only=True):
    routes: dict[str, Ring] = field(default_factory=dict)  # requests by result
    calls: dict[str, Ring] = field(default_factory=dict)  # by target
    rehearsals: dict[str, Ring] = field(default_factory=dict)  # by target
    refused: Ring = field(default_factory=Ring)  # by code
    # These two are filed by a target's accounts and by its circuit, since every route shares what is known of those.
    last_answers: dict[str, float] = field(default_factory=dict)
    last_failures: dict[str, Failure] = field(default_factory=dict)
    requests: list[LoggedRequest] = field(default_factory=list)
    changes: list[Json] = field(default_factory=list)


def put(table: dict[str, T], name: str, value: T) -> None:
    """A full table loses the name that was used longest ago."""
    table.pop(name, None)
    table[name] = value
    if len(table) > MAX_NAMES:
        del table[next(iter(table))]


def ring_of(table: dict[str, Ring], name: str) -> Ring:
    ring = table.get(name) or Ring()
    put(table, name, ring)
    return ring


class History:
    def __init__(self) -> None:
        self._activity = Activity()
        self._requests = RequestLog()
        self._quota = Quota()
        self._changes: deque[Json] = deque(maxlen=CHANGES)

    def add(self, new: Activity) -> None:
        whole = self._activity
        _merge(whole.routes, new.routes)
        _merge(whole.calls, new.calls)
        _merge(whole.rehearsals, new.rehearsals)
        whole.refused.merge(new.refused)
        for name, time in new.last_answers.items():
            put(whole.last_answers, name, max(time, whole.last_answers.get(name, 0)))
        for name, failure in new.last_failures.items():
            if failure.time >= whole.last_failures.get(name, failure).time:
                put(whole.last_failures, name, failure)
        for request in new.requests:
            if self._quota.admits(request.result, request.route, request.time):
                self._requests.add(request)
        self._changes.extend(new.changes)

    def read(self, search: str, wall: float) -> Activity:
        whole = self._activity
        for ring in (*whole.routes.values(), *whole.calls.values(), whole.refused):
            ring.advance(int(wall // SLOT_SECONDS))
        for ring in whole.rehearsals.values():
            ring.advance(int(wall // REHEARSAL_SLOT_SECONDS))
        whole.requests = self._requests.newest(search)
        whole.changes = sorted(self._changes, key=itemgetter("time"), reverse=True)
        return replace(whole)


def _merge(whole: dict[str, Ring], new: dict[str, Ring]) -> None:
    for name, ring in new.items():
        ring_of(whole, name).merge(ring)
