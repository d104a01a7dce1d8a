"""The tuning fields that each target has refused, so that later requests need no refused call first."""

from collections.abc import Sequence

import msgspec

from gateway.routes import Target
from gateway.state.ttl_table import TtlTable
from providers.tuning.adjustments import Adjustment

LESSON_SECONDS = 3600.0  # a provider may come to take the field, so it is offered again now and then
MAX_LESSONS = 32  # for one target

_decode = msgspec.json.Decoder(list[Adjustment]).decode


class Lessons:
    def __init__(self, table: TtlTable) -> None:
        self._table = table

    def of(self, target: Target, now: float) -> list[Adjustment]:
        entry = self._table.get(target.circuit, now)
        return _decode(entry.value) if entry else []

    def keep(self, target: Target, learned: Sequence[Adjustment], now: float) -> None:
        """Further lessons do not prolong the first, or a steady trickle of them would keep it for ever."""
        entry = self._table.get(target.circuit, now)
        lessons = list(dict.fromkeys([*self.of(target, now), *learned]))[-MAX_LESSONS:]
        seconds = entry.until - now if entry else LESSON_SECONDS
        self._table.post(target.circuit, msgspec.json.encode(lessons).decode(), seconds, now)
