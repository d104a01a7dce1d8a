"""Serves one gateway on a socket until it is told to stop, then lets running requests finish."""

import asyncio
import signal
import socket
from collections.abc import Callable

from aiohttp import web

from gateway.server.app import Gateway
from gateway.server.connections import HttpServer
from gateway.server.tuning import IS_WINDOWS
from providers.profiles import catalog

QUIET_SECONDS = 1
FINAL_ERRORS_SECONDS = 1  # for the requests that are cut to send their errors
SIGNAL_CHECK_SECONDS = 0.2


class Shutdown:
    def __init__(self) -> None:
        self.cause: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self.at_once = False

    def listen_for_signals(self) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGINT, signal.SIGTERM):
            if IS_WINDOWS:
                signal.signal(number, lambda caught, _frame: loop.call_soon_threadsafe(self.on_signal, caught))
            else:
                loop.add_signal_handler(number, self.on_signal, number)
        if IS_WINDOWS:
            _keep_waking(loop)

    def begin(self, number: int) -> None:
        if not self.cause.done():
            self.cause.set_result(number)

    def on_signal(self, number: int) -> None:
        """A second signal means now."""
        self.at_once = self.cause.done()
        self.begin(number)


def _keep_waking(loop: asyncio.AbstractEventLoop) -> None:
    """On Windows, Ctrl-C does not interrupt an idle loop, and its handler runs only when the loop wakes."""
    loop.call_later(SIGNAL_CHECK_SECONDS, _keep_waking, loop)


async def run_until_stopped(gateway: Gateway, listener: socket.socket, shutdown: Shutdown) -> None:
    services = gateway.services
    server = HttpServer(gateway.handle, listener, services.capacity.max_connections, services.clock)
    runner = web.ServerRunner(server, shutdown_timeout=0.25)
    await runner.setup()
    await asyncio.to_thread(catalog.vendors)  # or the first call to be priced would stall all the others
    await asyncio.gather(
        gateway.spend_sync.start(),
        gateway.id_secret.start(),
        gateway.drain_sync.start(),
        gateway.incidents.start(),
        services.finish_reasons.load(),
    )
    services.archive.start()
    services.background.start()
    server.start_accepting()

    cause = await shutdown.cause
    gateway.draining = True
    settings = gateway.config.server
    clock = services.clock
    began = clock.now()

    async def until(done: Callable[[], bool], seconds: float) -> None:
        while not (done() or shutdown.at_once) and clock.now() < began + seconds:
            await clock.sleep(0.02)

    if cause == signal.SIGTERM:
        # Load balancers take a moment to see /readyz fail, and what they send until then is served.
        await until(
            lambda: not services.capacity.requests and clock.now() - gateway.last_request > QUIET_SECONDS,
            min(settings.drain_delay, settings.shutdown_grace),
        )
    server.stop_accepting()
    await clock.sleep(0.05)  # a connection accepted just now has yet to become a request
    await until(lambda: not services.capacity.requests, settings.shutdown_grace)
    services.cutoff.cut_all()
    if services.cutoff.running:
        await asyncio.wait(services.cutoff.running, timeout=FINAL_ERRORS_SECONDS)
    await runner.cleanup()
    services.failover.monitor.close()
    gateway.drain_sync.stop()
    await asyncio.gather(services.left_streams.finish(), services.background.stop())
    await services.transport.close()
    await asyncio.gather(
        gateway.spend_sync.stop(), gateway.id_secret.stop(), gateway.incidents.stop(), services.archive.stop()
    )
    if services.tracer:
        await asyncio.to_thread(services.tracer.close)
