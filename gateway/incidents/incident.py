"""Joins the parts that workers, replicas and earlier runs saw into whole incidents."""

from collections import Counter
from datetime import UTC, datetime

from gateway.incidents.parts import Part
from gateway.telemetry.notify.outages import STEADY_SECONDS, STRIKE_SECONDS
from providers.wire import Json

SETTLE_SECONDS = STEADY_SECONDS[0]  # before an end is believed
OUT_OF_SIGHT_SECONDS = 60  # with no request for this long, nobody knows whether the outage lasts
JOIN_SECONDS = 1800  # trouble this soon after the last, with no answer in between, is the same outage


def joins_until(last_seen: float, *, is_confirmed: bool) -> float:
    return last_seen + (JOIN_SECONDS if is_confirmed else STRIKE_SECONDS)


class Incident:
    def __init__(self, name: str, first: Part) -> None:
        self.provider, self.model, self.began = first.provider, first.model, first.began
        self.last_seen = first.last_seen
        self.parts: dict[str, Part] = {}
        self.add(name, first)

    def add(self, name: str, part: Part) -> None:
        self.parts[name] = part
        self.last_seen = max(self.last_seen, part.last_seen)
        parts = self.parts.values()
        # A process that saw an answer before another saw the last trouble did not see the end.
        witnesses = [one for one in parts if one.back_at and one.back_at >= self.last_seen]
        self.back_at = min((one.back_at for one in witnesses if one.back_at), default=None)
        self.is_closed = any(one.is_closed for one in witnesses)
        self._is_last_word = self.is_closed or any(one.was_stopped for one in witnesses)
        self.is_confirmed = any(one.is_confirmed for one in parts)

    @property
    def is_news(self) -> bool:
        """A route that went quiet in an outage still counts as in it, which would confirm any one later fault."""
        return self.is_confirmed and sum(part.rescued + part.failed for part in self.parts.values()) > 1

    @property
    def joins_until(self) -> float:
        if self.back_at:
            return self.back_at if self.is_closed else self.back_at + SETTLE_SECONDS
        return joins_until(self.last_seen, is_confirmed=self.is_confirmed)

    def describe(self, wall: float) -> Json:
        parts = self.parts.values()
        ended = self.back_at if self._is_last_word or wall >= self.joins_until else None
        is_in_sight = self.back_at or wall - max(part.counted_at for part in parts) < OUT_OF_SIGHT_SECONDS
        categories = sum((Counter(part.categories) for part in parts), Counter[str]())
        skip_reason = next((part.skip_reason for part in parts if part.skip_reason), "unknown")
        return {
            "provider": self.provider,
            "model": self.model,
            "category": categories.most_common(1)[0][0] if categories else skip_reason,
            "state": "ended" if ended else "ongoing" if is_in_sight else "unknown",
            "began": _iso(self.began),
            "last_seen": _iso(self.last_seen),
            "ended": _iso(ended) if ended else None,
            "routes": sorted({name for part in parts for name in part.routes}),
            "rescued": sum(part.rescued for part in parts),
            "failed": sum(part.failed for part in parts),
            "gave_up": sum(part.gave_up for part in parts),
            "clients": sorted({name for part in parts for name in part.clients}),
            "failed_backups": sorted({name for part in parts for name in part.failed_backups}),
            "extra_cost": round(sum(part.extra_cost for part in parts), 9),
            "cost_is_estimate": any(part.cost_is_estimate for part in parts),
        }


def join(parts: dict[str, Part]) -> list[Incident]:
    """The newest first, with those that are not news."""
    incidents = []
    latest: dict[tuple[str, str], Incident] = {}
    for name, part in sorted(parts.items(), key=lambda item: item[1].began):
        incident = latest.get((part.provider, part.model))
        if incident and part.began <= incident.joins_until:
            incident.add(name, part)
        else:
            incident = latest[part.provider, part.model] = Incident(name, part)
            incidents.append(incident)
    return incidents[::-1]


def _iso(wall: float) -> str:
    return datetime.fromtimestamp(wall, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
