"""The objects of /status.json."""

from typing import Literal

from msgspec import Struct, field

from gateway.telemetry.status.coverage import Coverage

Level = Literal["well", "warning", "hurt", "down", "idle", "off"]


class Verdict(Struct, frozen=True):
    level: Level
    text: str
    is_quiet: bool = False  # it is `well` only for want of news, so the page shows it in grey


class Calls(Struct, frozen=True):
    """A target's calls in the last minute."""

    answered: int = 0
    failed: int = 0
    unanswered: int = 0  # its client gave up, or it was late and a hedge won


class Requests(Struct, frozen=True):
    """Requests in the last minute, without those that were themselves at fault."""

    first_choice: int = 0
    backup: int = 0
    failed: int = 0
    gave_up: int = 0

    @property
    def total(self) -> int:
        return self.first_choice + self.backup + self.failed + self.gave_up


class LastFailure(Struct, frozen=True, kw_only=True):
    time: float
    category: str
    reason: str
    answered_since: bool


class KeyInCooldown(Struct, frozen=True, kw_only=True):
    position: int  # from 1, in the order of the priority file
    state: str
    seconds_left: float


class TargetStatus(Struct, kw_only=True):
    provider: str
    model: str
    place: int = 1
    is_backup: bool = False
    canary_share: float | None = None
    state: str = "healthy"
    reason: str | None = None  # the category of the failure that led to this state
    why: str | None = None  # the evidence, in words
    seconds_left: float = 0  # until its cooldown ends or its next test call is due
    usual_seconds: dict[str, float] = field(default_factory=dict)  # median times: {"plain": 1.2, "streamed": 0.4}
    keys: int = 1
    keys_resting: int = 0  # how many of its keys are skipped
    keys_in_cooldown: list[KeyInCooldown] = field(default_factory=list)
    attempts: dict[str, int] = field(default_factory=dict)  # calls by outcome, since the start
    last_minute: Calls = Calls()
    # Counts for each 10 s, newest first, without the oldest zeros. `answered_ms` is the answered calls' total time.
    recent: dict[str, list[int]] = field(default_factory=dict)
    last_failure: LastFailure | None = None
    last_answered: float | None = None
    coverage: Coverage | None = None
    verdict: Verdict = Verdict("well", "")
    serving: bool = False


class RouteStatus(Struct, kw_only=True):
    name: str
    targets: list[TargetStatus]
    requests: dict[str, int] = field(default_factory=dict)  # by outcome, since the start
    last_minute: Requests = Requests()
    recent: dict[str, list[int]] = field(default_factory=dict)
    last_served: float | None = None
    last_unserved: float | None = None  # when a request last failed, or its client gave up
    verdict: Verdict = Verdict("well", "")


class Problem(Struct, kw_only=True):
    """One provider's trouble, however many routes it touches."""

    provider: str
    verdict: Verdict
    why: str | None
    last_failed: float | None
    next_try_seconds: float
    is_over: bool  # it answers again
    models: list[str]
    routes: list[str]
    serving_instead: list[str]
