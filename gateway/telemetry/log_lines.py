"""The fields of each event's log line. The status page lists the same lines."""

import msgspec

from gateway import events
from gateway.routes import Target
from providers.errors import GatewayError
from providers.neutral.types import Usage
from providers.wire import Json, present

_UNLOGGED = {events.AttemptEnded, events.Charged, events.TargetSkipped}


def describe(event: events.Event) -> Json | None:
    """The event's log line, if it has one."""
    if type(event) in _UNLOGGED:
        return None
    match event:
        case events.RequestFinished():
            return _request_finished(event)
        case events.Rehearsed(reason=None):
            return None
        case events.ProviderFailedOver(error=error):
            cause = {"error_category": error.category, "exception": type(error).__name__, "reason": error.reason}
            return (
                _head(event, "warning", event.run) | _hop(event.target, event.to_target) | cause | _for_support(error)
            )
        case events.StreamRescued():
            rescue = {"error_category": event.error.category, "mode": event.mode}
            return _head(event, "info", event.run) | _hop(event.target, event.to_target) | rescue
        case events.RequestHedged():
            return (
                _head(event, "info", event.run)
                | _hop(event.target, event.to_target)
                | {"won": event.won, "reason": event.reason}
            )
        case events.Rehearsed():
            result = {"outcome": event.outcome, "reason": event.reason}
            return _head(event, "info", event.run) | _target(event.target) | result
        case events.TestCallEnded():
            outcome = {"error_category": event.error and event.error.category}
            head = {"event": "TestCallEnded", "level": "info", "route": event.target.route}
            return head | _target(event.target) | outcome
        case events.CircuitChanged():
            level = "info" if event.state == "healthy" else "warning"
            change = {"scope": event.scope, "state": event.state, "reason": event.reason}
            return (
                {"event": "CircuitChanged", "level": level, "route": event.target.route}
                | _target(event.target)
                | change
            )
        case events.AgentFailedOver():
            return _head(event, "warning", event.run) | _target(event.target) | {"error_category": event.error.category}
        case events.AgentFailed():
            return _head(event, "error", event.run) | {
                "error_category": event.error.category,
                "is_retryable": event.error.is_retryable,
                "attempts": [attempt.describe(for_client=False) for attempt in event.attempts],
            }
        case events.RetryAfterWaited():
            return _head(event, "info", event.run) | _target(event.target) | {"seconds": round(event.seconds, 3)}
        case events.ConfigReloaded():
            level = "warning" if event.restart_needed else "info"
            return {"event": "ConfigReloaded", "level": level} | present(restart_needed=event.restart_needed or None)
        case events.ConfigRejected():
            return {"event": "ConfigRejected", "level": "error", "reason": event.reason}
        case events.SharedStateChanged() | events.SpendStoreChanged() | events.DurableStoreChanged():
            level = "info" if event.up else "error"
            return {"event": type(event).__name__, "level": level, "up": event.up} | present(reason=event.reason)
        case events.WebhookCalled():
            level = {"delivered": "info", "retried": "warning", "failed": "error"}[event.outcome]
            call = {"webhook": event.webhook, "outcome": event.outcome}
            return {"event": "WebhookCalled", "level": level} | call | present(reason=event.reason)
        case _:
            return {"event": type(event).__name__, "level": "warning"} | msgspec.structs.asdict(event)


def _request_finished(event: events.RequestFinished) -> Json:
    target = event.served_by
    receipt = None
    usage: Usage | None = None
    is_estimate = False
    for outcome in event.outcomes:
        if not outcome.skipped:
            receipt = outcome.receipt  # the call that answered is the last to end, after any that it overtook
        if outcome.bill:
            usage = usage + outcome.bill.usage if usage else outcome.bill.usage
            is_estimate |= outcome.bill.is_estimate
    return {
        **_head(event, "info", event.run),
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
    }


def _head(event: events.Event, level: str, run: events.Run) -> Json:
    return {
        "event": type(event).__name__,
        "level": level,
        "run_id": run.run_id,
        "agent_id": run.agent_id,
        "client": run.client or None,
        "route": run.route,
    }


def _for_support(error: GatewayError) -> Json:
    return present(provider_request_id=error.receipt and error.receipt.request_id, code=error.code, param=error.param)


def _target(target: Target) -> Json:
    return {"provider": target.provider, "model": target.model}


def _hop(target: Target, to: Target) -> Json:
    return _target(target) | {"to_provider": to.provider, "to_model": to.model}
