"""Sums up the counts of each target, each route and the whole gateway, in the words that the page shows."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from gateway.telemetry.status.coverage import COVERED_SHARE, percent
from gateway.telemetry.status.shapes import Problem, RouteStatus, TargetStatus, Verdict

HURT_SHARE = 0.02  # of a route's requests that fail
NOTABLE_SHARE = 0.1  # of calls that fail, or of clients that give up; a few of either are normal
NOTABLE_COUNT = 2
NAMES_SHOWN = 3

_SKIPPED = {
    "disabled": Verdict("off", "Disabled"),
    "auth": Verdict("down", "Key rejected"),
    "billing": Verdict("down", "Out of credit"),
    "over_budget": Verdict("down", "Budget spent"),
    "rate_limited": Verdict("down", "Rate limited"),
    "degraded": Verdict("down", "Too slow"),
    "circuit_open": Verdict("down", "Down"),
}
_UNTRIED = {
    "auth": Verdict("warning", "Rejected, not tried since"),
    "billing": Verdict("warning", "Out of credit, not tried since"),
}
_HEALTHY = Verdict("well", "Healthy")
_NO_CALLS = Verdict("well", "No recent calls")


def of_target(target: TargetStatus, *, has_traffic: bool) -> Verdict:
    if target.state in _SKIPPED and (target.seconds_left or target.state == "disabled"):
        return _SKIPPED[target.state]
    failure = target.last_failure
    if failure and not failure.answered_since and failure.category in _UNTRIED:
        return _UNTRIED[failure.category]
    if target.state != "healthy":
        if not has_traffic:  # a route with no requests gets no test calls, so this state can outlast the outage
            return Verdict("idle", "Not tested since it failed")
        if failure and failure.answered_since:
            return Verdict("warning", "Recovering")
        return _SKIPPED.get(target.state, _SKIPPED["circuit_open"])
    calls = target.last_minute
    total = calls.answered + calls.failed + calls.unanswered
    if _is_notable(calls.failed, total):
        return Verdict("warning", f"Failing {percent(calls.failed / total)} of calls")
    if _is_notable(calls.unanswered, total):
        return Verdict("warning", f"Leaving {percent(calls.unanswered / total)} of calls unanswered")
    if target.keys_in_cooldown:
        positions = _listed([str(key.position) for key in target.keys_in_cooldown])
        return Verdict("warning", f"Key {positions} of {target.keys} in cooldown")
    return _HEALTHY if total else _NO_CALLS


def of_route(route: RouteStatus) -> Verdict:
    requests = route.last_minute
    if requests.failed and requests.failed >= HURT_SHARE * requests.total:
        return Verdict("hurt", f"{percent(requests.failed / requests.total)} of requests failed")
    if all(target.verdict.level in ("down", "off") or _takes_nothing(target) for target in route.targets):
        return Verdict("hurt", "No target can answer")
    if _clients_give_up(route):
        return Verdict("warning", f"{percent(requests.gave_up / requests.total)} of clients gave up waiting")
    if requests.failed:
        return Verdict("warning", f"{requests.failed:,} of {requests.total:,} requests failed")
    troubled = [target for target in route.targets if _is_troubled(target)]
    if troubled:
        if all(target.is_backup for target in troubled):
            return Verdict("warning", "A backup is in trouble")
        if any(target.serving and target.is_backup for target in route.targets):
            return Verdict("warning", "Answered by a backup")
        return Verdict("warning", "Its first choice is in trouble")
    gap = _coverage_gap(route)
    if gap is not None:
        return Verdict("warning", f"Not covered: {gap}")
    return Verdict("well", "Answering" if requests.total else "No recent requests")


def problems(routes: list[RouteStatus]) -> list[Problem]:
    """The worst first."""
    places: dict[str, list[tuple[RouteStatus, TargetStatus]]] = defaultdict(list)
    for route in routes:
        for target in filter(_is_troubled, route.targets):
            places[target.provider].append((route, target))
    found = [_problem(troubled) for troubled in places.values()]
    return sorted(found, key=lambda problem: (problem.verdict.level != "down", -len(problem.routes)))


def _problem(troubled: list[tuple[RouteStatus, TargetStatus]]) -> Problem:
    targets = [target for _route, target in troubled]
    worst = max(targets, key=lambda target: (target.verdict.level == "down", target.last_minute.failed))
    failure = worst.last_failure
    stand_ins = Counter(
        other.provider
        for route, target in troubled
        for other in route.targets
        if other.serving and other is not target and other.place >= target.place
    )
    return Problem(
        provider=worst.provider,
        verdict=worst.verdict,
        why=worst.why or (failure.reason if failure else None),
        last_failed=failure.time if failure else None,
        models=list(dict.fromkeys(target.model for target in targets)),
        routes=list(dict.fromkeys(route.name for route, _target in troubled)),
        serving_instead=[provider for provider, _routes in stand_ins.most_common()],
    )


def headline(routes: list[RouteStatus], found: list[Problem]) -> Verdict:
    hurt = [route for route in routes if route.verdict.level == "hurt"]
    failing = [route.name for route in hurt if route.last_minute.failed]
    if failing:
        return Verdict("hurt", f"Requests are failing on {_listed(failing)}")
    if hurt:
        return Verdict("hurt", f"No target can answer on {_listed([route.name for route in hurt])}")
    abandoned = [route.name for route in routes if _clients_give_up(route)]
    if abandoned:
        return Verdict("warning", f"Clients are giving up on {_listed(abandoned)}")
    with_failures = [route.name for route in routes if route.last_minute.failed]
    if with_failures:
        return Verdict("warning", f"A few requests failed on {_listed(with_failures)}")
    if found:
        verb = "are" if len(found) > 1 else "is"
        how = "down" if all(problem.verdict.text == "Down" for problem in found) else "in trouble"
        trouble = f"{_listed([problem.provider for problem in found])} {verb} {how}"
        is_answering = any(route.last_minute.total for route in routes)
        return Verdict("warning", f"{trouble}, but clients are getting answers" if is_answering else trouble)
    uncovered = [route.name for route in routes if _coverage_gap(route) is not None]
    if uncovered:
        return Verdict("warning", f"No backup could take all of {_listed(uncovered)}")
    return Verdict("well", "All is well")


def _coverage_gap(route: RouteStatus) -> str | None:
    """What the best backup lacks. One that was never rehearsed is given the benefit of the doubt."""
    backups = [target for target in route.targets if target.is_backup and target.state != "disabled"]
    measured = [target.coverage for target in backups if target.coverage]
    if not measured or len(measured) < len(backups):
        return None
    best = max(measured, key=lambda coverage: coverage.share)
    return best.text if best.share < COVERED_SHARE else None


def _takes_nothing(target: TargetStatus) -> bool:
    return target.coverage is not None and target.coverage.share == 0 and not target.last_minute.answered


def _is_troubled(target: TargetStatus) -> bool:
    return target.verdict.level in ("down", "warning")


def _clients_give_up(route: RouteStatus) -> bool:
    return _is_notable(route.last_minute.gave_up, route.last_minute.total)


def _is_notable(count: int, total: int) -> bool:
    return count >= NOTABLE_COUNT and count >= NOTABLE_SHARE * total


def _listed(names: Sequence[str]) -> str:
    if len(names) > NAMES_SHOWN:
        names = [*names[: NAMES_SHOWN - 1], f"{len(names) - NAMES_SHOWN + 1} more"]
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
