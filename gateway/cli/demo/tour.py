"""The narrated tour. Each step breaks something, shows what happened, and checks its own claim."""

import asyncio
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat

import aiohttp

from gateway.cli.demo import screen
from gateway.cli.demo.client import Reply, ask
from gateway.cli.demo.error import DemoError
from gateway.cli.demo.simulated import OVERLOADED, RATE_LIMITED, RETRY_AFTER_S, Call
from gateway.cli.demo.stage import Stage, set_stage
from gateway.cli.demo.wire import Json

GPT = "gpt-5.4"  # it reasons only when asked, so it judges a temperature
CLAUDE = "claude-sonnet-5-6"
ROUTES = f"routes:\n  chat: [primary/{GPT}, backup/{CLAUDE}]\n"
HOP = ("ProviderFailedOver", "AgentFailedOver")
PATIENCE_S = 10


@dataclass(frozen=True)
class Exchange:
    """One request, as the client and the providers saw it."""

    sent_at: float
    calls: Sequence[Call]
    reply: Reply

    @property
    def own_calls(self) -> list[Call]:
        return [call for call in self.calls if not call.is_test_call]

    @property
    def path(self) -> list[str]:
        return [call.provider for call in self.own_calls]


async def give_tour(port: int) -> None:
    async with set_stage(ROUTES, port) as stage:
        screen.heading(f"The real gateway is at {stage.gateway.url}, over two simulated providers:")
        screen.block(stage.priority_file)
        timeout = aiohttp.ClientTimeout(total=PATIENCE_S)
        async with aiohttp.ClientSession(stage.gateway.url, timeout=timeout) as http:
            try:
                await Tour(stage, http).give()
            except (aiohttp.ClientError, TimeoutError) as error:
                raise DemoError(f"no answer from the gateway: {error!r}") from error
    screen.heading("Every step went as told. To try your own client, run the demo with --serve.")


class Tour:
    def __init__(self, stage: Stage, http: aiohttp.ClientSession) -> None:
        self._stage = stage
        self._http = http

    async def give(self) -> None:
        await self._all_is_well()
        await self._short_rate_limit()
        await self._outage()
        await self._recovery()
        await self._bad_request()
        await self._total_outage()
        await self._counters()

    async def _all_is_well(self) -> None:
        screen.heading("1. All is well: the first target answers.")
        await self._show(await self._send(), 200, ["primary"])

    async def _short_rate_limit(self) -> None:
        screen.heading("2. A short Retry-After: the gateway waits it out, and stays put.")
        self._stage.primary.will_fail(GPT, [RATE_LIMITED])
        exchange = await self._send()
        await self._show(exchange, 200, ["primary", "primary"], ["RetryAfterWaited"])
        refused, retried = exchange.own_calls
        if retried.at - refused.at < RETRY_AFTER_S:
            raise DemoError("the gateway retried before the Retry-After had passed")

    async def _outage(self) -> None:
        screen.heading("3. The primary goes down: the backup streams, translated from Anthropic's API.")
        self._stage.primary.will_fail(GPT, repeat(OVERLOADED))
        await self._show(await self._send(stream=True), 200, ["primary", "backup"], HOP)

        screen.heading("4. It stays down: its circuit opens, and requests skip it.")
        for _ in range(5):
            exchange = await self._send()
            if "primary" not in exchange.path:
                await self._show(exchange, 200, ["backup"])
                return
            await self._show(exchange, 200, ["primary", "backup"], HOP)
            print()
        raise DemoError("the primary's circuit never opened")

    async def _recovery(self) -> None:
        screen.heading("5. Recovery: the primary is back, and the gateway finds out with tiny test calls.")
        self._stage.primary.recover(GPT)
        recovered_at = time.monotonic()
        meanwhile = 0
        while True:
            exchange = await self._send()
            for call in exchange.calls:
                if call.is_test_call:
                    screen.show_call(call, since=recovered_at)
            if exchange.reply.provider != "backup":
                break
            _expect(exchange, 200, ["backup"])
            if time.monotonic() - recovered_at > PATIENCE_S:
                raise DemoError("traffic never returned to the primary")
            meanwhile += 1
            await asyncio.sleep(0.25)
        waited = exchange.sent_at - recovered_at
        screen.block(f"(the backup answered {meanwhile} more requests in {waited:.1f} s)")
        await self._show(exchange, 200, ["primary"])

    async def _bad_request(self) -> None:
        screen.heading("6. A bad request (temperature 9) stays put: no backup could fix it.")
        await self._show(await self._send(temperature=9), 400, ["primary"], ["AgentFailed"])

    async def _total_outage(self) -> None:
        screen.heading("7. Everything is down: the client gets one honest error.")
        self._stage.primary.will_fail(GPT, repeat(OVERLOADED))
        self._stage.backup.will_fail(CLAUDE, repeat(OVERLOADED))
        await self._show(await self._send(), 503, ["primary", "backup"], [*HOP, "AgentFailed"])

    async def _counters(self) -> None:
        screen.heading("8. Prometheus sees the same story at /metrics.")
        async with self._http.get("/metrics", raise_for_status=True) as response:
            lines = (await response.text()).splitlines()
        for event in ("provider_failed_over", "agent_failed_over", "agent_failed"):
            name = f"gateway_{event}_total"
            counted = [line for line in lines if line.startswith(name) and float(line.split()[-1])]
            if not counted:
                raise DemoError(f"{name} counted nothing")
            screen.block("\n".join(counted))

    async def _send(self, **options: object) -> Exchange:
        sent_at = time.monotonic()
        reply = await ask(self._http, "chat", **options)
        calls = [*self._stage.primary.take_calls(), *self._stage.backup.take_calls()]
        return Exchange(sent_at, sorted(calls, key=lambda call: call.at), reply)

    async def _show(self, exchange: Exchange, status: int, path: list[str], events: Sequence[str] = ()) -> None:
        """Print what really happened, and stop the tour unless it is what the arguments say."""
        for call in exchange.own_calls:
            screen.show_call(call, since=exchange.sent_at)
        screen.show_reply(exchange.reply)
        _expect(exchange, status, path)
        logged = await self._logged(exchange.reply.run_id)
        for event in logged:
            screen.show_event(event)
        names = [event["event"] for event in logged]
        if names != list(events):
            raise DemoError(f"expected the events {list(events)}, got {names}")

    async def _logged(self, run_id: str) -> list[Json]:
        """A request's events, up to the line that closes it."""
        found: list[Json] = []
        async with asyncio.timeout(PATIENCE_S):
            while True:
                event = await self._stage.gateway.next_event()
                if event.get("run_id") != run_id:
                    continue
                if event["event"] == "RequestFinished":
                    return found
                found.append(event)


def _expect(exchange: Exchange, status: int, path: list[str]) -> None:
    reply = exchange.reply
    if (reply.status, exchange.path) != (status, path):
        raise DemoError(f"expected {status} by way of {path}, got {reply.status} by {exchange.path}")
    if status == 200 and (reply.error or not reply.text):
        raise DemoError(f"expected a whole answer, got {reply.error or 'no text'}")
