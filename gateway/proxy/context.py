from aiohttp import web
from msgspec import Struct

from gateway.admission.capacity import Lease
from gateway.admission.rates.limiter import RequestRates
from gateway.admission.turns import Turns
from gateway.condition import Condition
from gateway.events import Run
from gateway.proxy.kept_response import KeptResponse
from gateway.proxy.recall import Recall
from gateway.routes import Deployment, Route, Target
from gateway.spend.budgets import Budgets
from gateway.timeline import Timeline
from providers.formats.endpoint import ClientRequest, Endpoint, Pin


class RequestContext(Struct, kw_only=True):
    """One routed request. It keeps the route that it began with, whatever is reloaded meanwhile."""

    http: web.BaseRequest
    endpoint: Endpoint
    request: ClientRequest
    route: Route
    pin: Pin | None
    session: str | None
    treated_as_down: list[Target]  # by x-gateway-skip
    run: Run
    timeline: Timeline
    is_low_priority: bool
    lease: Lease
    turns: Turns
    body_bytes: int
    rates: RequestRates
    reply_headers: dict[str, str]
    onward_headers: dict[str, str]
    own_timeout: float | None  # from x-gateway-timeout
    client_timeout: float | None  # how long the client says that it will wait
    stalled_client_timeout: float  # how long it may leave a reply unread
    recall: Recall | None = None  # of a Responses request, while conversations are kept
    kept: KeptResponse | None = None  # the same, for a request about one stored response


def rate_obstacle(context: RequestContext, deployment: Deployment, now: float) -> Condition | None:
    has_other_targets = len(context.route.targets) > 1 and context.pin is None
    return context.rates.obstacle(
        deployment, now, may_spill=has_other_targets or len(deployment.target.deployments) > 1
    )


def budget_obstacle(budgets: Budgets, context: RequestContext, deployment: Deployment, now: float) -> Condition | None:
    runs_model = context.endpoint.runs_model
    return budgets.obstacle(context.run.client, deployment.target) if runs_model else None
