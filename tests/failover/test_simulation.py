"""Outages under traffic like production's, through the real loop and health code, on a fake clock.

Prompts run to 120,000 tokens and answers to minutes, some models think unseen, and some clients are lone agents.
Each figure is over several seeds and two workers.
"""

from statistics import mean

import pytest

from gateway import events
from gateway.condition import State
from providers import errors
from tests.rig.simulation import (
    Figures,
    Reply,
    breaks,
    down,
    during,
    freezes,
    hangs,
    healthy,
    heavy_tailed,
    over,
    short,
    slower,
    sometimes,
    workload,
)

START, STOP, LAST = 240, 420, 520
SEEDS = range(3)
AGENT = None  # in place of a rate

CHAT = workload(prompt=(900, 0.8), answer=(160, 0.6))
COMPLETIONS = workload(prompt=(1400, 1), answer=(15, 0.8))
DOCUMENTS = workload(prompt=(6000, 1.1), answer=(280, 0.6))
REASONING = workload(prompt=(6000, 1.1), answer=(280, 0.6), thinks=1)
CODING = workload(prompt=(20_000, 0.8), answer=(280, 0.6), thinks=0.5)
BROWN_OUT = slower(3, 3, queue=12)


def mixed(rng, now):
    return (DOCUMENTS if rng.random() < 0.25 else COMPLETIONS)(rng, now)


def overloaded_after_a_queue(world, request):
    return Reply(0, queue=20, error=errors.ProviderOverloadedException("overloaded", provider_status=529))


def with_slots(count):
    def provider(world, request):
        if world.running[world.calling_place] >= count:
            return Reply(0.01, error=errors.RateLimitedException("full", retry_after=2))
        return healthy(world, request)

    return provider


@pytest.fixture
def shifts(world):
    def run(providers, work, rate, seconds=LAST, **settings):
        worlds = [world(*providers, seed=seed, workers=2, **settings) for seed in (SEEDS if rate else range(8))]
        for one in worlds:
            one.tolerance = 10
            one.run(rate, seconds, work) if rate else one.run_agent(seconds, work)
        return worlds

    return run


def moves(route):
    return [event for event in route.heard(events.CircuitChanged) if event.state != "healthy"]


@pytest.mark.parametrize(
    ("habit", "work", "rate", "settings"),
    [
        (healthy, REASONING, 0.5, {}),
        (healthy, COMPLETIONS, 1, {}),
        (healthy, DOCUMENTS, 0.5, {"stream": True}),
        (healthy, CODING, AGENT, {"stream": True}),
        (sometimes(0.04, slower(queue=6)), DOCUMENTS, 0.5, {}),
        (sometimes(0.04, slower(queue=6)), DOCUMENTS, 0.5, {"stream": True}),
        (sometimes(0.05, slower(queue=8)), CHAT, 0.8, {}),
        (slower(queue=4), CODING, AGENT, {"stream": True}),
        (slower(queue=9), CHAT, 0.8, {}),
        (healthy, CODING, AGENT, {"one_slot": True}),
        (sometimes(0.005, down), CHAT, 1, {}),
    ],
    ids=[
        "reasoning",
        "completions",
        "documents",
        "agents",
        "stragglers",
        "streamed-stragglers",
        "many-stragglers",
        "slow-start",
        "very-slow-start",
        "one-slot",
        "rare-errors",
    ],
)
def test_calm_day_costs_under_three_percent_and_traffic_stays_home(shifts, habit, work, rate, settings):
    seconds = 1000 if rate else 3000
    day = Figures(shifts([habit, habit], work, rate, seconds, **settings), 0, seconds)
    assert day.failed == 0 and day.bill < 1.03 and day.sent_home > 0.99
    assert day.test_calls < (0.6 if rate else 2)


def test_long_reports_that_join_short_completions_are_learned_and_not_hedged(shifts):
    def work(rng, now):
        return (REASONING if now > START and rng.random() < 0.3 else COMPLETIONS)(rng, now)

    joined = Figures(shifts([healthy, healthy], work, 1.5, seconds=900), START, 900)
    assert (joined.harmed, joined.sent_home) == (0, 1) and joined.bill < 1.03


