"""What a call costs: by the file's `price`, or else as its vendor states, or else by the catalog."""

from collections.abc import Iterable
from dataclasses import astuple

from msgspec.structs import replace

from gateway.routes import Prices, Target
from gateway.spend.list_price import Cost, list_price
from providers.formats.media.usage import of_transcript
from providers.neutral.types import Billing, Usage
from providers.profiles.catalog import Listing, ModelAddress, look_up

REGIONAL_PREMIUM = 1.1  # for Claude that is kept to one geography; the catalog has it only for Bedrock


def unpriced(targets: Iterable[Target]) -> list[Target]:
    """The targets whose calls would count as free.

    A target that takes the client's model passes if the catalog can know its provider.
    """

    def is_listed(target: Target) -> bool:
        address = target.destination.catalog_address
        return _priced(address) is not None if target.model else address.may_be_listed

    return [target for target in targets if target.price is None and not is_listed(target)]


def is_free(target: Target) -> bool:
    """Only by the file's word."""
    return target.price is not None and not any(astuple(target.price))


def cost_of(usage: Usage, target: Target, when: float) -> Cost | None:
    """None where the target has no price and its vendor states none."""
    cost = _as_counted(usage, target, when)
    seconds = usage.billing.units.get("audio_seconds") if usage.billing else None
    if cost and not cost.amount and seconds and not usage.input:  # counted in seconds, but sold by the token
        cost = _as_counted(of_transcript(seconds), target, when)
        return cost and Cost(cost.amount, is_estimate=cost.amount > 0)
    return cost


def _as_counted(usage: Usage, target: Target, when: float) -> Cost | None:
    billing = usage.billing or Billing()
    if target.price:
        # The file's currency is not known, so no price in dollars is mixed in, not even an advisor's.
        has_advisor = any(step.billing and step.billing.model for step in billing.steps)
        return Cost(_at_written_price(usage.with_steps(), target.price), is_estimate=has_advisor)
    if billing.cost is not None:
        return Cost(billing.cost)
    listing = _listing(billing, target)
    if listing is None:
        return None
    costs = [list_price(usage, listing, when)]
    for step in billing.steps:
        is_by_another_model = bool(step.billing and step.billing.model)
        own = _named_listing(step.billing, target) if step.billing else None
        cost = list_price(step, own or listing, when)
        costs.append(replace(cost, is_estimate=True) if is_by_another_model and not own else cost)
    premium = REGIONAL_PREMIUM if _is_regional(billing, target) else 1
    return Cost(premium * sum(cost.amount for cost in costs), any(cost.is_estimate for cost in costs))


def _priced(address: ModelAddress) -> Listing | None:
    """The catalog lists with no rate both free models and those whose price it does not know."""
    listing = look_up(address)
    if listing is None:
        return None
    prices = listing.model.prices
    latest = prices[-1].prices if isinstance(prices, list) else prices
    return listing if vars(latest) else None


def _listing(billing: Billing, target: Target) -> Listing | None:
    """The target's own name says more than the reply's, such as a region, unless another model answered."""
    asked = _priced(target.destination.catalog_address)
    is_alias = target.model.endswith("latest") or not any(map(str.isdigit, target.model))
    if asked and not (is_alias or billing.is_fallback):
        return asked
    return _named_listing(billing, target) or asked


def _named_listing(billing: Billing, target: Target) -> Listing | None:
    return _priced(replace(target.destination.catalog_address, model=billing.model)) if billing.model else None


def _is_regional(billing: Billing, target: Target) -> bool:
    provider = target.destination.provider
    if provider.vendor.name == "vertex":
        is_in_a_region = "/locations/" in provider.base_url and "/locations/global" not in provider.base_url
        return is_in_a_region and "claude" in target.model.lower()
    return billing.geography == "us"


def _at_written_price(usage: Usage, prices: Prices) -> float:
    cached = prices.input if prices.cached_input is None else prices.cached_input
    written = prices.input if prices.cache_write is None else prices.cache_write
    uncached = max(usage.input - usage.cached - usage.cache_written, 0)
    of_input = uncached * prices.input + usage.cached * cached + usage.cache_written * written
    return (of_input + usage.output * prices.output) / 1e6
