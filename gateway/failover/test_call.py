"""One target's test calls: asking a provider how it is.

Clients' calls vary a hundredfold in length, so their times say little. A test call is the same few tokens every time,
so it tells a slow provider from a long answer. `monitor.py` says when one is due. This file makes it, and reads it.
"""

import asyncio
import math
from collections.abc import Coroutine
from typing import Any, NamedTuple, Protocol

from msgspec import Struct
from msgspec.structs import replace

from gateway.clock import Clock
from gateway.events import Emit, TestCallEnded, Verdict
from gateway.failover.baseline import LEAST_LATE, Baseline
from gateway.failover.call import Call, RequestKind
from gateway.failover.health import Activity, Health
from gateway.failover.latency import STALE_SECONDS
from gateway.failover.verdict import judge_call
from gateway.routes import Deployment
from providers.errors import GatewayError, ProviderTimeoutException
from providers.neutral.types import Usage

SPACING = 5.0  # between two test calls for calls that wait, or for unclear failures
LONGEST_SECONDS = 60.0
MOST_RUNNING = 4
LONGEST_STRAGGLER, STRAGGLER_MEMORY_SECONDS = 10.0, 900.0  # a few calls in a hundred are slow on a good day
PROMPTLY_SECONDS = 1.5
REAL_CALLS_FOR_A_DEAR_ONE, DEAR_BURST = 100, 2  # where a test call costs as much as a client's

_SLOW = Verdict("slow", "route", "a test call was slow")


class Tester(Protocol):
    def can_test(self, deployment: Deployment, kind: RequestKind, now: float) -> bool:
        """False with no tiny call of this kind, with `test_calls: false`, near a known rate, or past a budget."""

    def is_priced_by_request(self, deployment: Deployment, kind: RequestKind) -> bool: ...

    async def call(self, deployment: Deployment, kind: RequestKind) -> Usage:
        """Raise the target's failure."""


class _Test(NamedTuple):
    call: Call
    task: "asyncio.Task[GatewayError | None]"
    is_evidence: bool  # whether its delay counts against the target

    @property
    def error(self) -> GatewayError | None:
        return self.task.result() if self.task.done() and not self.task.cancelled() else None


class _Alarm(Struct):
    """What has been seen since unanswered test calls opened the circuit."""

    began: float
    late_answer: float | None = None  # the time of a test call that was answered after all
    longest_hedged_win: float = 0  # how long a race lasted that the target won


