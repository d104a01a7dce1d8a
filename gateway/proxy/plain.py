"""A request that is answered in one piece."""

import re
from functools import partial

from aiohttp import web
from msgspec.structs import replace

from gateway.failover.attempt import Attempt
from gateway.proxy.answer_checks import refusal_in_a_200
from gateway.proxy.batch import BatchFetcher
from gateway.proxy.context import RequestContext
from gateway.proxy.reply import ClientReply
from gateway.proxy.services import Services
from gateway.proxy.speech import Speech, is_audio
from gateway.proxy.streaming.downstream import SLICE_BYTES, Downstream
from gateway.proxy.tiny_call import ran_out_of_cap
from gateway.proxy.upstream import Prepared, UpstreamCaller
from providers.errors import GatewayError
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import Plan
from providers.formats.responses.progress import progress_of
from providers.formats.usual_shape import straighten
from providers.http.transport import Exchange, Reply
from providers.neutral.types import Answer, Conversation, Inspected, Usage
from providers.wire import dumps

_ZERO_TOKENS = re.compile(rb'[tT]oken(?:s|Count)":\s*0\b')


class PlainCaller(UpstreamCaller[Inspected]):
    is_rewritten = False
    rescue_mode = ""

    def __init__(self, services: Services, context: RequestContext, reply: ClientReply) -> None:
        super().__init__(services, context)
        self._reply = reply
        self._batches: BatchFetcher | None = None
        self._speech: Speech | None = None  # unfinished; speech is never hedged, so there is one at most
        self._playing_to: Downstream | None = None

    async def deliver(self, attempt: Attempt[Prepared, Inspected], output: Inspected) -> Inspected:
        plan = attempt.plan.plan
        self._reply.served_by(attempt, dropped=plan.draft.dropped if isinstance(plan, Plan) else [])
        self._reply.add_usage(output.usage)
        memory = self._services.reasoning_memory
        memory.note_issuer(output.signed_reasoning, attempt.target.provider)
        if isinstance(plan, Plan) and plan.writer:
            memory.keep(plan.writer)
        if self._speech:
            self._reply.headers["Content-Type"] = output.content_type
            self._playing_to = self._reply.open_downstream(heartbeat=None)
            await self._speech.play(output.body, self._playing_to)
        return output

    def recover(self, error: GatewayError) -> None:
        raise error

    def discard(self, attempt: Attempt[Prepared, Inspected], output: Inspected) -> None:
        if self._speech:
            self._speech.close()

    async def finish(self, answer: Inspected) -> web.StreamResponse:
        if self._playing_to:
            return await self._playing_to.end(b"")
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
        if answer.is_refusal and self._moves_on_from_refusals(attempt):
            raise refusal_in_a_200()
        if answer.answer:
            find_flaw = partial(self._find_flaw, attempt, answer.answer)
            flaw = await self._context.turns.run(len(answer.body), find_flaw, is_reply=True)
            if flaw and not self._stands(attempt, flaw):
                raise flaw
        state.health.answered(attempt.call, state.clock.now())
        return answer

    async def _fetch(self, plan: Plan, attempt: Attempt[Prepared, Inspected], headers: dict[str, str]) -> Inspected:
        endpoint = self._context.endpoint
        try:
            exchange = await self._open(plan, attempt, headers)
        except GatewayError as error:
            is_foreign = plan.writer is not None or self._is_backup(attempt.target)
            if is_foreign and ran_out_of_cap(error) and isinstance(endpoint, ConversationEndpoint):
                writer = plan.writer or endpoint.new_writer(self._context.request, Conversation(), plan.draft)
                return Inspected(dumps(writer.whole(Answer([], "length", Usage()))))  # as every other vendor says it
            raise
        if endpoint.speaks and is_audio(exchange):
            return await self._begin_speech(plan, exchange)
        body = await exchange.read_whole(self._context.lease.hold)
        may_be_bent = plan.writer is None and self._is_backup(attempt.target)
        inspect = partial(self._in_usual_shape, plan) if may_be_bent else plan.inspect
        reply = await self._context.turns.run(len(body), partial(exchange.judge, body, inspect), is_reply=True)
        if endpoint.operation == "responses" and reply.answer is None:
            progress = progress_of(body)
            if progress and not progress.has_ended:
                self._follow_in_background(attempt, progress.id)
                await self._services.background.written()
        if reply.answer and not (reply.usage.input or reply.usage.output):
            await self._refuse_notice(attempt, reply.answer, states_usage=bool(_ZERO_TOKENS.search(body)))
        return reply

    def _in_usual_shape(self, plan: Plan, reply: Reply) -> Inspected:
        answer = plan.inspect(reply)
        endpoint, created = self._context.endpoint, int(self._context.request.received)
        if answer.answer is None or endpoint.is_sideline or not isinstance(endpoint, ConversationEndpoint):
            return answer
        body = straighten(answer.body, endpoint.format_name, plan.draft.destination.model, created)
        return replace(answer, body=body)

    async def _begin_speech(self, plan: Plan, exchange: Exchange) -> Inspected:
        speech = Speech(exchange)
        opening = await speech.opening(self._context.lease.hold)
        try:
            answer = exchange.judge(opening, plan.inspect)
        except GatewayError:
            speech.close()
            raise
        self._speech = None if speech.is_whole else speech
        return answer
