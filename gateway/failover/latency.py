"""How long a route's calls to a target usually take, and so when one is late or its stream is behind."""

import math
from collections import deque
from statistics import median
from typing import NamedTuple

from gateway.failover.call import Call, Flow, RequestKind, Thresholds
from gateway.failover.verdict import NOTICEABLE_SECONDS
from gateway.routes import Target
from gateway.state.bounded import BoundedDict

LATE_WITHOUT_HISTORY = 100.0  # a model may think for that long, and test calls find most hangs far sooner
LEAST_OVERDUE = 60.0
# An outage teaches nothing, so that it never becomes the baseline. One that lasts this long is the new baseline.
STALE_SECONDS = 2 * 3600.0

MAX_WINDOWS = 4000
SAMPLES_KEPT, LIKE_SIZED, FEWEST_SAMPLES = 300, 100, 5
HEADROOM = 1.25
READ_PER_SECOND = 6000  # prompt tokens; on the slow side, so that a prompt longer than any seen is not taken for late
SLOWER_THAN_USUAL = 2  # a stream may flow this many times more slowly than usual, and not be behind


class _Wait(NamedTuple):
    prompt_tokens: int
    seconds: float

    def seconds_for(self, tokens: int, *, stream: bool) -> float:
        """What it might have taken with a prompt of another size. A plain call's time is mostly its answer's."""
        if tokens > self.prompt_tokens:
            return self.seconds + (tokens - self.prompt_tokens) / READ_PER_SECOND
        return self.seconds * ((tokens + READ_PER_SECOND) / (self.prompt_tokens + READ_PER_SECOND) if stream else 1)


class _Window:
    """The latest calls of one kind, from one route to one target."""

    def __init__(self, now: float) -> None:
        self.learned_at = now
        self.waits: deque[_Wait] = deque(maxlen=SAMPLES_KEPT)
        self.lags: deque[float] = deque(maxlen=LIKE_SIZED)  # how far each stream fell behind at its worst
        self.flow = Flow(0, 0)  # of all streams together, the older ones counting less
        self.allowed_lag = math.inf


class Latency:
    def __init__(self) -> None:
        self._windows: BoundedDict[str, dict[RequestKind, _Window]] = BoundedDict(MAX_WINDOWS)

    def thresholds(self, call: Call, now: float) -> Thresholds | None:
        """From the calls whose prompts are nearest in size. None while there are too few."""
        window = self._window(call, now)
        if window is None or len(window.waits) < FEWEST_SAMPLES:
            return None
        size = call.prompt_tokens + 1
        nearest = sorted(window.waits, key=lambda wait: abs(math.log((wait.prompt_tokens + 1) / size)))[:LIKE_SIZED]
        times = sorted(wait.seconds_for(size, stream=call.kind.stream) for wait in nearest)
        usual = times[len(times) // 2]
        return Thresholds(times[len(times) // 4], usual, late=max(_upper_bound(times), usual + NOTICEABLE_SECONDS))

    def stream_delay(self, call: Call, now: float) -> float:
        """The seconds by which a stream has fallen further behind than healthy ones do. It notes how far that is."""
        window = self._window(call, now) if call.flow else None
        if window is None or call.flow is None or not window.flow.characters:
            return 0
        flow = call.flow()
        due = SLOWER_THAN_USUAL * flow.characters * window.flow.seconds / window.flow.characters
        call.most_behind = max(call.most_behind, flow.seconds - due)
        return max(call.most_behind - window.allowed_lag, 0)

    def learn_wait(self, call: Call, now: float) -> None:
        self._window_to_learn(call, now).waits.append(_Wait(call.prompt_tokens, call.waited(now)))

    def learn_flow(self, call: Call, flow: Flow, now: float) -> None:
        window = self._window_to_learn(call, now)
        seconds, characters, _ = (part * (1 - 1 / LIKE_SIZED) for part in window.flow)
        window.flow = Flow(seconds + flow.seconds, int(characters) + flow.characters)
        window.lags.append(call.most_behind)
        if len(window.lags) >= FEWEST_SAMPLES:
            window.allowed_lag = _upper_bound(sorted(window.lags)) + 1

    def usual_seconds(self, target: Target) -> dict[str, float]:
        """To a `plain` answer and to a `streamed` one's first output, for the kind of request answered last."""
        by_kind = self._windows.get(target.circuit_on_route) or {}
        return {
            "streamed" if kind.stream else "plain": median(wait.seconds for wait in window.waits)
            for kind, window in sorted(by_kind.items(), key=lambda item: item[1].learned_at)
            if len(window.waits) >= FEWEST_SAMPLES
        }

    def _window(self, call: Call, now: float) -> _Window | None:
        by_kind = self._windows.get(call.deployment.target.circuit_on_route)
        window = by_kind.get(call.kind) if by_kind else None
        return window if window and now - window.learned_at < STALE_SECONDS else None

    def _window_to_learn(self, call: Call, now: float) -> _Window:
        window = self._window(call, now)
        if window is None:
            window = self._windows.setdefault(call.deployment.target.circuit_on_route, {})[call.kind] = _Window(now)
        window.learned_at = now
        return window


def overdue_after(thresholds: Thresholds | None) -> float:
    """A call that has waited this long is taken to hang, whatever else is known."""
    return max(LEAST_OVERDUE, 2 * thresholds.late) if thresholds else LATE_WITHOUT_HISTORY


def _upper_bound(ordered: list[float]) -> float:
    """Beyond the slowest seen but one. The fewer the samples, and the longer their tail, the more is still unseen."""
    count = len(ordered)
    slowest = ordered[-2 if count >= LIKE_SIZED // 4 else -1]
    spread = ordered[int(0.9 * count)] / max(ordered[count // 2], 1)
    return min(slowest * (HEADROOM + 10 * max(spread, 1) ** 1.5 / count), max(1.5 * slowest, LATE_WITHOUT_HISTORY))
