"""Which deployments one request may use, and in what order: by stored state, or else by rank and weight."""

import random

from gateway.routes import Deployment, Route
from providers.errors import BadRequestException
from providers.formats.endpoint import Pin


def deployment_order(route: Route) -> list[Deployment]:
    """Targets of one rank are drawn by weight, and a provider's keys are shuffled, to spread the load."""
    targets = route.targets
    deployments: list[Deployment] = []
    if route.has_peers:
        targets = sorted(targets, key=lambda target: (target.rank, random.expovariate(target.weight)))
    for target in targets:
        deployments += (
            target.deployments
            if len(target.deployments) == 1
            else random.sample(target.deployments, len(target.deployments))
        )
    return deployments


def pinned_deployments(route: Route, pin: Pin) -> list[Deployment]:
    """State that did not pass through the gateway is taken to be at the route's first provider that can hold any."""
    able = [target for target in route.targets if target.destination.provider.responses]
    provider = (pin.provider or (able[0].provider if able else "")).lower()
    deployments = [
        deployment for target in able if target.provider.lower() == provider for deployment in target.deployments
    ]
    if not deployments:
        raise stored_state_unavailable(pin, 400, f"for route '{route.name}'")
    return [
        deployment for deployment in deployments if pin.account and deployment.account.endswith(pin.account)
    ] or deployments


def stored_state_unavailable(pin: Pin, status: int, scope: str) -> BadRequestException:
    where = f"is stored at provider '{pin.provider}', which is no longer configured" if pin.provider else None
    message = f"{pin.what} {where or 'needs a provider that stores responses, and none is configured'} {scope}."
    return BadRequestException(message, http_status=status, code="stored_state_unavailable")
