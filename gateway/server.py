"""Runs a gateway on a port until it is told to stop."""

import asyncio
import logging
import os
import secrets
import signal
import socket
import sys
from collections.abc import Coroutine
from typing import Any, TypeVar

from aiohttp import web

from gateway.app import Gateway
from gateway.clock import Clock
from gateway.config.document import ConfigError
from gateway.config.load import Config, Source
from gateway.telemetry.logs import Log

T = TypeVar("T")


def serve(source: Source) -> None:
    config, clock = source.load(), Clock()
    listener = _listen(config.server.host, config.server.port)
    log = Log(sys.stdout.fileno(), clock.wall)
    logging.basicConfig(handlers=[log])
    try:
        run(_serve(config, listener, log, clock))
    finally:
        log.close()


def run(main: Coroutine[Any, Any, T]) -> T:
    if sys.platform == "win32":
        return asyncio.run(main)
    import uvloop

    return uvloop.run(main)


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=4096
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise ConfigError(f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port.") from None


async def _serve(config: Config, listener: socket.socket, log: Log, clock: Clock) -> None:
    gateway = Gateway(config, log, clock, secrets.token_hex(6))
    runner = web.ServerRunner(
        web.Server(gateway.handle, handler_cancellation=True, access_log=None), shutdown_timeout=5
    )
    await runner.setup()
    await web.SockSite(runner, listener, backlog=4096).start()
    log.write("Listening", host=config.server.host, port=listener.getsockname()[1], routes=list(config.router.routes))
    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    await stopping.wait()
    await runner.cleanup()
    await gateway.services.transport.close()
