"""The requests that met trouble, with their attempts."""

from collections import Counter, defaultdict, deque
from operator import attrgetter

from msgspec import Struct

KEPT_OF_EACH_RESULT = 2000
WINDOW_SECONDS = 10
KEPT_IN_A_WINDOW = 150  # so whatever is kept lasts over two minutes, in any flood
RESERVED_FOR_QUIET_ROUTES = 50
QUIET_ROUTE_REQUESTS = 3
LISTED_OF_EACH_RESULT = 10


class LoggedRequest(Struct, kw_only=True):
    id: str
    time: float
    result: str  # failed, gave_up, rescued, invalid or refused
    status: int
    client: str
    route: str = ""
    agent: str = ""
    reason: str = ""
    served_by: str = ""
    attempts: bytes = b"[]"  # as JSON, which takes a third of the memory


class Quota:
    """Thins a flood. Each result has its own share, and a busy route leaves room for the others."""

    def __init__(self) -> None:
        self._window = 0
        self._by_result: Counter[str] = Counter()
        self._by_route: Counter[tuple[str, str]] = Counter()

    def admits(self, result: str, route: str, when: float) -> bool:
        window = int(when // WINDOW_SECONDS)
        if window not in (self._window, self._window - 1):  # a worker's report can be a moment late
            self._window = window
            self._by_result.clear()
            self._by_route.clear()
        is_quiet = self._by_route[result, route] < QUIET_ROUTE_REQUESTS
        room = KEPT_IN_A_WINDOW if is_quiet else KEPT_IN_A_WINDOW - RESERVED_FOR_QUIET_ROUTES
        if self._by_result[result] >= room:
            return False
        self._by_result[result] += 1
        self._by_route[result, route] += 1
        return True


class RequestLog:
    def __init__(self) -> None:
        self._by_result: dict[str, deque[LoggedRequest]] = defaultdict(lambda: deque(maxlen=KEPT_OF_EACH_RESULT))

    def add(self, request: LoggedRequest) -> None:
        self._by_result[request.result].append(request)

    def take_all(self) -> list[LoggedRequest]:
        requests = [request for kept in self._by_result.values() for request in kept]
        self._by_result.clear()
        return sorted(requests, key=attrgetter("time"))

    def newest(self, search: str) -> list[LoggedRequest]:
        """`search` is part of a request's id, or of what its attempts say, such as a provider's request id."""
        encoded = search.encode(errors="replace")
        found: list[LoggedRequest] = []
        for kept in self._by_result.values():
            matches = [request for request in kept if search in request.id or encoded in request.attempts]
            found += matches[-LISTED_OF_EACH_RESULT:]
        return sorted(found, key=attrgetter("time"), reverse=True)
