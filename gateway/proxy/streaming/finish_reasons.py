"""Which models' servers have been seen to send finish reasons, so that a stream of theirs without one was cut."""

from gateway.clock import Clock
from gateway.routes import digest
from gateway.state.ttl_table import TtlTable
from providers.destination import Destination

REMEMBERED_SECONDS = 30 * 86_400
RENEWED_AFTER_SECONDS = 3600


class FinishReasons:
    """Kept by address and model, so that it holds for every route, worker and version of the file."""

    def __init__(self, table: TtlTable, clock: Clock) -> None:
        self._table = table
        self._clock = clock

    def are_sent_by(self, destination: Destination) -> bool:
        return self._table.get(_key(destination), self._clock.now()) is not None

    def note_sent_by(self, destination: Destination) -> None:
        if destination.server.sends_finish_reason is not None:
            return
        key, now = _key(destination), self._clock.now()
        known = self._table.get(key, now)
        if not known or known.until - now < REMEMBERED_SECONDS - RENEWED_AFTER_SECONDS:
            self._table.post(key, "", REMEMBERED_SECONDS, now)


def _key(destination: Destination) -> str:
    return digest(ascii(("finish reasons", destination.provider.base_url, destination.model)), 24)
