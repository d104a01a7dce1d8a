"""Turns each call that used tokens into one `Charged` event. Nothing else emits that event."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from gateway import events
from gateway.events import Bill
from gateway.routes import Target
from gateway.spend.pricing import cost_of
from gateway.state.bounded import BoundedDict
from gateway.state.listings import Listings
from providers.errors import ProviderTimeoutException
from providers.neutral.types import Usage

MAX_REQUESTS = 100_000

_USUAL_TEST_CALL = Usage(input=10, output=2)


class Charges:
    """A call whose price has yet to be read from the catalog is charged as soon as it has been."""

    def __init__(self, listings: Listings, emit: events.Emit) -> None:
        self._listings = listings
        self._emit = emit
        # The costs of each running request's calls. It is known by its `Run` itself, since clients choose the ids.
        self._costs: BoundedDict[int, list[float | None]] = BoundedDict(MAX_REQUESTS)

    def listen(self, event: events.Event, when: float) -> None:
        if type(event) is events.AttemptEnded:
            costs = self._costs.setdefault(id(event.run), [])
            self._charge(event.run.client, event.run.route, event.target, event.bill, when, costs, event.run.team)
        elif type(event) is events.Rehearsed:
            self._charge("", event.run.route, event.target, event.bill, when, [])
        elif type(event) is events.TestCallEnded:
            self._charge("", event.target.route, event.target, _test_call_bill(event), when, [])

    def with_cost(
        self, request: events.RequestFinished, when: float, then: Callable[[events.Event, float], None]
    ) -> None:
        """Pass the request on with the sum of its calls' charges, once they have all been made."""
        billed = [outcome.target.destination for outcome in request.outcomes if outcome.bill]
        if len(self._costs.get(id(request.run), ())) < len(billed) and any(map(self._listings.want, billed)):
            self._listings.after_next_look_up(partial(self.with_cost, request, when, then))
            return
        known = [cost for cost in self._costs.pop(id(request.run), ()) if cost is not None]
        then(replace(request, cost=sum(known) if known else None), when)

    def _charge(
        self,
        client: str,
        route: str,
        target: Target,
        bill: Bill | None,
        when: float,
        costs: list[float | None],
        team: str = "",
    ) -> None:
        if bill is None:
            return
        cost = cost_of(bill.usage, target, self._listings, when)
        if cost is None and self._listings.want(target.destination):
            self._listings.after_next_look_up(partial(self._charge, client, route, target, bill, when, costs, team))
            return
        costs.append(cost)
        self._emit(
            events.Charged(
                client=client,
                team=team,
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
