"""Cooldowns and circuits, with the time passed in."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.condition import State
from gateway.failover.call import RequestKind
from gateway.failover.health import Health
from gateway.failover.verdict import judge_call
from gateway.routes import Rank, Target
from gateway.state.ttl_table import SharedTables
from providers import errors
from providers.destination import Destination
from providers.provider import Provider
from providers.vendors.openai import OpenAI

DOWN = errors.ProviderOverloadedException("down")
BLAMELESS = [
    errors.BadRequestException("bad"),
    errors.ContextOverflowException("long"),
    errors.ContentFilterException("refused"),
    errors.StoppedException("gone"),
    errors.ProviderTimeoutException("the caller's own", scope="request"),
]
ACCOUNT_FAULTS = [errors.InsufficientCreditsException("spent"), errors.ProviderAuthException("revoked")]
TIMEOUT, UNREACHABLE = errors.ProviderTimeoutException("late"), errors.ProviderConnectionException("refused")
LIMITS = st.integers(1, 90).map(lambda seconds: errors.RateLimitedException("slow", retry_after=seconds))
OUTCOMES = st.sampled_from([None, DOWN, DOWN, TIMEOUT, UNREACHABLE, *BLAMELESS, *ACCOUNT_FAULTS]) | LIMITS
# Each step lets some seconds pass, then begins a call or ends the oldest one with an outcome.
HISTORIES = st.lists(st.tuples(st.integers(0, 8), st.just("begin") | OUTCOMES), max_size=60)
KIND = RequestKind(operation="chat")


def deployment_for(model="big", route="chat", key=0):
    provider = Provider("vendor", OpenAI("http://127.0.0.1:9/v1"), keys=("one", "two"))
    return Target(route=route, destination=Destination(provider, model), rank=Rank(0, 0)).deployments[key]


class Bench:
    """Reports calls to `Health` in the order that the failover loop does."""

    def __init__(self):
        self.tables = SharedTables()
        self.health = Health(self.tables, lambda event: None)
        self.deployment, self.now, self.running = deployment_for(), 0, []

    @property
    def condition(self):
        return self.health.condition(self.deployment, self.now)

    @property
    def ready(self):
        return self.health.obstacle(self.deployment, KIND, "", self.now) is None

    def begin(self):
        self.running.append(self.health.begin(self.deployment, KIND, "", 100, self.now))

    def end(self, error):
        call = self.running.pop(0)
        if error is None:
            self.health.answered(call, self.now)
        self.health.ended(call, judge_call(call, error, self.now), error, self.now)

    def calls(self, *outcomes):
        for outcome in outcomes:
            self.begin()
            self.end(outcome)
        return self

    def live(self, history):
        """Yield after each step, with the outcome if a call ended."""
        for seconds, step in history:
            self.now += seconds
            if step != "begin" and self.running:
                self.end(step)
                yield step
            elif self.condition.state is not State.RATE_LIMITED:
                self.begin()
                yield None


@pytest.mark.parametrize(
    ("outcomes", "state"),
    [
        ([DOWN, DOWN], State.HEALTHY),
        ([DOWN, DOWN, None, DOWN], State.HEALTHY),
        ([DOWN, None, None, None] * 20, State.HEALTHY),
        ([DOWN] * 3, State.CIRCUIT_OPEN),
        ([DOWN, DOWN, None, DOWN, DOWN], State.CIRCUIT_OPEN),
    ],
    ids=["two", "interrupted", "a-quarter", "three-in-a-row", "most"],
)
def test_circuit_opens_on_three_in_a_row_or_most_recent_calls(outcomes, state):
    assert Bench().calls(*outcomes).condition.state is state


def test_failed_probes_double_the_pause_and_a_run_of_good_ones_closes_the_circuit():
    bench, pauses = Bench().calls(DOWN, DOWN, DOWN), []
    for _ in range(3):
        pauses.append(bench.condition.seconds_left)
        bench.now += pauses[-1]
        bench.calls(DOWN)
    assert (pauses, bench.calls(None).condition.state) == ([5, 10, 10], State.PROBING)
    assert bench.calls(None, None).condition.state is State.HEALTHY
    assert bench.calls(DOWN, DOWN, DOWN).condition.seconds_left == 5


def test_clients_calls_probe_one_at_a_time_and_one_more_for_each_pass():
    bench, at_once = Bench().calls(DOWN, DOWN, DOWN), []
    bench.health.circuits.leave_to_real_calls(bench.deployment, 0)
    while bench.condition.state is not State.HEALTHY:
        while bench.ready:
            bench.begin()
        at_once.append(len(bench.running))
        while bench.running:
            bench.end(None)
    assert at_once == [1, 2]


def test_burst_of_failures_opens_the_circuit_once():
    bench = Bench()
    for _ in range(30):
        bench.begin()
    for _ in range(30):
        bench.end(DOWN)
    assert bench.condition.seconds_left == 5


@pytest.mark.parametrize("outcome", BLAMELESS, ids=lambda error: error.category)
def test_probe_that_proves_nothing_makes_way_for_another(outcome):
    bench = Bench().calls(DOWN, DOWN, DOWN)
    bench.health.circuits.leave_to_real_calls(bench.deployment, 0)
    bench.begin()
    assert not bench.ready
    bench.end(outcome)
    assert (bench.ready, bench.condition.state) == (True, State.PROBING)


@pytest.mark.parametrize(
    ("error", "reaches"),
    [
        (DOWN, {"other key", "other route", "other replica"}),
        (UNREACHABLE, {"other key", "other route"}),
        (TIMEOUT, {"other key"}),
        (errors.RateLimitedException("slow"), {"other route", "other replica"}),
        *[(fault, {"other model", "other route", "other replica"}) for fault in ACCOUNT_FAULTS],
    ],
    ids=lambda value: getattr(value, "category", ""),
)
def test_failure_harms_nothing_outside_its_scope(error, reaches):
    bench = Bench().calls(error, error, error)
    neighbours = {
        "other key": deployment_for(key=1),
        "other route": deployment_for(route="batch"),
        "other model": deployment_for(model="small"),
    }
    harmed = {name for name, one in neighbours.items() if bench.health.condition(one, 0).state is not State.HEALTHY}
    if bench.tables.cooldowns.entries or bench.tables.circuits.entries:
        harmed.add("other replica")
    assert not bench.ready and harmed == reaches


@given(st.lists(st.sampled_from([None, *BLAMELESS])))
def test_blameless_outcomes_never_count_against_a_target(outcomes):
    assert Bench().calls(*outcomes).condition.state is State.HEALTHY


@given(HISTORIES)
def test_rate_limit_holds_until_its_latest_end_whatever_else_happens(history):
    bench, until = Bench(), 0
    for outcome in bench.live(history):
        if isinstance(outcome, errors.RateLimitedException):
            until = max(until, bench.now + outcome.retry_after)
        assert (bench.condition.state is State.RATE_LIMITED) == (bench.now < until)


@given(HISTORIES)
def test_no_history_leaves_a_target_stuck(history):
    bench = Bench()
    list(bench.live(history))
    while bench.running:
        bench.end(errors.StoppedException("gone"))
    bench.now += 90
    bench.calls(*[None] * 24)
    assert bench.condition.state is State.HEALTHY
