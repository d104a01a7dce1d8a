"""Joins an endpoint to the failover loop: how one request is prepared for a target, timed and sent."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from functools import partial
from typing import Generic, TypeVar

from msgspec import Struct, field
from msgspec.structs import replace

from gateway.admission.priority import LowPriority, NormalPriority
from gateway.admission.rates.estimate import output_cap
from gateway.condition import Condition
from gateway.events import Bill, Purpose
from gateway.failover.attempt import Attempt
from gateway.failover.call import RequestKind
from gateway.failover.latency import LATE_WITHOUT_HISTORY
from gateway.failover.time_limits import Limit
from gateway.proxy.answer_checks import AnswerChecks
from gateway.proxy.background.records import Record
from gateway.proxy.background.tracker import OpenResponse
from gateway.proxy.context import RequestContext
from gateway.proxy.learned_adjustments import Trial
from gateway.proxy.reasoning_memory import rejects_signed_reasoning
from gateway.proxy.services import Services
from gateway.routes import Deployment, Target
from gateway.spend.hidden_output import may_reason
from gateway.spend.meter import USUAL_OUTPUT_CAP, Meter, tokens_written_in
from providers.errors import (
    GatewayError,
    LostRaceException,
    ProviderTimeoutException,
    StoppedException,
    UntranslatableException,
)
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import Plan, Upstream
from providers.formats.side_effects import Effect
from providers.formats.token_estimate import tokens_in_json
from providers.http.transport import Exchange
from providers.neutral.signed_reasoning import ReasoningFilter
from providers.neutral.types import Inspected
from providers.tuning.adjustments import adjust
from providers.tuning.refusals import adjustment_for, is_refusal
from providers.wire import MALFORMED_ERRORS

MAX_TRIALS = 6

T = TypeVar("T")


class Prepared(Struct):
    plan: Plan | Inspected  # an answer, where it needs no call
    reasoning_filter: ReasoningFilter
    trials: tuple[Trial, ...] = ()
    meter: Meter = field(default_factory=Meter)
    background: OpenResponse | None = None  # the response, if it goes on after this call


class UpstreamCaller(AnswerChecks, ABC, Generic[T]):
    """The part of the loop's `Caller` that plain and streamed requests have in common."""

    def __init__(self, services: Services, context: RequestContext) -> None:
        endpoint = context.endpoint
        self.kind = RequestKind(
            operation=endpoint.operation,
            stream=context.request.stream,
            may_hedge=endpoint.may_hedge(context.request),
            acts=endpoint.effect(context.request) is Effect.ACTS,
            runs_model=endpoint.runs_model,
        )
        self.prompt_tokens = context.rates.input_tokens
        self.client_timeout = context.client_timeout
        self.priority = (LowPriority if context.is_low_priority else NormalPriority)(services.rooms, services.failover)
        self._services = services
        self._context = context

    async def prepare(self, deployment: Deployment) -> Prepared:
        first = self._context.route.targets[0]
        if self._context.endpoint.keeps_vector_space and not deployment.target.shares_vectors_with(first):
            raise UntranslatableException(f"its vectors cannot be compared with those of {first}; see vector_space")
        context, target = self._context, deployment.target
        keeps_history = (
            context.route.is_first_choice(target) and self._request_for(target.destination) is context.request
        )
        reasoning_filter = ReasoningFilter(target.provider, self._services.reasoning_memory)
        return await self._prepare(deployment, reasoning_filter, keeps_history=keeps_history)

    def quota_obstacle(self, deployment: Deployment, now: float) -> Condition | None:
        for_priority = self.priority.obstacle(deployment, now)  # it is always asked, since it keeps time
        for quota in self._services.quotas:
            if obstacle := quota(self._context, deployment, now):
                return obstacle
        return for_priority

    def reserve(self, deployment: Deployment, now: float) -> bool:
        return self._context.rates.begin_call(deployment, now)

    def settle(self, attempt: Attempt[Prepared, T], error: GatewayError | None, now: float) -> Bill | None:
        bill = self._bill(attempt, error, now)
        was_left = isinstance(error, StoppedException) and not isinstance(error, LostRaceException)
        for_client = attempt.won_at is not None or was_left
        self._context.rates.end_call(
            attempt.deployment, bill.usage if bill else None, error, now, for_client=for_client
        )
        return bill

    def limits(self, target: Target) -> list[Limit]:
        written = self._written_timeout(target)
        return [written] if written else []

    async def send(self, attempt: Attempt[Prepared, T]) -> T:
        """A call that is refused for signed reasoning or for a tuning field is repeated without, in one attempt."""
        headers = self._context.onward_headers
        if trace := self._context.run.trace:
            headers = headers | trace.begin_attempt(attempt.target)
        while True:
            try:
                output = await self._send(attempt, headers)
            except GatewayError as error:
                mended = await self._mend(attempt, error)
                if mended is None:
                    raise self._context.endpoint.reread(error) from error.__cause__
                attempt.plan = mended
            else:
                if attempt.plan.trials:
                    self._services.adjustments.keep(
                        self._context.run.client,
                        attempt.target,
                        attempt.plan.trials,
                        self._services.clock.now(),
                        stream=self.kind.stream,
                    )
                return output

    def _bill(self, attempt: Attempt[Prepared, T], error: GatewayError | None, now: float) -> Bill | None:
        endpoint = self._context.endpoint
        if not endpoint.runs_model:  # no model is run
            return None
        unseen = self._unseen_output(attempt, error, now) if error else 0
        bill = attempt.plan.meter.bill(self._purpose(attempt, error), endpoint.operation, error, unseen)
        return replace(bill, is_provisional=True) if bill and attempt.plan.background else bill

    def _unseen_output(self, attempt: Attempt[Prepared, T], error: GatewayError, now: float) -> int:
        """What the model wrote for a call that we closed: a stream's hidden reasoning, or a plain call's answer."""
        if not isinstance(error, StoppedException | ProviderTimeoutException):
            return 0
        with suppress(*MALFORMED_ERRORS):  # a value is parsed only when it is first needed
            if self.kind.stream and not may_reason(self._context.request, attempt.target.destination.profile):
                return 0
        seconds = attempt.plan.meter.seconds_unseen(now - attempt.call.began)
        return tokens_written_in(seconds, self._output_cap(attempt.target))

    def _output_cap(self, target: Target) -> int:
        with suppress(*MALFORMED_ERRORS):
            if stated := output_cap(self._context.request):
                return stated
        return target.destination.max_output or USUAL_OUTPUT_CAP

    def _follow_in_background(self, attempt: Attempt[Prepared, T], own_id: str) -> None:
        run, target = self._context.run, attempt.target
        record = Record(
            client=run.client,
            team=run.team,
            route=run.route,
            purpose="backup" if self._is_backup(target) else "first_choice",
            provider=target.provider,
            account=attempt.deployment.account,
            catalog_vendor=target.destination.provider.catalog_vendor,
            model=target.model,
            own_id=own_id,
            began=self._services.clock.wall(),
            input_tokens=sum(map(tokens_in_json, attempt.plan.meter.sent)),
            output_cap=self._output_cap(target),
        )
        attempt.plan.background = self._services.background.begin(record, is_streamed=self.kind.stream)

    @abstractmethod
    async def _send(self, attempt: Attempt[Prepared, T], headers: dict[str, str]) -> T: ...

    def _purpose(self, attempt: Attempt[Prepared, T], error: GatewayError | None) -> Purpose:
        """A call that the client walked away from is no cost of failover."""
        ended_unused = error is None and attempt.won_at is None
        if ended_unused or isinstance(error, LostRaceException):
            return "lost_race"
        if error and not isinstance(error, StoppedException):
            return "failed"
        return "first_choice" if self._context.route.is_first_choice(attempt.target) else "backup"

    async def _prepare(
        self,
        deployment: Deployment,
        reasoning_filter: ReasoningFilter,
        trials: tuple[Trial, ...] = (),
        *,
        keeps_history: bool = False,
    ) -> Prepared:
        context, target = self._context, deployment.target
        upstream = Upstream(target.destination, deployment.account, reasoning_filter, keeps_history)
        now = self._services.clock.now
        began = now()
        rewrite = await context.recall.rewriter(deployment) if context.recall else lambda request: request
        context.timeline.waited("history", began, recalled_at := now())
        try:
            plan = await context.turns.run(
                context.recall.size if context.recall else context.body_bytes,
                lambda: context.endpoint.plan(rewrite(self._request_for(target.destination)), upstream),
            )
            adjustments = self._services.adjustments.of(
                self._context.run.client, target, self._services.clock.now(), stream=self.kind.stream
            )
            adjustments += [trial.adjustment for trial in trials]
            if adjustments and isinstance(plan, Plan) and self._may_adjust(target, plan):
                plan.call.body, changed = await context.turns.run(
                    context.body_bytes, partial(adjust, plan.call.body, adjustments)
                )
                plan.draft.dropped += changed
        except MALFORMED_ERRORS as error:  # a value is parsed only when it is first needed
            reason = "the request is malformed"  # the parser's words can quote a value, so they stay out of the log
            raise UntranslatableException(reason, said=f"{reason}: {error}") from error
        context.timeline.waited("preparing", recalled_at, now(), target)
        return Prepared(plan, reasoning_filter, trials)

    async def _mend(self, attempt: Attempt[Prepared, T], error: GatewayError) -> Prepared | None:
        if self.kind.acts and error.may_have_run:
            return None
        prepared = attempt.plan
        recall = self._context.recall
        has_other_way = self._context.endpoint.finds_other_way(attempt.target.destination, error)
        if (recall and await recall.mends(attempt.deployment, error, has_other_way)) or has_other_way:
            return await self._prepare(attempt.deployment, prepared.reasoning_filter, prepared.trials)
        stricter = prepared.reasoning_filter.stricter() if rejects_signed_reasoning(error) else None
        if stricter:
            return await self._prepare(attempt.deployment, stricter, prepared.trials)
        plan = prepared.plan
        if is_refusal(error) and isinstance(plan, Plan) and plan.draft.keeps_history:
            with suppress(UntranslatableException):  # the provider's own words say more
                repaired = await self._prepare(attempt.deployment, prepared.reasoning_filter)
                if isinstance(repaired.plan, Plan) and repaired.plan.call.body != plan.call.body:
                    return repaired
        may_try_again = is_refusal(error) and len(prepared.trials) < MAX_TRIALS
        if may_try_again and isinstance(plan, Plan) and self._may_adjust(attempt.target, plan):
            read_refusal = partial(adjustment_for, error, plan.call.body, kept=self._kept_fields(attempt.target))
            adjustment = await self._context.turns.run(len(plan.call.body), read_refusal, is_reply=True)
            if adjustment:
                trials = (*prepared.trials, Trial.after(error, adjustment))
                return await self._prepare(attempt.deployment, prepared.reasoning_filter, trials)
        return None

    def _kept_fields(self, target: Target) -> Collection[str]:
        return target.destination.override

    def _may_adjust(self, target: Target, plan: Plan) -> bool:
        """The first choice judges a request that is in the client's own words."""
        if not isinstance(self._context.endpoint, ConversationEndpoint):
            return False
        return plan.draft.is_translated or not (self._context.pin or self._context.route.is_first_choice(target))

    def _written_timeout(self, target: Target) -> Limit | None:
        own = self._context.own_timeout
        if own is not None:
            is_hasty = own < (target.timeout or LATE_WITHOUT_HISTORY)
            return Limit(own, "x-gateway-timeout", blames_provider=not is_hasty)
        return Limit(target.timeout, "timeout") if target.timeout else None

    def _is_backup(self, target: Target) -> bool:
        return not self._context.route.is_first_choice(target)

    async def _open(self, plan: Plan, attempt: Attempt[Prepared, T], headers: dict[str, str]) -> Exchange:
        plan.call.headers |= headers
        plan.call.acts = self.kind.acts
        transport = self._services.transport
        sent = attempt.plan.meter.sent
        sent.append(plan.call.body)
        try:
            exchange = await transport.open(plan.call, attempt.deployment.key, attempt.target.connect_timeout)
        except GatewayError:
            sent.remove(plan.call.body)
            raise
        attempt.plan.meter.seconds_to_headers = self._services.clock.now() - attempt.call.began
        attempt.receipt = exchange.receipt()
        self._context.rates.read_headers(
            attempt.deployment, attempt.receipt, self._services.clock.now(), was_accepted=True
        )
        return exchange
