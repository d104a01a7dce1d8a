"""`--workers N`: keeps the workers alive, passes their facts round, adds up their reports and sends them reloads."""

import asyncio
import contextlib
import signal
import socket
import sys
from dataclasses import dataclass, field

from gateway.clock import Clock
from gateway.config.load import Config, Source
from gateway.config.revocations import Revocations
from gateway.events import Event, WorkerReplaced
from gateway.state.gossip import Gossip
from gateway.state.ttl_table import RATES, Fact, SharedTables
from gateway.telemetry import catalog
from gateway.telemetry.listeners import tell
from gateway.telemetry.logs import Log
from gateway.telemetry.report import Recorder, Report, StatusQuery, Totals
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
from gateway.workers.progress import cpu_ticks
from gateway.workers.rate_buckets import WorkerRateBuckets, new_buckets_file

REPORT_SECONDS = 1.0  # how long a scrape waits for a worker, before it makes do with that worker's last heartbeat
MISSED_BEATS = 10
MISSED_BEATS_AT_START = 15
MISSED_BEATS_WHILE_BUSY = 60  # a worker that computes for this long with no word is in an endless loop
RESTART_SECONDS = 1.0  # a worker that keeps dying is started at most this often
EXIT_SECONDS = 5  # beyond the time it was given, a worker that has not left is stuck


@dataclass(eq=False)
class _Worker:
    process: asyncio.subprocess.Process
    channel: Channel
    report: Report = field(default_factory=Report)
    is_up: bool = False
    missed_beats: int = 0
    frozen: bool = False
    cpu_ticks: int = 0
    last_busy_beat: int = 0  # the last of the missed beats in which it used the CPU

    def miss_beat(self) -> None:
        self.missed_beats += 1
        before, self.cpu_ticks = self.cpu_ticks, cpu_ticks(self.process.pid)
        if self.missed_beats == 1 or self.cpu_ticks > before:
            self.last_busy_beat = self.missed_beats

    def has_stopped(self) -> bool:
        return self.missed_beats - self.last_busy_beat >= MISSED_BEATS or self.missed_beats > MISSED_BEATS_WHILE_BUSY


