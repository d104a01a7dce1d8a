"""Circuits: everything that can take a target out of use for a while, or bring it back.

Theory of operation

A circuit is closed, and its target is used, or it is open, and its target is skipped while another can answer. Each
scope of failure has its own circuit, so a failure harms nothing outside its scope.

It opens in one of two ways.

1. Test calls say so: they hang, or they fail as clients' calls did. See `monitor.py` and `test_call.py`.
2. The evidence of real calls adds up to 1. A quick error adds a third, so three in a row are enough. A call that cost
   its client time adds a twentieth for each second. One such call is enough only if no other succeeded meanwhile.
   Each good call takes a little off, so the bad luck of a good day never adds up.

One client is not evidence. An error that a request could have caused opens nothing until a test call or another client
agrees. Delays that only one client has met open the circuit for that client alone.

An open circuit is probed by test calls, and closes after a run of passes that the outage would hardly have allowed:
two after a total outage, and twenty when only a fifth of calls failed. A failed probe ends the run, and a pause
follows. If test calls never saw the trouble, their passes prove nothing, so a run of clients' calls must follow.

Open circuits are on tables that workers share, and replicas too unless the fault may be in one replica's network.
Evidence is each worker's own.
"""

import math
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from gateway.condition import Condition, State
from gateway.events import CircuitChanged, Emit, Verdict
from gateway.failover.call import Call, RequestKind
from gateway.failover.verdict import NOTICEABLE_SECONDS
from gateway.routes import Deployment
from gateway.state.bounded import BoundedDict
from gateway.state.ttl_table import SharedTables, TtlTable
from providers.errors import GatewayError, LostRaceException, Scope

QUICK_ERROR, QUICK_ERROR_FORGIVEN = 0.34, 0.25
DELAY_TO_OPEN_SECONDS = 20.0
LEAST_DELAY_OF_A_FAILURE, MOST_DELAY_OF_A_CALL = 7.0, 12.0
DELAY_FORGIVEN = 0.3 / DELAY_TO_OPEN_SECONDS
SUSPECT = 0.25  # of evidence

FALSE_RECOVERY_CHANCE = 0.01
MOST_PASSES, MOST_REAL_PASSES, MOST_PASSES_AFTER_QUICK_ERRORS = 24, 4, 3
FIRST_PAUSE, LONGEST_PAUSE, LONGEST_PAUSE_FOR_REAL_CALLS = 5.0, 10.0, 25.0
MEMORY_SECONDS = 3600.0  # how long a circuit that nobody probes is remembered
MAX_TRACKED = 10_000

_SLOW_SCOPES: tuple[Scope, ...] = ("route", "streams")
_SCOPES: tuple[Scope, ...] = (*_SLOW_SCOPES, "replica", "target", "key")


class Circuit(Struct, kw_only=True):
    """An open one, as read from its table. A closed circuit has no entry."""

    category: str
    reason: str
    is_slow: bool  # its failures cost a client time or an answer, where a quick error only costs a hop
    client: str = ""  # the only one that it is open for, if any
    failures: int
    calls: int  # the outage's, up to its latest failure
    passes: float = 0  # since then
    prompt_tokens: float = 0  # the fewest of a call that failed
    pause: float = FIRST_PAUSE
    since: float | None = None  # when the first client's call that it delayed began
    is_seen_by_tests: bool = False
    needs_real_calls: bool = False

    @property
    def passes_needed(self) -> int:
        share_failing = self.failures / (self.calls + 2)  # a few failures in a row do not prove a total outage
        most = MOST_REAL_PASSES if self.needs_real_calls else MOST_PASSES
        needed = math.ceil(math.log(FALSE_RECOVERY_CHANCE) / math.log(1 - share_failing))
        return min(needed, most if self.is_slow else MOST_PASSES_AFTER_QUICK_ERRORS)


class OpenCircuit(NamedTuple):
    scope: Scope
    key: str
    circuit: Circuit
    seconds_left: float  # until its next probe

    @property
    def condition(self) -> Condition:
        circuit = self.circuit
        is_probing = circuit.passes > 0 or not self.seconds_left
        state = State.DEGRADED if circuit.is_slow else State.PROBING if is_probing else State.CIRCUIT_OPEN
        return Condition(state, category=circuit.category, reason=circuit.reason, seconds_left=self.seconds_left)


