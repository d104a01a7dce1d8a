"""Which deployments may be called, given the calls that run and how the others ended. It does no I/O."""

import math

from gateway.condition import DISABLED, HEALTHY, Condition, best_of
from gateway.events import Emit, Verdict
from gateway.failover.call import Call, RequestKind, Thresholds
from gateway.failover.capacity import Capacity
from gateway.failover.circuit import Circuits, OpenCircuit
from gateway.failover.cooldown import Cooldowns
from gateway.failover.latency import Latency
from gateway.failover.verdict import NOTICEABLE_SECONDS, behind_by
from gateway.routes import Deployment, Target
from gateway.state.bounded import BoundedDict
from gateway.state.ttl_table import SharedTables
from providers.errors import GatewayError

MAX_TARGETS = 4000
ANSWERS_SOME_SECONDS = 30.0
TRIAL_PATIENCE = 10.0  # a trial that has run this long no longer keeps the next one waiting


class Activity:
    """One target's calls, over all its routes."""

    def __init__(self) -> None:
        self.running: dict[Call, None] = {}  # clients' calls, oldest first
        self.sign_of_life = -math.inf  # when the newest call that has given output began
        self.last_answered = -math.inf  # the same, but late test calls count too
        self.last_success_at = -math.inf  # when a client's call last ended well
        self.operations: dict[str, None] = {}  # those that it has answered
        self.queues: bool | None = None  # whether it serves one call at a time

    def heard_from(self, call: Call, *, is_timely: bool) -> None:
        self.last_answered = max(self.last_answered, call.waiting_since)
        if next(iter(self.running), call).began < call.began - 1:  # it has overtaken an older call
            self.queues = False
        if is_timely:
            self.sign_of_life = max(self.sign_of_life, call.waiting_since)


class Health:
    def __init__(self, tables: SharedTables, emit: Emit, workers: int = 1) -> None:
        self.cooldowns = Cooldowns(tables.cooldowns, tables.drains)
        self.circuits = Circuits(tables, emit)
        self.latency = Latency()
        self.capacity = Capacity(workers)
        self._activities: BoundedDict[str, Activity] = BoundedDict(MAX_TARGETS)

    def activity(self, target: Target) -> Activity:
        return self._activities.get(target.circuit) or self._activities.setdefault(target.circuit, Activity())

    def condition(self, deployment: Deployment, now: float) -> Condition:
        if not deployment.target.enabled:
            return DISABLED
        if cooldown := self.cooldowns.condition(deployment, now):
            return cooldown
        circuits = self.circuits.open_at(deployment, now)
        return circuits[0].condition if circuits else HEALTHY

    def best_condition(self, target: Target, now: float) -> Condition:
        return best_of(self.condition(deployment, now) for deployment in target.deployments)

    def obstacle(self, deployment: Deployment, kind: RequestKind, client: str, now: float) -> Condition | None:
        """Why a new call should skip this deployment, if it should."""
        if not deployment.target.enabled:
            return DISABLED
        if cooldown := self.cooldowns.condition(deployment, now):
            return cooldown
        for found in self.circuits.open_for(deployment, kind, client, now):
            if not self._admits_trial(found, deployment, kind, now):
                return found.condition
        return None

    def answers_some(self, target: Target, now: float) -> bool:
        return now - self.activity(target).last_answered < ANSWERS_SOME_SECONDS

    def is_in_trouble(self, deployment: Deployment, now: float) -> bool:
        """While it is slow, or suspected to be, its times must not become its baseline."""
        return self.circuits.suspected_since(deployment) is not None or self.is_degraded(deployment, now)

    def is_degraded(self, deployment: Deployment, now: float) -> bool:
        return any(found.circuit.is_slow for found in self.circuits.open_at(deployment, now))

    def thresholds(self, call: Call, now: float) -> Thresholds | None:
        """They are looked up once for each call, and only for one that has waited."""
        if call.thresholds is None:
            call.thresholds = self.latency.thresholds(call, now)
        return call.thresholds

    def begin(self, deployment: Deployment, kind: RequestKind, client: str, prompt_tokens: int, now: float) -> Call:
        self.capacity.acquire(deployment.target)
        call = Call(
            deployment=deployment, kind=kind, client=client, prompt_tokens=prompt_tokens, began=now, waiting_since=now
        )
        if kind.runs_model:
            self.activity(deployment.target).running[call] = None
            call.overrules_cooldown = self.cooldowns.condition(deployment, now) is not None
            for found in self.circuits.open_for(deployment, kind, client, now):
                call.probes.append(found.key)
                call.is_trial |= found.circuit.is_slow
        return call

    def answered(self, call: Call, now: float) -> None:
        """A plain answer has come, or a stream's first output."""
        call.output_at = now
        if not call.kind.runs_model:
            return
        activity = self.activity(call.deployment.target)
        activity.heard_from(call, is_timely=True)
        activity.operations[call.kind.operation] = None
        if call.overrules_cooldown:
            self.cooldowns.lift(call.deployment, now)
        if call.waited(now) < NOTICEABLE_SECONDS or not self.is_degraded(call.deployment, now):
            self.latency.learn_wait(call, now)

    def progressed(self, call: Call, now: float) -> None:
        """One part of a split request has been answered, so the wait begins again."""
        self.answered(call, now)
        call.output_at = None
        call.waiting_since = now

    def review_stream(self, call: Call, now: float) -> None:
        """A gap or a crawl is evidence long before the stream ends."""
        delay = self.latency.stream_delay(call, now)
        if delay > call.delay:
            call.is_alone = self.activity(call.deployment.target).last_success_at < call.began
            self.circuits.count_delay(call, behind_by(delay), delay, now)

    def ended(self, call: Call, verdict: Verdict, error: GatewayError | None, now: float) -> bool:
        """Return whether a test call has to say whose fault the error is."""
        target = call.deployment.target
        self.capacity.release(target)
        activity = self.activity(target)
        activity.running.pop(call, None)
        call.is_alone = activity.last_success_at < call.began
        flow = call.flow() if call.flow else None
        call.flow = None
        if error is None and call.kind.runs_model:
            activity.last_success_at = now
            if flow and not self.is_in_trouble(call.deployment, now):
                self.latency.learn_flow(call, flow, now)
        if error and verdict.kind == "failed":
            if error.is_rate_limit:
                self.capacity.rate_limited(target, now)
            if self.cooldowns.start(call.deployment, error, now, is_confirmed=not error.is_unclear):
                return False
        return call.kind.runs_model and self.circuits.count(call, verdict, error, now)

    def _admits_trial(self, found: OpenCircuit, deployment: Deployment, kind: RequestKind, now: float) -> bool:
        """Where only clients' calls can probe, one goes at a time, and one more for each that has passed."""
        if not found.circuit.needs_real_calls or found.seconds_left or (found.circuit.is_slow and kind.acts):
            return False
        running = self.activity(deployment.target).running
        trials = sum(found.key in call.probes and now - call.began < TRIAL_PATIENCE for call in running)
        return trials <= found.circuit.passes
