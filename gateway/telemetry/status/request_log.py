"""The requests that met trouble, with their attempts."""

from collections import Counter, defaultdict, deque
from operator import attrgetter

from msgspec import Struct

from gateway.events import RequestFinished
from providers.wire import Json

KEPT_OF_EACH_RESULT = 5000
PERIOD_SECONDS = 10
KEPT_IN_A_PERIOD = 400  # so whatever is kept lasts over two minutes, in any flood
RESERVED_FOR_QUIET_ROUTES = 50
QUIET_ROUTE_REQUESTS = 3
LISTED_OF_EACH_RESULT = 10
SLOW_SECONDS = 5.0


class LoggedRequest(Struct, kw_only=True):
    id: str
    time: float
    result: str  # failed, gave_up, rescued, slow, invalid or refused
    status: int
    client: str
    route: str = ""
    agent: str = ""
    reason: str = ""
    served_by: str = ""
    duration_ms: float | None = None
    skipped: list[str] = []  # the targets that were not called for their health, each with why
    attempts: list[Json] = []
    timeline: list[Json] = []

    @classmethod
    def of(cls, request: RequestFinished, result: str, when: float) -> "LoggedRequest":
        tried = {outcome.target for outcome in request.outcomes}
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
            duration_ms=round(request.seconds * 1000, 1),
            skipped=[f"{target}: {why}" for target, why in request.faults.items() if target not in tried],
            attempts=[outcome.describe(for_client=False) for outcome in request.outcomes],
            timeline=[step.describe() for step in request.timeline],
        )

    @property
    def ids(self) -> list[str]:
        return [self.id, *(attempt.get("provider_request_id", "") for attempt in self.attempts)]


def was_slow(request: RequestFinished) -> bool:
    """Its client waited long for any output, or one of its calls was judged slow."""
    if (request.first_output_seconds or request.seconds) >= SLOW_SECONDS:
        return True
    return any(outcome.verdict and outcome.verdict.kind == "slow" for outcome in request.outcomes)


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

    def newest(self, search: str) -> tuple[list[LoggedRequest], int]:
        """The newest few of each result, an exact id first, and how many match in all.

        A long answer is slow too, and is no trouble. So only a search finds the slow ones.
        """
        listed: list[LoggedRequest] = []
        matches = 0
        for result, kept in self._by_result.items():
            if search:
                found = [request for request in kept if any(search in one for one in request.ids)]
                found.sort(key=lambda request: search in request.ids)
            else:
                found = [] if result == "slow" else list(kept)
            matches += len(found)
            listed += found[-LISTED_OF_EACH_RESULT:]
        listed.sort(key=lambda request: (bool(search) and search in request.ids, request.time), reverse=True)
        return listed, matches
