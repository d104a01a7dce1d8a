"""Turns each call that used tokens into one `Charged` event. Nothing else emits that event."""

from msgspec.structs import replace

from gateway import events
from gateway.events import Bill
from gateway.routes import Target
from gateway.spend.list_price import Cost
from gateway.spend.pricing import cost_of
from gateway.state.bounded import BoundedDict
from providers.errors import ProviderTimeoutException
from providers.neutral.types import Usage

MAX_REQUESTS = 100_000

_USUAL_TEST_CALL = Usage(input=10, output=2)


class Charges:
    def __init__(self, emit: events.Emit) -> None:
        self._emit = emit
        # The costs of each running request's calls. It is known by its `Run` itself, since clients choose the ids.
        self._costs: BoundedDict[int, list[Cost | None]] = BoundedDict(MAX_REQUESTS)

    def listen(self, event: events.Event, when: float) -> None:
        if type(event) is events.AttemptEnded:
            costs = self._costs.setdefault(id(event.run), [])
            self._charge(event.run.client, event.run.route, event.target, event.bill, when, costs, event.run.team)
        elif type(event) is events.BilledLate:
            self._charge(event.client, event.route, event.target, event.bill, when, [], event.team)
        elif type(event) is events.Rehearsed:
            self._charge("", event.run.route, event.target, event.bill, when, [])
        elif type(event) is events.TestCallEnded:
            self._charge("", event.target.route, event.target, _test_call_bill(event), when, [])

    def with_cost(self, request: events.RequestFinished) -> events.RequestFinished:
        """The request with the sum of its calls' charges."""
        known = [cost for cost in self._costs.pop(id(request.run), ()) if cost is not None]
        total = sum(cost.amount for cost in known) if known else None
        return replace(request, cost=total, cost_is_estimate=any(cost.is_estimate for cost in known))

    def _charge(
        self,
        client: str,
        route: str,
        target: Target,
        bill: Bill | None,
        when: float,
        costs: list[Cost | None],
        team: str = "",
    ) -> None:
        if bill is None:
            return
        cost = cost_of(bill.usage, target, when)
        costs.append(cost)
        if bill.is_provisional:
            return
        self._emit(
            events.Charged(
                client=client,
                team=team,
                route=route,
                target=target,
                purpose=bill.purpose,
                usage=bill.usage.with_steps(),
                cost=cost.amount if cost else None,
                is_estimate=bill.is_estimate or bool(cost and cost.is_estimate),
            )
        )


def _test_call_bill(call: events.TestCallEnded) -> Bill | None:
    if call.usage and call.usage.input:
        return Bill("test_call", call.usage, is_estimate=False)
    if call.error is None or isinstance(call.error, ProviderTimeoutException):
        return Bill("test_call", _USUAL_TEST_CALL, is_estimate=True)
    return None
