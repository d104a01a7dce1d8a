"""`on_stream_break: auto`. Text flows as it comes, and a break is rescued wherever that cannot garble the answer."""

from enum import Enum, auto

from gateway.proxy.streaming.constraints import is_constrained
from gateway.proxy.streaming.live import broken
from gateway.proxy.streaming.rescue import Rescue
from gateway.proxy.streaming.splices import CallsOnly, Splice
from providers.destination import Destination
from providers.errors import GatewayError, UntranslatableException
from providers.formats.endpoint import ClientRequest


class Missing(Enum):
    """What the next target has to supply."""

    WHOLE_ANSWER = auto()
    TOOL_CALLS = auto()
    REST_OF_TEXT = auto()


class Auto(Rescue):
    mode = "auto"
    _missing = Missing.WHOLE_ANSWER

    def _plan_rescue(self, error: GatewayError) -> None:
        if not self._transcript.said.strip():
            self._missing = Missing.WHOLE_ANSWER
        elif is_constrained(self._context, self._endpoint):
            raise broken(error)  # two models' halves of one JSON value need not make a valid whole
        elif self._broke_in_call or self._missing is Missing.TOOL_CALLS:
            self._missing = Missing.TOOL_CALLS
        elif any(target.destination.prefill for target in self._context.route.targets):
            self._missing = Missing.REST_OF_TEXT
            self._end_if_cap_is_spent()
        else:
            raise broken(error)

    def request_for(self, destination: Destination) -> ClientRequest:
        if self._missing is not Missing.REST_OF_TEXT:
            return self._context.request
        if not destination.prefill:
            raise UntranslatableException("it takes no prefill, so it cannot carry on from part of a text")
        return self._request_to_carry_on(destination)

    def _splice_for(self, destination: Destination) -> Splice:
        if self._missing is Missing.TOOL_CALLS:
            return CallsOnly(self._context.lease)
        return super()._splice_for(destination)

    def _holds_calls(self) -> bool:
        """Apps force a call to get a structured answer, and draw it as it comes."""
        return not self._endpoint.forces_call(self._context.request)
