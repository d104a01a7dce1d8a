"""Follows each background response to its end, and charges it once.

The process that began a response asks its provider after it, less and less often. The others read the open responses
from the durable store and ask once a minute, in case that process is gone. Whichever first sees the end, in such an
answer or in a client's own fetch, claims the response in the store, and only the first claimant charges it.
"""

import asyncio
import contextlib
import math
import secrets
from collections import Counter, deque
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from gateway.clock import Clock
from gateway.events import Bill, BilledLate, Emit
from gateway.proxy.background.inquiry import LostError, ask, find_deployment, stand_in_target
from gateway.proxy.background.records import MAX_CLAIMS, Record, Records
from gateway.routing.router import Router
from gateway.spend.meter import tokens_written_in
from gateway.state.store import DurableStore, StoreError
from providers.errors import RateLimitedException
from providers.formats.responses.progress import Progress, progress_of
from providers.http.transport import Transport
from providers.neutral.types import Usage

MAX_OPEN = 1000  # of one client
MAX_OPEN_UNDER_BUDGET = 10
MAX_INQUIRIES = 16
LOST_AFTER_MISSES = 3  # a new response can be unknown to some of its provider's servers
GIVE_UP_SECONDS = 12 * 3600
ROLLOUT_SECONDS = 3600  # for so long, a provider that our file lacks may be in that of another replica

TICK_SECONDS = 0.25
READ_STORE_SECONDS = 2
TIDY_SECONDS = 600
SHORTEST_PAUSE, LONGEST_PAUSE, PAUSE_FOR_OTHERS = 1, 30, 60
REQUEST_WAIT_SECONDS = 2  # the longest that a client's request waits for one step of this


@dataclass(eq=False)
class OpenResponse:
    name: str
    record: Record
    ask_at: float
    is_own: bool = False
    is_streaming: bool = False  # its request is still running, and holds its place
    is_saved: bool = False
    misses: int = 0
    bill: Bill | None = None  # once it has ended, until the store has taken the claim
    inquiry: "asyncio.Task[None] | None" = None
    claimant: str = field(default_factory=lambda: secrets.token_hex(8))


