"""The fields of each event's log line. The status page lists the same lines."""

import msgspec

from gateway import events
from providers.neutral.types import Usage
from providers.wire import Json, present


def describe(event: events.Event) -> Json | None:
    """The event's log line, if it has one."""
    match event:
        case events.AttemptEnded() | events.Charged() | events.TargetSkipped() | events.Rehearsed(reason=None):
            return None
        case events.BilledLate():
            return None
        case events.RequestFinished():
            return _request_finished(event)
        case events.ProviderFailedOver(error=error):
            request_id = error.receipt and error.receipt.request_id
            cause = {"error_category": error.category, "exception": type(error).__name__, "reason": error.reason}
            for_support = present(provider_request_id=request_id, code=error.code, param=error.param)
            return _line(event, "warning", **cause, **for_support)
        case events.AgentFailedOver():
            return _line(event, "warning", error_category=event.error.category)
        case events.AgentFailed(error=error):
            tried = [attempt.describe(for_client=False) for attempt in event.attempts]
            return _line(event, "error", error_category=error.category, is_retryable=error.is_retryable, attempts=tried)
        case events.StreamRescued():
            return _line(event, "info", error_category=event.error.category, mode=event.mode)
        case events.RequestHedged():
            return _line(event, "info", won=event.won, reason=event.reason)
        case events.Rehearsed():
            return _line(event, "info", outcome=event.outcome, reason=event.reason)
        case events.TestCallEnded():
            return _line(event, "info", error_category=event.error and event.error.category)
        case events.CircuitChanged():
            level = "info" if event.state == "healthy" else "warning"
            return _line(event, level, scope=event.scope, state=event.state, reason=event.reason)
        case events.RetryAfterWaited():
            return _line(event, "info", seconds=round(event.seconds, 3))
        case events.ConfigReloaded():
            fields = present(restart_needed=event.restart_needed or None, locked_out=event.locked_out or None)
            level = "warning" if fields else "info"
            return _line(event, level, config_hash=event.config_hash, changes=event.changes, **fields)
        case events.ConfigRejected():
            fields = present(locked_out=event.locked_out or None, disabled_providers=event.disabled_providers or None)
            return _line(event, "error", reason=event.reason, **fields)
        case events.SharedStateChanged() | events.SpendStoreChanged() | events.DurableStoreChanged():
            return _line(event, "info" if event.up else "error", up=event.up, **present(reason=event.reason))
        case events.WebhookCalled():
            level = {"delivered": "info", "retried": "warning", "failed": "error"}[event.outcome]
            return _line(event, level, webhook=event.webhook, outcome=event.outcome, **present(reason=event.reason))
        case _:
            return _line(event, "warning", **msgspec.structs.asdict(event))


def _line(event: events.Event, level: str, **fields: object) -> Json:
    """Every line names the request and the targets that its event has."""
    line: Json = {"event": type(event).__name__, "level": level}
    if run := getattr(event, "run", None):
        line |= {"run_id": run.run_id, "agent_id": run.agent_id, "client": run.client or None, "route": run.route}
    if target := getattr(event, "target", None):
        line |= {"route": line.get("route", target.route), "provider": target.provider, "model": target.model}
    if to_target := getattr(event, "to_target", None):
        line |= {"to_provider": to_target.provider, "to_model": to_target.model}
    return line | fields


def _request_finished(event: events.RequestFinished) -> Json:
    target = event.served_by
    receipt = None
    usage: Usage | None = None
    is_estimate = event.cost_is_estimate
    for outcome in event.outcomes:
        if not outcome.skipped:
            receipt = outcome.receipt  # the call that answered is the last to end, after any that it overtook
        if outcome.bill:
            usage = (usage or Usage()) + outcome.bill.usage.with_steps()
            is_estimate |= outcome.bill.is_estimate
    return {
        **_line(event, "info"),
        "endpoint": event.endpoint,
        "status": event.status,
        "error_category": event.error and event.error.category,
        "provider": target and target.provider,
        "model": target and target.model,
        "provider_request_id": receipt and receipt.request_id,
        "attempts": event.attempts,
        "stream": event.stream,
        "duration_ms": round(event.seconds * 1000, 1),
        "first_output_ms": event.first_output_seconds and round(event.first_output_seconds * 1000, 1),
        "input_tokens": usage and usage.input,
        "output_tokens": usage and usage.output,
        "cached_tokens": usage and usage.cached,
        "cache_write_tokens": usage and usage.cache_written,
        "estimated": is_estimate,
        "cost": event.cost and round(event.cost, 9),
        "timeline": [step.describe() for step in event.timeline],
    }
