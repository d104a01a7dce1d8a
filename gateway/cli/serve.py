"""`llm-gateway serve`: opens the port, and starts one gateway or a supervisor, with the reloader and the store."""

import asyncio
import os
import secrets
import signal
import socket
from functools import partial

from gateway.clock import Clock
from gateway.config.document import ConfigError
from gateway.config.load import Config, Source
from gateway.config.reload import Reloader
from gateway.server.app import Gateway
from gateway.server.connections import BACKLOG
from gateway.server.lifecycle import Shutdown, run_until_stopped
from gateway.server.tuning import IS_WINDOWS, process
from gateway.state.gossip import Gossip
from gateway.telemetry.logs import Log
from gateway.telemetry.tracing import tracer_from
from gateway.workers.supervisor import Supervisor


def serve(source: Source) -> None:
    config = source.load()
    if IS_WINDOWS and config.server.workers > 1:
        raise ConfigError("Windows can run only one worker. Use --workers 1, or run the gateway under WSL or Docker.")
    process(partial(_serve, source, config))


async def _serve(source: Source, config: Config, log: Log, clock: Clock) -> None:
    tracer = tracer_from(source.environ)
    gateway_id = secrets.token_hex(6)
    head: Gateway | Supervisor
    if config.server.workers == 1:
        head = Gateway(config, log, tracer, clock, gateway_id)
    else:
        head = Supervisor(source, config, log, clock, gateway_id)
    reloader = Reloader(source, config, head.configure, head.emit)
    if not IS_WINDOWS:
        asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, reloader.reload_now)
    background_tasks = [asyncio.create_task(reloader.watch())]
    if config.shared_state:
        from gateway.state.redis import RedisStore

        gossip = head.gossip if isinstance(head, Supervisor) else Gossip(head.services.tables, clock)
        store = RedisStore(gossip, head.emit, **config.shared_state.model_dump())
        background_tasks.append(await store.start())

    listeners = _listen(config.server.host, config.server.port, config.server.workers)
    log.write("Listening", host=config.server.host, port=listeners[0].getsockname()[1], workers=len(listeners))
    if isinstance(head, Supervisor):
        await head.run(listeners)
    else:
        shutdown = Shutdown()
        shutdown.listen_for_signals()
        await run_until_stopped(head, listeners[0], shutdown)
    for task in background_tasks:
        task.cancel()


def _listen(host: str, port: int, count: int) -> list[socket.socket]:
    """With a socket for each worker, the kernel spreads connections evenly."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    bind = partial(socket.create_server, family=family, backlog=BACKLOG, dualstack_ipv6=host == "::")
    try:
        if count == 1:
            return [bind((host, port))]
        with socket.socket(family) as alone:  # a shared port would let us join another gateway unnoticed
            alone.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            alone.bind((host, port))
            port = alone.getsockname()[1]
        return [bind((host, port), reuse_port=True) for _ in range(count)]
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise ConfigError(f"Cannot listen on {host}:{port}: {cause}. Choose another --host or --port.") from None
