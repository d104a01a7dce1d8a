"""Runs a gateway on a port until it is told to stop, then lets running requests finish."""

import asyncio
import contextlib
import logging
import os
import resource
import secrets
import signal
import socket
import sys
from collections.abc import Callable, Iterator

import uvloop
from aiohttp import web

from gateway.app import Gateway
from gateway.clock import Clock
from gateway.config.document import ConfigError
from gateway.config.load import Config, Source
from gateway.config.reload import Reloader
from gateway.telemetry.logs import Log
from gateway.telemetry.tracing import Tracer, tracer_from

BACKLOG = 4096
IDLE_CONNECTION_SECONDS = 75  # longer than the usual load balancer's 60, so that it closes first
QUIET_SECONDS = 1


def serve(source: Source) -> None:
    config, clock = source.load(), Clock()
    tracer = tracer_from(source.environ)
    # Each stream holds two sockets, and the usual soft limit of 1,024 would be a hidden cap.
    with contextlib.suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    with _listen(config.server.host, config.server.port) as listener, logging_to_stdout(clock) as log:
        log.write(
            "Listening", host=config.server.host, port=listener.getsockname()[1], routes=len(config.router.routes)
        )
        uvloop.run(_serve_alone(source, config, listener, log, tracer, clock))


@contextlib.contextmanager
def logging_to_stdout(clock: Clock) -> Iterator[Log]:
    with contextlib.closing(Log(sys.stdout.fileno(), clock.wall)) as log:
        logging.basicConfig(handlers=[log])
        yield log


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise ConfigError(f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port.") from None


async def _serve_alone(
    source: Source, config: Config, listener: socket.socket, log: Log, tracer: Tracer | None, clock: Clock
) -> None:
    gateway = Gateway(config, log, tracer, clock, secrets.token_hex(6))
    reloader = Reloader(source, config, gateway.configure, gateway.emit)
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloader.reload_now)
    watching = asyncio.create_task(reloader.watch())
    await run_until_stopped(gateway, listener)
    watching.cancel()


async def run_until_stopped(gateway: Gateway, listener: socket.socket) -> None:
    signals: asyncio.Queue[int] = asyncio.Queue()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, signals.put_nowait, number)
    server = web.Server(
        gateway.handle, handler_cancellation=True, access_log=None, keepalive_timeout=IDLE_CONNECTION_SECONDS
    )
    runner = web.ServerRunner(server, shutdown_timeout=0.25)
    await runner.setup()
    site = web.SockSite(runner, listener, backlog=BACKLOG)
    await site.start()

    first_signal = await signals.get()
    gateway.draining = True
    settings, services = gateway.config.server, gateway.services
    clock, began = services.clock, services.clock.now()

    async def until(done: Callable[[], bool], seconds: float) -> None:
        while not done() and clock.now() < began + seconds and signals.empty():  # a second signal means now
            await clock.sleep(0.02)

    if first_signal == signal.SIGTERM:
        # Load balancers take a moment to see /readyz fail, and what they send until then is served.
        await until(
            lambda: not services.capacity.requests and clock.now() - gateway.last_request > QUIET_SECONDS,
            min(settings.drain_delay, settings.shutdown_grace),
        )
    await site.stop()
    await until(lambda: not services.capacity.requests, settings.shutdown_grace)
    await runner.cleanup()
    await services.transport.close()
    if services.tracer:
        await asyncio.to_thread(services.tracer.close)
