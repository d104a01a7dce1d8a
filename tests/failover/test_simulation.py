"""Hours of seeded traffic through the real loop and health code, on a fake clock."""

import pytest

from gateway import events
from gateway.failover.condition import State
from tests.rig.simulation import (
    Reply,
    breaks,
    down,
    during,
    hangs,
    healthy,
    heavy_tailed,
    short,
    slower,
    sometimes,
    two_humped,
)

# Requests a second, and for how long.
TRAFFIC = [(0.1, 3 * 3600), (1, 1800), (10, 200), (200, 30)]


def own_tail(world, request):
    """The time depends on the provider's luck and not on the request, so a backup would often win."""
    return Reply(*heavy_tailed(world.random, world.now()))


def own_hump(world, request):
    return Reply(*two_humped(world.random, world.now()))


def moves(route):
    return [event for event in route.heard(events.CircuitChanged) if event.state != "healthy"]


@pytest.mark.parametrize(("rate", "seconds"), TRAFFIC)
@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize(
    ("provider", "work"),
    [(healthy, heavy_tailed), (healthy, two_humped), (own_tail, short), (own_hump, short)],
    ids=["heavy-tail", "two-humps", "providers-own-tail", "providers-own-hump"],
)
def test_calm_day_costs_under_three_percent_and_moves_no_traffic(world, provider, work, stream, rate, seconds):
    route = world(provider, provider, stream=stream).run(rate, seconds, work)
    day = route.between(0, seconds)
    assert (day.failed, day.sent_home, moves(route)) == (0, 1, [])
    assert day.calls < 1.03


@pytest.mark.parametrize(("rate", "seconds"), TRAFFIC)
def test_background_errors_move_no_traffic(world, rate, seconds):
    route = world(sometimes(0.005, down), healthy).run(rate, seconds)
    assert (route.between(0, seconds).failed, moves(route)) == (0, [])


@pytest.mark.parametrize(("rate", "calm", "outage"), [(0.1, 600, 1200), (3, 60, 300), (200, 16, 15)])
@pytest.mark.parametrize(
    ("trouble", "stream", "most_harmed", "most_calls"),
    [
        (down, False, 0, 1.6),
        (hangs, False, 0.01, 1.7),
        (hangs, True, 0.01, 1.7),
        (sometimes(0.25, hangs), False, 0.03, 1.8),
        (slower(15, 5), False, 0.01, 1.7),
        (slower(1, 30), True, 0.25, 1.7),  # what begins before the drip is found cannot be rescued
        (sometimes(0.3, breaks), True, 0.08, 1.8),
    ],
    ids=["down", "hang", "hang-streamed", "some-hang", "brown-out", "drip", "streams-die"],
)
def test_outage_goes_unnoticed_and_traffic_comes_home(
    world, trouble, stream, most_harmed, most_calls, rate, calm, outage
):
    """On the quietest route nearly every request is a probe, which is why its calls come close to two."""
    over, home_by = calm + outage, 30 if rate > 1 else 300
    route = world(during(calm, over, trouble), healthy, stream=stream).run(rate, over + home_by + 20 / rate + 1)
    troubled = route.between(calm, over)
    assert troubled.harmed <= most_harmed
    assert troubled.calls <= (most_calls if rate < 1 else 1.25)
    assert route.between(over + home_by, 1e9).served.keys() == {0}


def test_hang_is_found_among_answers_of_mixed_lengths(world):
    route = world(during(300, 600, hangs), healthy).run(3, 700, heavy_tailed)
    assert route.between(300, 600).harmed < 0.02
    assert route.between(640, 700).sent_home == 1


def test_long_answers_from_before_a_hang_are_left_to_finish(world):
    runs = [world(during(100, 140, hangs), healthy, seed=seed).run(3, 140, two_humped) for seed in range(3)]
    assert max(route.between(70, 100).calls for route in runs) < 1.03


def test_hang_from_the_very_start_fails_nobody_and_is_soon_passed_by(world):
    route = world(hangs, healthy).run(3, 300)
    assert route.between(0, 300).failed == 0
    assert route.between(70, 300).harmed == 0


