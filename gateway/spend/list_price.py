"""One call at the catalog's prices. `genai-prices` reads the kinds of token and does the sums."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct

from providers.neutral.types import Billing, Usage
from providers.profiles.catalog import Listing, vendors

if TYPE_CHECKING:
    from genai_prices.types import Provider

MAX_TOOL_CALLS = 1000  # of one kind in one call; a higher count is the provider's mistake

# The vendor and flavor under which the library knows each shape of usage, and the field that it looks in.
_EXTRACTORS = {
    "chat": ("openai", "chat", "usage"),
    "images": ("openai", "images", "usage"),
    "gemini": ("google", "default", "usageMetadata"),
}
# US dollars for one use of a hosted tool that the catalog has no price for: about what OpenAI asks.
_USUAL_FEES = {
    "web_searches": 0.01,
    "storage_searches": 0.0025,
    "code_executions": 0.03,
    "generated_images": 0.04,
}
_STANDARD = ("", "auto", "default", "standard", "on_demand")


class Cost(Struct, frozen=True):
    amount: float
    is_estimate: bool = False


def list_price(usage: Usage, listing: Listing, when: float) -> Cost:
    billing = usage.billing or Billing()
    asked = {"service_tier": billing.service_tier, "speed": billing.speed}
    context = {name: value for name, value in asked.items() if value}
    moment = datetime.fromtimestamp(when, UTC)
    totals = _totals(usage)
    units = _kinds_of_token(billing) | totals | dict(billing.units)
    units |= {tool: min(units[tool], MAX_TOOL_CALLS) for tool in _USUAL_FEES.keys() & units.keys()}
    standard = listing.model.get_prices(moment)
    if units.get("audio_seconds") and standard.audio_hours and not standard.input_audio_mtok:
        # Audio that is sold by the second is not paid for again as tokens.
        units["input_tokens"] = max(usage.input - int(units.pop("input_audio_tokens", 0)), 0)
    is_estimate = False
    try:
        price = listing.model.calc_price(units, listing.vendor, genai_request_timestamp=moment, price_context=context)
    except ValueError:  # the counts contradict each other, such as more audio tokens than tokens
        price = listing.model.calc_price(
            _of_no_kind(totals), listing.vendor, genai_request_timestamp=moment, price_context=context
        )
        is_estimate = True
    if any(value not in _STANDARD for value in context.values()):
        is_estimate |= price.model_price == standard  # the catalog lacks this tier
    fees = sum(
        fee * float(units[tool])
        for tool, fee in _USUAL_FEES.items()
        if units.get(tool) and getattr(price.model_price, f"{tool}_kcount", None) is None
    )
    return Cost(float(price.total_price) + fees, is_estimate or fees > 0)


def _totals(usage: Usage) -> dict[str, float | Decimal]:
    """Ours win over the library's reading: they hold the estimates, and what some vendors count only in a total."""
    cached = min(usage.cached, usage.input)
    written = min(usage.cache_written, usage.input - cached)
    written_1h = min(usage.cache_written_1h, written)
    return {
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "output_reasoning_tokens": min(usage.reasoning, usage.output),
        "cache_read_tokens": cached,
        "cache_write_tokens": written,
        "cache_write_5m_tokens": written - written_1h,
        "cache_write_1h_tokens": written_1h,
    }


def _of_no_kind(totals: dict[str, float | Decimal]) -> dict[str, float | Decimal]:
    return {name: totals[name] for name in ("input_tokens", "output_tokens", "cache_read_tokens")}


def _kinds_of_token(billing: Billing) -> dict[str, float | Decimal]:
    if billing.shape not in _EXTRACTORS:
        return {}
    vendor, flavor, field = _EXTRACTORS[billing.shape]
    try:
        _, usage = _vendor(vendor).extract_usage({field: billing.usage}, api_flavor=flavor)
    except (ValueError, TypeError, AttributeError, ArithmeticError):  # a provider can put anything there
        return {}
    return dict(vars(usage))


@cache
def _vendor(name: str) -> "Provider":
    return next(vendor for vendor in vendors() if vendor.id == name)
