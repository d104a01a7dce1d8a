"""`on_stream_break: error`. Output flows as it comes, and a break after it has begun ends in an error frame."""

from collections.abc import Awaitable, Callable

from gateway.doors.base import Plan
from providers.errors import GatewayError, StreamErrorException
from providers.reader import Frame
from providers.stream import ProviderStream

Send = Callable[[bytes], Awaitable[None]]


class Live:
    """The simplest delivery policy, and the interface of the others."""

    def __init__(self, send: Send) -> None:
        self._send = send

    async def deliver(self, stream: ProviderStream, plan: Plan) -> bytes:
        """Pass on one provider's stream, and return the bytes that end the client's."""
        while True:
            output = render(await stream.read(), stream, plan)
            if stream.drained:
                return output
            if output:
                await self._send(output)

    def recover(self, error: GatewayError) -> None:
        """Prepare to go on with the next target, or raise the error that ends the stream."""
        raise broken(error)


def render(frames: list[Frame], stream: ProviderStream, plan: Plan) -> bytes:
    if plan.writer is None:
        return stream.redact(b"".join([raw for raw, _ in frames]))
    output = plan.writer.write([event for _, events in frames for event in events])
    if stream.drained:
        output += plan.writer.end(stream.reader.finish or "stop", stream.reader.usage)
    return stream.redact(output)


def broken(cause: GatewayError) -> StreamErrorException:
    return StreamErrorException(cause.reason, said=f"The answer broke off: {cause.message}", code=cause.category)
