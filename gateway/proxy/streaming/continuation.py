"""`on_stream_break: continue`. Text flows as it comes, and after a break the next target carries on from it."""

from msgspec.structs import replace

from gateway.proxy.context import RequestContext
from gateway.proxy.streaming.incoming import Incoming
from gateway.proxy.streaming.live import EndsEarly, Live, Send, broken
from gateway.proxy.streaming.seam import Seam, instruction
from gateway.proxy.streaming.withheld import Withheld
from providers.destination import Destination
from providers.errors import GatewayError, StopOrderException
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import ClientRequest
from providers.formats.writer import Writer
from providers.http.reader import Frame
from providers.neutral.types import (
    Conversation,
    Event,
    Media,
    Opaque,
    SignedReasoning,
    Text,
    Thought,
    ToolArguments,
    ToolCall,
    Usage,
)
from providers.wire import field

BYTES_PER_TOKEN = 4


class Continuation(Live):
    """The first provider's frames pass as they would anyway. From a break on, one writer words all that follows."""

    mode = "continue"

    def __init__(self, context: RequestContext, send: Send, endpoint: ConversationEndpoint) -> None:
        super().__init__(context, send)
        self._endpoint = endpoint
        self._possible = endpoint.can_continue(context.request)
        self._writer: Writer | None = None  # from the first output that the client sees
        self._said: list[str] = []
        self._mid_text = False  # whether the present provider took over from another's text
        self._first_break: GatewayError | None = None
        self._earlier = Usage()
        self._pieces = self._bytes = 0  # of the present provider's output

    @property
    def changes_request(self) -> bool:
        return self._writer is not None

    def request_for(self, destination: Destination) -> ClientRequest:
        request = self._context.request
        if self._writer is None:
            return request
        fields = self._endpoint.capped(request.fields, self._caps_left())
        if (said := "".join(self._said)).strip():
            prefill = destination.prefill  # which may not end in white space
            fields = self._endpoint.continued(
                fields, said.rstrip() if prefill else said, None if prefill else instruction(said)
            )
        return replace(request, fields=fields, conversation=None)

    async def deliver(self, stream: Incoming) -> bytes:
        plan = stream.plan
        own = plan.writer or self._endpoint.writer(
            self._context.request.fields, Conversation(), plan.draft, self._context.request.received
        )
        withheld, seam = Withheld(self._context.lease), None
        if self._writer:
            self._writer.hand_to(own)
            self._mid_text = bool(self._said)
            seam = Seam("".join(self._said), prefilled=plan.draft.destination.prefill)
        try:
            while True:
                frames = withheld.release(await stream.read(), stream.drained)
                output = self._splice(frames, stream, seam) if seam else self._pass(frames, stream, own)
                if stream.drained:
                    return output
                if output:
                    await self._send(output)
        except GatewayError:
            self._count_broken_attempt(stream.reader.usage)
            raise

    def recover(self, error: GatewayError) -> None:
        if self._writer is None:
            return  # the client has seen nothing, so this is a plain restart
        self._first_break = self._first_break or error
        if not self._possible:
            raise broken(error)
        if any(left < self._endpoint.least_cap for left in self._caps_left().values()):
            raise EndsEarly(self._writer.end("length", self._earlier))

    def explain(self, error: GatewayError) -> GatewayError:
        return broken(self._first_break) if self._first_break and not isinstance(error, StopOrderException) else error

    @property
    def spliced_writer(self) -> Writer | None:
        return self._writer if self._first_break else None

    def _pass(self, frames: list[Frame], stream: Incoming, own: Writer) -> bytes:
        for frame in frames:
            self._writer = own
            if not stream.drained:
                self._note(frame.events)
            if stream.plan.writer is None and self._possible and not stream.drained:
                own.follow(frame)
        return stream.render(frames)

    def _splice(self, frames: list[Frame], stream: Incoming, seam: Seam) -> bytes:
        assert self._writer
        events: list[Event] = []
        for event in (event for frame in frames for event in frame.events):
            if type(event) is Text:
                events.append(Text(seam.feed(event.text)))
            elif isinstance(event, ToolCall | ToolArguments):
                events += [Text(seam.flush()), event]
            elif not (
                self._mid_text and isinstance(event, Thought | SignedReasoning)
            ):  # reasoning has no place in mid-sentence
                events.append(event)
        if stream.drained:
            events.append(Text(seam.flush()))
        events = [event for event in events if event != Text("")]
        self._note(events)
        output = self._writer.write(events)
        if stream.drained:
            output += self._writer.end(stream.reader.finish or "stop", self._earlier + stream.reader.usage)
        return stream.redact(output)

    def _note(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Text | Thought):
                self._pieces, self._bytes = self._pieces + 1, self._bytes + len(event.text.encode())
                if isinstance(event, Text):
                    self._context.lease.hold(len(event.text))
                    self._said.append(event.text)
            elif isinstance(event, Opaque | Media):
                self._possible = False

    def _count_broken_attempt(self, reported: Usage) -> None:
        """A broken stream rarely reports its tokens. Each piece is at least one, and so are every few bytes."""
        output = max(reported.output, self._pieces, -(-self._bytes // BYTES_PER_TOKEN))
        self._earlier += replace(reported, output=output)
        self._pieces = self._bytes = 0

    def _caps_left(self) -> dict[str, int]:
        caps = {name: field(self._context.request.fields, name) for name in self._endpoint.cap_fields}
        return {name: cap - self._earlier.output for name, cap in caps.items() if type(cap) is int}
