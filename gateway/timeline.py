"""Where one request's time went: each wait, and each attempt. Times are in seconds since the request arrived."""

from typing import Literal

from msgspec import Struct

from gateway.routes import Target
from providers.errors import GatewayError, LostRaceException, StoppedException
from providers.wire import Json, present

SHORTEST_WAIT = 0.01  # a shorter one explains nothing, and every request would list several

WaitReason = Literal[
    "body", "history", "preparing", "budget", "retry_after", "at_rate", "full", "back_off", "low_priority"
]


class Wait(Struct):
    began: float
    seconds: float
    reason: WaitReason
    target: Target | None

    def describe(self) -> Json:
        target = self.target
        where = present(provider=target and target.provider, model=target and target.model)
        return {"wait": self.reason, **where, "at_ms": _ms(self.began), "duration_ms": _ms(self.seconds)}


class TimedAttempt(Struct):
    began: float
    seconds: float
    target: Target
    first_output_seconds: float | None  # since it began
    outcome: str  # `answered`, `lost_race`, `stopped` or an error category
    is_hedge: bool

    def describe(self) -> Json:
        return {
            "attempt": self.outcome,
            "provider": self.target.provider,
            "model": self.target.model,
            "at_ms": _ms(self.began),
            "duration_ms": _ms(self.seconds),
            "first_output_ms": self.first_output_seconds and _ms(self.first_output_seconds),
            "hedge": self.is_hedge,
        }


Step = Wait | TimedAttempt


class Timeline(Struct):
    arrived: float  # by the clock, as are the times that the methods take
    steps: list[Step] = []

    def waited(self, reason: WaitReason, began: float, ended: float, target: Target | None = None) -> None:
        """Waits in a row for one thing are one wait, however often the request looked again."""
        if ended - began < SHORTEST_WAIT:
            return
        last = self.steps[-1] if self.steps else None
        if isinstance(last, Wait) and last.reason == reason and last.target is target:
            last.seconds = ended - self.arrived - last.began
        else:
            self.steps.append(Wait(began - self.arrived, ended - began, reason, target))

    def attempted(
        self,
        target: Target,
        began: float,
        output_at: float | None,
        now: float,
        error: GatewayError | None,
        hedge: str | None,
    ) -> None:
        """`hedge` says why it was started beside another, if it was."""
        first_output = None if output_at is None else output_at - began
        self.steps.append(
            TimedAttempt(began - self.arrived, now - began, target, first_output, _outcome(error), bool(hedge))
        )

    def finish(self, now: float) -> list[Step]:
        """The steps in the order of their beginning. A pause is noted as it begins, and its client may have left."""
        for step in self.steps:
            step.seconds = min(step.seconds, now - self.arrived - step.began)
        return sorted(self.steps, key=lambda step: step.began)


def _outcome(error: GatewayError | None) -> str:
    if isinstance(error, StoppedException):
        return "lost_race" if isinstance(error, LostRaceException) else "stopped"
    return error.category if error else "answered"


def _ms(seconds: float) -> float:
    return round(seconds * 1000, 1)
