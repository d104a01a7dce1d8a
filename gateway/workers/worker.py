"""A worker process. Its arguments are descriptors: the socket to serve, the supervisor's channel, the rate buckets."""

import asyncio
import os
import signal
import socket
import sys
from collections.abc import AsyncIterator
from pathlib import Path

from gateway.clock import Clock
from gateway.config.load import Config, Source
from gateway.server.app import Gateway
from gateway.server.lifecycle import Shutdown, run_until_stopped
from gateway.server.tuning import process
from gateway.state.gossip import Gossip
from gateway.telemetry.logs import Log
from gateway.telemetry.report import Report, StatusQuery
from gateway.telemetry.tracing import tracer_from
from gateway.workers.channel import (
    HEARTBEAT_SECONDS,
    Channel,
    Facts,
    Heartbeat,
    Message,
    Reload,
    ReportReply,
    ReportRequest,
    Start,
    Stop,
)
from gateway.workers.rate_buckets import WorkerRateBuckets

WHOLE_REPORT_SECONDS = 5


class Worker:
    def __init__(self, channel: Channel, start: Start, buckets: WorkerRateBuckets, log: Log, clock: Clock) -> None:
        self._channel = channel
        self._source = Source(Path(start.path) if start.path else None, os.environ, start.flags)
        self._config = self._load(start.files)
        tracer = tracer_from(os.environ)
        self._gateway = Gateway(
            self._config, log, tracer, clock, start.gateway_id, whole_report=self._whole_report, buckets=buckets
        )
        self._gateway.configure(self._config, start.revoked)
        self._gossip = Gossip(self._gateway.services.tables, clock)
        self._gossip.receive(start.facts, channel.send_facts)
        self._gossip.links.append(channel.send_facts)
        self._shutdown = Shutdown()

    async def run(self, listener: socket.socket, messages: AsyncIterator[Message]) -> None:
        # A signal sent to the whole process group also comes by way of the supervisor, and must count once.
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._shutdown.begin, signal.SIGTERM)
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(self._send_heartbeats()), group.create_task(self._read_messages(messages))]
            await run_until_stopped(self._gateway, listener, self._shutdown)
            self._channel.send(Heartbeat(self._gateway.take_report()))
            for task in tasks:
                task.cancel()

    async def _send_heartbeats(self) -> None:
        while True:
            self._channel.send(Heartbeat(self._gateway.take_report()))
            await self._gateway.services.clock.sleep(HEARTBEAT_SECONDS)

    async def _read_messages(self, messages: AsyncIterator[Message]) -> None:
        async for message in messages:
            match message:
                case Facts(facts):
                    self._gossip.receive(facts, self._channel.send_facts)
                case ReportRequest():
                    self._channel.send(ReportReply(self._gateway.take_report()))
                case Reload(files, revoked):
                    if files is not None:
                        self._config = await asyncio.to_thread(self._load, files)
                    self._gateway.configure(self._config, revoked)
                case Stop(number, at_once):
                    self._shutdown.begin(number)
                    self._shutdown.at_once |= at_once
        self._shutdown.begin(signal.SIGINT)  # the supervisor is gone

    async def _whole_report(self, query: StatusQuery | None) -> Report | None:
        return await self._channel.ask(WHOLE_REPORT_SECONDS, query)

    def _load(self, files: dict[str, bytes | None]) -> Config:
        document = self._source.document({Path(path): content for path, content in files.items()})
        return self._source.load(document, is_running=True)


async def _main(log: Log, clock: Clock) -> None:
    listener, end, buckets_file = map(int, sys.argv[1:])
    channel = await Channel.over(socket.socket(fileno=end))
    buckets = WorkerRateBuckets(buckets_file, tell_replicas=channel.send_facts)
    messages = channel.messages()
    start = await anext(messages, None)
    if isinstance(start, Start):
        await Worker(channel, start, buckets, log, clock).run(socket.socket(fileno=listener), messages)


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    process(_main)
