"""The `notify` setting at work in one process. Routes are watched even without a webhook, for the incidents."""

import asyncio
import logging
import secrets

from gateway import events
from gateway.clock import Clock
from gateway.config.load import Config, Webhook
from gateway.state.ttl_table import SharedTables
from gateway.telemetry.notify.backups import BackupWatch
from gateway.telemetry.notify.notice import Notice, message
from gateway.telemetry.notify.outages import OutageWatch
from gateway.telemetry.notify.outbox import Outbox
from gateway.telemetry.notify.webhooks import WebhookSender

REVIEW_SECONDS = 0.5

_logger = logging.getLogger(__name__)


class Notifier:
    def __init__(self, tables: SharedTables, emit: events.Emit, clock: Clock) -> None:
        self._outages = tables.outages
        self._emit = emit
        self._clock = clock
        self._outbox = Outbox(tables, process_name=secrets.token_hex(8))
        self._senders: dict[Webhook, WebhookSender] = {}
        self._watches: dict[str, OutageWatch] = {}  # of the file's routes only: clients can name chains without end
        self._backups = BackupWatch()
        self._task: asyncio.Task[None] | None = None

    def configure(self, config: Config) -> None:
        self._senders = {
            webhook: self._senders.get(webhook) or WebhookSender(webhook, self._emit, self._clock)
            for webhook in config.webhooks
        }
        routes = config.router.routes
        self._watches = {name: self._watches.get(name) or OutageWatch(routes[name], self._outages) for name in routes}
        for name, watch in self._watches.items():
            watch.route = routes[name]
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._run())

    def send_once(self, notice: Notice) -> None:
        """Any number of workers and replicas may call this, any number of times, for one message."""
        if self._senders:
            self._outbox.add(notice, self._clock.now())

    def is_in_outage(self, route: str) -> bool:
        return route in self._watches and self._watches[route].is_in_outage(self._clock.now())

    def listen(self, event: events.Event, when: float) -> None:
        if isinstance(event, events.RequestFinished) and event.run.route in self._watches and not event.run.is_game_day:
            self._watches[event.run.route].count(event)
        elif isinstance(event, events.TestCallEnded) and event.target.route in self._watches:
            notice = self._backups.count(event, self._watches[event.target.route], self._clock.now())
            if notice:
                self.send_once(notice)

    async def _run(self) -> None:
        while True:
            try:
                self._review(self._clock.now())
            except Exception:  # or no later outage would be told
                _logger.exception("reviewing the routes for notices failed")
            await self._clock.sleep(REVIEW_SECONDS)

    def _review(self, now: float) -> None:
        for watch in self._watches.values():
            if notice := watch.review(now):
                self.send_once(notice)
        if self._senders and (notices := self._outbox.take(now)):
            body = message(notices)
            for sender in self._senders.values():
                sender.send(body)
