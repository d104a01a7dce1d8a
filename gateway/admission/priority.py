"""Where there is not room for all, a low-priority request takes only what the others leave.

A normal request that is short of room which low ones have used waits for it, and does not fail. `low_share.py` holds
the low ones back meanwhile.
"""

import asyncio
import math
from collections.abc import Mapping

from gateway.admission.capacity import BusyException, Capacity, Lease
from gateway.admission.limits import Limits
from gateway.admission.low_share import LONGEST_POLL, MEMORY_SECONDS, Rooms
from gateway.clock import Clock
from gateway.condition import LOW_PRIORITY, Condition, State
from gateway.failover.call import Call
from gateway.failover.shared import FailoverState
from gateway.routes import Deployment, Target
from providers.errors import ClientBudgetException, FailoverableException, GatewayError, RateLimitedException

GATEWAY = ""  # the name of the room that `max_requests` bounds
POLL_SECONDS = 0.05
RETRY_AFTER = 1.0  # the least that a low request is told
SPILL_SECONDS = 1.0  # a normal request that goes elsewhere for want of room counts as short of it for this long
FIRST_BACK_OFF, LONGEST_BACK_OFF = 0.25, 2.0
NO_ROOM = "There is no room for low-priority requests now"


async def admit(capacity: Capacity, rooms: Rooms, limits: Limits, client: str, clock: Clock, *, is_low: bool) -> Lease:
    """Take one of the gateway's own places."""
    if is_low:
        return _admit_low(capacity, rooms, limits, client, clock)
    rooms.normal_was_here(GATEWAY, clock.now())
    while True:
        try:
            return capacity.admit(limits, client)
        except BusyException:
            if not rooms.is_low_running(GATEWAY):
                raise
        rooms.normal_is_short(GATEWAY, 2 * POLL_SECONDS, clock.now(), in_all_workers=False)
        await asyncio.sleep(POLL_SECONDS)


def _admit_low(capacity: Capacity, rooms: Rooms, limits: Limits, client: str, clock: Clock) -> Lease:
    if not rooms.admits_low(GATEWAY, clock.now()):
        raise RateLimitedException(NO_ROOM, code=LOW_PRIORITY, retry_after=RETRY_AFTER)
    try:
        lease = capacity.admit(limits, client)
    except BusyException as busy:
        raise RateLimitedException(busy.reason, code=LOW_PRIORITY, retry_after=RETRY_AFTER) from None
    share = rooms.share(GATEWAY, clock.now())
    share.began(clock.now())
    lease.on_release = lambda: share.ended(clock.now())
    return lease


def _room_of(target: Target) -> str:
    """`max_concurrency` is a provider's, and rates are a model's."""
    return target.circuit if target.max_concurrency is None else target.provider


class NormalPriority:
    """One normal request's claim on its targets. It does nothing at a target that no low request uses."""

    is_low = False

    def __init__(self, rooms: Rooms, state: FailoverState) -> None:
        self._rooms = rooms
        self._state = state
        self._back_offs: dict[Deployment, tuple[float, float]] = {}  # the length of the last, and its end
        self._patient_until = math.inf

    def obstacle(self, deployment: Deployment, now: float) -> Condition | None:
        if deployment in self._back_offs and (seconds := self._back_offs[deployment][1] - now) > 0:
            return Condition(State.RATE_LIMITED, "rate_limit", "it answered 429", seconds)
        return None

    def call_began(self, call: Call) -> None:
        self._rooms.normal_was_here(_room_of(call.deployment.target), call.began)

    def call_ended(self, call: Call, error: GatewayError | None, now: float) -> None:
        deployment = call.deployment
        if error and error.is_rate_limit and self.outwaits_low(deployment.target, 0, now):
            last, _ = self._back_offs.get(deployment, (0, now))
            seconds = min(2 * last or FIRST_BACK_OFF, LONGEST_BACK_OFF)
            pause = max(seconds * (1 + self._state.draw()) / 2, error.retry_after or 0)
            self._back_offs[deployment] = seconds, now + pause

    def passed_over(self, skipped: Mapping[Deployment, str], pause: float | None, now: float) -> None:
        for deployment, reason in skipped.items():
            target = deployment.target
            is_at_rate = reason in ("at_rate", "rate_limited")
            is_short = is_at_rate or (reason == "busy" and self._state.health.capacity.room(target) <= 0)
            if is_short and self._rooms.is_used_by_low(_room_of(target), now):
                seconds = SPILL_SECONDS if pause is None else pause + POLL_SECONDS
                # Each worker has a share of `max_concurrency` to itself.
                self._rooms.normal_is_short(_room_of(target), seconds, now, in_all_workers=is_at_rate)

    def outwaits_low(self, target: Target, seconds: float, now: float) -> bool:
        room = _room_of(target)
        if seconds > MEMORY_SECONDS or not self._rooms.is_used_by_low(room, now):
            return False
        self._patient_until = min(self._patient_until, now + MEMORY_SECONDS)
        return now + seconds <= self._patient_until or self._rooms.is_low_running(room)

    def refusal(self, error: GatewayError) -> GatewayError:
        return error


class LowPriority:
    """One low request's. A 429 that it draws delays only other low requests."""

    is_low = True

    def __init__(self, rooms: Rooms, state: FailoverState) -> None:
        self._rooms = rooms
        self._state = state
        self._without_room: set[Deployment] = set()
        self._began = state.clock.now()

    def obstacle(self, deployment: Deployment, now: float) -> Condition | None:
        is_admitted = self._rooms.admits_low(_room_of(deployment.target), now)
        if seconds := self._rooms.low_delay(deployment.name, now):
            return Condition(State.RATE_LIMITED, "rate_limit", "it answered 429", seconds)
        if is_admitted:
            return None
        seconds = min(POLL_SECONDS + (now - self._began) / 2, LONGEST_POLL)  # a large batch must not busy the worker
        return Condition(State.RATE_LIMITED, LOW_PRIORITY, "it has no room to spare", seconds, is_quota=True)

    def call_began(self, call: Call) -> None:
        self._without_room.discard(call.deployment)
        room = _room_of(call.deployment.target)
        share = self._rooms.share(room, call.began)
        share.began(call.began)
        if not share.was_refused:  # where every call is refused, normal requests have nothing to wait for
            self._rooms.low_was_here(room, call.began)

    def call_ended(self, call: Call, error: GatewayError | None, now: float) -> None:
        room = _room_of(call.deployment.target)
        if error and error.is_rate_limit:
            self._without_room.add(call.deployment)
            self._rooms.delay_low(call.deployment.name, error.retry_after or 0, now)
        if isinstance(error, FailoverableException) and call.output_at is None and error.category != "timeout":
            self._rooms.share(room, now).ended(now, refused_after=now - call.began)
        else:
            self._rooms.share(room, now).ended(now)
            self._rooms.low_was_here(room, now)

    def passed_over(self, skipped: Mapping[Deployment, str], pause: float | None, now: float) -> None:
        self._without_room.update(one for one, why in skipped.items() if why in ("busy", "at_rate", "rate_limited"))

    def outwaits_low(self, target: Target, seconds: float, now: float) -> bool:
        return False

    def refusal(self, error: GatewayError) -> GatewayError:
        """Whatever else failed, a batch that finds no room must hear that it should slow down."""
        is_outage = isinstance(error, FailoverableException) and not isinstance(error, ClientBudgetException)
        if not (self._without_room and is_outage):
            return error
        retry_after = max(error.retry_after or 0, RETRY_AFTER)
        return RateLimitedException(NO_ROOM, said=error.said, code=LOW_PRIORITY, retry_after=retry_after)
