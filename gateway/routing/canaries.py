"""Which of a route's canaries, if any, goes first for one request. The request never sees the others."""

import hashlib
import random
from dataclasses import replace

from gateway.routes import Route, Target


def drawn_canary(route: Route, conversation: bytes | None) -> Target | None:
    """A conversation's draw is a hash, so it is the same in every turn, and raising a share only adds conversations."""
    if conversation is None:
        draw = random.random()
    else:
        draw = int.from_bytes(hashlib.sha256(conversation + b"canary").digest()[:6]) / 2**48
    for target in route.targets:
        draw -= target.canary_share or 0
        if draw < 0:
            return target if target.enabled else None
    return None


def canary_at_home(homes: list[Target], drawn: Target | None) -> Target | None:
    """For a request whose past is stored at `homes`. It stays there, whatever was drawn."""
    if drawn in homes:
        return drawn
    return homes[0] if all(home.is_canary for home in homes) else None


def with_only(canary: Target | None, route: Route) -> Route:
    """The canary's calls are added to `max_attempts`, so that the route behind it has as many as ever."""
    if canary is None:
        return replace(route, targets=route.usual_targets)
    policy = replace(route.policy, max_attempts=route.policy.max_attempts + len(canary.deployments))
    return replace(route, targets=[*route.usual_targets, canary], policy=policy)
