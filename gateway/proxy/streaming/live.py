"""`on_stream_break: error`. Output flows as it comes, and a break after it has begun ends in an error frame."""

from collections.abc import Awaitable, Callable

from gateway.proxy.context import RequestContext
from gateway.proxy.streaming.incoming import Incoming
from providers.destination import Destination
from providers.errors import GatewayError, NoAnswerException, StopOrderException, StreamErrorException
from providers.formats.endpoint import ClientRequest
from providers.formats.writer import Writer
from providers.http.reader import StreamReader
from providers.neutral.types import Usage

Send = Callable[[bytes], Awaitable[None]]


class EndsEarly(Exception):
    """A broken stream needs no further call, since what the client has got is all that it asked for."""

    def __init__(self, ending: bytes) -> None:
        self.ending = ending


class Live:
    """The simplest delivery policy, and the interface of the others."""

    mode = "error"

    def __init__(self, context: RequestContext, send: Send) -> None:
        self._context = context
        self._write = send
        self._has_sent = False
        self._source: tuple[Writer | None, StreamReader] | None = None  # not the stream, which refers to its caller

    @property
    def changes_request(self) -> bool:
        """Whether the next request is of the gateway's making, so that its rejection is not the client's fault."""
        return False

    @property
    def has_shown_output(self) -> bool:
        return self._has_sent

    @property
    def spliced_writer(self) -> Writer | None:
        """The writer of an answer that more than one provider made."""
        return None

    def request_for(self, destination: Destination) -> ClientRequest:
        return self._context.request

    async def deliver(self, stream: Incoming) -> bytes:
        """Pass on one provider's stream, and return the bytes that end the client's."""
        self._source = (stream.plan.writer, stream.reader)
        while True:
            output = stream.render(await stream.read())
            if stream.drained:
                return output
            if output:
                await self._send(output)

    def recover(self, error: GatewayError) -> None:
        """After a break: raise, unless the next target can make the answer whole."""
        if isinstance(error, NoAnswerException) and not self._has_sent:
            return
        if self._source:
            writer, reader = self._source
            end_if_stopped(writer, reader.usage)
        raise broken(error)

    def explain(self, error: GatewayError) -> GatewayError:
        """The error that the client gets when no target could take over."""
        return error

    def _send(self, output: bytes) -> Awaitable[None]:
        self._has_sent = True
        return self._write(output)


def end_if_stopped(writer: Writer | None, usage: Usage) -> None:
    """What breaks after a stop string is no part of the answer."""
    if writer and writer.stopped_by:
        raise EndsEarly(writer.end("stop", usage))


def broken(cause: GatewayError) -> GatewayError:
    if isinstance(cause, StopOrderException):
        return cause  # agents know it by its code, and must not be told to try again
    return StreamErrorException(cause.reason, said=f"The answer broke off: {cause.message}", code=cause.category)
