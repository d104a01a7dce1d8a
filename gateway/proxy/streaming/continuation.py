"""`on_stream_break: continue`. After a break any target carries on from the text, by a prefill or an instruction."""

from gateway.proxy.streaming.live import broken
from gateway.proxy.streaming.rescue import Rescue
from providers.destination import Destination
from providers.errors import GatewayError
from providers.formats.endpoint import ClientRequest


class Continuation(Rescue):
    mode = "continue"

    def request_for(self, destination: Destination) -> ClientRequest:
        return self._request_to_carry_on(destination) if self._writer else self._context.request

    def _plan_rescue(self, error: GatewayError) -> None:
        if not self._endpoint.can_continue(self._context.request):
            raise broken(error)
        self._end_if_cap_is_spent()
