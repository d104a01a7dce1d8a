"""When a target is sent a test call, and what follows, on a fake clock."""

import pytest

from gateway import events
from gateway.condition import State
from providers import errors
from tests.failover.test_loop import limited, warmed
from tests.failover.test_simulation import CHAT
from tests.rig.simulation import Reply, down, during, hangs, healthy, over, slower, sometimes


def fails_unclearly(world, request):
    return Reply(0.05, error=errors.ProviderOverloadedException("oops", provider_status=500, is_unclear=True))


def only_for(clients, trouble):
    return lambda world, request: (trouble if request.client in clients else healthy)(world, request)


def calls_to(route, place):
    return [call for call in route.test_calls if call.called == [place]]


def test_long_answer_gets_one_test_call_and_no_hedge(world):
    route = world(healthy, healthy)
    assert route.ask(first=90).called == [0]
    assert [call.at for call in route.test_calls] == [pytest.approx(2, abs=0.3)]


def test_output_from_a_later_call_spares_the_test_call(world):
    route = world(healthy, healthy)
    route.loop.call_later(0.5, lambda: route.loop.create_task(route.serve(route.request(first=0.5))))
    route.ask(first=20)
    assert route.test_calls == []


def test_hang_is_hedged_after_eight_seconds_with_no_history_and_five_with_one(world):
    route = world(hangs, healthy)
    assert route.ask().seconds == pytest.approx(9.2, abs=0.5)
    route = world(healthy, healthy)
    route.ask(first=30)
    route.providers = [hangs, healthy]
    assert route.ask().seconds == pytest.approx(6.2, abs=0.5)


def test_one_late_test_call_opens_nothing(world):
    replies = iter([healthy, hangs])
    route = world(lambda world, request: next(replies, healthy)(world, request), healthy)
    assert route.ask(first=30).called == [0] and route.heard(events.CircuitChanged) == []


def test_recovery_is_probed_with_no_request_and_probes_end_with_the_traffic(world):
    route = world(hangs, healthy)
    route.ask(), route.ask()
    route.wait(1000)
    assert 5 < len(route.test_calls) < 15 and route.test_calls[-1].at < 140
    route.providers = [healthy, healthy]
    assert route.ask().called == [1]
    route.wait(10)
    assert route.ask().called == [0]


def test_workers_share_the_probes(world):
    counts = [len(world(hangs, healthy, workers=count).run(2, 600).test_calls) for count in (1, 4)]
    assert counts[1] < 1.5 * counts[0]


def test_test_calls_that_never_saw_the_trouble_cannot_clear_it(world):
    route = warmed(world(over(50, hangs), healthy)).run(1, 600)
    assert [change.state for change in route.heard(events.CircuitChanged)] == ["degraded"]
    assert route.between(120, 660).sent_home < 0.1


def test_without_test_calls_clients_calls_probe(world):
    route = world(down, healthy)
    route.has_test_calls = False
    route.run(2, 60)
    assert route.between(10, 60).sent_home < 0.1
    route.providers = [healthy, healthy]
    assert route.run(2, 60).between(100, 120).served.keys() == {0} and route.test_calls == []


def test_none_is_sent_in_a_cooldown(world):
    route = world(down, healthy).run(2, 4)
    route.providers = [limited(300), healthy]
    route.run(2, 250)
    assert len(calls_to(route, 0)) == 1


def test_model_that_is_priced_by_the_request_gets_few(world):
    route = world(slower(10), healthy)
    route.is_priced_by_request = True
    route.run(0.3, 1800)
    assert 0 < len(calls_to(route, 0)) < 0.02 * len(route.requests)


def test_backup_of_a_route_in_use_is_tested_every_quarter_of_an_hour(world):
    route = world(healthy, healthy, workers=2).run(0.2, 2400)
    assert [round(call.at / 300) for call in calls_to(route, 1)] == [1, 4, 7]


@pytest.mark.parametrize(
    ("backup", "state"),
    [(down, State.PROBING), (hangs, State.DEGRADED), (slower(queue=30), State.HEALTHY)],
    ids=["down", "hang", "cold-start"],
)
def test_dead_backup_shows_before_it_is_needed(world, backup, state):
    route = world(healthy, backup).run(0.2, 500)
    assert route.state_of(1) is state or (backup, route.state_of(1)) == (down, State.CIRCUIT_OPEN)
    assert route.between(0, 500).calls == 1


