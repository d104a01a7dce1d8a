from aiohttp import web
from msgspec import Struct

from gateway.admission.capacity import Lease
from gateway.events import Run
from gateway.routes import Route, Target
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
    lease: Lease
    reply_headers: dict[str, str]
    onward_headers: dict[str, str]
    own_timeout: float | None  # from x-gateway-timeout
    client_timeout: float | None  # how long the client says that it will wait
    stalled_client_timeout: float  # how long it may leave a reply unread
