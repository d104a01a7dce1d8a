"""The tuning fields that each target has refused, so that later requests need no refused call first."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from gateway.routes import Target
from gateway.state.ttl_table import TtlTable
from providers.errors import GatewayError
from providers.tuning.adjustments import Adjustment

LESSON_SECONDS = 3600.0  # a provider may come to take the field, so it is offered again now and then
MAX_LESSONS = 32  # for one target

_decode = msgspec.json.Decoder(list[Adjustment]).decode

# Words which show that a field was refused for the way in which this one request used it.
_CONDITION = re.compile(r"\b(when|while|unless|both|together)\b")
_ROOM_LEFT = re.compile(r"\b(prompt|context|input (tokens|length))\b")
_MISUSE = re.compile(r"\b(schema|too many|maximum of|at (most|least)|(greater|less|more) than)\b")


class Trial(NamedTuple):
    """An adjustment that one attempt makes. It can become a lesson only if the attempt succeeds."""

    adjustment: Adjustment
    holds_for_others: bool

    @classmethod
    def after(cls, refusal: GatewayError, adjustment: Adjustment) -> "Trial":
        return cls(adjustment, _holds_for_others(adjustment, (refusal.said or refusal.hint).lower()))


def _holds_for_others(adjustment: Adjustment, said: str) -> bool:
    """A lesson that is missed costs a quick refused call. A wrong one changes every client's answers for an hour."""
    if _CONDITION.search(said):
        return False
    if adjustment.ceiling is not None:
        return not _ROOM_LEFT.search(said)
    return adjustment.only_value is not None or not _MISUSE.search(said)


class Lessons:
    def __init__(self, table: TtlTable) -> None:
        self._table = table

    def of(self, target: Target, now: float) -> list[Adjustment]:
        entry = self._table.get(target.circuit, now)
        return _decode(entry.value) if entry else []

    def keep(self, target: Target, trials: Sequence[Trial], now: float) -> None:
        """Further lessons do not prolong the first, or a steady trickle of them would keep it for ever."""
        learned = [trial.adjustment for trial in trials if trial.holds_for_others]
        if not learned:
            return
        entry = self._table.get(target.circuit, now)
        lessons = list(dict.fromkeys([*self.of(target, now), *learned]))[-MAX_LESSONS:]
        seconds = entry.until - now if entry else LESSON_SECONDS
        self._table.post(target.circuit, msgspec.json.encode(lessons).decode(), seconds, now)
