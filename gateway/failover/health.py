"""Which deployments may be called, given how each call ended and the time. It does no I/O."""

from collections.abc import Callable

from gateway.events import Emit
from gateway.failover.breakers import BY_SCOPE, FOR_STREAMS, ROUTE, STREAMS, Breakers
from gateway.failover.call import Call, Work
from gateway.failover.circuit import Signal
from gateway.failover.concurrency import Concurrency
from gateway.failover.condition import DISABLED, HEALTHY, Condition, best_of
from gateway.failover.cooldown import Cooldowns
from gateway.failover.slowness import Slowness
from gateway.routes import Deployment, Target
from gateway.state.ttl_table import SharedTables
from providers.errors import GatewayError, LostRaceException, ProviderAuthException, StoppedException


class Health:
    def __init__(self, tables: SharedTables, emit: Emit, draw: Callable[[], float], workers: int = 1) -> None:
        """`draw` gives a random number from 0 to 1."""
        self._cooldowns = Cooldowns(tables.cooldowns)
        self._breakers = Breakers(tables, emit)
        self._draw = draw
        self.slowness = Slowness(self._breakers)
        self.concurrency = Concurrency(workers)

    def condition(self, deployment: Deployment, now: float) -> Condition:
        if not deployment.target.enabled:
            return DISABLED
        if cooldown := self._cooldowns.condition(deployment, now):
            return cooldown
        readings = self._breakers.not_closed(deployment, FOR_STREAMS, now)
        readings.sort(key=lambda reading: not reading.is_tripped)
        return readings[0].condition if readings else HEALTHY

    def best_condition(self, target: Target, now: float) -> Condition:
        return best_of(self.condition(deployment, now) for deployment in target.deployments)

    def obstacle(self, deployment: Deployment, work: Work, now: float) -> Condition | None:
        """Why a new call should pass this deployment by, if it should."""
        if not deployment.target.enabled:
            return DISABLED
        if cooldown := self._cooldowns.condition(deployment, now):
            return cooldown
        if work.tests_health:
            self.slowness.review(deployment, work, now)
        for reading in self._breakers.not_closed(deployment, work.breakers, now):
            if not self._breakers.admits(reading, deployment, now, self._draw):
                return reading.condition
        return None

    def degradation(self, call: Call, now: float) -> str | None:
        """Why a running call's target is too slow for its route, if it is."""
        self.slowness.review(call.deployment, call.work, now)
        readings = self._breakers.not_closed(call.deployment, (ROUTE,), now)
        return next((reading.circuit.reason for reading in readings if reading.is_tripped), None)

    def begin(self, deployment: Deployment, work: Work, now: float) -> Call:
        """Only a call that begins during a cooldown or a tripped circuit can end it: an older one is no news."""
        self.concurrency.acquire(deployment.target)
        wait = self.slowness.paces(deployment.target, work, now)[0].begin(now)
        call = Call(deployment=deployment, work=work, began=now, waits=[wait])
        if not work.tests_health:
            return call
        call.overrules_cooldown = self._cooldowns.condition(deployment, now) is not None
        for reading in self._breakers.not_closed(deployment, work.breakers, now):
            if reading.is_tripped:
                call.probes.append(reading.breaker)
                self._breakers.begin_probe(reading.breaker, deployment, now)
        if ROUTE in call.probes:
            self.slowness.probe_began(call, now)
        return call

    def answered(self, call: Call, now: float) -> None:
        """A plain answer has come, or a stream's first output."""
        self.slowness.answered(call, now)
        if call.overrules_cooldown:
            self._cooldowns.lift(call.deployment, now)
        if call.work.stream:
            call.waits.append(self.slowness.paces(call.deployment.target, call.work, now)[-1].begin(now))

    def progressed(self, call: Call, now: float) -> None:
        """One part of a split request has been answered, so the wait begins again."""
        self.slowness.answered(call, now)
        call.waits[-1] = call.waits[-1].pace.begin(now)

    def flowed(self, call: Call, now: float) -> None:
        """A stream has given enough output after its first to judge its speed."""
        if call.waits[-1].ended is None:
            self.slowness.answered(call, now)

    def ended(self, call: Call, error: GatewayError | None, now: float) -> bool:
        """Return whether the target would be blamed, were it clear whose fault the error is. See `convict`."""
        self.concurrency.release(call.deployment.target)
        needs_test_call = False
        signal = None
        if error is None:
            signal = self._succeeded(call, now)
        elif isinstance(error, StoppedException):
            signal = self._closed(call, error, now)
        elif error.scope != "request":
            signal = Signal.PROBE_FAILED
            needs_test_call = self._failed(call, error, now)
        wait = call.waits[-1]
        if wait.ended is None:
            wait.pace.end(wait, now, answered=False)
        for breaker in call.probes:
            self._breakers.end_probe(breaker, call.deployment, signal, began=call.began, now=now)
        return needs_test_call

    def convict(self, deployment: Deployment, error: GatewayError, now: float) -> None:
        """A test call has failed as a request did, so the fault is the target's."""
        if not self._cooldowns.start(deployment, error, now):
            reason = f"a test call failed too: {error.reason}"
            breaker = BY_SCOPE[error.scope]
            self._breakers.trip(breaker, deployment, now, category=error.category, reason=reason, is_partial=False)

    def acquit(self, deployment: Deployment, error: GatewayError) -> None:
        self._breakers.dismiss(BY_SCOPE[error.scope], deployment)

    def _succeeded(self, call: Call, now: float) -> Signal:
        self.flowed(call, now)
        if call.work.tests_health:
            breakers = call.work.breakers
            if call.waits[0].was_counted or call.waits[-1].was_counted:
                breakers = tuple(breaker for breaker in breakers if breaker is not ROUTE)
            self._breakers.succeeded(call.deployment, breakers)
        is_lagging = ROUTE in call.probes and self.slowness.is_lagging(call, now)
        return Signal.PROBE_FAILED if is_lagging else Signal.PROBE_PASSED

    def _closed(self, call: Call, error: StoppedException, now: float) -> Signal | None:
        lost_race = isinstance(error, LostRaceException)
        began_behind = isinstance(error, LostRaceException) and not error.had_head_start
        if began_behind or not call.work.tests_health:
            return None
        was_slow = self.slowness.closed(call, now, lost_race=lost_race)
        return Signal.PROBE_FAILED if was_slow else None

    def _failed(self, call: Call, error: GatewayError, now: float) -> bool:
        deployment = call.deployment
        if error.is_unclear and isinstance(error, ProviderAuthException):
            return True
        if self._cooldowns.start(deployment, error, now):
            return False
        if not call.work.tests_health:  # its successes are not counted, so its rare failures would look like a run
            return False
        breaker = STREAMS if call.has_output else BY_SCOPE[error.scope]
        streak = self._breakers.failed(breaker, deployment, now)
        if streak is None:
            return False
        if error.is_unclear and breaker is not STREAMS:
            return True
        what = "streams broke" if breaker is STREAMS else "calls failed"
        reason = f"{streak.failures} of its last {streak.calls} {what}: {error.reason}"
        # Three broken streams in a row can be the start of a partial failure, and each further one costs an answer.
        is_partial = streak.failures < streak.calls or breaker is STREAMS
        self._breakers.trip(breaker, deployment, now, category=error.category, reason=reason, is_partial=is_partial)
        return False