def test_clients_that_give_up_without_saying_when_still_teach_the_gateway(world):
    route = world(hangs, healthy, client_timeout=15)
    route.states_timeout = False
    assert route.run(3, 120).between(20, 120).failed == 0


@pytest.mark.parametrize("stream", [False, True], ids=["plain", "streamed"])
@pytest.mark.parametrize("rate", [1, 8])
def test_longer_answers_are_learned_and_not_raced(world, rate, stream):
    def work(rng, now):
        return short(rng, now) if now < 100 else (0.6, rng.uniform(10, 20))

    route = world(healthy, healthy, stream=stream).run(rate, 400, work)
    later = route.between(170, 400)
    assert (route.between(0, 400).harmed, later.sent_home) == (0, 1)
    assert later.calls < 1.01


def test_thinker_keeps_its_route_beside_a_quick_backup(world):
    route = world(slower(100), healthy).run(0.5, 1800, lambda rng, now: (rng.uniform(0.64, 0.72), 0.5))
    assert route.between(0, 1800).failed == 0
    assert route.between(300, 1800).served.keys() == {0}


def test_slowness_that_lasts_for_an_hour_becomes_the_habit(world):
    route = world(during(100, 1e9, slower(10, 10)), healthy).run(0.5, 3000)
    assert route.between(120, 1800).served.keys() == {1}
    assert route.between(2200, 3000).served.keys() == {0}


@pytest.mark.parametrize("period", [7, 20, 90])
@pytest.mark.parametrize("trouble", [down, hangs], ids=["down", "hang"])
def test_flapping_fails_nobody(world, trouble, period):
    def flaps(world, request):
        is_bad = world.now() > 60 and world.now() // period % 2
        return (trouble if is_bad else healthy)(world, request)

    whole = world(flaps, healthy).run(3, 900).between(0, 900)
    assert whole.failed == 0 and whole.harmed < 0.02 and whole.calls < 1.35


def test_full_backup_is_waited_for_rather_than_the_primary_that_hangs(world):
    route = world(during(60, 1e9, hangs), healthy, max_concurrency=[None, 5]).run(4, 300)
    troubled = route.between(70, 300)
    assert troubled.failed == 0 and troubled.sent_home < 0.1


def test_backup_with_half_the_capacity_leaves_the_load_to_a_slow_primary(world):
    route = world(during(60, 1e9, slower(8, 8)), healthy, max_concurrency=[None, 5]).run(9, 300)
    troubled = route.between(70, 300)
    assert troubled.failed == 0 and troubled.calls < 1.1
    assert max(request.seconds for request in route.requests) < 40


@pytest.mark.parametrize("since", [60, 120], ids=["together", "later"])
@pytest.mark.parametrize("second", [down, hangs], ids=["down", "hang"])
def test_third_target_serves_when_two_are_out(world, second, since):
    route = world(during(60, 400, hangs), during(since, 400, second), healthy).run(3, 500)
    troubled = route.between(60, 400)
    assert troubled.failed == 0 and troubled.harmed < 0.02 and troubled.calls < 1.25
    assert route.between(435, 500).served.keys() == {0}


def test_slower_backup_keeps_its_place_before_a_quick_third(world):
    route = world(during(60, 1e9, down), slower(8, 8), healthy).run(3, 300)
    assert route.between(0, 300).failed == 0 and route.between(150, 300).served.keys() == {1}


@pytest.mark.parametrize("seed", range(8))
def test_calls_are_bounded_and_nothing_is_left_running_whatever_happens(world, seed):
    def chaos(world, request):
        troubles = [healthy, healthy, down, hangs, breaks, slower(20, 20)]
        return world.random.choice(troubles if world.now() // 40 % 3 else [healthy])(world, request)

    route = world(chaos, chaos, chaos, seed=seed, stream=seed % 2 == 0, keys=2, retries=2, max_attempts=5)
    whole = route.run(3, 400).between(0, 400)
    assert whole.most_calls <= 5 and whole.calls < 3
    route.providers = [healthy] * 3
    route.wait(700)
    assert route.calls_running() == 0
    route.run(3, 60)
    assert route.state_of(0) is State.HEALTHY