@pytest.mark.parametrize(
    ("trouble", "work", "rate", "stream", "most_harmed", "most_billed"),
    [
        (down, CHAT, 0.8, False, 0, 1.02),
        (hangs, CHAT, 0.8, False, 0, 1.02),
        (hangs, CHAT, 5, True, 0, 1.02),
        (hangs, REASONING, 0.5, False, 0, 1.04),
        (hangs, CODING, AGENT, True, 0, 1.04),
        (sometimes(0.2, hangs), CHAT, 0.8, False, 0.04, 1.08),
        (sometimes(0.2, hangs), DOCUMENTS, 0.5, True, 0.02, 1.05),
        (over(8000, hangs), DOCUMENTS, 1, True, 0.02, 1.03),
        (over(100, hangs), DOCUMENTS, 0.5, True, 0.03, 1.03),
        (over(8000, hangs), mixed, 2, True, 0.015, 1.03),
        (sometimes(0.3, freezes), CHAT, 0.8, True, 0.05, 1.03),
        (sometimes(0.3, breaks), CHAT, 3, True, 0.02, 1.03),
        (sometimes(0.6, overloaded_after_a_queue), CODING, AGENT, True, 0.1, 1.08),
        (BROWN_OUT, CHAT, 0.8, False, 0, 1.05),
        (BROWN_OUT, REASONING, 0.5, False, 0.01, 1.08),
        (BROWN_OUT, CODING, AGENT, True, 0, 1.06),
        (slower(6, 6), CHAT, 0.8, True, 0.04, 1.06),
        (slower(6, 6), CODING, AGENT, True, 0.14, 1.15),
    ],
    ids=[
        "down",
        "hang",
        "busy-hang",
        "hang-of-a-thinker",
        "hang-for-an-agent",
        "some-hang",
        "some-streams-hang",
        "long-prompts-hang",
        "all-but-test-calls-hang",
        "long-prompts-hang-among-short-ones",
        "streams-freeze",
        "streams-break",
        "errors-after-a-queue",
        "brown-out",
        "brown-out-of-a-thinker",
        "brown-out-for-an-agent",
        "crawl",
        "crawl-for-an-agent",
    ],
)
def test_outage_goes_unnoticed_and_traffic_comes_home(shifts, trouble, work, rate, stream, most_harmed, most_billed):
    worlds = shifts([during(START, STOP, trouble), healthy], work, rate, stream=stream)
    troubled = Figures(worlds, START, STOP)
    assert troubled.harmed <= most_harmed and troubled.bill <= most_billed
    assert Figures(worlds, STOP + 45, LAST).sent_home >= 0.95


@pytest.mark.parametrize(
    ("trouble", "stream", "most_harmed"),
    [
        (hangs, False, 0),
        (BROWN_OUT, False, 0),
        (sometimes(0.2, hangs), False, 0.01),
        (slower(6, 6), True, 0.01),
        (over(100, hangs), True, 0.002),
    ],
    ids=["hang", "brown-out", "some-hang", "crawl", "all-but-test-calls-hang"],
)
def test_outage_of_an_hour_never_becomes_the_baseline(shifts, trouble, stream, most_harmed):
    end = START + 3600
    worlds = shifts([during(START, end, trouble), healthy], CHAT, 0.5, seconds=end + 100, stream=stream)
    troubled = Figures(worlds, START, end)
    assert troubled.harmed <= most_harmed and troubled.delay < 0.3 and troubled.bill < 1.03
    assert troubled.test_calls < 1.2 and Figures(worlds, end + 45, end + 100).sent_home >= 0.95


@pytest.mark.parametrize("seed", SEEDS)
def test_hedges_that_win_leave_the_budget_for_the_next_hang(world, seed):
    route = world(during(60, 1e9, over(50, sometimes(0.05, hangs))), healthy, seed=seed).run(3, 300)
    assert route.between(60, 300).harmed < 0.005


def test_burst_of_hangs_is_hedged_beyond_the_budget(shifts):
    worlds = shifts([during(60, 1e9, over(50, sometimes(0.3, hangs))), healthy], short, 4, seconds=80)
    assert max(request.delay for world in worlds for request in world.requests) < 5.5


def test_slowness_that_lasts_for_hours_does(world):
    route = world(during(200, 1e9, slower(queue=8)), healthy).run(0.1, 9000, CHAT)
    assert route.between(400, 7000).sent_home < 0.05 and route.between(8600, 9000).sent_home > 0.95


