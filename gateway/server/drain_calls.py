"""The calls behind `llm-gateway drain` and `undrain`."""

import asyncio
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Annotated

import msgspec
from aiohttp import web

from gateway.clock import Clock
from gateway.config.load import Config
from gateway.events import AdminCallRefused, DrainChanged, Emit
from gateway.proxy.error_replies import error_response, json_response
from gateway.routes import Route
from gateway.routing.router import Router
from gateway.state.drain_sync import DrainSync
from gateway.state.drains import Drains, is_emptied
from providers.errors import BadRequestException, GatewayError
from providers.formats.endpoint import openai_envelope

DRAIN_PATHS = ("/admin/drain", "/admin/undrain")
LONGEST_DRAIN_SECONDS = 366 * 86_400
LARGEST_BODY_BYTES = 4096
BODY_SECONDS = 5.0
STORE_SECONDS = 3.0


class _Order(msgspec.Struct, forbid_unknown_fields=True):
    name: Annotated[str, msgspec.Meta(min_length=1, max_length=512)]
    seconds: Annotated[float, msgspec.Meta(gt=0, le=LONGEST_DRAIN_SECONDS)] = 3600


class DrainCalls:
    def __init__(self, drains: Drains, sync: DrainSync, emit: Emit, clock: Clock) -> None:
        self._drains = drains
        self._sync = sync
        self._emit = emit
        self._clock = clock

    async def handle(self, http: web.BaseRequest, config: Config) -> web.Response:
        try:
            config.access.admit_change(http.headers)
            order = await _read_order(http)
            await self._exchange_with_store()  # it may hold an order that has not reached this process
            name = order.name.strip()
            if http.path == "/admin/drain":
                names, seconds = [self._checked_for_drain(name, config.router)], order.seconds
            else:
                names, seconds = self._drains_under(name, config.router), 0
        except GatewayError as error:
            self._emit(AdminCallRefused(http.path, error.http_status, error.code or error.category, http.remote))
            return error_response(error, openai_envelope(error, {}), {})
        for name in names:
            self._drains.order(name, seconds, self._clock.now(), self._clock.wall())
        store_error: str | None = "the caller left before the store answered"
        try:
            store_error = await self._exchange_with_store()
        finally:  # the order stands even if its caller has left
            for name in names:
                self._emit(DrainChanged(name, seconds, http.remote, store_error))
        drained = self._drains.in_force(self._clock.now())
        return json_response(
            {
                "changed": names,
                "drains": drained,
                "stranded": _stranded(config, drained),
                "shared_state": config.fixed_at_start["shared_state"] is not None,
                "store_error": store_error,
            }
        )

    async def _exchange_with_store(self) -> str | None:
        try:
            return await asyncio.wait_for(self._sync.sync(), STORE_SECONDS)
        except TimeoutError:
            return f"no answer from the store within {STORE_SECONDS:g} s"

    def _checked_for_drain(self, given: str, router: Router) -> str:
        name = _known_name(given, router)
        others = self._drains.in_force(self._clock.now()).keys() - {name.lower()}
        after = others | {name.lower()}
        emptied = {
            route.name: None
            for route in _routes_at_stake(router, after)
            if is_emptied(route, after) and not is_emptied(route, others)
        }
        if emptied:
            message = f"Draining {name} would leave no target on: {', '.join(emptied)}."
            message += f" Already drained: {', '.join(sorted(others))}." if others else ""
            raise BadRequestException(message, http_status=409, code="last_target")
        return name

    def _drains_under(self, given: str, router: Router) -> list[str]:
        """A provider's name also ends the drains of its models. A drained name need no longer be in the file."""
        drained = self._drains.in_force(self._clock.now())
        provider = given.partition("/")[0].lower()
        found = [key for key in drained if given.lower() in (key, key.partition("/")[0])]
        if not found:
            name = _known_name(given, router)
            if provider in drained:
                message = f"{name} is drained because all of {provider} is; undrain {provider}"
                raise BadRequestException(message, http_status=409, code="provider_drained")
        return found


async def _read_order(http: web.BaseRequest) -> _Order:
    if http.method != "POST":
        raise BadRequestException("Use POST", http_status=405, code="method_not_allowed")
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return msgspec.json.decode(await http.clone(client_max_size=LARGEST_BODY_BYTES).read(), type=_Order)
    except (ValueError, RecursionError, TimeoutError, web.HTTPException, web.RequestPayloadError):
        message = 'Send JSON such as {"name": "openai", "seconds": 3600}, for at most 366 days'
        raise BadRequestException(message, code="invalid_order") from None


def _known_name(given: str, router: Router) -> str:
    """As the file spells it. A target that takes its model from the client makes every model of its provider known."""
    targets = [target for route in router.routes.values() for target in route.targets]
    known = {one.name.lower(): one.name for one in router.providers.values()}
    known |= {str(target).lower(): str(target) for target in targets if target.model}
    if name := known.get(given.lower()):
        return name
    provider, _, model = given.partition("/")
    if model and model.isprintable() and "*" not in model:
        takes_any = any(target.provider.lower() == provider.lower() and not target.model for target in targets)
        route = None if takes_any else router.find(given)  # a chain, where clients may name one
        if takes_any or (route and str(route.targets[0]).lower() == given.lower()):
            return f"{known[provider.lower()]}/{model}"
    message = f"No provider or target is named '{given}'. The names are: {', '.join(sorted(known.values()))}."
    raise BadRequestException(message, http_status=404, code="unknown_name")


def _stranded(config: Config, drained: Collection[str]) -> list[str]:
    """Where the drains leave only targets that some clients may not use. Their labels are never overruled."""
    found = []
    for labels in set(config.required_labels.values()) - {frozenset()}:
        for route in config.router.routes.values():
            theirs = replace(route, targets=route.targets_labelled(labels))
            if is_emptied(theirs, drained) and not is_emptied(route, drained):
                found.append(f"Clients that require {', '.join(sorted(labels))} have no target on {route.name}.")
    return sorted(found)


def _routes_at_stake(router: Router, drained: Collection[str]) -> Iterator[Route]:
    """The file's routes, and what those that take the client's model become for each drained model."""
    yield from router.routes.values()
    globs = [name for name, route in router.routes.items() if not all(target.model for target in route.targets)]
    for model in filter(None, (key.partition("/")[2] for key in drained)):
        for asked in (model, *(glob.replace("*", model, 1) for glob in globs)):
            if (route := router.find(asked)) and route.name in router.routes:
                yield route
