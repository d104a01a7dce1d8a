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
        if isinstance(event, events.AttemptEnded):
            bill = event.bill
            client = event.run.client
        elif isinstance(event, events.Rehearsed):
            bill = event.bill
            client = ""
        elif isinstance(event, events.TestCallEnded):
            bill = _test_call_bill(event)
            client = ""
        else:
            return
        if bill:
            self._once_priced([event.target], partial(self._charge, client, event.run.route, event.target, bill, when))

    def with_cost(
        self, request: events.RequestFinished, when: float, then: Callable[[events.Event, float], None]
    ) -> None:
        """Pass the request on with the cost of all its calls."""
        billed = [outcome.target for outcome in request.outcomes if outcome.bill]
        self._once_priced(billed, lambda: then(replace(request, cost=self._total(request.outcomes, when)), when))

    def _once_priced(self, targets: list[Target], then: Callable[[], None]) -> None:
        self._listings.when_known([target.destination for target in targets if target.price is None], then)

    def _charge(self, client: str, route: str, target: Target, bill: Bill, when: float) -> None:
        self._emit(
            events.Charged(
                client=client,
                route=route,
                target=target,
                purpose=bill.purpose,
                usage=bill.usage,
                cost=cost_of(bill.usage, target, self._listings, when),
                is_estimate=bill.is_estimate,
            )
        )

    def _total(self, outcomes: list[events.Outcome], when: float) -> float | None:
        costs = [cost_of(one.bill.usage, one.target, self._listings, when) for one in outcomes if one.bill]
        known = [cost for cost in costs if cost is not None]
        return sum(known) if known else None


def _test_call_bill(call: events.TestCallEnded) -> Bill | None:
    if call.usage and call.usage.input:
        return Bill("test_call", call.usage, is_estimate=False)
    if call.error is None or isinstance(call.error, ProviderTimeoutException):
        return Bill("test_call", _USUAL_TEST_CALL, is_estimate=True)
    return None
