"""What a call costs: by the file's `price`, or else as its vendor states, or else by the catalog."""

from collections.abc import Iterable
from dataclasses import astuple

from msgspec.structs import replace

from gateway.routes import Prices, Target
from gateway.spend.list_price import Cost, list_price
from providers.neutral.types import Receipt, Usage
from providers.profiles.catalog import Listing, look_up

REGIONAL_PREMIUM = 1.1  # for Claude that is kept to one geography; the catalog has it only for Bedrock


def unpriced(targets: Iterable[Target]) -> list[Target]:
    """The targets whose calls would count as free.

    A target that takes the client's model passes if the catalog can know its provider.
    """

    def is_listed(target: Target) -> bool:
        address = target.destination.catalog_address
        return look_up(address) is not None if target.model else address.may_be_listed

    return [target for target in targets if target.price is None and not is_listed(target)]


def is_free(target: Target) -> bool:
    """Only by the file's word."""
    return target.price is not None and not any(astuple(target.price))


def cost_of(usage: Usage, target: Target, when: float) -> Cost | None:
    """None where the target has no price and its vendor states none."""
    receipt = usage.receipt or Receipt()
    if target.price:
        # The file's currency is not known, so no price in dollars is mixed in, not even an advisor's.
        has_advisor = any(step.receipt and step.receipt.model for step in receipt.steps)
        return Cost(_at_written_price(usage.with_steps(), target.price), is_estimate=has_advisor)
    if receipt.cost is not None:
        return Cost(receipt.cost)
    address = target.destination.catalog_address
    listing = look_up(address) or _named_listing(receipt, target)
    if listing is None:
        return None
    costs = [list_price(usage, (receipt.is_fallback and _named_listing(receipt, target)) or listing, when)]
    for step in receipt.steps:
        is_by_another_model = bool(step.receipt and step.receipt.model)
        own = _named_listing(step.receipt, target) if step.receipt else None
        cost = list_price(step, own or listing, when)
        costs.append(replace(cost, is_estimate=True) if is_by_another_model and not own else cost)
    premium = REGIONAL_PREMIUM if _is_regional(receipt, target) else 1
    return Cost(premium * sum(cost.amount for cost in costs), any(cost.is_estimate for cost in costs))


def _named_listing(receipt: Receipt, target: Target) -> Listing | None:
    """That of the model which the reply names, as it does behind an Azure deployment's own name."""
    return look_up(replace(target.destination.catalog_address, model=receipt.model)) if receipt.model else None


def _is_regional(receipt: Receipt, target: Target) -> bool:
    provider = target.destination.provider
    if provider.vendor.name == "vertex":
        is_in_a_region = "/locations/" in provider.base_url and "/locations/global" not in provider.base_url
        return is_in_a_region and "claude" in target.model.lower()
    return receipt.geography == "us"


def _at_written_price(usage: Usage, prices: Prices) -> float:
    cached = prices.input if prices.cached_input is None else prices.cached_input
    written = prices.input if prices.cache_write is None else prices.cache_write
    uncached = max(usage.input - usage.cached - usage.cache_written, 0)
    of_input = uncached * prices.input + usage.cached * cached + usage.cache_written * written
    return (of_input + usage.output * prices.output) / 1e6
