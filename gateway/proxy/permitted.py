"""The route of a request and the targets that it skips, as far as its client may choose them."""

from dataclasses import replace

from aiohttp import web

from gateway.admission import model_fields
from gateway.admission.auth import Client
from gateway.config.load import Config
from gateway.globs import is_glob
from gateway.routes import Route, Target
from gateway.routing.balancer import stored_state_unavailable
from providers.errors import BadRequestException
from providers.formats.endpoint import ClientRequest, Pin


def named_route(model: str, config: Config, client: Client, *, keeps_vector_space: bool = False) -> Route:
    """With only the targets that the client may reach. Nothing later in the request knows of any other."""
    route = config.router.find(model)
    if route is None:
        raise config.router.unknown(model, _visible(config, client))
    if not client.may_use(route.name):
        message = f"Client '{client.name}' may not use this route, only: {', '.join(_visible(config, client))}"
        raise BadRequestException(message, http_status=403, code="route_not_allowed", param="model")
    labels = required_labels(config, client)
    if not labels:
        return route
    targets = route.targets_labelled(labels)
    if keeps_vector_space:  # or this client would get other vectors than the route's, under the same name
        targets = [target for target in targets if target.shares_vectors_with(route.targets[0])]
    if all(target.is_canary for target in targets):
        such = "such target that gives its vectors" if keeps_vector_space else "such target"
        message = (
            f"Client '{client.name}' requires providers labelled {', '.join(sorted(labels))},"
            f" and route '{route.name[:100]}' has no {such}"
        )
        raise BadRequestException(message, http_status=403, code="labels_not_met", param="model")
    return replace(route, targets=targets)


def required_labels(config: Config, client: Client) -> frozenset[str]:
    return config.required_labels.get(client.name, frozenset())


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


def refuse_other_models(request: ClientRequest, route: Route, config: Config, client: Client) -> None:
    """A provider that is itself a router would send the request on to whichever model a field names."""
    labels = required_labels(config, client) | route.required_labels
    try:
        if is_glob(route.name):
            model_fields.refuse_compound_name(request.model)
        model_fields.refuse_other_models(request, config.router.models_of(client.routes, labels))
    except BadRequestException as error:
        if client.routes is not None or error.code != "route_not_allowed":
            raise
        message = (
            f"This request must stay with providers labelled {', '.join(sorted(labels))},"
            f" and '{error.param}' could choose a model elsewhere; leave it out"
        )
        raise BadRequestException(message, http_status=403, code="labels_not_met", param=error.param) from None


def storing_route(pin: Pin | None, config: Config, client: Client) -> Route:
    assert pin, "a request that names no model names a stored response"
    if route := config.router.storing(pin.provider, client.may_use, required_labels(config, client)):
        return route
    raise stored_state_unavailable(pin, 404, "for this client")


def _visible(config: Config, client: Client) -> list[str]:
    return [name for name in config.router.routes if client.may_use(name)]