class TestCalls:
    def __init__(self, activity: Activity, health: Health, tester: Tester, clock: Clock, emit: Emit) -> None:
        self.activity = activity
        self.baseline = Baseline()
        self.checked_at = self.measured_at = -math.inf
        self.running: list[_Test] = []  # oldest first
        self._health = health
        self._circuits = health.circuits
        self._tester = tester
        self._now = clock.now
        self._emit = emit
        self._tasks: set[asyncio.Task[Any]] = set()
        self._inquiry: asyncio.Task[None] | None = None  # a check or a probe, of which one runs at a time
        self._alarm = _Alarm(began=math.inf)
        self._blame: _Test | None = None
        self._straggled_at = -math.inf  # when a test call was last overtaken, and then answered late
        self._in_use_at = clock.now()  # when it last got a call that was no trial
        self._last_probe_was_sluggish = False
        self._dear_calls_left: float = DEAR_BURST

    @property
    def is_inquiring(self) -> bool:
        return self._inquiry is not None and not self._inquiry.done()

    def client_call_began(self, call: Call) -> None:
        self._dear_calls_left = min(self._dear_calls_left + 1 / REAL_CALLS_FOR_A_DEAR_ONE, DEAR_BURST)
        self._in_use_at = self._in_use_at if call.is_trial else call.began
        if self.running:
            self._keep_oldest(self._health.capacity.room(call.deployment.target))

    def hedged_call_won(self, call: Call, hedge: Call, now: float) -> None:
        """To overturn a baseline, the call must have met the trouble, and its hedge must have been slow too."""
        is_exposed = call.began >= self._alarm.began or not self.baseline.times
        if is_exposed and self._health.is_degraded(call.deployment, now):
            waited = (hedge if self.baseline.times else call).waited(now)
            self._alarm.longest_hedged_win = max(self._alarm.longest_hedged_win, waited)
            self._dismiss_if_always_slow(call.deployment, now)

    def count_delays(self, now: float) -> None:
        for test in self.running if not self.activity.queues else ():
            if test.is_evidence and test.call.waited(now) >= max(self.baseline.sluggish, self._grace(now)):
                self._circuits.count_delay(test.call, _SLOW, test.call.waited(now), now)

    def check(self, deployment: Deployment, kind: RequestKind, *, is_standby: bool = False) -> None:
        """Open the circuit if a test call is late or fails, and a second confirms it."""
        self.checked_at = self._now()
        self._inquiry = self._in_background(self._check(deployment, kind, is_standby=is_standby))

    def measure(self, deployment: Deployment, kind: RequestKind) -> None:
        self.measured_at = self._now()
        if not self._tester.is_priced_by_request(deployment, kind):
            self._start(deployment, kind)

    def probe(self, deployment: Deployment, kind: RequestKind, now: float) -> None:
        self._keep_oldest(2)  # they can still show that the alarm was false
        test = self._start(deployment, kind, is_evidence=False)
        if test is None:
            self._circuits.leave_to_real_calls(deployment, now)
            return
        late = max(self.baseline.late, self._grace(now))
        self._circuits.begin_probe(test.call, late + 1, now)
        self._inquiry = self._in_background(self._judge_probe(test, late))

    async def agrees(self, call: Call, error: GatewayError) -> bool | None:
        """Whether a test call fails as this call did. None if there can be none. Failures close together share one."""
        deployment = call.deployment
        if self.activity.sign_of_life > call.began and len(deployment.target.deployments) == 1:
            return False
        test = self._blame
        if not (test and test.call.deployment.name == deployment.name and test.call.waited(self._now()) < SPACING):
            test = self._blame = self._start(deployment, call.kind)
        if test is None:
            return None
        # A test call that takes longer than the failure did is on its way to an answer.
        await asyncio.wait([test.task], timeout=call.waited(self._now()) + LEAST_LATE)
        return test.error is not None and test.error.is_like(error)

    def settle_blame(self, call: Call, error: GatewayError) -> None:
        async def settle() -> None:
            if agrees := await self.agrees(call, error):
                self.confirm(call.deployment, error)
            else:
                self._circuits.unconfirmed(call, error, self._now(), was_tested=agrees is not None)

        self._in_background(settle())

    def confirm(self, deployment: Deployment, error: GatewayError) -> None:
        if not self._health.cooldowns.start(deployment, error, self._now(), is_confirmed=True):
            self._circuits.confirm(deployment, error, f"a test call failed too: {error.reason}", self._now())

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    async def _check(self, deployment: Deployment, kind: RequestKind, *, is_standby: bool) -> None:
        began = self._now()
        # Nobody is waiting for a backup on standby, so it may start as slowly as it likes.
        patience = LONGEST_SECONDS if is_standby else self.baseline.doubtful
        count = 3 if self._grace(began) else 2  # where calls straggle, two late ones in a row can still be chance
        tests = []
        for _ in range(count):
            test = self._start(deployment, kind, is_evidence=not is_standby)
            if test is None:
                return
            tests.append(test)
            unfinished = [one.task for one in tests if not one.task.done()]
            await asyncio.wait(unfinished, timeout=patience, return_when=asyncio.FIRST_COMPLETED)
            if self.activity.last_answered >= began or self.activity.queues or test.task.cancelled():
                return
        errors = [test.error for test in tests if test.error]
        if len(errors) == count:
            self.confirm(deployment, errors[-1])
        elif self._now() - began >= patience:
            self._alarm = _Alarm(began)
            hang = ProviderTimeoutException(f"{count} test calls got no answer in {self._now() - began:.1f} s")
            self._circuits.confirm(deployment, hang, hang.reason, self._now())

    async def _judge_probe(self, test: _Test, late: float) -> None:
        await asyncio.wait([test.task], timeout=late)
        if test.task.cancelled():
            return
        now = self._now()
        verdict = judge_call(test.call, test.error, now)
        is_sluggish = test.call.waited(now) >= self.baseline.sluggish and not test.error
        if not test.task.done() or (is_sluggish and self._last_probe_was_sluggish):  # once is chance, and twice is not
            self._circuits.probe_ended(test.call, _SLOW, now)
        elif verdict.kind == "neutral":  # the provider is up, but does not take the tiny call
            self._circuits.leave_to_real_calls(test.call.deployment, now)
        elif not is_sluggish:
            self._circuits.probe_ended(test.call, verdict, now)
        self._last_probe_was_sluggish = is_sluggish

    def _start(self, deployment: Deployment, kind: RequestKind, *, is_evidence: bool = True) -> _Test | None:
        """None if the target may not be sent a test call now."""
        now = self._now()
        answered = self.activity.operations
        if answered and kind.operation not in answered:  # or one client's wrong endpoint would confirm itself
            kind = replace(kind, operation=next(iter(answered)), stream=False)
        is_dear = self._tester.is_priced_by_request(deployment, kind)
        if (
            len(self.running) >= min(MOST_RUNNING, self._health.capacity.room(deployment.target))
            or (is_dear and self._dear_calls_left < 1)
            or self._health.cooldowns.condition(deployment, now)
            or not self._tester.can_test(deployment, kind, now)
        ):
            return None
        self._dear_calls_left -= is_dear
        call = Call(deployment=deployment, kind=kind, client=None, began=now, waiting_since=now, is_alone=False)
        self.running.append(_Test(call, self._in_background(self._run(call)), is_evidence))
        return self.running[-1]

    async def _run(self, call: Call) -> GatewayError | None:
        usage = None
        error: GatewayError | None = None
        try:
            async with asyncio.timeout(LONGEST_SECONDS):
                usage = await self._tester.call(call.deployment, call.kind)
        except TimeoutError:
            error = ProviderTimeoutException(f"no answer to a test call within {LONGEST_SECONDS:g} s")
        except GatewayError as failure:
            error = failure
            error.forget_frames()
        finally:
            self.running = [test for test in self.running if test.call is not call]
        now = self._now()
        self._emit(TestCallEnded(call.deployment.target, judge_call(call, error, now), error, now - call.began, usage))
        if error is None:
            self._answered(call, now)
        elif error.scope == "request":  # a refusal is a sign of life too
            self.activity.heard_from(call, is_timely=True)
        else:
            self._health.cooldowns.start(call.deployment, error, now, is_confirmed=False)
        return error

    def _answered(self, call: Call, now: float) -> None:
        activity = self.activity
        seconds = call.waited(now)
        is_late = seconds >= self.baseline.late
        if is_late and seconds < LONGEST_STRAGGLER and activity.sign_of_life > call.began:
            self._straggled_at = now
        activity.heard_from(call, is_timely=not is_late)
        if is_late and activity.queues is not False and now - activity.last_success_at < PROMPTLY_SECONDS:
            activity.queues = True  # it was answered as soon as the last call ahead of it had ended
            self._circuits.dismiss_hang(call.deployment, now)
            return
        if seconds < self.baseline.sluggish:
            self._circuits.forgive(call)
        if self._health.is_degraded(call.deployment, now):
            self._alarm.late_answer = seconds if is_late else self._alarm.late_answer
            if now - self._in_use_at >= STALE_SECONDS:
                self.baseline.learn(seconds)
            self._dismiss_if_always_slow(call.deployment, now)
        elif not (activity.queues or (self.baseline.times and self._health.is_in_trouble(call.deployment, now))):
            self.baseline.learn(seconds)

    def _grace(self, now: float) -> float:
        return LONGEST_STRAGGLER if now - self._straggled_at < STRAGGLER_MEMORY_SECONDS else 0

    def _dismiss_if_always_slow(self, deployment: Deployment, now: float) -> None:
        """The test calls were answered in the end, and a call that was as slow beat its hedge: no target is better."""
        late_answer = self._alarm.late_answer
        if late_answer and self._alarm.longest_hedged_win >= late_answer / 2:
            self.baseline.times.clear()
            self.baseline.learn(late_answer)
            self._alarm = _Alarm(began=math.inf)
            self._circuits.dismiss_hang(deployment, now)

    def _keep_oldest(self, count: int) -> None:
        while self.running and len(self.running) > count:
            self.running.pop().task.cancel()

    def _in_background(self, work: Coroutine[Any, Any, Any]) -> "asyncio.Task[Any]":
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task
