"""Providers that speak OpenAI's or Anthropic's API on loopback, and fail when told to."""

import asyncio
import contextlib
import time
from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

from gateway.cli.demo.wire import WireFormat

WORD_GAP_S = 0.03  # slow enough to see a stream flow
MAX_BODY_BYTES = 64 * 2**20


@dataclass(frozen=True)
class Fault:
    status: int
    type: str
    message: str
    headers: Mapping[str, str] = field(default_factory=dict)
    param: str | None = None


RETRY_AFTER_S = 1
RATE_LIMITED = Fault(429, "rate_limit_error", "Rate limit reached.", {"Retry-After": str(RETRY_AFTER_S)})
OVERLOADED = Fault(503, "overloaded_error", "The server is overloaded.")
BAD_TEMPERATURE = Fault(400, "invalid_request_error", "temperature must be between 0 and 2.", param="temperature")


@dataclass(frozen=True)
class Call:
    provider: str
    at: float
    fault: Fault | None
    is_test_call: bool


class SimulatedProvider:
    def __init__(self, name: str, wire_format: WireFormat) -> None:
        self.name = name
        self.wire_format = wire_format
        self._calls: deque[Call] = deque(maxlen=100)  # under --serve, nobody takes them
        self._faults: dict[str, Iterator[Fault | None]] = {}

    def will_fail(self, model: str, faults: Iterable[Fault | None]) -> None:
        """Meet each call to `model` with the next fault. None, or the end of `faults`, is an answer."""
        self._faults[model] = iter(faults)

    def recover(self, model: str) -> None:
        self.will_fail(model, [])

    def take_calls(self) -> list[Call]:
        """The calls received since this was last asked."""
        calls = list(self._calls)
        self._calls.clear()
        return calls

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[str]:
        """Serve on a free port, and yield the base URL."""
        app = web.Application(client_max_size=MAX_BODY_BYTES)
        app.router.add_post(self.wire_format.base_path + self.wire_format.chat_path, self._chat)
        runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            yield f"http://127.0.0.1:{runner.addresses[0][1]}{self.wire_format.base_path}"
        finally:
            await runner.cleanup()

    async def _chat(self, request: web.Request) -> web.StreamResponse:
        body = await request.json()
        fault = self._fault_for(body)
        self._calls.append(Call(self.name, time.monotonic(), fault, "x-gateway-test-call" in request.headers))
        if fault:
            error = self.wire_format.error(fault.type, fault.message, fault.param)
            return web.json_response(error, status=fault.status, headers=fault.headers)
        text = f"Hello from the simulated {self.name}."
        if body.get("stream"):
            return await _stream(request, self.wire_format.frames(body["model"], text))
        return web.json_response(self.wire_format.answer(body["model"], text))

    def _fault_for(self, body: Mapping[str, Any]) -> Fault | None:
        temperature = body.get("temperature") or 0
        if not isinstance(temperature, int | float) or not 0 <= temperature <= 2:
            return BAD_TEMPERATURE
        return next(self._faults.get(body["model"], iter(())), None)


async def _stream(request: web.Request, frames: Iterable[str]) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    with contextlib.suppress(ConnectionResetError):  # the gateway hangs up when its client does
        await response.prepare(request)
        for frame in frames:
            await asyncio.sleep(WORD_GAP_S)
            await response.write(frame.encode())
    return response
