"""The requests that met trouble, with their attempts."""

from collections import Counter, defaultdict, deque
from operator import attrgetter

from msgspec import Struct

from gateway.events import RequestFinished
from providers.wire import Json

KEPT_OF_EACH_RESULT = 2000
PERIOD_SECONDS = 10
KEPT_IN_A_PERIOD = 150  # so whatever is kept lasts over two minutes, in any flood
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
    attempts: list[Json] = []

    @classmethod
    def of(cls, request: RequestFinished, result: str, when: float) -> "LoggedRequest":
        return cls(
            id=request.run.run_id,
            time=when,
            result=result,
            status=request.status,
            client=request.run.client,
            route=request.run.route,
            agent=request.run.agent_id,
            reason=request.error.category if request.error else "",
            served_by=str(request.served_by or ""),
            attempts=[outcome.describe(for_client=False) for outcome in request.outcomes],
        )

    def has_id(self, part: str) -> bool:
        return part in self.id or any(part in attempt.get("provider_request_id", "") for attempt in self.attempts)


class RequestLog:
    """It thins a flood. Each result has its own share, and a busy route leaves room for the others."""

    def __init__(self) -> None:
        self._by_result: dict[str, deque[LoggedRequest]] = defaultdict(lambda: deque(maxlen=KEPT_OF_EACH_RESULT))
        self._period = 0
        self._in_period: dict[str, Counter[str]] = defaultdict(Counter)  # by result, and then by route

    def add(self, request: LoggedRequest) -> None:
        period = int(request.time // PERIOD_SECONDS)
        if period not in (self._period, self._period - 1):  # a worker's report can be a moment late
            self._period = period
            self._in_period.clear()
        by_route = self._in_period[request.result]
        is_quiet = by_route[request.route] < QUIET_ROUTE_REQUESTS
        if by_route.total() < KEPT_IN_A_PERIOD - (0 if is_quiet else RESERVED_FOR_QUIET_ROUTES):
            by_route[request.route] += 1
            self._by_result[request.result].append(request)

    def take_all(self) -> list[LoggedRequest]:
        requests = [request for kept in self._by_result.values() for request in kept]
        self._by_result.clear()
        return sorted(requests, key=attrgetter("time"))

    def newest(self, search: str) -> list[LoggedRequest]:
        found: list[LoggedRequest] = []
        for kept in self._by_result.values():
            found += [request for request in kept if request.has_id(search)][-LISTED_OF_EACH_RESULT:]
        return sorted(found, key=attrgetter("time"), reverse=True)
