"""Which deployments one request may use, and in what order: by stored state, or else by rank and weight."""

import hashlib
import math
import random
from collections import Counter

from gateway.routes import Deployment, Route, Target
from providers.errors import BadRequestException
from providers.formats.endpoint import Pin


def keeps_conversations(route: Route) -> bool:
    """Whether the order depends on the conversation. If not, nobody need work out which one a request is in."""
    return bool(route.session_ttl) and (route.has_peers or any(len(one.deployments) > 1 for one in route.targets))


def deployment_order(route: Route, conversation: bytes | None = None) -> list[Deployment]:
    """Targets of one rank are drawn by weight, and a provider's keys evenly, to spread the load.

    A conversation's draws are hashes (rendezvous hashing), so it gets the same order in each turn. A peer or key that
    fails or is removed changes no other's draw, so only its own conversations move, each to its own second place.
    """
    deployments: list[Deployment] = []
    for target in _by_rank_and_weight(route.targets, conversation) if route.has_peers else route.targets:
        deployments += (
            target.deployments
            if len(target.deployments) == 1
            else sorted(target.deployments, key=lambda one: _draw(conversation, one.account))
        )
    return deployments


def _by_rank_and_weight(targets: list[Target], conversation: bytes | None) -> list[Target]:
    listed: Counter[str] = Counter()  # one model can be listed twice with other settings, and each needs its own draw
    draws = {}
    for target in targets:
        name = str(target)
        listed[name] += 1
        draws[target] = _draw(conversation, f"{name}|{listed[name]}") / target.weight
    return sorted(targets, key=lambda target: (target.rank, draws[target]))


def _draw(conversation: bytes | None, name: str) -> float:
    """An exponential draw. Divided by a weight, it is the lowest of several in proportion to that weight."""
    if conversation is None:
        return random.expovariate(1)
    hashed = hashlib.sha256(conversation + name.encode()).digest()
    return -math.log((int.from_bytes(hashed[:8]) + 1) / 2**64)


def pinned_deployments(route: Route, pin: Pin) -> list[Deployment]:
    """State that did not pass through the gateway is taken to be at the route's first provider that can hold any."""
    able = [target for target in route.targets if target.destination.provider.responses]
    provider = (pin.provider or next((target.provider for target in able if not target.is_canary), "")).lower()
    deployments = [
        deployment for target in able if target.provider.lower() == provider for deployment in target.deployments
    ]
    if not deployments:
        raise stored_state_unavailable(pin, 400, f"for route '{route.name}'")
    return [
        deployment for deployment in deployments if pin.account and deployment.account.endswith(pin.account)
    ] or deployments


def stored_state_unavailable(pin: Pin, status: int, scope: str) -> BadRequestException:
    where = pin.provider and f"is stored at provider '{pin.provider}', which is no longer configured or allowed"
    message = f"{pin.what} {where or 'needs a provider that stores responses, and none is configured'} {scope}."
    return BadRequestException(message, http_status=status, code="stored_state_unavailable")
