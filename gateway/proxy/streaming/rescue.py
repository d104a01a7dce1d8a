"""What `auto` and `continue` share: output flows as it comes, and after a break another target finishes the answer."""

from abc import ABC, abstractmethod

from msgspec.structs import replace

from gateway.proxy.context import RequestContext
from gateway.proxy.streaming.incoming import Incoming
from gateway.proxy.streaming.live import EndsEarly, Live, Send, broken, end_if_stopped
from gateway.proxy.streaming.seam import has_ended, instruction
from gateway.proxy.streaming.splices import RestOfAnswer, Splice
from gateway.proxy.streaming.transcript import Transcript
from gateway.proxy.streaming.withheld import Withheld
from providers.destination import Destination
from providers.errors import (
    ContentFilterException,
    GatewayError,
    InvalidResponseException,
    MissingCallException,
    NoAnswerException,
)
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import ClientRequest
from providers.formats.writer import Writer
from providers.neutral.types import Conversation, Event, Media, Text, ToolCall
from providers.wire import field


class Rescue(Live, ABC):
    """The first provider's frames pass as they would anyway. From a break on, one writer words all that follows."""

    def __init__(self, context: RequestContext, send: Send, endpoint: ConversationEndpoint) -> None:
        super().__init__(context, send)
        self._endpoint = endpoint
        self._transcript = Transcript(context.lease)
        self._writer: Writer | None = None  # from the first output that the client sees
        self._first_break: GatewayError | None = None
        self._splice: Splice | None = None
        self._broke_in_call = False  # and after all the text that leads up to it
        self._owes_call = False

    @property
    def changes_request(self) -> bool:
        return self._writer is not None

    @property
    def spliced_writer(self) -> Writer | None:
        return self._writer if self._first_break else None

    async def deliver(self, stream: Incoming) -> bytes:
        withheld = Withheld(self._context.lease, holds_calls=self._holds_calls())
        try:
            if self._writer:
                return await self._take_over(stream, withheld, self._writer)
            return await self._pass_on(stream, withheld)
        except GatewayError as error:
            withheld.take_all()
            lost_text = withheld.text_came_with_call or (self._splice is not None and self._splice.holds_text)
            lacks_call = withheld.has_call or isinstance(error, MissingCallException)
            self._broke_in_call = lacks_call and not lost_text
            self._owes_call |= lacks_call
            self._transcript.note_break(stream.reader.usage)
            raise

    def recover(self, error: GatewayError) -> None:
        if self._writer is None:
            return  # the client has seen nothing, so this is a plain restart
        end_if_stopped(self._writer, self._transcript.usage)
        self._first_break = self._first_break or error
        may_move = error.category in self._context.route.policy.failover_on
        is_spoiled = type(error) is NoAnswerException and not self._broke_in_call and self._transcript.said.strip()
        if is_spoiled or not (may_move and self._transcript.can_be_spliced):
            raise broken(error)
        if not self._owes_call:
            self._transcript.take_back(self._writer.take_back_space())
        self._plan_rescue(error)

    def explain(self, error: GatewayError) -> GatewayError:
        """A refusal on grounds of content is passed on from any target. Otherwise the first break is the cause."""
        is_refusal = ContentFilterException.category in (error.category, error.code)
        return broken(self._first_break) if self._first_break and not is_refusal else error

    @abstractmethod
    def _plan_rescue(self, error: GatewayError) -> None:
        """Decide what the next target is asked for, or raise if none can finish this answer."""

    def _holds_calls(self) -> bool:
        return True

    def _splice_for(self, destination: Destination) -> Splice:
        return RestOfAnswer(self._transcript.said, prefilled=destination.prefill)

    async def _pass_on(self, stream: Incoming, withheld: Withheld) -> bytes:
        writer = self._writer_for(stream)
        if stream.plan.writer is None:
            self._transcript.follow_with(writer)
        while True:
            frames = await stream.read()
            is_whole = stream.drained
            frames = withheld.release(frames, is_whole)
            if is_whole:
                return stream.render(frames)
            if frames:
                output = stream.render(frames)
                self._writer = writer
                self._transcript.add_frames(frames)
                if output:
                    await self._send(output)

    async def _take_over(self, stream: Incoming, withheld: Withheld, writer: Writer) -> bytes:
        writer.hand_to(self._writer_for(stream), self._transcript.said)
        splice = self._splice = self._splice_for(stream.plan.draft.destination)
        has_added = False
        while True:
            frames = withheld.release(await stream.read(), stream.drained)
            events = splice.admit([event for frame in frames for event in frame.events], last=stream.drained)
            has_added = has_added or any(map(_adds_to_answer, events))
            if stream.drained and not has_added and stream.reader.finish == "stop":
                self._judge_nothing_added()
            output = writer.write(events)
            if stream.drained:
                usage = self._transcript.usage + stream.reader.usage
                return stream.redact(output + writer.end(stream.reader.finish or "stop", usage))
            self._transcript.add_events(events)
            if output:
                await self._send(stream.redact(output))

    def _judge_nothing_added(self) -> None:
        """That is right only if the stream broke after the answer's last word."""
        said = self._transcript.said
        if said.strip() and (self._owes_call or not has_ended(said)):
            raise InvalidResponseException("it added nothing to an answer that had not ended", provider_status=200)

    def _writer_for(self, stream: Incoming) -> Writer:
        plan = stream.plan
        return plan.writer or self._endpoint.new_writer(self._context.request, Conversation(), plan.draft)

    def _request_to_carry_on(self, destination: Destination) -> ClientRequest:
        request = self._context.request
        fields = self._endpoint.capped(request.fields, self._caps_left())
        said = self._transcript.said
        if said.strip() and destination.prefill:
            fields = self._endpoint.continued(fields, said.rstrip(), None)  # a prefill may not end in white space
        elif said.strip():
            fields = self._endpoint.continued(fields, said, instruction(said))
        return replace(request, fields=fields, conversation=None)

    def _end_if_cap_is_spent(self) -> None:
        if self._writer and any(left < self._endpoint.least_cap for left in self._caps_left().values()):
            raise EndsEarly(self._writer.end("length", self._transcript.usage))

    def _caps_left(self) -> dict[str, int]:
        caps = {name: field(self._context.request.fields, name) for name in self._endpoint.cap_fields}
        return {name: cap - self._transcript.usage.output for name, cap in caps.items() if type(cap) is int}


def _adds_to_answer(event: Event) -> bool:
    return bool(event.text.strip()) if type(event) is Text else isinstance(event, ToolCall | Media)
