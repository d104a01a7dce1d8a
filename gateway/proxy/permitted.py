"""The route of a request and the targets that it skips, as far as its client may choose them."""

from aiohttp import web

from gateway.admission import model_fields
from gateway.admission.auth import Client
from gateway.config.load import Config
from gateway.globs import is_glob
from gateway.routes import Route, Target
from gateway.routing.balancer import stored_state_unavailable
from providers.errors import BadRequestException
from providers.formats.endpoint import ClientRequest, Pin


def named_route(model: str, config: Config, client: Client) -> Route:
    route = config.router.find(model)
    if route is None:
        raise config.router.unknown(model, _visible(config, client))
    if not client.may_use(route.name):
        message = f"Client '{client.name}' may not use this route, only: {', '.join(_visible(config, client))}"
        raise BadRequestException(message, http_status=403, code="route_not_allowed", param="model")
    return route


def skipped_targets(http: web.BaseRequest, route: Route, config: Config, client: Client) -> list[Target]:
    if "x-gateway-skip" not in http.headers:
        return []
    if not client.may_skip:
        message = f"Client '{client.name}' may not send x-gateway-skip; it needs 'may_skip: true'"
        raise BadRequestException(message, http_status=403, code="skip_not_allowed")
    names = {name.strip().lower() for name in ",".join(http.headers.getall("x-gateway-skip")).split(",")} - {""}
    if not names <= config.router.providers.keys():  # or a game day with a typing error would prove nothing
        known = ", ".join(dict.fromkeys(target.provider for target in route.targets))
        message = f"x-gateway-skip names an unknown provider. This route has: {known}"
        raise BadRequestException(message, code="invalid_header")
    return [target for target in route.targets if target.provider.lower() in names]


def keep_to_routes(request: ClientRequest, route: Route, allowed: frozenset[str], config: Config) -> None:
    if is_glob(route.name):
        model_fields.refuse_compound_name(request.model)
    model_fields.refuse_other_models(request, config.router.models_of(allowed))


def storing_route(pin: Pin | None, config: Config, client: Client) -> Route:
    assert pin, "a request that names no model names a stored response"
    if route := config.router.storing(pin.provider, client.may_use):
        return route
    raise stored_state_unavailable(pin, 404, "for this client")


def _visible(config: Config, client: Client) -> list[str]:
    return [name for name in config.router.routes if client.may_use(name)]