class Supervisor:
    def __init__(self, source: Source, config: Config, log: Log, clock: Clock, gateway_id: str) -> None:
        self.gossip = Gossip(SharedTables(), clock)
        self.gossip.links.append(self._tell_workers)
        self._buckets_file = new_buckets_file()
        self._buckets = WorkerRateBuckets(self._buckets_file, tell_replicas=self._tell_replicas)
        self._source = source
        self._config = config
        self._revoked = Revocations()
        self._log = log
        self._clock = clock
        self._gateway_id = gateway_id
        self._flags = {name: getattr(config.server, name) for name in ("host", "port", "workers")}
        self._recorder = Recorder()
        self._workers: set[_Worker] = set()
        self._totals = Totals()
        self._missed_beats_allowed_at_start = MISSED_BEATS_AT_START
        self._stop: Stop | None = None

    def emit(self, event: Event) -> None:
        tell((self._log.listen, self._recorder.listen), event, self._clock.wall())

    def configure(self, config: Config, revoked: Revocations) -> None:
        is_new = config.files is not self._config.files
        self._config = config
        self._revoked = revoked
        self._broadcast(Reload(self._files() if is_new else None, revoked))

    async def run(self, listeners: list[socket.socket]) -> None:
        """Each listener outlives its worker, so connections wait for the replacement and are not refused."""
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, self._on_signal, number, listeners)
        watching = asyncio.create_task(self._watch())
        await asyncio.gather(*map(self._keep_alive, listeners))
        watching.cancel()

    def _on_signal(self, number: int, listeners: list[socket.socket]) -> None:
        self._stop = Stop(number, at_once=self._stop is not None)
        self._broadcast(self._stop)
        for listener in listeners:
            listener.close()
        grace = 0 if self._stop.at_once else self._config.server.shutdown_grace
        asyncio.get_running_loop().call_later(grace + EXIT_SECONDS, self._kill_all)

    def _kill_all(self) -> None:
        for worker in self._workers:
            with contextlib.suppress(ProcessLookupError):
                worker.process.kill()

    async def _keep_alive(self, listener: socket.socket) -> None:
        while not self._stop:
            started = self._clock.now()
            worker = await self._run_worker(listener)
            exit_code = await _reap(worker.process)
            if not self._stop:
                self.emit(WorkerReplaced(exit_code, worker.frozen))
                await self._clock.sleep(max(started + RESTART_SECONDS - self._clock.now(), 0))

    async def _run_worker(self, listener: socket.socket) -> _Worker:
        ours, theirs = socket.socketpair()
        with theirs, listener.dup() as shared:
            descriptors = (shared.fileno(), theirs.fileno(), self._buckets_file)
            command = (sys.executable, "-P", "-m", "gateway.workers.worker", *map(str, descriptors))
            process = await asyncio.create_subprocess_exec(*command, pass_fds=descriptors)
        channel = await Channel.over(ours)
        worker = _Worker(process, channel)
        path = str(self._source.path) if self._source.path else None
        facts = _without_rates(self.gossip.current_facts())
        channel.send(
            Start(
                gateway_id=self._gateway_id,
                path=path,
                flags=self._flags,
                files=self._files(),
                revoked=self._revoked,
                facts=facts,
            )
        )
        if self._stop:
            channel.send(self._stop)
        self._workers.add(worker)
        await self._read_messages(worker)
        self._workers.remove(worker)
        return worker

    async def _read_messages(self, worker: _Worker) -> None:
        async with asyncio.TaskGroup() as answers:
            async for message in worker.channel.messages():
                worker.missed_beats = worker.last_busy_beat = 0
                if isinstance(message, Facts):
                    self._tell_replicas(message.facts)
                    self._send_facts(message.facts, besides=worker)
                elif isinstance(message, ReportReply | Heartbeat):
                    self._totals.add(message.report)
                    worker.report = message.report
                    worker.is_up = True
                elif isinstance(message, ReportRequest):
                    answers.create_task(self._send_whole_report(worker.channel, message.query))

    def _tell_replicas(self, facts: list[Fact]) -> None:
        self.gossip.receive(facts, self._tell_workers)

    def _tell_workers(self, facts: list[Fact]) -> None:
        """Of facts from other replicas. A rate goes into shared memory here, so that it counts once."""
        for fact in facts:
            if fact.table == RATES:
                self._buckets.apply(fact, self._clock.now())
        self._send_facts(facts)

    def _send_facts(self, facts: list[Fact], besides: _Worker | None = None) -> None:
        if news := _without_rates(facts):
            for worker in self._workers - {besides}:
                worker.channel.send_facts(news)

    async def _send_whole_report(self, channel: Channel, query: StatusQuery | None) -> None:
        await self._refresh_reports()
        own = self._recorder.report(
            [], {catalog.WORKERS: sum(worker.is_up for worker in self._workers)}, usual_times={}
        )
        self._totals.add(own)
        latest = [own, *(worker.report for worker in self._workers)]
        channel.send(ReportReply(self._totals.whole(latest, query)))

    async def _watch(self) -> None:
        """Kills frozen workers. It counts its own rounds and not seconds, so a paused supervisor kills none."""
        while True:
            await self._clock.sleep(HEARTBEAT_SECONDS)
            for worker in self._workers:
                worker.miss_beat()
            frozen = [worker for worker in self._workers if self._is_frozen(worker)]
            if any(not worker.is_up for worker in frozen):
                self._missed_beats_allowed_at_start *= 2  # the machine may only be slow, so the next one gets longer
            elif all(worker.is_up for worker in self._workers) and len(self._workers) == self._flags["workers"]:
                self._missed_beats_allowed_at_start = MISSED_BEATS_AT_START
            for worker in frozen:
                worker.frozen = True
                with contextlib.suppress(ProcessLookupError):
                    worker.process.kill()

    def _is_frozen(self, worker: _Worker) -> bool:
        return worker.has_stopped() if worker.is_up else worker.missed_beats > self._missed_beats_allowed_at_start

    async def _refresh_reports(self) -> None:
        await asyncio.gather(*(worker.channel.ask(REPORT_SECONDS) for worker in self._workers if worker.is_up))

    def _broadcast(self, message: Message) -> None:
        for worker in self._workers:
            worker.channel.send(message)

    def _files(self) -> dict[str, bytes | None]:
        return {str(path): content for path, content in self._config.files.items()}


def _without_rates(facts: list[Fact]) -> list[Fact]:
    return [fact for fact in facts if fact.table != RATES]


async def _reap(process: asyncio.subprocess.Process) -> int:
    with contextlib.suppress(TimeoutError):
        return await asyncio.wait_for(process.wait(), EXIT_SECONDS)
    process.kill()
    return await process.wait()
