"""The reply to one routed request while it takes shape: its headers, and what the final accounting needs."""

import contextlib
from typing import Any
from urllib.parse import quote

from aiohttp import web

from gateway.events import AgentFailed, RequestFinished
from gateway.failover.attempt import Attempt
from gateway.failover.journal import Journal
from gateway.proxy.context import RequestContext
from gateway.proxy.error_replies import error_details, error_response
from gateway.proxy.request_verdict import diverted_from, find_faults, gave_up, judge_request
from gateway.proxy.services import Services
from gateway.proxy.streaming.downstream import EVENT_STREAM, Downstream
from gateway.routes import Target
from providers.errors import FailoverableException, GatewayError, Receipt, StoppedException
from providers.formats.heartbeat import Heartbeat
from providers.formats.side_effects import Effect
from providers.neutral.types import Usage
from providers.wire import Json

_NOT_REPEATED = "The request acts at its provider and may have run, so it was not sent again."


class ClientReply:
    def __init__(self, services: Services, context: RequestContext, journal: Journal) -> None:
        self.headers = context.reply_headers
        self._services = services
        self._context = context
        self._journal = journal
        self._routed_at = services.clock.now()
        self._downstream: Downstream | None = None
        self.target: Target | None = None
        self._provider_headers: dict[str, str] = {}
        self._first_output_seconds: float | None = None
        self.usage: Usage | None = None
        self.body = b""  # of a plain answer

    @property
    def ending(self) -> bytes:
        """A plain answer, or the last part of a stream."""
        return self.body or (self._downstream.last_sent if self._downstream else b"")

    def open_downstream(self, heartbeat: Heartbeat | None) -> Downstream:
        context = self._context
        self._downstream = Downstream(context.http, self.headers, heartbeat, context.stalled_client_timeout)
        return self._downstream

    def served_by(self, attempt: Attempt[Any, Any], dropped: list[str]) -> None:
        deployment = attempt.deployment
        context = self._context
        now = self._services.clock.now()
        self.target = deployment.target
        if context.request.stream and self._first_output_seconds is None:
            self._first_output_seconds = now - context.timeline.arrived
        if context.session and context.endpoint.runs_model and not context.treated_as_down:
            self._services.sessions.served(context.session, context.route, deployment, now)
        self._name_target(deployment.target, attempt.receipt)
        self.headers["x-gateway-attempts"] = str(self._journal.calls)
        self.headers.pop("x-gateway-dropped", None)
        if dropped:
            self.headers["x-gateway-dropped"] = _header_text(",".join(dropped)[:500])

    def add_usage(self, usage: Usage) -> None:
        self.usage = self.usage + usage if self.usage else usage

    async def fail(self, error: GatewayError) -> web.StreamResponse:
        context = self._context
        outcomes = self._journal.outcomes
        pin = context.recall.pin if context.recall else context.pin
        if pin and isinstance(error, FailoverableException) and outcomes:
            provider = pin.provider or outcomes[0].target.provider
            error.reason = f"{pin.what} is stored only at provider '{provider}', which cannot answer now"
        if error.is_retryable and self._may_have_acted():
            error.is_retryable, error.retry_after = False, None
            error.said = f"{error.said} {_NOT_REPEATED}".lstrip()
        details = error_details(error, context.run.run_id, context.run.agent_id, outcomes)
        envelope = context.endpoint.envelope(error, details)
        if self._downstream and self._downstream.response:
            await self._fail_in_stream(self._downstream, envelope)
            return self._downstream.response
        self.headers["x-gateway-attempts"] = str(self._journal.calls)
        if called := [outcome for outcome in outcomes if not outcome.skipped]:
            self._name_target(called[-1].target, called[-1].receipt)
        headers = {name: value for name, value in self.headers.items() if name not in EVENT_STREAM}
        return error_response(error, envelope, headers)

    def close(self, error: GatewayError | None) -> None:
        """The one final accounting."""
        context = self._context
        if self._downstream:
            self._downstream.close()
        if context.recall and self.ending:  # a client may hang up as soon as it has the last event
            context.recall.keep(self.ending)
        if error:
            error.forget_frames()
        if error and not isinstance(error, StoppedException):
            self._services.emit(AgentFailed(context.run, error, self._journal.outcomes))
        now = self._services.clock.now()
        result = judge_request(error, context.route, context.request.model, detoured=self._journal.detoured)
        faults = find_faults(self._journal.outcomes, self._journal.unwell, context.request.model)
        self._services.emit(
            RequestFinished(
                context.run,
                endpoint=context.endpoint.operation,
                status=error.http_status if error else 200,
                error=error,
                served_by=self.target,
                result=result,
                gave_up=gave_up(result, now - self._routed_at, was_flowing=self._was_flowing()),
                attempts=self._journal.calls,
                stream=context.request.stream,
                seconds=now - context.timeline.arrived,
                first_output_seconds=self._first_output_seconds,
                usage=self.usage,
                outcomes=self._journal.outcomes,
                on_first_choice=self.target is not None and context.route.is_first_choice(self.target),
                faults=faults,
                diverted_from=diverted_from(context.route, result, self.target, faults),
                timeline=context.timeline.finish(now),
            )
        )

    def _was_flowing(self) -> bool:
        """Whether the client was getting an answer that had not stalled."""
        last = self._journal.outcomes[-1].verdict if self._journal.outcomes else None
        return self.target is not None and not (last and last.kind == "slow")

    def _may_have_acted(self) -> bool:
        if self._context.endpoint.effect(self._context.request) is not Effect.ACTS:
            return False
        called = (outcome for outcome in self._journal.outcomes if not outcome.skipped)
        return any(outcome.error is None or outcome.error.may_have_run for outcome in called)

    async def _fail_in_stream(self, downstream: Downstream, envelope: Json) -> None:
        if not downstream.between_frames:
            downstream.abort()
            return
        with contextlib.suppress(StoppedException):
            await downstream.end(self._context.endpoint.error_frame(envelope, downstream))

    def _name_target(self, target: Target, receipt: Receipt | None) -> None:
        for name in self._provider_headers:  # of a stream that broke before anything was sent
            del self.headers[name]
        self._provider_headers = dict(receipt.rate_limits) if receipt else {}
        if receipt and receipt.request_id:
            self._provider_headers["x-gateway-provider-request-id"] = receipt.request_id
        self.headers |= self._provider_headers
        self.headers["x-gateway-provider"] = _header_text(target.provider)
        self.headers["x-gateway-model"] = _header_text(target.model)


def _header_text(text: str) -> str:
    return text if text.isascii() and text.isprintable() else quote(text, safe="/:,@")
