"""The status page's window and verdicts."""

from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway import events
from gateway.config.load import Source
from gateway.telemetry.status import coverage, headline, verdicts
from gateway.telemetry.status.request_log import LoggedRequest
from gateway.telemetry.status.ring import SLOTS, Ring
from gateway.telemetry.status.shapes import Requests, RouteStatus, TargetStatus, Verdict
from gateway.telemetry.window import Activity, Window
from tests.telemetry.test_outages import DOWN, FILE


@given(st.lists(st.lists(st.integers(0, 12), max_size=5), max_size=12))
def test_reports_add_up_to_the_last_slots(reports):
    whole, expected, slot = Ring(), Counter(), 1000
    for steps in reports:
        new = Ring()
        for step in steps:
            slot += step
            new.add(slot, "calls")
            expected[slot] += 1
        whole.merge(new)
    whole.advance(slot)
    for slots in (1, 6, SLOTS):
        assert whole.total("calls", slots) == sum(expected[slot - age] for age in range(slots))


def test_flood_neither_wipes_an_earlier_request_nor_shuts_out_a_quiet_route():
    def failed(name, route, time):
        return LoggedRequest(id=name, time=time, result="failed", status=502, client="", route=route)

    window = Window()
    window.add(Activity(requests=[failed("early", "busy", 0)]))
    for second in range(120):
        flood = [failed("flood", "busy", second)] * 500
        window.add(Activity(requests=[*flood, failed(f"quiet-{second}.", f"route{second}", second)]))
    for name in ("early", "quiet-59."):
        assert [request.id for request in window.read(name, 120).requests] == [name]


def test_dry_runs_and_real_calls_are_measured_together():
    ring = Ring(series={"expressible": [90], "they are too long": [10], "answered": [2], "call:HTTP 400": [1]})
    text = "b could take 60% of this route; 30% would fail: HTTP 400; 10% are too long"
    assert coverage.measure("b", ring).text == text


@pytest.mark.parametrize(
    ("requests", "first_choice", "backup_share", "level"),
    [
        (Requests(first_choice=100), "well", 0.97, "well"),
        (Requests(first_choice=100), "well", 0.5, "warning"),
        (Requests(first_choice=99, gave_up=1), "well", 1, "well"),
        (Requests(first_choice=80, gave_up=20), "well", 1, "warning"),
        (Requests(first_choice=999, failed=1), "well", 1, "warning"),
        (Requests(first_choice=90, failed=10), "well", 1, "hurt"),
        (Requests(backup=100), "down", 1, "warning"),
        (Requests(), "down", 0, "hurt"),
        (Requests(), "idle", 1, "warning"),
    ],
)
def test_route_and_headline_follow_what_clients_get(requests, first_choice, backup_share, level):
    covered = coverage.Coverage(backup_share, 100, "")
    targets = [
        TargetStatus(provider="a", model="m", verdict=Verdict(first_choice, "")),
        TargetStatus(provider="b", model="m", place=2, is_backup=True, coverage=covered),
    ]
    route = RouteStatus(name="chat", targets=targets, last_minute=requests)
    route.verdict = verdicts.of_route(route, 0)
    assert route.verdict.level == level
    assert headline.worst([route], verdicts.problems([route], 0), [], 0).level == level


def test_a_test_call_is_news_of_its_target_but_no_clients_call(tmp_path):
    (tmp_path / "gateway.yaml").write_text(FILE)
    target = Source(tmp_path / "gateway.yaml", {}, {}).load().router.find("r0").targets[1]
    window = Window()
    window.listen(events.TestCallEnded(target, events.Verdict("failed", "target", "HTTP 503"), DOWN, 0.1, None), 1)
    for second in range(2, 100):
        window.listen(events.TestCallEnded(target, events.Verdict("ok"), None, 0.1, None), second)
    activity = window.take()
    assert (activity.last_failures[target.circuit].reason, activity.last_answers[target.circuit]) == ("HTTP 503", 99)
    assert ([line["error_category"] for line in activity.events], activity.calls) == (["overloaded"], {})


def test_one_noisy_target_pushes_no_other_line_out(tmp_path):
    (tmp_path / "gateway.yaml").write_text(FILE)
    first, backup = Source(tmp_path / "gateway.yaml", {}, {}).load().router.find("r0").targets
    worker, whole = Window(), Window()
    worker.listen(events.CircuitChanged(first, "target", "circuit_open", "HTTP 503"), 1)
    for second in range(2, 200):
        worker.listen(events.TestCallEnded(backup, events.Verdict("failed", "target", ""), DOWN, 0.1, None), second)
        if second % 7 == 0:
            whole.add(worker.take())
    whole.add(worker.take())
    seen = [(line["event"], line.get("times")) for line in whole.read("", 200).events]
    assert seen == [("TestCallEnded", 198), ("CircuitChanged", None)]
    for second in (*range(200, 240), 1000):
        worker.listen(events.CircuitChanged(backup, "route", "degraded", "no answer"), second)
    whole.add(worker.take())
    assert [(line["since"], line["times"]) for line in whole.read("", 1000).changes] == [(1000, 1), (200, 40), (1, 1)]
