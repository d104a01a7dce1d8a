"""Reads the usage of a Messages reply."""

from msgspec.structs import replace

from providers.formats.billing import label, stated_cost
from providers.neutral.types import Billing, Usage, count
from providers.wire import Json, as_list, dig

MAX_STEPS = 200

_IN_TOTALS = ("message", "fallback_message")  # compaction and an advisor's steps are listed only in `iterations`


def read_usage(usage: object, model: object) -> Usage:
    if type(usage) is not dict:
        return Usage()
    iterations = [step for step in as_list(usage.get("iterations"))[:MAX_STEPS] if type(step) is dict]
    fallback = next((step.get("model") for step in iterations if step.get("type") == "fallback_message"), None)
    speed = label(usage.get("speed"))
    billing = Billing(
        units={"web_searches": count(dig(usage, "server_tool_use", "web_search_requests"))},
        cost=stated_cost(usage),
        model=label(fallback or model),
        is_fallback=bool(fallback),
        service_tier=label(usage.get("service_tier")),
        speed=speed,
        geography=label(usage.get("inference_geo")),
        steps=tuple(_step(step, speed) for step in iterations if step.get("type") not in _IN_TOTALS),
    )
    return replace(_tokens(usage), billing=billing)


def _step(step: Json, speed: str) -> Usage:
    """An advisor names its own model, which runs at the usual speed."""
    model = label(step.get("model"))
    return replace(_tokens(step), billing=Billing(model=model, speed="" if model else speed))


def _tokens(usage: Json) -> Usage:
    cached = count(dig(usage, "cache_read_input_tokens"))
    cache_written = count(dig(usage, "cache_creation_input_tokens"))
    return Usage(
        input=count(dig(usage, "input_tokens")) + cached + cache_written,
        output=count(dig(usage, "output_tokens")),
        cached=cached,
        cache_written=cache_written,
        cache_written_1h=min(count(dig(usage, "cache_creation", "ephemeral_1h_input_tokens")), cache_written),
        reasoning=count(dig(usage, "output_tokens_details", "thinking_tokens")),
    )
