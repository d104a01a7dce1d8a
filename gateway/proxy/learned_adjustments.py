"""The tuning fields that a target has refused, so that a client's later requests need no refused call first.

What is learned applies only to the same client, and only to requests with the same value in the same place.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from gateway.routes import Target
from gateway.state.ttl_table import TtlTable
from providers.errors import GatewayError
from providers.tuning.adjustments import Adjustment

KEEP_SECONDS = 3600.0  # a provider may come to take the field, so it is offered again now and then
MAX_ADJUSTMENTS = 32  # for one client at one target

_decode = msgspec.json.Decoder(list[Adjustment]).decode

# Words which show that a field was refused because of something else in this one request.
_CONDITION = re.compile(r"\b(when|while|unless|both|together|schema)\b")
_ROOM_LEFT = re.compile(r"\b(prompt|context|input (tokens|length))\b")


class Trial(NamedTuple):
    """An adjustment that one attempt makes. It is learned only if the attempt succeeds."""

    adjustment: Adjustment
    holds_for_others: bool

    @classmethod
    def after(cls, refusal: GatewayError, adjustment: Adjustment) -> "Trial":
        said = (refusal.said or refusal.hint).lower()
        depends_on_the_rest = _CONDITION.search(said) or (adjustment.ceiling is not None and _ROOM_LEFT.search(said))
        return cls(adjustment, holds_for_others=not depends_on_the_rest)


class LearnedAdjustments:
    def __init__(self, table: TtlTable) -> None:
        self._table = table

    def of(self, client: str, target: Target, now: float, *, stream: bool) -> list[Adjustment]:
        entry = self._table.get(_key(client, target, stream), now)
        return _decode(entry.value) if entry else []

    def keep(self, client: str, target: Target, trials: Sequence[Trial], now: float, *, stream: bool) -> None:
        """Later adjustments do not prolong the first, or a steady trickle of them would keep it for ever."""
        learned = [trial.adjustment for trial in trials if trial.holds_for_others]
        if not learned:
            return
        key = _key(client, target, stream)
        entry = self._table.get(key, now)
        adjustments = list(dict.fromkeys([*self.of(client, target, now, stream=stream), *learned]))[-MAX_ADJUSTMENTS:]
        seconds = entry.until - now if entry else KEEP_SECONDS
        self._table.post(key, msgspec.json.encode(adjustments).decode(), seconds, now)


def _key(client: str, target: Target, stream: bool) -> str:
    """Some providers have other limits for streams than for plain calls."""
    return ascii((client, target.circuit, stream))
