"""A streamed request: each stream that wins in the failover loop is given to the delivery policy."""

import asyncio
from collections.abc import Awaitable
from functools import partial

from aiohttp import web
from msgspec.structs import replace

from gateway.events import Bill, BilledLate
from gateway.failover.attempt import Attempt
from gateway.failover.call import Flow
from gateway.failover.time_limits import Limit
from gateway.proxy.answer_checks import refusal_in_a_200
from gateway.proxy.context import RequestContext
from gateway.proxy.reply import ClientReply
from gateway.proxy.services import Services
from gateway.proxy.streaming.downstream import EVENT_STREAM
from gateway.proxy.streaming.incoming import Incoming
from gateway.proxy.streaming.live import EndsEarly, broken
from gateway.proxy.streaming.modes import policy_for
from gateway.proxy.upstream import Prepared, UpstreamCaller
from gateway.routes import Target
from providers.destination import Destination
from providers.errors import GatewayBusyException, GatewayError, NoAnswerException, StoppedException
from providers.formats.endpoint import ClientRequest, Plan
from providers.http.stream import ProviderStream
from providers.neutral.types import Answer

SILENCE = Limit(60, "the limit on a stream's silence")


class StreamCaller(UpstreamCaller[Incoming]):
    def __init__(self, services: Services, context: RequestContext, reply: ClientReply) -> None:
        super().__init__(services, context)
        self._reply = reply
        self._finish_reasons = services.finish_reasons
        reply.headers |= EVENT_STREAM
        destinations = [target.destination for target in context.route.targets]
        self._downstream = reply.open_downstream(context.endpoint.heartbeat(context.request, destinations))
        self._policy = policy_for(context, self._downstream.write)
        self._doubt: NoAnswerException | None = None  # about an answer that the client has seen, and gets to its end
        self._ending: bytes | None = None  # of a stream that failed after all of it was read
        self._left: ProviderStream | None = None  # still open, from when the client leaves until its attempt is settled

    @property
    def is_rewritten(self) -> bool:
        return self._policy.changes_request

    @property
    def rescue_mode(self) -> str:
        return self._policy.mode

    def limits(self, target: Target) -> list[Limit]:
        limits = super().limits(target)
        if target.first_output_timeout:
            limits.append(Limit(target.first_output_timeout, "first_output_timeout", spares_last_target=True))
        return limits

    async def deliver(self, attempt: Attempt[Prepared, Incoming], output: Incoming) -> bytes:
        self._reply.served_by(attempt, dropped=output.plan.draft.dropped)
        try:
            # In a task of its own, an event does not have to wake every coroutine above this one.
            self._ending = await asyncio.create_task(self._policy.deliver(output))
            if output.answer:
                await self._refuse_notice(attempt, output.answer, states_usage=output.reader.states_usage)
            if self._doubt:
                raise self._doubt
            return self._ending
        except (asyncio.CancelledError, StoppedException):
            if self._is_worth_reading_on(attempt, output):
                self._left = output.stream
            raise
        finally:
            self.discard(attempt, output)
            self._reply.add_usage(output.reader.usage)
            memory = self._services.reasoning_memory
            memory.note_issuer(output.reader.signed_reasoning, attempt.target.provider)
            if output.plan.writer:
                memory.keep(output.plan.writer)

    def recover(self, error: GatewayError) -> None:
        if isinstance(error, StoppedException | GatewayBusyException):
            raise error
        ending, doubt = self._ending, self._doubt
        self._ending = self._doubt = None
        if ending is not None and self._policy.has_shown_output:
            raise EndsEarly(ending) if error is doubt else broken(error)
        self._policy.recover(error)

    def discard(self, attempt: Attempt[Prepared, Incoming], output: Incoming) -> None:
        if output.stream is not self._left:
            output.close()
        attempt.usage = output.reader.usage
        if output.reader.saw_finish_reason:
            self._finish_reasons.note_sent_by(attempt.target.destination)

    def settle(self, attempt: Attempt[Prepared, Incoming], error: GatewayError | None, now: float) -> Bill | None:
        bill = super().settle(attempt, error, now)
        if attempt.plan.background and attempt.plan.meter.stream:
            self._services.background.stream_ended(attempt.plan.background, attempt.plan.meter.stream.usage)
        left, self._left = self._left, None
        if left is None:
            return bill
        if bill is None:
            left.close()
            return None
        run = self._context.run
        estimated = BilledLate(client=run.client, team=run.team, route=run.route, target=attempt.target, bill=bill)
        count_extra = self._context.rates.late_counter(self._services.clock)
        self._services.left_streams.read_on(left, estimated, self._output_cap(attempt.target), count_extra)
        return replace(bill, is_provisional=True)

    async def finish(self, search: Awaitable[bytes]) -> web.StreamResponse:
        try:
            ending = await search
        except EndsEarly as early:
            return await self._downstream.end(early.ending)
        except (StoppedException, GatewayBusyException):
            raise
        except GatewayError as error:
            raise self._policy.explain(error) from None
        finally:
            if writer := self._policy.spliced_writer:
                self._services.reasoning_memory.note_spliced(writer)
        return await self._downstream.end(ending)

    def _is_worth_reading_on(self, attempt: Attempt[Prepared, Incoming], output: Incoming) -> bool:
        services = self._services
        lacks_usage = self.kind.runs_model and not (output.reader.whole or attempt.plan.background)
        return lacks_usage and services.left_streams.has_room and not services.cutoff.reached

    def _request_for(self, destination: Destination) -> ClientRequest:
        return self._policy.request_for(destination)

    async def _send(self, attempt: Attempt[Prepared, Incoming], headers: dict[str, str]) -> Incoming:
        plan = attempt.plan.plan
        assert isinstance(plan, Plan)
        # A hosted tool may take any time, and no other target could take over from it.
        usual = Limit(self._context.route.policy.deadline, "deadline") if self.kind.acts else SILENCE
        silence = self._written_timeout(attempt.target) or usual
        exchange = await self._open(plan, attempt, headers)
        stream = ProviderStream(
            exchange, plan.reader(plan.draft), partial(self._judge_empty, attempt.target, attempt.is_last)
        )
        stream.judge_whole = partial(self._judge_whole, attempt)
        stream.reader.straightens = plan.writer is None and self._is_backup(attempt.target)
        attempt.plan.meter.stream = stream.reader
        if self.kind.acts and self.kind.runs_model:
            stream.reader.on_background = partial(self._follow_in_background, attempt)
        stream.reader.server_has_sent_reason = partial(self._finish_reasons.are_sent_by, attempt.target.destination)
        try:
            await stream.first_output(
                silence.seconds, silence.exceeded("no further output"), spares_reasoning=silence is SILENCE
            )
            if self._moves_on_from_refusals(attempt) and stream.opens_with_refusal:
                raise refusal_in_a_200()
            if stream.answer:
                await self._refuse_notice(attempt, stream.answer, states_usage=stream.reader.states_usage)
        except BaseException:
            stream.close()
            raise
        self._services.failover.health.answered(attempt.call, self._services.clock.now())
        attempt.call.flow = lambda: Flow(stream.seconds_flowing, stream.characters, stream.pause)
        return Incoming(stream, plan)

    def _judge_whole(self, attempt: Attempt[Prepared, Incoming], answer: Answer) -> None:
        flaw = self._find_flaw(attempt, answer)
        if flaw is None or self._stands(attempt, flaw):
            return
        if not (flaw.is_doubtful and self._policy.has_shown_output and attempt.won_at is not None):
            raise flaw
        self._doubt = flaw
