"""The loop's rule, one request at a time, on a fake clock."""

import re

import pytest

from gateway import events
from gateway.condition import State
from gateway.failover.call import RequestKind
from providers import errors
from tests.rig.simulation import Reply, down, hangs, healthy, over, slower

LATE = errors.ProviderTimeoutException("late")


def limited(seconds):
    return lambda world, request: Reply(0.01, error=errors.RateLimitedException("slow down", retry_after=seconds))


def warmed(route, calls=60):
    """After calls that each took a second, with no other provider's behaviour in the way."""
    providers, route.providers = route.providers, [healthy] * len(route.providers)
    for _ in range(calls):
        route.ask()
    route.providers = providers
    return route


def hops(route):
    return [(hop.target.provider, hop.to_target.provider) for hop in route.heard(events.ProviderFailedOver)]


def test_late_call_is_hedged_and_the_hop_says_why(world):
    route = warmed(world(hangs, healthy))
    request = route.ask()
    assert (request.called, request.served_by) == ([0, 1], 1) and 4 <= request.seconds < 4.5
    [hop] = route.heard(events.ProviderFailedOver)
    assert hop.error.category == "timeout" and re.fullmatch(
        r"no answer in 3\.[0-3] s; usually 1\.0 s", hop.error.reason
    )


def test_late_call_that_wins_is_no_hop(world):
    route = warmed(world(healthy, healthy))
    request = route.ask(first=8)
    assert (request.called, request.served_by, hops(route)) == ([0, 1], 0, [])
    assert route.calls_running() == 0


@pytest.mark.parametrize(("client_timeout", "hedged_at"), [(600, 100), (10, 5)])
def test_with_no_history_late_is_100_seconds_or_half_the_clients_time(world, client_timeout, hedged_at):
    request = world(over(50, hangs), healthy, client_timeout=client_timeout).ask()
    assert request.served_by == 1 and hedged_at + 1 <= request.seconds <= hedged_at + 2


def test_false_alarms_spend_the_budget_but_a_hang_is_still_hedged(world):
    route = warmed(world(healthy, healthy), calls=200)
    for _ in range(30):
        route.loop.create_task(route.serve(route.request(first=20)))
    route.wait(19)
    assert 1 <= sum(len(request.called) - 1 for request in route.requests) <= 4
    route.providers = [over(50, hangs), healthy]
    assert route.ask().served_by == 1


def test_last_call_is_cut_only_at_the_deadline(world):
    route = warmed(world(slower(500), down, client_timeout=1000))
    assert route.ask().served_by == 0
    request = route.ask(first=2)
    assert "deadline" in request.error.message and request.seconds == pytest.approx(600, abs=0.1)


def test_written_timeout_is_hard_even_for_the_last_target(world):
    request = world(slower(50), timeout=30).ask()
    assert (request.error.category, request.seconds) == ("timeout", pytest.approx(30, abs=0.1))


@pytest.mark.parametrize("settings", [{"may_hedge": False}, {"hedge_after": "off"}], ids=["acts", "off"])
def test_call_that_is_not_raced_is_cut_when_overdue_so_the_backup_has_its_turn(world, settings):
    route = warmed(world(slower(1), healthy, **settings))
    assert route.ask(first=25).called == [0]
    route.providers = [hangs, healthy]
    request = route.ask()
    assert (request.served_by, route.heard(events.RequestHedged)) == (1, []) and 60 < request.seconds < 100


def test_route_that_does_not_fail_over_on_timeouts_is_not_raced(world):
    assert warmed(world(healthy, healthy, failover_on={"billing"})).ask(first=400).called == [0]


def test_second_late_call_brings_in_a_third(world):
    route = world(hangs, hangs, healthy)
    assert (route.ask().served_by, hops(route)) == (2, [("p0", "p2"), ("p1", "p2")])


def test_failed_hedge_does_not_end_the_request(world):
    route = warmed(world(healthy, lambda world, request: Reply(0.1, error=errors.BadRequestException("no"))))
    assert route.ask(first=10).served_by == 0


def test_keys_share_one_second_chance_and_the_backup_keeps_its_attempt(world):
    request = world(limited(1), healthy, keys=4).ask()
    assert (request.called, request.served_by) == ([0] * 5 + [1], 1)


@pytest.mark.parametrize(("first", "settings"), [(limited(1), {"keys": 12}), (down, {"retries": 20})])
def test_each_untried_target_keeps_an_attempt(world, first, settings):
    request = world(first, down, healthy, max_attempts=6, **settings).ask()
    assert (request.called, request.served_by) == ([0, 0, 0, 0, 1, 2], 2)


def test_short_wait_beats_a_target_that_last_hung(world):
    route = warmed(world(hangs, healthy))
    while route.state_of(0) is State.HEALTHY:
        route.ask()
    replies = iter([limited(2), healthy])
    route.providers = [hangs, lambda world, request: next(replies)(world, request)]
    assert route.ask().called == [1, 1]


def test_of_two_slow_targets_the_one_that_answers_comes_first(world):
    route = warmed(world(hangs, slower(queue=9))).run(1, 45)
    assert route.state_of(0) is State.DEGRADED
    route.state.monitor.tests_of(route.route.targets[1]).confirm(route.route.targets[1].deployments[0], LATE)
    assert route.state_of(1) is State.DEGRADED and route.ask().called[0] == 1


def test_request_that_acts_is_never_hedged_or_cut(world):
    route = warmed(world(slower(400), healthy, may_hedge=False, acts=True))
    assert route.ask().called == [0]


def test_backup_that_cannot_express_the_request_is_asked_once_however_long_the_call_takes(world, monkeypatch):
    asked = []

    async def prepare(caller, deployment):
        asked.append(deployment.target.provider)
        if deployment.target.provider == "p1":
            raise errors.UntranslatableException("it takes no audio")
        return 0

    monkeypatch.setattr("tests.rig.simulation._Caller.prepare", prepare)
    assert world(healthy, healthy, may_hedge=False).ask(first=500).served_by == 0
    assert asked == ["p0", "p1"]


def test_failures_of_calls_whose_successes_do_not_count_open_no_circuit(world):
    route = world(healthy)
    route.kind = RequestKind(operation="rehearsal", may_hedge=False, runs_model=False)
    for provider in [*[healthy] * 20, down] * 3:
        route.providers = [provider]
        route.ask()
    assert route.state_of(0) is State.HEALTHY


def test_plain_500s_that_come_slowly_are_confirmed_by_a_test_call(world):
    def fails_slowly(world, request):
        return Reply(8, error=errors.ProviderOverloadedException("oops", provider_status=500, is_unclear=True))

    route = world(fails_slowly, healthy)
    for _ in range(3):
        route.ask()
    route.wait(8)
    assert route.state_of(0) is not State.HEALTHY