class _Evidence(Struct):
    weight: float = 0
    failures: int = 0
    calls: int = 0
    since: float = math.inf
    grew_at: float = -math.inf
    prompt_tokens: float = math.inf  # the fewest of a call that failed
    clients: set[str | None] = set()  # whose calls failed; None stands for a test call


_decode = msgspec.json.Decoder(Circuit).decode


class Circuits:
    def __init__(self, tables: SharedTables, emit: Emit) -> None:
        self._shared = tables.circuits
        self._local = tables.local_circuits
        self._emit = emit
        self._evidence: BoundedDict[str, _Evidence] = BoundedDict(MAX_TRACKED)

    def open_at(self, deployment: Deployment, now: float) -> list[OpenCircuit]:
        """Those for slowness come first, since theirs is the condition to report."""
        scopes = _SCOPES if self._shared.entries or self._local.entries else ()
        return [found for scope in scopes if (found := self._read(scope, deployment, now))]

    def open_for(self, deployment: Deployment, kind: RequestKind, client: str | None, now: float) -> list[OpenCircuit]:
        return [
            one
            for one in self.open_at(deployment, now)
            if (kind.stream or one.scope != "streams") and (client is None or one.circuit.client in ("", client))
        ]

    def suspected_since(self, deployment: Deployment) -> float | None:
        """When the target last cost a client time, if that has added up to more than a little."""
        found = (self._evidence.get(_key(scope, deployment)) for scope in _SLOW_SCOPES if self._evidence)
        return max((evidence.grew_at for evidence in found if evidence and evidence.weight >= SUSPECT), default=None)

    def count(self, call: Call, verdict: Verdict, error: GatewayError | None, now: float) -> bool:
        """Count a client's call that has ended. Return whether a test call has to say whose fault its error is."""
        self.probe_ended(call, verdict, now)
        if verdict.kind == "ok":
            self.forgive(call)
        if verdict.scope == "request" or error is None:
            return False
        if isinstance(error, LostRaceException):
            self.count_delay(call, verdict, error.head_start, now)
        elif verdict.scope in _SLOW_SCOPES and verdict.kind == "failed":
            waited = call.waited(now) if call.output_at is None else 0
            self.count_delay(call, verdict, max(waited, LEAST_DELAY_OF_A_FAILURE), now, error.category)
        elif verdict.kind == "failed":
            if call.waited(now) >= NOTICEABLE_SECONDS:
                self.count_delay(call, replace(verdict, scope="route"), call.waited(now), now, error.category)
            return self._count_quick_error(call, error, now)
        return False

    def count_delay(self, call: Call, verdict: Verdict, seconds: float, now: float, category: str = "timeout") -> None:
        """`seconds` is all that the call has cost so far. It can be counted again as it grows."""
        if seconds >= NOTICEABLE_SECONDS:
            self.probe_ended(call, verdict, now)
        most = math.inf if call.is_alone else MOST_DELAY_OF_A_CALL
        added = min(seconds, most) - min(call.delay, most)
        is_first = not call.delay
        call.delay = max(call.delay, seconds)
        if added <= 0 or self._is_skipped(call, now):
            return
        evidence = self._add(verdict.scope, call, added / DELAY_TO_OPEN_SECONDS, is_new_call=is_first)
        evidence.since, evidence.grew_at = min(evidence.since, call.began), now
        if evidence.weight >= 1:
            self._open_on(evidence, verdict.scope, call, category, verdict.why, now)

    def forgive(self, call: Call) -> None:
        for scope in _SCOPES if self._evidence else ():
            key = _key(scope, call.deployment)
            if (evidence := self._evidence.get(key)) and (call.kind.stream or scope != "streams"):
                evidence.calls += 1
                evidence.weight -= (
                    DELAY_FORGIVEN * _likeness(call, evidence.prompt_tokens)
                    if scope in _SLOW_SCOPES
                    else QUICK_ERROR_FORGIVEN
                )
                if evidence.weight <= 0:
                    del self._evidence[key]

    def confirm(self, deployment: Deployment, error: GatewayError, reason: str, now: float) -> None:
        """Test calls hang, or fail as a client's call did."""
        is_hang = error.scope == "route"
        scope = "replica" if is_hang else error.scope
        if self._read(scope, deployment, now):
            return
        evidence = self._evidence.get(_key(error.scope, deployment)) or _Evidence()
        circuit = Circuit(
            category=error.category,
            reason=reason,
            is_slow=is_hang,
            failures=evidence.failures + 2,
            calls=evidence.calls + 2,
            is_seen_by_tests=True,
        )
        self._open(scope, deployment, circuit, now)

    def unconfirmed(self, call: Call, error: GatewayError, now: float, *, was_tested: bool) -> None:
        """A test call passed where a client's call failed, or none could be made."""
        scope = _scope_of(error)
        evidence = self._evidence.get(_key(scope, call.deployment))
        if evidence and evidence.weight >= 1 and (len(evidence.clients) > 1 or not was_tested):
            self._open_on(evidence, scope, call, error.category, error.reason, now)
        elif evidence:
            evidence.weight = min(evidence.weight, 1)  # or one client could store up evidence without end

    def dismiss_hang(self, deployment: Deployment, now: float) -> None:
        """The test calls that opened the circuit have proved misleading."""
        found = self._read("replica", deployment, now)
        if found and found.circuit.is_slow:
            self._close(found, deployment, "it was a false alarm", now)
            self._evidence.pop(_key("route", deployment), None)

    def begin_probe(self, call: Call, seconds: float, now: float) -> None:
        """The pause keeps other workers from probing while this test call runs."""
        for found in self.open_for(call.deployment, call.kind, None, now):
            if not found.circuit.needs_real_calls:
                call.probes.append(found.key)
                self._post(found, seconds, now)

    def leave_to_real_calls(self, deployment: Deployment, now: float) -> None:
        """For a target that cannot be sent a test call."""
        for found in self.open_at(deployment, now):
            if not found.circuit.needs_real_calls:
                found.circuit.needs_real_calls, found.circuit.passes = True, 0
                self._post(found, 0, now)

    def probe_ended(self, call: Call, verdict: Verdict, now: float) -> None:
        """Only a call that began while a circuit was open can move it. An older one is no news."""
        probed = [found for found in self.open_at(call.deployment, now) if found.key in call.probes]
        call.probes = []
        for found in probed:
            circuit = found.circuit
            if verdict.kind == "ok":
                self._count_pass(found, call, now)
                continue
            if verdict.scope != "request":
                longest = LONGEST_PAUSE_FOR_REAL_CALLS if circuit.needs_real_calls else LONGEST_PAUSE
                circuit.calls += int(circuit.passes) + 1
                circuit.failures += 1
                circuit.passes = 0
                circuit.pause = min(2 * circuit.pause, longest)
                circuit.is_seen_by_tests |= call.client is None
            elif not (circuit.needs_real_calls and call.waited(now) >= NOTICEABLE_SECONDS):
                continue  # it proved nothing, and kept no client waiting
            circuit.prompt_tokens = min(circuit.prompt_tokens, call.prompt_tokens)
            self._post(found, circuit.pause, now)

    def _count_pass(self, found: OpenCircuit, call: Call, now: float) -> None:
        worth = 1 if call.client is None else _likeness(call, found.circuit.prompt_tokens)
        circuit = found.circuit
        circuit.passes += worth
        if circuit.passes < circuit.passes_needed:
            self._post(found, 0, now)
        elif call.client is None and not circuit.is_seen_by_tests:
            circuit.needs_real_calls, circuit.passes = True, 0
            self._post(found, 0, now)
        else:
            self._close(found, call.deployment, "it passed its probes", now)

    def _count_quick_error(self, call: Call, error: GatewayError, now: float) -> bool:
        scope = _scope_of(error)
        if self._is_skipped(call, now, scope):
            return False
        evidence = self._add(scope, call, QUICK_ERROR, is_new_call=True)
        if error.is_unclear:
            return evidence.weight >= 1 or not error.is_retryable
        if evidence.weight >= 1:
            evidence.clients.add(None)  # no request can cause this error, so it stands for a test call's
            self._open_on(evidence, scope, call, error.category, error.reason, now)
        return False

    def _is_skipped(self, call: Call, now: float, scope: Scope | None = None) -> bool:
        """Whether the call's client is kept from the target already: in this scope, or else for its slowness."""
        return any(
            (one.scope == scope if scope else one.circuit.is_slow) and one.circuit.client in ("", call.client)
            for one in self.open_for(call.deployment, call.kind, call.client, now)
        )

    def _add(self, scope: Scope, call: Call, weight: float, *, is_new_call: bool) -> _Evidence:
        evidence = self._evidence.setdefault(_key(scope, call.deployment), _Evidence())
        evidence.weight += weight
        evidence.failures += is_new_call or not evidence.failures
        evidence.calls = max(evidence.calls + is_new_call, evidence.failures)
        evidence.clients.add(call.client)
        evidence.prompt_tokens = min(evidence.prompt_tokens, call.prompt_tokens)
        return evidence

    def _open_on(self, evidence: _Evidence, scope: Scope, call: Call, category: str, why: str, now: float) -> None:
        is_one_clients = len(evidence.clients) == 1 and not self._read(scope, call.deployment, now)
        circuit = Circuit(
            category=category,
            reason=f"{evidence.failures} of its last {evidence.calls} calls went wrong: {why}",
            is_slow=scope in _SLOW_SCOPES,
            client=(call.client or "") if is_one_clients else "",
            failures=evidence.failures,
            calls=evidence.calls,
            prompt_tokens=evidence.prompt_tokens,
            since=evidence.since if scope == "route" else None,
            is_seen_by_tests=None in evidence.clients,
        )
        self._open(scope, call.deployment, circuit, now)

    def _open(self, scope: Scope, deployment: Deployment, circuit: Circuit, now: float) -> None:
        opened = OpenCircuit(scope, _key(scope, deployment), circuit, circuit.pause)
        self._post(opened, circuit.pause, now)
        self._evidence.pop(opened.key, None)
        reason = f"{circuit.reason} (for client '{circuit.client}' alone)" if circuit.client else circuit.reason
        self._emit(CircuitChanged(deployment.target, scope, opened.condition.state.name.lower(), reason))

    def _close(self, found: OpenCircuit, deployment: Deployment, reason: str, now: float) -> None:
        self._table(found.scope).clear(found.key, now)
        self._emit(CircuitChanged(deployment.target, found.scope, "healthy", reason))

    def _post(self, found: OpenCircuit, pause: float, now: float) -> None:
        value = msgspec.json.encode(found.circuit).decode()
        self._table(found.scope).post(found.key, value, pause + MEMORY_SECONDS, now)

    def _read(self, scope: Scope, deployment: Deployment, now: float) -> OpenCircuit | None:
        key = _key(scope, deployment)
        entry = self._table(scope).get(key, now)
        if entry is None:
            return None
        seconds_left = entry.until - MEMORY_SECONDS - now
        return OpenCircuit(scope, key, _decode(entry.value), seconds_left if seconds_left > 1e-6 else 0)

    def _table(self, scope: Scope) -> TtlTable:
        return self._shared if scope in ("target", "key") else self._local


def _likeness(call: Call, failed_tokens: float) -> float:
    """A call whose prompt is far shorter than any that failed says little, since only long ones may fail."""
    return min(max((2 * call.prompt_tokens + 1) / (failed_tokens + 1), 0.1), 1)


def _scope_of(error: GatewayError) -> Scope:
    """An account has cooldowns and no circuit. Until its failure is confirmed, it counts against the key."""
    return "key" if error.scope == "account" else error.scope


def _key(scope: Scope, deployment: Deployment) -> str:
    if scope == "key":
        return f"key|{deployment.name}"
    return f"{scope}|{deployment.target.circuit_on_route if scope in _SLOW_SCOPES else deployment.target.circuit}"
