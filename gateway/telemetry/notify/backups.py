"""The notice that an idle backup is dead. No request shows that, but its scheduled test calls do."""

from gateway.events import TestCallEnded
from gateway.failover.health import MAX_TARGETS
from gateway.state.bounded import BoundedDict
from gateway.telemetry.notify.notice import Notice
from gateway.telemetry.notify.outages import OutageWatch

REMIND_SECONDS = 86_400


class BackupWatch:
    def __init__(self) -> None:
        self._failed_last_test: BoundedDict[str, bool] = BoundedDict(MAX_TARGETS)

    def count(self, call: TestCallEnded, watch: OutageWatch, now: float) -> Notice | None:
        """It takes two failures in a row. A backup that is only rate limited is alive."""
        target, error = call.target, call.error
        has_failed = error is not None and call.verdict.kind == "failed" and not error.is_rate_limit
        had_failed = self._failed_last_test.get(target.circuit)
        self._failed_last_test[target.circuit] = has_failed
        if not (error and has_failed and had_failed) or watch.route.is_first_choice(target) or not watch.is_calm(now):
            return None
        reason = f"{error.category}, {call.verdict.why}"
        model = watch.quotable_model(target)
        return Notice(
            key=f"backup|{target.provider}|{model}",
            remember_seconds=REMIND_SECONDS,
            event="BackupDown",
            text=f"The backup {target.provider}/{model} of route {target.route} fails its test calls ({reason}).",
            fields={"route": target.route, "provider": target.provider, "model": model, "reason": reason},
            topic=f"BackupDown|{target.provider}",
        )