class BackgroundResponses:
    router: Router  # of the file in force

    def __init__(self, store: DurableStore, transport: Transport, emit: Emit, clock: Clock) -> None:
        self._records = Records(store)
        self._transport = transport
        self._emit = emit
        self._clock = clock
        self._open: dict[str, OpenResponse] = {}
        self._starting: Counter[str] = Counter()  # requests, by client
        self._charged_unclaimed: deque[str] = deque(maxlen=MAX_CLAIMS)  # while the store was failing
        self._inquiries: set[asyncio.Task[None]] = set()
        self._writes: set[asyncio.Task[None]] = set()
        self._follower: asyncio.Task[None] | None = None

    def start(self) -> None:
        self._follower = asyncio.create_task(self._follow())

    async def stop(self) -> None:
        """What the store does not have would be forgotten, so it is charged now."""
        if self._follower:
            self._follower.cancel()
        await _wait_briefly(*self._writes, *self._inquiries)
        for task in (*self._writes, *self._inquiries):
            task.cancel()
        for response in list(self._open.values()):
            if not response.is_saved:
                self._charge(response, response.bill or self._bill(response.record, Usage()))

    async def hold_place(self, client: str, *, is_under_budget: bool) -> None:
        """For the response that a request may begin, until `give_up_place`. It raises if there is no place."""
        if is_under_budget and (waiting := self._of_client(client)):
            await _wait_briefly(self._inquire(waiting[0]))  # it may have ended, and spent the budget
        limit = MAX_OPEN_UNDER_BUDGET if is_under_budget else MAX_OPEN
        if len(self._of_client(client)) + self._starting[client] >= limit:
            message = f"This client has {limit} background responses running, which is its limit. Wait for one to end"
            raise RateLimitedException(message, code="too_many_background_responses", retry_after=5)
        self._starting[client] += 1

    def give_up_place(self, client: str) -> None:
        self._starting[client] -= 1

    def begin(self, record: Record, *, is_streamed: bool) -> OpenResponse:
        ask_at = self._clock.now() + (LONGEST_PAUSE if is_streamed else SHORTEST_PAUSE)
        response = OpenResponse(secrets.token_hex(12), record, ask_at, is_own=True, is_streaming=is_streamed)
        self._open[response.name] = response
        _spawn(self._save(response), self._writes)
        return response

    async def written(self) -> None:
        await _wait_briefly(*self._writes)

    def stream_ended(self, response: OpenResponse, usage: Usage) -> None:
        response.is_streaming = False
        if usage.input or usage.output:
            self._end(response, usage)
        else:
            response.ask_at = min(response.ask_at, self._clock.now() + SHORTEST_PAUSE)

    async def before_deletion(self, own_id: str) -> None:
        """Afterwards its provider could not say what it used."""
        await _wait_briefly(_spawn(self._read_store(), self._inquiries))
        await _wait_briefly(*map(self._inquire, self._with_id(own_id)))

    async def seen(self, own_id: str, reply: bytes | None, *, is_deleted: bool) -> None:
        """A client has fetched, cancelled or deleted a response. `reply` is the response, if the client was sent it."""
        for response in self._with_id(own_id):
            if is_deleted:
                self._end(response, Usage())
            elif reply:
                self._note(response, progress_of(reply))
            await self.written()

    def _of_client(self, client: str) -> list[OpenResponse]:
        return [one for one in self._open.values() if one.record.client == client and not one.is_streaming]

    def _with_id(self, own_id: str) -> list[OpenResponse]:
        return [response for response in self._open.values() if response.record.own_id == own_id]

    async def _follow(self) -> None:
        await self._read_store(first_pause=0)
        read_at, tidied_at = self._clock.now(), -math.inf
        while True:
            now = self._clock.now()
            due = sorted((one for one in self._open.values() if one.ask_at <= now), key=lambda one: one.ask_at)
            for response in due[: max(MAX_INQUIRIES - len(self._inquiries), 0)]:
                self._inquire(response)
            if now - read_at >= READ_STORE_SECONDS:
                read_at = now
                await self._read_store()
            if now - tidied_at >= TIDY_SECONDS:
                tidied_at = now
                with contextlib.suppress(StoreError):
                    await self._records.forget_old_claims(self._clock.wall())
            await self._clock.sleep(TICK_SECONDS)

    async def _read_store(self, first_pause: float = PAUSE_FOR_OTHERS) -> None:
        """Learn of the others' responses, and make good what the store has missed or lost."""
        with contextlib.suppress(StoreError):
            for name in list(self._charged_unclaimed):  # a write that seemed to fail may have arrived
                await self._records.claim(name, "", self._clock.wall())
                with contextlib.suppress(ValueError):
                    self._charged_unclaimed.remove(name)
            stored = await self._records.read_open()
            for name in stored.keys() - self._open.keys():
                self._open[name] = OpenResponse(name, stored[name], self._clock.now() + first_pause, is_saved=True)
            for response in list(self._open.values()):
                if response.bill:
                    await self._claim(response, response.bill)
                elif response.name not in stored:
                    if not await self._records.is_claimed(response.name):
                        await self._save(response)
                    elif not response.bill:  # or the claim may be our own
                        self._open.pop(response.name, None)

    async def _save(self, response: OpenResponse) -> None:
        with contextlib.suppress(StoreError):
            await self._records.save(response.name, response.record)
            response.is_saved = True

    def _inquire(self, response: OpenResponse) -> "asyncio.Task[None]":
        age = self._clock.wall() - response.record.began
        pause = min(max(age / 10, SHORTEST_PAUSE), LONGEST_PAUSE) if response.is_own else PAUSE_FOR_OTHERS
        response.ask_at = self._clock.now() + pause
        if response.inquiry is None or response.inquiry.done():
            response.inquiry = _spawn(self._ask_after(response), self._inquiries)
        return response.inquiry

    async def _ask_after(self, response: OpenResponse) -> None:
        if response.bill:
            return
        record = response.record
        deployment = find_deployment(record, self.router)
        if deployment is None:
            if response.is_own or self._clock.wall() - record.began > ROLLOUT_SECONDS:
                self._end(response, Usage())
            return
        try:
            self._note(response, await ask(self._transport, deployment, record.own_id))
            response.misses = 0
        except LostError:
            response.misses += 1
            response.ask_at = self._clock.now() + SHORTEST_PAUSE * response.misses
        if response.misses >= LOST_AFTER_MISSES or self._clock.wall() - record.began > GIVE_UP_SECONDS:
            self._end(response, Usage())
        if response.bill:
            await self.written()

    def _note(self, response: OpenResponse, progress: Progress | None) -> None:
        if progress and progress.has_ended:
            self._end(response, progress.usage, progress.output_tokens)

    def _end(self, response: OpenResponse, reported: Usage, output_seen: int = 0) -> None:
        if response.bill is None:
            response.bill = self._bill(response.record, reported, output_seen)
            _spawn(self._claim(response, response.bill), self._writes)

    def _bill(self, record: Record, reported: Usage, output_seen: int = 0) -> Bill:
        if reported.input or reported.output:
            return Bill(record.purpose, reported, is_estimate=False)
        output = max(tokens_written_in(self._clock.wall() - record.began, record.output_cap), output_seen)
        return Bill(record.purpose, Usage(input=record.input_tokens, output=output), is_estimate=True)

    async def _claim(self, response: OpenResponse, bill: Bill) -> None:
        try:
            is_first = await self._records.claim(response.name, response.claimant, self._clock.wall())
        except StoreError:
            if response.is_saved:  # another process may know of it, so the charge waits for the store
                return
            self._charged_unclaimed.append(response.name)
            is_first = True
        if is_first:
            self._charge(response, bill)
        elif self._open.get(response.name) is response:
            del self._open[response.name]

    def _charge(self, response: OpenResponse, bill: Bill) -> None:
        if self._open.get(response.name) is not response:
            return
        del self._open[response.name]
        record = response.record
        deployment = find_deployment(record, self.router)
        target = deployment.target if deployment else stand_in_target(record)
        self._emit(BilledLate(client=record.client, team=record.team, route=record.route, target=target, bill=bill))


def _spawn(work: Coroutine[Any, Any, None], running: "set[asyncio.Task[None]]") -> "asyncio.Task[None]":
    task = asyncio.create_task(work)
    running.add(task)
    task.add_done_callback(running.discard)
    return task


async def _wait_briefly(*tasks: "asyncio.Task[None]") -> None:
    """The tasks go on if the time runs out, or if the caller is cancelled."""
    if tasks:
        await asyncio.wait(tasks, timeout=REQUEST_WAIT_SECONDS)
