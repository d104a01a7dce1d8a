"""`on_stream_break: error`. Output flows as it comes, and a break after it has begun ends in an error frame."""

from collections.abc import Awaitable, Callable

from gateway.proxy.context import RequestContext
from providers.destination import Destination
from providers.errors import GatewayError, StopOrderException, StreamErrorException
from providers.formats.endpoint import ClientRequest, Plan
from providers.formats.writer import Writer
from providers.http.reader import Frame
from providers.http.stream import ProviderStream

Send = Callable[[bytes], Awaitable[None]]


class Live:
    """The simplest delivery policy, and the interface of the others."""

    mode = "error"

    def __init__(self, context: RequestContext, send: Send) -> None:
        self._context, self._send = context, send

    @property
    def changes_request(self) -> bool:
        """Whether the next request is of the gateway's making, so that its rejection is not the client's fault."""
        return False

    @property
    def spliced_writer(self) -> Writer | None:
        """The writer of an answer that more than one provider made."""
        return None

    def request_for(self, destination: Destination) -> ClientRequest:
        return self._context.request

    async def deliver(self, stream: ProviderStream, plan: Plan) -> bytes:
        """Pass on one provider's stream, and return the bytes that end the client's."""
        while True:
            output = render(await stream.read(), stream, plan)
            if stream.drained:
                return output
            if output:
                await self._send(output)

    def recover(self, error: GatewayError) -> bytes | None:
        """After a break: return None to go on with the next target, or the stream's ending, or raise its error."""
        raise broken(error)

    def explain(self, error: GatewayError) -> GatewayError:
        """The error that the client gets when no target could take over."""
        return error


def render(frames: list[Frame], stream: ProviderStream, plan: Plan) -> bytes:
    if plan.writer is None:
        return stream.redact(frames[0].raw if len(frames) == 1 else b"".join([frame.raw for frame in frames]))
    output = plan.writer.write([event for frame in frames for event in frame.events])
    if stream.drained:
        output += plan.writer.end(stream.reader.finish or "stop", stream.reader.usage)
    return stream.redact(output)


def broken(cause: GatewayError) -> GatewayError:
    if isinstance(cause, StopOrderException):
        return cause  # agents know it by its code, and must not be told to try again
    return StreamErrorException(cause.reason, said=f"The answer broke off: {cause.message}", code=cause.category)
