"""`llm-gateway check`: each route's resolved chain, its weak points, and with --live a call to every target."""

import asyncio
import re
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from itertools import groupby
from pathlib import Path
from typing import Literal, NamedTuple
from urllib.parse import urlsplit

from gateway.clock import Clock
from gateway.config.changes import describe_changes
from gateway.config.load import Config, Source
from gateway.failover.call import RequestKind
from gateway.proxy.tiny_call import tiny_call
from gateway.routes import Deployment, Route, Target
from providers.errors import GatewayError
from providers.http.transport import Transport
from providers.profiles.catalog import look_up
from providers.profiles.retirements import retirement_of

CALLS_AT_ONCE = 8
LIVE_TIMEOUT = 60.0
LIKE_WINDOW = 0.9  # vendors' windows of "a million tokens" differ by 5%, which is not worth a warning


class _Probe(NamedTuple):
    """The endpoint of one kind of model, which is told by its name."""

    name_pattern: str
    operation: str | None


class _Result(NamedTuple):
    verdict: Literal["ok", "skip", "FAIL"]
    detail: str


_PROBES = (
    _Probe("rerank", "rerank"),
    _Probe(r"embed|minilm|\b(bge|e5|gte)\b", "embeddings"),
    _Probe("moderation", "moderations"),
    _Probe("whisper|transcribe|tts|dall-e|gpt-image|flux", None),
    _Probe("", "chat/completions"),  # any name
)


def check(source: Source, *, live: bool, against: Path | None = None) -> int:
    config = source.load()
    earlier = replace(source, path=against).load(is_running=True) if against else None
    for route in config.router.routes.values():
        print(f"{route.name}: {_chain(route)}")
        for weakness in (*_weaknesses(route), *_model_weaknesses(route, date.today())):
            print(f"  warning: {weakness}")
    if config.access.is_locked and not config.server.admin_key:
        print("warning: with client keys and no server.admin_key, nobody can read /metrics or /status")
    for weakness in _label_weaknesses(config):
        print(f"warning: {weakness}")
    if earlier:
        print(f"Changes from {against} (config_hash {earlier.config_hash} -> {config.config_hash}):")
        for change in describe_changes(earlier, config) or ["none"]:
            print(f"  {change}")
        if restart_needed := earlier.restart_needed_for(config):
            print(f"warning: only a restart applies {', '.join(restart_needed)}")
    failures = asyncio.run(_call_all(config)) if live else 0
    counted = f"{len(config.router.providers)} providers, {len(config.router.routes)} routes"
    print(f"FAILED: {failures} of the calls" if failures else f"OK: {counted}")
    return int(bool(failures))


def _chain(route: Route) -> str:
    steps = []
    for _, group in groupby(route.usual_targets, lambda target: target.rank):
        peers = list(group)
        total = sum(peer.weight for peer in peers)
        shares = [f" {peer.weight / total:.0%}" if len(peers) > 1 else "" for peer in peers]
        names = [
            f"{peer}{share}{'' if peer.enabled else ' (disabled)'}" for peer, share in zip(peers, shares, strict=True)
        ]
        steps.append(" | ".join(names))
    canaries = [
        f"; canary {one} {(one.canary_share or 0) * 100:g}%{'' if one.enabled else ' (disabled)'}"
        for one in route.targets
        if one.is_canary
    ]
    return " -> ".join(steps) + "".join(canaries)


def _label_weaknesses(config: Config) -> Iterator[str]:
    """Clients that require the same labels are judged together, since there can be thousands."""
    for labels in dict.fromkeys(config.required_labels.values()):
        clients = [config.settings.clients[name] for name, own in config.required_labels.items() if own == labels]
        named = {name.lower() for client in clients for name in client.routes or ()}
        uses_all = any(client.routes is None for client in clients)
        for route in config.router.routes.values():
            count = sum(target.enabled and labels <= target.labels for target in route.usual_targets)
            if (uses_all or route.name.lower() in named) and count < min(2, len(route.usual_targets)):
                lack = "no backup" if count else "no target"
                yield f"clients that require {', '.join(sorted(labels))} have {lack} on {route.name}"


def _weaknesses(route: Route) -> Iterator[str]:
    first = route.targets[0]
    enabled = [target for target in route.usual_targets if target.enabled]
    if not enabled:
        yield "every target is disabled"
    elif len({urlsplit(target.destination.provider.base_url).netloc for target in enabled}) == 1:
        yield "one vendor only, so its outage is the route's outage"
    if _probe(first).operation == "embeddings":
        for target in route.targets:
            if not target.shares_vectors_with(first):
                yield f"{target} is unlike {first} and will get no embeddings; if they match, declare a vector_space"
    if route.policy.failover_on <= {"context_overflow", "content_filter"}:
        yield "failover_on replaces the usual categories, so no outage fails over; also_failover_on adds to them"
    if len(enabled) > 1 and route.hedge_after == "off" and (enabled[0].timeout or 0) >= route.policy.deadline:
        yield f"if {enabled[0]} hangs, its timeout uses up the deadline and no backup is tried"


def _model_weaknesses(route: Route, today: date) -> Iterator[str]:
    enabled = [target for target in route.targets if target.enabled]
    first_window = None
    for target in enabled:
        listing = look_up(target.destination.catalog_address)
        retirement = retirement_of(target.model)
        if retirement:
            tense = "was" if retirement <= today else "will be"
            yield f"the model of {target} {tense} retired by its maker on {retirement}"
        elif listing and listing.model.deprecated:
            yield f"the model of {target} is deprecated, and may be retired already"
        window = listing.model.context_window if listing else None
        if target is enabled[0]:
            first_window = window
        elif window and first_window and window < first_window * LIKE_WINDOW:
            yield f"{target} takes {window:,} tokens and {enabled[0]} {first_window:,}, so long requests can't use it"


def _probe(target: Target) -> _Probe:
    name = "embed" if target.vector_space else target.model.lower()
    return next(probe for probe in _PROBES if re.search(probe.name_pattern, name))


async def _call_all(config: Config) -> int:
    targets = [target for route in config.router.routes.values() for target in route.targets if target.enabled]
    deployments = {deployment.name: deployment for target in targets for deployment in target.deployments}
    transport = Transport(time.time)
    slots = asyncio.Semaphore(CALLS_AT_ONCE)

    async def report(deployment: Deployment) -> bool:
        async with slots:
            result = await _call(transport, deployment)
        siblings = deployment.target.deployments
        which_key = f" (key {siblings.index(deployment) + 1})" if len(siblings) > 1 else ""
        print(f"{result.verdict:4} {deployment.target}{which_key}: {result.detail}")
        return result.verdict == "FAIL"

    try:
        return sum(await asyncio.gather(*map(report, deployments.values())))
    finally:
        await transport.close()


async def _call(transport: Transport, deployment: Deployment) -> _Result:
    target = deployment.target
    probe = _probe(target)
    if not target.model:
        return _Result("skip", "the client names the model")
    if not probe.operation:
        return _Result("skip", "image and audio models have no tiny call")
    timeout = target.timeout or LIVE_TIMEOUT
    started = time.monotonic()
    try:
        async with asyncio.timeout(timeout):
            await tiny_call(deployment, RequestKind(operation=probe.operation), transport, Clock(), {})
    except TimeoutError:
        return _Result("FAIL", f"timeout: no answer within {timeout:g} s")
    except GatewayError as error:
        message = error.message if error.said or not error.hint else f"{error.reason}: {error.hint}"
        return _Result("FAIL", f"{error.category}: {message[:300]!r}")
    return _Result("ok", f"{(time.monotonic() - started) * 1000:.0f} ms")
