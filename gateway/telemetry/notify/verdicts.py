"""What finished requests say about their route. Many say nothing: the fault was their own, or they chose a backup."""

from dataclasses import dataclass

from gateway.events import Outcome, RequestFinished
from gateway.globs import is_glob
from gateway.routes import Route, Target
from providers.errors import BadRequestException, GatewayError, LostRaceException, StoppedException

GAVE_UP_SECONDS = 10  # a client that leaves sooner may only have changed its mind


@dataclass(slots=True)
class Tally:
    on_first_choice: int = 0
    diverted: int = 0
    failed: int = 0

    @property
    def total(self) -> int:
        return self.on_first_choice + self.diverted + self.failed


class Traffic:
    """One route's requests at one process. It keeps only the gateway's own words, never a vendor's or a client's."""

    def __init__(self, route: Route) -> None:
        self.route = route
        self.first_choice = route.targets[0]
        self.serving = route.targets[0]
        self.why_diverted = ""
        self.why_failed = ""
        self._tally = Tally()

    def take_tally(self) -> Tally:
        tally = self._tally
        self._tally = Tally()
        return tally

    def forget_reasons(self) -> None:
        self.why_diverted = ""
        self.why_failed = ""

    def count(self, request: RequestFinished) -> None:
        if request.error:
            self._count_error(request, request.error)
        elif request.served_by and self.route.is_first_choice(request.served_by):
            self._tally.on_first_choice += 1
            self.first_choice = request.served_by
        elif request.served_by and request.result == "rescued":
            self._count_rescue(request, request.served_by)

    def passed_by(self, target: Target, state: str) -> None:
        """The call that failed says more, but another process may have made it."""
        if self.route.is_first_choice(target) and not self.why_diverted:
            self.first_choice = target
            self.why_diverted = state.replace("_", " ")

    def _count_rescue(self, request: RequestFinished, served_by: Target) -> None:
        tried = [outcome for outcome in request.outcomes if self.route.is_first_choice(outcome.target)]
        faults = self._faults(tried)
        if tried and not faults:
            return
        self._tally.diverted += 1
        self.serving = served_by
        if faults:
            self.first_choice = faults[0].target
            self.why_diverted = _reason(faults[0])

    def _count_error(self, request: RequestFinished, error: GatewayError) -> None:
        if isinstance(error, StoppedException):
            if request.served_by is None and request.seconds >= GAVE_UP_SECONDS:
                self._tally.failed += 1
                self.why_failed = f"clients give up after {request.seconds:.0f} s with no answer"
            return
        faults = self._faults(request.outcomes)
        if isinstance(error, BadRequestException) or (request.outcomes and not faults):
            return
        self._tally.failed += 1
        reasons = {fault.target.provider: _reason(fault) for fault in faults}
        self.why_failed = "; ".join(f"{provider}: {reason}" for provider, reason in reasons.items()) or error.category

    def _faults(self, outcomes: list[Outcome]) -> list[Outcome]:
        return [one for one in outcomes if one.error and not one.skipped and self._is_targets_fault(one.error)]

    def _is_targets_fault(self, error: GatewayError) -> bool:
        if isinstance(error, LostRaceException):
            return True
        if error.category == "model_unavailable" and is_glob(self.route.name):  # the client made the name up
            return False
        return error.scope != "request" or error.category == "stream_error"


def _reason(fault: Outcome) -> str:
    assert fault.error
    if isinstance(fault.error, LostRaceException):
        return "too slow"
    return f"{fault.error.category}, {fault.error.reason}"
