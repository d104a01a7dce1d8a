"""Watches the targets that have traffic, and says when one is due a test call. That is when:

- a call has waited 2 s with no sign of life, which is output from any call that began after it;
- it has just been slow for a client;
- its circuit is open, and its route has traffic;
- its route is in use, and its baseline is unknown, or it is a backup that has not been heard from.
"""

import asyncio
import math
from typing import NamedTuple

from msgspec import Struct

from gateway.clock import Clock
from gateway.events import Emit
from gateway.failover.call import Call, RequestKind
from gateway.failover.health import MAX_TARGETS, Health
from gateway.failover.test_call import SPACING, TestCalls, Tester
from gateway.failover.verdict import NOTICEABLE_SECONDS
from gateway.routes import Deployment, Route, Target
from gateway.state.bounded import BoundedDict
from gateway.state.ttl_table import TtlTable

TICK = 0.25
SUSPECT_SECONDS, SUSPECT_SPACING = 10.0, 1.0  # a target that has just been slow is tested for this long, this often
BASELINE_SAMPLES = 3
PROBED_SECONDS = 120.0  # after the last request on its route
ROUTE_REVIEW_SECONDS, IN_USE_SECONDS, STANDBY_SECONDS = 15.0, 300.0, 900.0


class _Use(NamedTuple):
    deployment: Deployment
    kind: RequestKind
    at: float


class _Watch(Struct, eq=False):
    tests: TestCalls
    latest_call: _Use | None = None
    skipped: dict[tuple[str, str, bool], _Use] = {}  # by route, deployment, and whether for a stream


class Monitor:
    def __init__(self, health: Health, tester: Tester, standby_tests: TtlTable, clock: Clock, emit: Emit) -> None:
        """`standby_tests` is shared by the workers, so that only one of them tests a backup."""
        self._health = health
        self._circuits = health.circuits
        self._tester = tester
        self._standby_tests = standby_tests
        self._clock = clock
        self._emit = emit
        self._watches: BoundedDict[str, _Watch] = BoundedDict(MAX_TARGETS)
        self._routes: BoundedDict[str, tuple[float, float]] = BoundedDict(MAX_TARGETS)  # in use since; reviewed
        self._in_use: dict[_Watch, None] = {}
        self._timer: asyncio.TimerHandle | None = None

    def tests_of(self, target: Target) -> TestCalls:
        return self._watch(target).tests

    def request_began(self, route: Route, deployments: list[Deployment], kind: RequestKind, now: float) -> None:
        for deployment in deployments:
            if self._circuits.open_at(deployment, now) and deployment.target.enabled:
                name = (route.name, deployment.name, kind.stream)
                self._use(deployment.target).skipped[name] = _Use(deployment, kind, now)
        since, reviewed_at = self._routes.get(route.name, (now, -math.inf))
        if now - reviewed_at > STANDBY_SECONDS:
            self._routes[route.name] = (now, now)
        elif now - reviewed_at >= ROUTE_REVIEW_SECONDS and len(route.targets) > 1:
            self._routes[route.name] = (since, now)
            for target in route.targets:
                self._test_on_schedule(target, kind, now, tests_backups=now - since >= IN_USE_SECONDS)

    def call_began(self, call: Call) -> None:
        watch = self._use(call.deployment.target)
        watch.tests.client_call_began(call)
        if call.kind.runs_model:
            watch.latest_call = _Use(call.deployment, call.kind, call.began)

    def close(self) -> None:
        self._in_use.clear()
        for watch in self._watches.values():
            watch.tests.close()

    def _watch(self, target: Target) -> _Watch:
        watch = self._watches.get(target.circuit)
        activity = self._health.activity(target)
        if watch is None or watch.tests.activity is not activity:
            tests = TestCalls(activity, self._health, self._tester, self._clock, self._emit)
            watch = self._watches[target.circuit] = _Watch(tests)
        return watch

    def _use(self, target: Target) -> _Watch:
        watch = self._watch(target)
        self._in_use[watch] = None
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(TICK, self._tick)
        return watch

    def _tick(self) -> None:
        """One timer serves every target, and stops when there is no traffic."""
        now = self._clock.now()
        self._in_use = {
            watch: None
            for watch in self._in_use
            if watch.tests.activity.running or watch.tests.running or watch.skipped or self._is_suspect(watch, now)
        }
        self._timer = asyncio.get_running_loop().call_later(TICK, self._tick) if self._in_use else None
        for watch in list(self._in_use):
            self._review(watch, now)

    def _review(self, watch: _Watch, now: float) -> None:
        tests = watch.tests
        unexplained = None
        for call in tests.activity.running:
            if call.output_at is not None:
                self._health.review_stream(call, now)
            elif call.waited(now) >= NOTICEABLE_SECONDS and call.waiting_since > tests.activity.sign_of_life:
                unexplained = unexplained or call
        tests.count_delays(now)
        watch.skipped = {name: use for name, use in watch.skipped.items() if now - use.at < PROBED_SECONDS}
        if tests.is_inquiring:
            return
        for use in watch.skipped.values():
            circuits = self._circuits.open_for(use.deployment, use.kind, None, now)
            is_due = any(not (found.seconds_left or found.circuit.needs_real_calls) for found in circuits)
            if is_due and self._health.cooldowns.condition(use.deployment, now) is None:
                tests.probe(use.deployment, use.kind, now)
                return
        subject = watch.latest_call if self._is_suspect(watch, now) else unexplained
        spacing = SPACING if subject is unexplained else SUSPECT_SPACING
        if subject and now - tests.checked_at >= spacing and not (tests.activity.queues and tests.running):
            circuits = self._circuits.open_for(subject.deployment, subject.kind, "", now)
            if not any(found.circuit.is_slow for found in circuits):
                tests.check(subject.deployment, subject.kind)

    def _is_suspect(self, watch: _Watch, now: float) -> bool:
        since = self._circuits.suspected_since(watch.latest_call.deployment) if watch.latest_call else None
        return since is not None and now - since < SUSPECT_SECONDS

    def _test_on_schedule(self, target: Target, kind: RequestKind, now: float, *, tests_backups: bool) -> None:
        tests = self._use(target).tests
        deployment = target.deployments[0]
        if not target.enabled or tests.is_inquiring or tests.running or self._circuits.open_at(deployment, now):
            return
        idle = 0 if tests.activity.running else now - tests.activity.last_success_at
        is_known = len(tests.baseline.times) >= BASELINE_SAMPLES and now - tests.measured_at < STANDBY_SECONDS
        if idle < ROUTE_REVIEW_SECONDS and tests.activity.operations and not is_known:
            tests.measure(deployment, kind)
        elif tests_backups and idle >= STANDBY_SECONDS and not self._standby_tests.get(target.circuit, now):
            self._standby_tests.post(target.circuit, "", STANDBY_SECONDS, now)
            tests.check(deployment, kind, is_standby=True)
