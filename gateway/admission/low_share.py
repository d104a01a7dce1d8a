"""How much low-priority requests may use of anything whose room is limited. It does no I/O.

It knows no kind of limit, since a provider need not state one. It only hears that a normal request is short of room.
Meanwhile no low call begins, and the number that may run at once shrinks. At all other times that number grows.
"""

import math
from collections import deque

from gateway.state.bounded import BoundedDict
from gateway.state.ttl_table import TtlTable

MAX_ROOMS = 4000
MEMORY_SECONDS = 65.0  # a little over a minute, the longest period of a usual rate limit
# The limit halves as normal requests are short of room, and doubles as they are not. Quicker growth makes more wait.
HALVING_SECONDS, DOUBLING_SECONDS = 15.0, 100.0
LEAST_OF_USE, MOST_OF_USE = 0.9, 1.25  # in a shortage, the limit stays this near to what low calls have been using
CALM_SECONDS = 45.0  # each such time without a shortage speeds up the growth, in case the shortage is over
LONGEST_REST = 10.0  # between low calls, where there is room for less than one at a time
LONGEST_POLL = 1.0  # a low request that is held back asks again at least this often
REPOST_SECONDS = 0.1


class LowShare:
    """One worker's low calls in one room."""

    def __init__(self, now: float) -> None:
        self.running = 0
        self.was_refused = False  # the last call to end
        self.limit = math.inf  # calls at once, on average, so it can be a fraction
        self._updated = self._asked_at = self._short_at = now
        self._overdrawn = 0.0  # call-seconds that were used beyond the limit
        self._used = 0.0  # call-seconds
        self._history = deque([(now, 0.0)])  # of `_used`, by the second

    def admits(self, now: float, *, is_short: bool, is_contested: bool) -> bool:
        seconds, self._asked_at = min(now - self._asked_at, LONGEST_POLL), now
        self._advance(now)
        if is_short:
            self._short_at = now
            use = self._usual_use(now) or 1
            shrunk = (use if self.limit == math.inf else self.limit) * 2 ** (-seconds / HALVING_SECONDS)
            self.limit = min(max(shrunk, LEAST_OF_USE * use), MOST_OF_USE * use)
            return False
        haste = 1 + ((now - self._short_at) / CALM_SECONDS) ** 2
        self.limit = self.limit * 2 ** min(haste * seconds / DOUBLING_SECONDS, 1) if is_contested else math.inf
        return self.running + 1 <= self.limit or (self.running < self.limit and not self._overdrawn)

    def began(self, now: float) -> None:
        self._advance(now)
        self.running += 1

    def ended(self, now: float, refused_after: float = 0) -> None:
        """A call that was refused took no room."""
        self._advance(now)
        self.running -= 1
        self._used -= refused_after
        self.was_refused = refused_after > 0

    def _advance(self, now: float) -> None:
        seconds, self._updated = now - self._updated, now
        self._used += self.running * seconds
        overdrawn = 0 if self.limit == math.inf else self._overdrawn + (self.running - self.limit) * seconds
        self._overdrawn = min(max(overdrawn, 0), self.limit * LONGEST_REST)
        if now - self._history[-1][0] >= 1:
            self._history.append((now, self._used))
            while self._history[0][0] < now - MEMORY_SECONDS:
                self._history.popleft()

    def _usual_use(self, now: float) -> float:
        since, used_then = self._history[0]
        return max(self._used - used_then, 0) / (now - since) if now > since else self.running


class Rooms:
    """A room is a target, or the gateway itself. What one worker learns of a target, the table tells the others."""

    def __init__(self, table: TtlTable) -> None:
        self._table = table
        self._shares: BoundedDict[str, LowShare] = BoundedDict(MAX_ROOMS)

    def share(self, room: str, now: float) -> LowShare:
        return self._shares.get(room) or self._shares.setdefault(room, LowShare(now))

    def admits_low(self, room: str, now: float) -> bool:
        is_short, is_contested = (self._seconds_left(f"{fact}|{room}", now) > 0 for fact in ("short", "contested"))
        return self.share(room, now).admits(now, is_short=is_short, is_contested=is_contested)

    def low_was_here(self, room: str, now: float) -> None:
        self._extend(f"low|{room}", MEMORY_SECONDS, now, slack=1)

    def is_low_running(self, room: str) -> bool:
        share = self._shares.get(room)
        return share is not None and share.running > 0

    def is_used_by_low(self, room: str, now: float) -> bool:
        return self.is_low_running(room) or self._seconds_left(f"low|{room}", now) > 0

    def normal_was_here(self, room: str, now: float) -> None:
        """A limit on low calls lasts only for as long as normal ones keep coming."""
        if self._table.entries and self._seconds_left(f"contested|{room}", now):
            self._extend(f"contested|{room}", MEMORY_SECONDS, now, slack=1)

    def normal_is_short(self, room: str, seconds: float, now: float, *, in_all_workers: bool) -> None:
        self._extend(f"short|{room}", seconds, now, slack=REPOST_SECONDS, is_shared=in_all_workers)
        self._extend(f"contested|{room}", MEMORY_SECONDS, now, slack=1, is_shared=in_all_workers)

    def delay_low(self, key: str, seconds: float, now: float) -> None:
        self._extend(f"delay|{key}", seconds, now, slack=0)

    def low_delay(self, key: str, now: float) -> float:
        return self._seconds_left(f"delay|{key}", now)

    def _seconds_left(self, key: str, now: float) -> float:
        entry = self._table.get(key, now)
        return entry.until - now if entry else 0

    def _extend(self, key: str, seconds: float, now: float, *, slack: float, is_shared: bool = True) -> None:
        """The slack saves telling the other workers of every call."""
        if self._seconds_left(key, now) < seconds:
            record = self._table.post if is_shared else self._table.apply
            record(key, "", seconds + slack, now, "later")
