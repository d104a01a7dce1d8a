"""What is true of the whole gateway. Green means that a recent call succeeded and nobody is being turned away."""

from collections import Counter
from collections.abc import Iterator

from gateway.spend.budgets import BudgetUse
from gateway.telemetry import catalog
from gateway.telemetry.report import Report
from gateway.telemetry.status import verdicts
from gateway.telemetry.status.coverage import percent
from gateway.telemetry.status.ring import Ring
from gateway.telemetry.status.shapes import Level, Problem, RouteStatus, Verdict
from gateway.telemetry.status.verdicts import listed
from gateway.telemetry.window import MINUTE

_CAUSES = {"insufficient_quota": "a budget is spent", "invalid_api_key": "a wrong key", "busy": "no room"}


def worst(routes: list[RouteStatus], problems: list[Problem], concerns: list[Verdict], wall: float) -> Verdict:
    """`concerns` are the gateway's own. Of two findings that are as bad, what clients feel comes first."""
    findings = [*_of_requests(routes, wall), *concerns, *_of_providers(routes, problems)]
    if findings:
        return max(findings, key=lambda finding: finding.level == "hurt")
    if any(verdicts.is_recent(route.last_served, wall) for route in routes):
        return Verdict("well", "All is well")
    return Verdict("well", "No trouble seen, but no recent answers", is_quiet=True)


def concerns(routes: list[RouteStatus], report: Report, budgets: list[BudgetUse]) -> list[Verdict]:
    """Trouble that is no provider's doing."""
    found = list(_of_refusals(routes, report, budgets))
    if report.locked_out:
        found.append(Verdict("warning", "The priority file has locked out some clients"))
    if report.reload_error:
        found.append(Verdict("warning", "The priority file was rejected"))
    if report.gauges.get(catalog.SPEND_STORE_FAILING.name):
        found.append(Verdict("warning", "The spend store is failing, so spend is not known"))
    if report.gauges.get(catalog.SHARED_STATE_UP.name) == 0:
        found.append(Verdict("warning", "The shared store is out of reach, so this replica carries on alone"))
    return found


def last_minute(ring: Ring) -> Counter[str]:
    return +Counter({name: ring.total(name, MINUTE) for name in ring.series})


def _of_refusals(routes: list[RouteStatus], report: Report, budgets: list[BudgetUse]) -> Iterator[Verdict]:
    refused = last_minute(report.activity.refused)
    del refused["unknown_url"]  # browsers and scanners ask for these
    invalid = sum(sum(route.recent.get("invalid", [])[:MINUTE]) for route in routes)
    turned_away = last_minute(report.activity.turned_away)
    others = sum(route.last_minute.total for route in routes)
    count = refused.total() + invalid
    is_everyone = count >= verdicts.NOTABLE_COUNT and not others
    level: Level = "hurt" if is_everyone else "warning"
    spent = [f"{use.kind} {use.name}" for use in budgets if use.kind != "provider" and use.has_reached(100)]
    if spent:
        whose = "are locked out by their budgets" if len(spent) > 1 else "is locked out by its budget"
        yield Verdict(level, f"The {listed(spent)} {whose}")
    if is_everyone:
        yield Verdict(level, f"Every request is refused: {_cause(turned_away or refused)}")
    elif turned_away:
        yield Verdict(level, f"Requests were turned away in the last minute: {_cause(turned_away)}")
    elif verdicts.is_notable(refused.total(), count + others):
        yield Verdict(
            level, f"{percent(refused.total() / (count + others))} of requests are refused: {_cause(refused)}"
        )


def _cause(by_code: Counter[str]) -> str:
    code = max(by_code, key=by_code.__getitem__, default="bad_requests")
    return _CAUSES.get(code, code.replace("_", " "))


def _of_requests(routes: list[RouteStatus], wall: float) -> Iterator[Verdict]:
    def tense(some: list[RouteStatus]) -> str:
        return "were" if all(verdicts.is_served_again(route, wall) for route in some) else "are"

    hurt = [route for route in routes if route.verdict.level == "hurt"]
    if failing := [route for route in hurt if route.last_minute.failed]:
        yield Verdict("hurt", f"Requests {tense(failing)} failing on {_names(failing)}")
    if hurt:
        yield Verdict("hurt", f"No target can answer on {_names(hurt)}")
    if abandoned := list(filter(verdicts.clients_give_up, routes)):
        yield Verdict("warning", f"Clients {tense(abandoned)} giving up on {_names(abandoned)}")
    if with_failures := [route for route in routes if route.last_minute.failed]:
        yield Verdict("warning", f"A few requests failed on {_names(with_failures)}")
    if unserved := list(filter(verdicts.is_last_unserved, routes)):
        yield Verdict("warning", f"The last request on {_names(unserved)} got no whole answer")


def _of_providers(routes: list[RouteStatus], problems: list[Problem]) -> Iterator[Verdict]:
    if present := [problem for problem in problems if not problem.is_over]:
        is_or_are, was_or_were = ("are", "were") if len(present) > 1 else ("is", "was")
        names = listed([problem.provider for problem in present])
        if all(problem.verdict.level == "idle" for problem in present):
            trouble = f"{names} {was_or_were} down when last tried"
        else:
            how = "down" if all(problem.verdict.text == "Down" for problem in present) else "in trouble"
            trouble = f"{names} {is_or_are} {how}"
        is_answering = any(route.last_minute.total for route in routes)
        yield Verdict("warning", f"{trouble}, but clients are getting answers" if is_answering else trouble)
    elif problems:
        yield Verdict("warning", f"{listed([problem.provider for problem in problems])} had trouble a moment ago")
    if uncovered := [route for route in routes if verdicts.coverage_gap(route) is not None]:
        yield Verdict("warning", f"No backup could take all of {_names(uncovered)}")


def _names(routes: list[RouteStatus]) -> str:
    return listed([route.name for route in routes])
