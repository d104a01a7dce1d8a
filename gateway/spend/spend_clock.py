"""The time by which spend is filed and budgets turn.

It follows the machine's clock forwards, since a machine that wakes from sleep looks the same as a clock that jumps.
It does not follow it to before the time that has really passed since the start, which would reopen an old period.

Once a clock that jumped ahead is corrected, what the process spent meanwhile moves to the true day. What was spent by a
process that started with its clock behind, or ended with it ahead, stays under the wrong day.
"""

from datetime import UTC, date, datetime, timedelta

from gateway.clock import Clock
from gateway.events import BudgetsInDoubt, Emit
from gateway.spend.periods import day_of

JUMP_SECONDS = 600  # anything less is a clock being kept right


class SpendClock:
    def __init__(self, clock: Clock, emit: Emit) -> None:
        self.last_stored_day: date | None = None  # as the store had it at the start
        self._clock = clock
        self._emit = emit
        self._first_day = day_of(clock.wall())
        self._offset = self._last_offset = clock.wall() - clock.now()

    def wall(self) -> float:
        wall = self._clock.wall()
        steady = self.steady()
        return wall if wall > steady - JUMP_SECONDS else steady

    def steady(self) -> float:
        """The time at the start, plus what has passed since."""
        return self._clock.now() + self._offset

    def review(self) -> None:
        wall = self._clock.wall()
        offset = wall - self._clock.now()
        jump, self._last_offset = offset - self._last_offset, offset
        if abs(jump) < JUMP_SECONDS:
            return
        if self._corrects_the_start(day_of(wall)):
            self._offset = offset
        reason = f"The clock jumped by {jump / 3600:+,.1f} hours. Budgets now go by {_minute(self.wall())}."
        if self._offset - offset >= JUMP_SECONDS:
            reason += f" If {_minute(wall)} is right, restart the gateway."
        self._emit(BudgetsInDoubt(reason))

    def _corrects_the_start(self, day: date) -> bool:
        """Whether the process began days after the last stored spend, and the clock has gone back into that gap."""
        last = self.last_stored_day
        return last is not None and last <= day < self._first_day and self._first_day - last > timedelta(1)


def _minute(wall: float) -> str:
    return f"{datetime.fromtimestamp(wall, UTC):%Y-%m-%d %H:%M} UTC"
