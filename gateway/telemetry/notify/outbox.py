"""Notices wait here, in tables that all workers and replicas share, until one process takes them all.

A process that sees notices ready volunteers, and waits long enough to hear of the others that did. The volunteer with
the lowest name sends. If it dies, its offer runs out and the next one does.
"""

import msgspec

from gateway.state.ttl_table import SharedTables, TtlTable
from gateway.telemetry.encodable import encode_anyway
from gateway.telemetry.notify.notice import Notice

GATHER_SECONDS = 1.0
OFFER_SECONDS = 5.0
TOPIC_PAUSE_SECONDS = 30.0
STALE_SECONDS = 600.0

_read_notice = msgspec.json.Decoder(Notice).decode


class Outbox:
    def __init__(self, tables: SharedTables, process_name: str) -> None:
        self._due = tables.notices_due
        self._sent = tables.notices_sent
        self._paused_topics = tables.notice_topics
        self._volunteers = tables.notice_senders
        self._name = process_name

    def add(self, notice: Notice, now: float) -> None:
        if not (self._sent.get(notice.key, now) or self._due.get(notice.key, now)):
            self._due.post(notice.key, encode_anyway(msgspec.json.encode, notice).decode(), STALE_SECONDS, now)

    def take(self, now: float) -> list[Notice]:
        """The notices that this process is to send now, as one message."""
        notices = self._unsent(now)
        if all(self._paused_topics.get(notice.topic, now) for notice in notices):
            self._volunteers.clear(self._name, now)
            return []
        if not self._is_elected(now):
            return []
        for notice in notices:
            self._sent.post(notice.key, "", notice.remember_seconds, now)
            self._due.clear(notice.key, now)
        for topic in {notice.topic for notice in notices if notice.topic}:
            self._paused_topics.post(topic, "", TOPIC_PAUSE_SECONDS, now)
        self._volunteers.clear(self._name, now)
        return notices

    def _unsent(self, now: float) -> list[Notice]:
        notices = []
        for key, value in _live(self._due, now).items():
            if self._sent.get(key, now):  # another process added it just as it was being sent
                self._due.clear(key, now)
            else:
                notices.append(_read_notice(value))
        return notices

    def _is_elected(self, now: float) -> bool:
        offer = self._volunteers.get(self._name, now)
        if offer is None:
            self._volunteers.post(self._name, "", OFFER_SECONDS, now)
            return False
        waited = OFFER_SECONDS - (offer.until - now)
        return waited >= GATHER_SECONDS and self._name == min(_live(self._volunteers, now))


def _live(table: TtlTable, now: float) -> dict[str, str]:
    return {key: entry.value for key, entry in table.entries.items() if entry.until > now}
