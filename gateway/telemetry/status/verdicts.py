"""Sums up the counts of each target and each route, in the words that the page shows."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from gateway.telemetry.status.coverage import COVERED_SHARE, percent
from gateway.telemetry.status.shapes import Problem, RouteStatus, TargetStatus, Verdict

HURT_SHARE = 0.02  # of a route's requests that fail
NOTABLE_SHARE = 0.1  # of calls that fail, or of clients that give up; a few of either are normal
NOTABLE_COUNT = 2
NAMES_SHOWN = 3
OVER_AFTER_SECONDS = 10
RECENT_SECONDS = 300  # an older answer no longer shows that anything works

_SKIPPED = {
    "disabled": Verdict("off", "Disabled"),
    "drained": Verdict("off", "Drained"),
    "auth": Verdict("down", "Key rejected"),
    "billing": Verdict("down", "Out of credit"),
    "over_budget": Verdict("down", "Budget spent"),
    "rate_limited": Verdict("down", "Rate limited"),
    "degraded": Verdict("down", "Too slow"),
    "circuit_open": Verdict("down", "Down"),
}
_UNTRIED = {
    "auth": "Rejected, not tried since",
    "billing": "Out of credit, not tried since",
    "rate_limit": "Rate limited, not tried since",
}


def of_target(target: TargetStatus, wall: float, *, has_traffic: bool) -> Verdict:
    skipped = _SKIPPED.get(target.state)
    if skipped and (target.seconds_left or skipped.level == "off"):
        return skipped
    failure = target.last_failure
    if failure and not failure.answered_since and failure.category in _UNTRIED:
        return Verdict("warning", _UNTRIED[failure.category])
    if target.state != "healthy":
        if not has_traffic:  # a route with no requests gets no test calls, so this state can outlast the outage
            return Verdict("idle", "Was down, not tried since")
        if failure and failure.answered_since:
            return Verdict("warning", "Recovering")
        return skipped or _SKIPPED["circuit_open"]
    calls = target.last_minute
    total = calls.answered + calls.failed + calls.unanswered
    is_over = _has_recovered(target, wall)
    if is_notable(calls.failed, total):
        return Verdict("warning", f"{'Failed' if is_over else 'Failing'} {percent(calls.failed / total)} of calls")
    if is_notable(calls.unanswered, total):
        share = percent(calls.unanswered / total)
        return Verdict("warning", f"{'Left' if is_over else 'Leaving'} {share} of calls unanswered")
    if target.keys_in_cooldown:
        positions = listed([str(key.position) for key in target.keys_in_cooldown])
        return Verdict("warning", f"Key {positions} of {target.keys} in cooldown")
    if failure and not failure.answered_since:
        return Verdict("warning", f"Its last call {'went unanswered' if failure.category == 'timeout' else 'failed'}")
    if is_recent(target.last_answered, wall):
        return Verdict("well", "Healthy")
    return Verdict("well", "No recent calls" if target.last_answered else "Never called", is_quiet=True)


def of_route(route: RouteStatus, wall: float) -> Verdict:
    requests = route.last_minute
    if requests.failed and requests.failed >= HURT_SHARE * requests.total:
        return Verdict("hurt", f"{percent(requests.failed / requests.total)} of requests failed")
    usual = [target for target in route.targets if target.canary_share is None]
    if all(target.verdict.level in ("down", "off") or _takes_nothing(target) for target in usual):
        return Verdict("hurt", "No target can answer")
    if clients_give_up(route):
        return Verdict("warning", f"{percent(requests.gave_up / requests.total)} of clients gave up waiting")
    if requests.failed:
        return Verdict("warning", f"{requests.failed:,} of {requests.total:,} requests failed")
    if is_last_unserved(route):
        return Verdict("warning", "Its last request got no whole answer")
    troubled = [target for target in route.targets if _is_troubled(target)]
    if troubled:
        tense = "was" if all(_is_past(target, wall) for target in troubled) else "is"
        if all(target.canary_share is not None for target in troubled):
            return Verdict("warning", f"A canary {tense} in trouble")
        if all(target.is_backup or target.canary_share is not None for target in troubled):
            return Verdict("warning", f"A backup {tense} in trouble")
        if any(target.serving and target.is_backup for target in route.targets):
            return Verdict("warning", "Answered by a backup")
        return Verdict("warning", f"Its first choice {tense} in trouble")
    gap = coverage_gap(route)
    if gap is not None:
        return Verdict("warning", f"Not covered: {gap}")
    if is_recent(route.last_served, wall):
        return Verdict("well", "Answering")
    return Verdict("well", "No recent answers", is_quiet=True)


def problems(routes: list[RouteStatus], wall: float) -> list[Problem]:
    """The worst first."""
    places: dict[str, list[tuple[RouteStatus, TargetStatus]]] = defaultdict(list)
    for route in routes:
        for target in filter(_is_troubled, route.targets):
            places[target.provider].append((route, target))
    found = [_problem(troubled, wall) for troubled in places.values()]
    return sorted(found, key=lambda problem: (problem.verdict.level != "down", problem.is_over, -len(problem.routes)))


def _problem(troubled: list[tuple[RouteStatus, TargetStatus]], wall: float) -> Problem:
    targets = [target for _route, target in troubled]
    worst = max(targets, key=lambda target: (target.verdict.level == "down", target.last_minute.failed))
    failure = worst.last_failure
    stand_ins = Counter(
        other.provider
        for route, target in troubled
        for other in route.targets
        if other.serving and _stands_in(other, target)
    )
    return Problem(
        provider=worst.provider,
        verdict=worst.verdict,
        why=worst.why or (failure.reason if failure else None),
        last_failed=failure.time if failure else None,
        next_try_seconds=worst.seconds_left,
        is_over=all(_is_past(target, wall) for target in targets),
        models=list(dict.fromkeys(target.model for target in targets)),
        routes=list(dict.fromkeys(route.name for route, _target in troubled)),
        serving_instead=[provider for provider, _routes in stand_ins.most_common()],
    )


def _stands_in(other: TargetStatus, target: TargetStatus) -> bool:
    """The whole route is behind a canary, and a canary is behind nobody."""
    is_behind = other.place >= target.place or target.canary_share is not None
    return is_behind and other is not target and other.canary_share is None


def is_recent(time: float | None, wall: float) -> bool:
    return time is not None and wall - time < RECENT_SECONDS


def is_last_unserved(route: RouteStatus) -> bool:
    """However long ago that was: on a quiet route, nothing else says that the trouble goes on."""
    return (route.last_unserved or 0) > (route.last_served or 0)


def is_served_again(route: RouteStatus, wall: float) -> bool:
    return not is_last_unserved(route) and wall - (route.last_unserved or wall) >= OVER_AFTER_SECONDS


def _has_recovered(target: TargetStatus, wall: float) -> bool:
    failure = target.last_failure
    return failure is not None and failure.answered_since and wall - failure.time >= OVER_AFTER_SECONDS


def _is_past(target: TargetStatus, wall: float) -> bool:
    return target.state == "healthy" and not target.keys_in_cooldown and _has_recovered(target, wall)


def coverage_gap(route: RouteStatus) -> str | None:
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
    return target.verdict.level in ("down", "warning", "idle")


def clients_give_up(route: RouteStatus) -> bool:
    return is_notable(route.last_minute.gave_up, route.last_minute.total)


def is_notable(count: int, total: int) -> bool:
    return count >= NOTABLE_COUNT and count >= NOTABLE_SHARE * total


def listed(names: Sequence[str]) -> str:
    if len(names) > NAMES_SHOWN:
        names = [*names[: NAMES_SHOWN - 1], f"{len(names) - NAMES_SHOWN + 1} more"]
    *others, last = names
    return f"{', '.join(others)} and {last}" if others else last
