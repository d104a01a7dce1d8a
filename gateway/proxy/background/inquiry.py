"""Asks a provider how a background response is doing."""

import asyncio
from urllib.parse import quote

from gateway.proxy.background.records import Record
from gateway.routes import Deployment, Rank, Target
from gateway.routing.router import Router
from providers.destination import Destination
from providers.errors import GatewayError
from providers.formats.responses.progress import Progress, progress_of
from providers.http.transport import Transport
from providers.provider import Provider
from providers.vendors.openai import OpenAI

ANSWER_SECONDS = 10


class LostError(Exception):
    """The provider does not have the response, or will not show it to our key."""


def find_deployment(record: Record, router: Router) -> Deployment | None:
    """The one that began the response, or its nearest match in today's file. None if the provider has left the file."""
    provider = router.providers.get(record.provider.lower())
    if provider is None:
        return None
    matches = [
        target
        for route in router.routes.values()
        for target in route.targets
        if target.provider == provider.name and target.model in (record.model, "")
    ]
    listed = min(matches, key=lambda target: (target.route != record.route, not target.model), default=None)
    deployments = (listed.with_model(record.model) if listed else _target(record, provider)).deployments
    return next((one for one in deployments if one.account == record.account), deployments[0])


def stand_in_target(record: Record) -> Target:
    """For a provider that has left the file. It can be charged at the catalog's price, but not called."""
    return _target(record, Provider(record.provider, OpenAI(""), catalog_vendor=record.catalog_vendor))


async def ask(transport: Transport, deployment: Deployment, own_id: str) -> Progress | None:
    """None if the provider gives no answer for now."""
    target = deployment.target
    call = target.destination.call(f"responses/{quote(own_id, safe=':=')}", b"", headers={}, method="GET")
    del call.headers["content-type"]  # some servers would parse the missing JSON
    try:
        async with asyncio.timeout(ANSWER_SECONDS):
            exchange = await transport.open(call, deployment.key, target.connect_timeout)
            return progress_of(await exchange.read_whole(lambda _: None))
    except TimeoutError:
        return None
    except GatewayError as error:
        if error.provider_status in (400, 401, 403, 404, 405, 410):
            raise LostError from None
        return None


def _target(record: Record, provider: Provider) -> Target:
    return Target(route=record.route, destination=Destination(provider, record.model), rank=Rank(0, 0))
