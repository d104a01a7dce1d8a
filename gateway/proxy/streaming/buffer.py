"""`on_stream_break: buffer`. Output is held until it is whole, so any break restarts unseen on the next target."""

from gateway.proxy.context import RequestContext
from gateway.proxy.streaming.incoming import Incoming
from gateway.proxy.streaming.live import Live, Send
from gateway.proxy.streaming.withheld import Withheld
from providers.errors import GatewayError


class Buffer(Live):
    """Past its cap it lets the output flow, as a long answer is no error. A break after that ends the stream."""

    mode = "buffer"

    def __init__(self, context: RequestContext, send: Send) -> None:
        super().__init__(context, send)
        self._overflowed = False

    async def deliver(self, stream: Incoming) -> bytes:
        lease, cap = self._context.lease, self._context.route.max_buffer_mb * 2**20
        held, withheld = bytearray(), Withheld(lease)
        try:
            while not stream.drained:  # never at first: the first output is yet to be read
                output = stream.render(withheld.release(await stream.read(), stream.drained))
                if not (self._overflowed or (len(held) + len(output) <= cap and lease.has_room(len(output)))):
                    self._overflowed = True
                    await self._send(bytes(held))
                if not self._overflowed:
                    lease.hold(len(output))
                    held += output
                elif output:
                    await self._send(output)
            return b"" if self._overflowed else bytes(held)
        except GatewayError:
            lease.let_go(len(held))
            withheld.take_all()
            raise

    def recover(self, error: GatewayError) -> None:
        if self._overflowed:
            super().recover(error)
