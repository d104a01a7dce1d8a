"""One request, tried on one backup: as a dry run, or as a real call with a tiny output cap that is thrown away."""

from collections.abc import Collection
from dataclasses import replace as replace_settings

from msgspec.structs import replace

from gateway.events import Bill, Purpose, Rehearsed
from gateway.failover.attempt import Attempt
from gateway.failover.call import RequestKind
from gateway.failover.journal import Journal
from gateway.failover.loop import Failover
from gateway.proxy.context import RequestContext
from gateway.proxy.services import Services
from gateway.proxy.tiny_call import OUTPUT_CAP, ran_out_of_cap
from gateway.proxy.upstream import Prepared, UpstreamCaller
from gateway.routes import Deployment, Target
from providers.errors import BadRequestException, GatewayError, UntranslatableException
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import ClientRequest, Plan
from providers.neutral.types import Inspected, Usage
from providers.profiles.catalog import look_up
from providers.wire import field

DEADLINE = 60.0
TOKENIZER_SLACK = 1.1  # another model counts the same text differently

_CAP_FIELDS = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens", "maxTokens")


class RehearsalCaller(UpstreamCaller[Inspected]):
    is_rewritten = False
    rescue_mode = ""

    def __init__(self, services: Services, context: RequestContext) -> None:
        super().__init__(services, context)
        self.kind = RequestKind(operation="rehearsal", may_hedge=False, runs_model=False)
        self.client_timeout = None

    async def deliver(self, attempt: Attempt[Prepared, Inspected], output: Inspected) -> None:
        """The answer is thrown away."""

    def recover(self, error: GatewayError) -> None:
        raise error

    def discard(self, attempt: Attempt[Prepared, Inspected], output: Inspected) -> None:
        """A whole answer holds nothing open."""

    def _purpose(self, attempt: Attempt[Prepared, Inspected], error: GatewayError | None) -> Purpose:
        return "rehearsal"

    def _kept_fields(self, target: Target) -> Collection[str]:
        """Without its cap, a rehearsal would cost as much as the request."""
        return (*super()._kept_fields(target), *_CAP_FIELDS)

    async def _send(self, attempt: Attempt[Prepared, Inspected], headers: dict[str, str]) -> Inspected:
        plan = attempt.plan.plan
        assert isinstance(plan, Plan)
        try:
            exchange = await self._open(plan, attempt, headers)
            answer = await exchange.answer(plan.inspect, self._context.lease.hold)
        except BadRequestException as refusal:
            if ran_out_of_cap(refusal):
                return Inspected(b"")
            raise
        attempt.plan.meter.answer = answer
        return answer


async def dry_run(services: Services, context: RequestContext, target: Target, usage: Usage | None) -> Rehearsed:
    reason = await _obstacle(services, context, target, usage)
    return Rehearsed(context.run, target, outcome="unsupported" if reason else "expressible", reason=reason)


async def rehearse(services: Services, context: RequestContext, deployment: Deployment) -> Rehearsed:
    """It goes through the failover loop, so that it honours rate limits and teaches what the backup refuses."""
    policy = replace_settings(context.route.policy, deadline=DEADLINE, max_attempts=1, max_retry_after=0)
    route = replace_settings(context.route, policy=policy)
    run = replace(context.run, trace=None)
    context = replace(context, request=_made_tiny(context), run=run, own_timeout=None)
    journal = Journal(run, emit=lambda event: None)
    search = Failover(
        RehearsalCaller(services, context), [deployment], route=route, state=services.failover, journal=journal
    )
    try:
        await search.answer()
    except GatewayError as error:
        cause = next((outcome.error for outcome in journal.outcomes if outcome.error), error)
        reason = f"{cause.reason}, over '{cause.param}'" if cause.param else cause.reason
        verdict = next((outcome.verdict for outcome in journal.outcomes if outcome.verdict), None)
        return Rehearsed(run, deployment.target, cause.category, reason, _bill(journal), verdict)
    return Rehearsed(run, deployment.target, outcome="answered", bill=_bill(journal))


def _bill(journal: Journal) -> Bill | None:
    return next((outcome.bill for outcome in journal.outcomes if outcome.bill), None)


async def _obstacle(services: Services, context: RequestContext, target: Target, usage: Usage | None) -> str | None:
    if context.pin:
        return "they name state that one provider stores"
    listing = look_up(target.destination.catalog_address)
    window = listing.model.context_window if listing else None
    if usage and window and usage.input > TOKENIZER_SLACK * window:
        return "they are too long"
    try:
        await RehearsalCaller(services, context).prepare(target.deployments[0])
    except UntranslatableException as error:
        return error.reason
    return None


def _made_tiny(context: RequestContext) -> ClientRequest:
    endpoint = context.endpoint
    fields = {name: value for name, value in context.request.fields.items() if name not in ("stream", "stream_options")}
    if isinstance(endpoint, ConversationEndpoint):
        caps = [name for name in endpoint.cap_fields if field(fields, name) is not None] or endpoint.cap_fields[:1]
        fields = endpoint.capped(fields, dict.fromkeys(caps, OUTPUT_CAP))
        if endpoint.format_name == "responses" or field(fields, "store"):
            fields["store"] = False
    return replace(context.request, fields=fields, stream=False, conversation=None)