def test_test_calls_leave_every_slot_to_clients(world):
    route = world(hangs, healthy, max_concurrency=[2, None])
    route.ask()
    route.providers, peaks = [hangs, down], []
    for _ in range(2):
        route.loop.create_task(route.serve(route.request()))
    for _ in range(100):
        route.wait(0.5)
        peaks.append(route.running[0])
    assert max(peaks[1:]) == 2 and all(0 in request.called for request in route.requests)


def test_one_clients_errors_open_nothing_until_another_client_agrees(world):
    route = world(only_for(("red", "green"), fails_unclearly), healthy)
    for _ in range(20):
        route.ask(client="red")
    assert route.ask(client="blue").called == [0] and route.heard(events.CircuitChanged) == []
    for _ in range(3):
        route.ask(client="green")
    assert route.ask(client="blue").called == [1]


def test_errors_that_a_test_call_shares_open_the_circuit(world):
    route = world(fails_unclearly, healthy)
    assert [route.ask(client="red").called for _ in range(4)] == [[0, 1]] * 3 + [[1]]


def test_one_clients_delays_move_only_that_client(world):
    route = warmed(world(only_for(("red", "green"), hangs), healthy))
    while route.ask(client="red").called != [1]:
        pass
    assert route.ask(client="blue").called == [0]
    for _ in range(10):
        route.ask(client="green")
    assert route.state_of(0) is State.DEGRADED and "alone" not in route.heard(events.CircuitChanged)[-1].reason


def test_lone_client_loses_one_call_and_not_two(world):
    route = world(over(50, hangs), healthy)
    assert route.ask().seconds > 100 and route.ask().called == [1]


def test_calls_from_before_a_partial_outage_are_left_to_finish(world):
    route = world(healthy, healthy)
    for first in [1, 1, 45] * 5:
        route.ask(first)
    long_call = route.request(first=40)
    route.loop.create_task(route.serve(long_call))
    route.wait(1), route.ask()
    route.providers = [over(50, lambda world, request: Reply(15, error=down(world, request).error)), healthy]
    route.run(2, 3)
    assert any(change.scope == "route" for change in route.heard(events.CircuitChanged))
    route.wait(30)
    assert long_call.called == [0]


def test_server_that_has_answered_two_calls_at_once_is_never_taken_to_queue(world):
    route = world(healthy, healthy)
    route.loop.create_task(route.serve(route.request(first=23)))
    route.wait(8)
    route.providers = [slower(queue=13), healthy]
    route.ask(), route.wait(16)
    assert route.state_of(0) is State.DEGRADED


def test_long_trial_does_not_keep_the_next_one_waiting(world):
    route = world(down, healthy, stream=True)
    route.has_test_calls = False
    route.run(2, 10)
    route.providers = [healthy, healthy]
    route.wait(30)
    route.loop.create_task(route.serve(route.request(rest=300)))
    assert route.run(1, 60).between(70, 100).sent_home == 1


def test_crawl_does_not_become_the_baseline_of_test_calls(world):
    route = world(during(70, 1e9, slower(5, 5)), healthy, stream=True).run(1, 200, CHAT)
    assert route.state.monitor.tests_of(route.route.targets[0]).baseline.sluggish < 2.5


def test_impatient_clients_open_nothing(world):
    route = world(healthy, healthy, client_timeout=8)
    route.states_timeout = False
    for _ in range(20):
        route.ask(first=30)
    assert route.heard(events.CircuitChanged) == []


def test_partial_outage_needs_more_passes(world):
    def passes_needed(trouble):
        route = world(healthy, healthy, seed=1).run(2, 100)
        route.providers = [trouble, healthy]
        route.run(2, 120)
        route.providers, probes = [healthy, healthy], len(route.test_calls)
        route.run(2, 45)
        assert route.state_of(0) is State.HEALTHY
        return len(route.test_calls) - probes

    assert passes_needed(hangs) <= 4 and passes_needed(sometimes(0.25, hangs)) >= 10
