"""Turns each call that used tokens into one `Charged` event. Nothing else emits that event."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from gateway import events
from gateway.events import Bill
from gateway.routes import Target
from gateway.spend.pricing import cost_of
from gateway.state.listings import Listings
from providers.errors import ProviderTimeoutException
from providers.neutral.types import Usage

_USUAL_TEST_CALL = Usage(input=10, output=2)


class Charges:
    """A call whose price has yet to be read from the catalog is charged as soon as it has been."""

    def __init__(self, listings: Listings, emit: events.Emit) -> None:
        self._listings = listings
        self._emit = emit

    def listen(self, event: events.Event, when: float) -> None:
        if type(event) is events.AttemptEnded:
            self._charge(event.run.client, event.run.route, event.target, event.bill, when)
        elif type(event) is events.Rehearsed:
            self._charge("", event.run.route, event.target, event.bill, when)
        elif type(event) is events.TestCallEnded:
            self._charge("", event.target.route, event.target, _test_call_bill(event), when)

    def with_cost(
        self, request: events.RequestFinished, when: float, then: Callable[[events.Event, float], None]
    ) -> None:
        """Pass the request on with the cost of all its calls."""
        total = None
        for outcome in request.outcomes:
            if outcome.bill is None:
                continue
            cost = cost_of(outcome.bill.usage, outcome.target, self._listings, when)
            if cost is not None:
                total = (total or 0) + cost
            elif self._listings.want(outcome.target.destination):
                self._listings.after_next_look_up(partial(self.with_cost, request, when, then))
                return
        then(replace(request, cost=total), when)

    def _charge(self, client: str, route: str, target: Target, bill: Bill | None, when: float) -> None:
        if bill is None:
            return
        cost = cost_of(bill.usage, target, self._listings, when)
        if cost is None and self._listings.want(target.destination):
            self._listings.after_next_look_up(partial(self._charge, client, route, target, bill, when))
            return
        self._emit(
            events.Charged(
                client=client,
                route=route,
                target=target,
                purpose=bill.purpose,
                usage=bill.usage,
                cost=cost,
                is_estimate=bill.is_estimate,
            )
        )


def _test_call_bill(call: events.TestCallEnded) -> Bill | None:
    if call.usage and call.usage.input:
        return Bill("test_call", call.usage, is_estimate=False)
    if call.error is None or isinstance(call.error, ProviderTimeoutException):
        return Bill("test_call", _USUAL_TEST_CALL, is_estimate=True)
    return None