@pytest.mark.parametrize("trouble", [hangs, BROWN_OUT], ids=["hang", "brown-out"])
def test_outage_just_after_a_restart_harms_nobody(shifts, trouble):
    assert Figures(shifts([trouble, healthy], CHAT, 0.8, seconds=180), 0, 180).harmed == 0


def test_when_every_target_slows_down_the_bill_does_not_double(shifts):
    slow = during(START, 1e9, slower(queue=9))
    later = Figures(shifts([slow, slow], CHAT, 0.8), START + 60, LAST)
    assert later.failed == 0 and later.bill < 1.05 and later.sent_home > 0.95


def test_half_down_primary_shares_the_load_with_a_small_backup(shifts):
    worlds = shifts([sometimes(0.6, down), with_slots(2)], CHAT, 0.8)
    whole = Figures(worlds, 0, LAST)
    assert whole.failed < 0.015 and whole.delay < 0.7


def test_small_backup_is_not_called_only_to_be_refused(world):
    refused = []

    def backup(world, request):
        reply = with_slots(2)(world, request)
        refused.append(reply.error is not None)
        return reply

    world(sometimes(0.6, down), backup).run(0.8, 1200, CHAT)
    assert mean(refused) < 0.3


def test_request_that_a_full_backup_refused_does_not_wait_on_a_hang_for_ever(shifts):
    whole = Figures(shifts([hangs, with_slots(5)], CHAT, 0.8), 0, LAST)
    assert whole.failed < 0.005


def test_full_backup_is_waited_for_rather_than_the_primary_that_hangs(world):
    route = world(during(60, 1e9, hangs), healthy, max_concurrency=[None, 5]).run(4, 300)
    troubled = route.between(70, 300)
    assert troubled.failed == 0 and troubled.sent_home < 0.1


def test_backup_with_half_the_capacity_leaves_the_load_to_a_slow_primary(world):
    route = world(during(60, 1e9, slower(8, 8)), healthy, max_concurrency=[None, 5]).run(9, 120)
    troubled = route.between(70, 120)
    assert troubled.failed == 0 and max(request.seconds for request in route.requests) < 40


@pytest.mark.parametrize("period", [7, 20, 90])
@pytest.mark.parametrize("trouble", [down, hangs], ids=["down", "hang"])
def test_flapping_fails_nobody(world, trouble, period):
    def flaps(world, request):
        is_bad = world.now() > 60 and world.now() // period % 2
        return (trouble if is_bad else healthy)(world, request)

    whole = world(flaps, healthy).run(3, 900).between(0, 900)
    assert whole.failed == 0 and whole.harmed < 0.02 and whole.calls < 1.35


@pytest.mark.parametrize("since", [60, 120], ids=["together", "later"])
@pytest.mark.parametrize("second", [down, hangs], ids=["down", "hang"])
def test_third_target_serves_when_two_are_out(world, second, since):
    route = world(during(60, 400, hangs), during(since, 400, second), healthy).run(3, 500)
    route.tolerance = 10
    troubled = route.between(60, 400)
    assert troubled.failed == 0 and troubled.harmed < 0.02 and troubled.calls < 1.25
    assert route.between(445, 500).served.keys() == {0}


def test_slower_backup_keeps_its_place_before_a_quick_third(world):
    route = world(during(60, 1e9, down), slower(8, 8), healthy).run(3, 300)
    assert route.between(0, 300).failed == 0 and route.between(150, 300).served.keys() == {1}


def test_busy_route_with_a_heavy_tail_moves_no_traffic(world):
    route = world(healthy, healthy).run(100, 60, heavy_tailed)
    assert moves(route) == [] and route.between(0, 60).calls < 1.01


@pytest.mark.parametrize("seed", range(8))
def test_calls_are_bounded_and_nothing_is_left_running_whatever_happens(world, seed):
    def chaos(world, request):
        troubles = [healthy, healthy, down, hangs, breaks, freezes, slower(20, 20)]
        return world.random.choice(troubles if world.now() // 40 % 3 else [healthy])(world, request)

    route = world(chaos, chaos, chaos, seed=seed, stream=seed % 2 == 0, keys=2, retries=2, max_attempts=5)
    whole = route.run(3, 400, short).between(0, 400)
    assert whole.most_calls <= 5 and whole.calls < 3
    route.providers = [healthy] * 3
    route.wait(700)
    assert route.calls_running() == 0
    route.run(3, 90)
    assert route.state_of(0) is State.HEALTHY
