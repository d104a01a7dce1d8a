"""Rests and circuits, with the time passed in."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gateway.failover.health import Health, State
from gateway.routes import Target
from gateway.state.ttl_table import TtlTable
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
LIMITS = st.integers(1, 90).map(lambda seconds: errors.RateLimitedException("slow", retry_after=seconds))
OUTCOMES = st.sampled_from([None, DOWN, DOWN, *BLAMELESS, *ACCOUNT_FAULTS]) | LIMITS
# Each step lets some seconds pass, then begins a call or ends the oldest one with an outcome.
HISTORIES = st.lists(st.tuples(st.integers(0, 8), st.just("begin") | OUTCOMES), max_size=60)


def deployment_for(model):
    provider = Provider("vendor", OpenAI("http://127.0.0.1:9/v1"), keys=("key",))
    return Target(Destination(provider, model), 60, None, 5, (0, 0)).deployments[0]


class Bench:
    """Reports calls to `Health` in the order that the failover loop does."""

    def __init__(self):
        self.health, self.deployment = Health(TtlTable("cooldowns"), TtlTable("circuits")), deployment_for("big")
        self.now, self.running = 0, []

    @property
    def condition(self):
        return self.health.condition(self.deployment, self.now)

    @property
    def ready(self):
        return self.health.is_ready(self.deployment, self.condition)

    def begin(self):
        self.running.append((self.condition, self.health.started(self.deployment, self.condition)))

    def end(self, error):
        condition, probe = self.running.pop(0)
        if error is None:
            self.health.answered(self.deployment, condition, self.now)
        self.health.ended(self.deployment, error, probe, self.now)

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
        ([DOWN, None, None] * 20, State.HEALTHY),
        ([DOWN] * 3, State.CIRCUIT_OPEN),
        ([DOWN, None] * 5 + [DOWN], State.CIRCUIT_OPEN),
    ],
    ids=["two", "interrupted", "a-third", "three-in-a-row", "half"],
)
def test_circuit_opens_on_three_in_a_row_or_half_of_recent_calls(outcomes, state):
    assert Bench().calls(*outcomes).condition.state is state


def test_failed_probes_double_the_rest_and_a_good_one_forgets_it():
    bench, cooldowns = Bench().calls(DOWN, DOWN, DOWN), []
    for probe in (DOWN, DOWN, DOWN, None):
        cooldowns.append(bench.condition.seconds_left)
        bench.now += cooldowns[-1]
        bench.calls(probe)
    assert (cooldowns, bench.condition.state) == ([5, 10, 20, 20], State.HEALTHY)
    assert bench.calls(DOWN, DOWN, DOWN).condition.seconds_left == 5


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
    bench.now += 5
    bench.begin()
    assert not bench.ready
    bench.end(outcome)
    assert (bench.ready, bench.condition.state) == (True, State.PROBING)


@pytest.mark.parametrize("error", ACCOUNT_FAULTS, ids=lambda error: error.category)
def test_billing_and_auth_rest_every_model_for_a_minute(error):
    health, other = Bench().calls(error).health, deployment_for("small")
    assert health.condition(other, 59).category == error.category
    assert health.condition(other, 60).state is State.HEALTHY


@given(st.lists(st.sampled_from([None, *BLAMELESS])))
def test_blameless_outcomes_never_rest_a_target(outcomes):
    assert Bench().calls(*outcomes).condition.state is State.HEALTHY


@given(HISTORIES)
def test_rate_limit_holds_until_its_latest_end_whatever_else_happens(history):
    bench, until = Bench(), 0
    for outcome in bench.live(history):
        if isinstance(outcome, errors.RateLimitedException):
            until = max(until, bench.now + outcome.retry_after)
        assert (bench.condition.state is State.RATE_LIMITED) == (bench.now < until)


@given(HISTORIES)
def test_no_history_leaves_two_probes_running_or_a_target_stuck(history):
    bench = Bench()
    for _ in bench.live(history):
        assert sum(probe for _, probe in bench.running) <= 1
    while bench.running:
        bench.end(errors.StoppedException("gone"))
    bench.now += 90
    assert bench.ready
    assert bench.calls(None).condition.state is State.HEALTHY
