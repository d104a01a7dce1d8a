"""A request that is answered in one piece."""

from functools import partial

from aiohttp import web

from gateway.failover.attempt import Attempt
from gateway.proxy.batch import BatchFetcher
from gateway.proxy.context import RequestContext
from gateway.proxy.reply import ClientReply
from gateway.proxy.services import Services
from gateway.proxy.streaming.downstream import SLICE_BYTES
from gateway.proxy.upstream import Prepared, UpstreamCaller, refusal_in_a_200
from providers.errors import GatewayError
from providers.formats.endpoint import Plan
from providers.neutral.types import Inspected


class PlainCaller(UpstreamCaller[Inspected]):
    is_rewritten = False
    rescue_mode = ""

    def __init__(self, services: Services, context: RequestContext, reply: ClientReply) -> None:
        super().__init__(services, context)
        self._reply = reply
        self._batches: BatchFetcher | None = None

    async def deliver(self, attempt: Attempt[Prepared, Inspected], output: Inspected) -> Inspected:
        plan = attempt.plan.plan
        self._reply.served_by(attempt, dropped=plan.draft.dropped if isinstance(plan, Plan) else [])
        self._reply.add_usage(output.usage)
        memory = self._services.reasoning_memory
        memory.note_issuer(output.signed_reasoning, attempt.target.provider)
        if isinstance(plan, Plan) and plan.writer:
            memory.keep(plan.writer)
        return output

    def recover(self, error: GatewayError) -> None:
        raise error

    def discard(self, attempt: Attempt[Prepared, Inspected], output: Inspected) -> None:
        """A whole answer holds nothing open."""

    async def finish(self, answer: Inspected) -> web.StreamResponse:
        headers = self._reply.headers
        headers["Content-Type"] = answer.content_type
        if answer.estimated:
            headers["x-gateway-estimated"] = "true"
        if len(answer.body) <= SLICE_BYTES:
            return web.Response(body=answer.body, headers=headers)
        headers["Content-Length"] = str(len(answer.body))
        return await self._reply.open_downstream(heartbeat=None).end(answer.body)

    async def _send(self, attempt: Attempt[Prepared, Inspected], headers: dict[str, str]) -> Inspected:
        plan = attempt.plan.plan
        state = self._services.failover
        if isinstance(plan, Inspected):
            answer = plan
        elif plan.batch:
            self._batches = self._batches or BatchFetcher(state)
            fetch = partial(self._fetch, attempt=attempt, headers=headers)
            parts = await self._batches.fetch_all([plan, *plan.batch.rest], attempt.call, fetch)
            size = sum(len(part.body) for part in parts)
            answer = await self._context.turns.run(size, partial(plan.batch.join, parts), is_reply=True)
        else:
            answer = await self._fetch(plan, attempt, headers)
        attempt.usage = answer.usage
        attempt.plan.meter.answer = answer
        if answer.is_empty:
            self._judge_empty(attempt.target, attempt.is_last, answer.usage)
        if answer.is_refusal and self._moves_on_from_refusals(attempt.is_last):
            raise refusal_in_a_200()
        state.health.answered(attempt.call, state.clock.now())
        return answer

    async def _fetch(self, plan: Plan, attempt: Attempt[Prepared, Inspected], headers: dict[str, str]) -> Inspected:
        exchange = await self._open(plan, attempt, headers)
        body = await exchange.read_whole(self._context.lease.hold)
        return await self._context.turns.run(len(body), partial(exchange.judge, body, plan.inspect), is_reply=True)
