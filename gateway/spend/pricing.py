"""What tokens cost at each target: by the file's `price`, or else by the catalog."""

from collections.abc import Iterable
from datetime import UTC, datetime

from gateway.routes import Target
from gateway.state.listings import Listings
from providers.neutral.types import Usage
from providers.profiles.catalog import Prices, look_up


def unpriced(targets: Iterable[Target]) -> list[Target]:
    """The targets whose calls would count as free. It may block and raise CatalogError, as `look_up` does.

    A target that takes the client's model passes if the catalog can know its provider.
    """
    without_price = [target for target in targets if target.price is None]
    listings = look_up(target.destination.catalog_address for target in without_price if target.model)
    now = datetime.now(UTC).timestamp()

    def is_listed(target: Target) -> bool:
        address = target.destination.catalog_address
        if not target.model:
            return address.may_be_listed
        return address in listings and listings[address].prices_at(now) is not None

    return [target for target in without_price if not is_listed(target)]


def cost_of(usage: Usage, target: Target, listings: Listings, when: float) -> float | None:
    """None where the target has no price."""
    prices = target.price
    if prices is None:
        listing = listings.get(target.destination)
        prices = listing.prices_at(when) if listing else None
    return _cost(usage, prices) if prices else None


def _cost(usage: Usage, prices: Prices) -> float:
    tokens_by_rate = [
        (usage.input - usage.cached - usage.cache_written, prices.input),
        (usage.output, prices.output),
    ]
    if usage.cached:
        tokens_by_rate.append((usage.cached, prices.cache_read or prices.input))
    if usage.cache_written or usage.cache_written_1h:
        write = prices.cache_write or prices.input
        tokens_by_rate.append((usage.cache_written - usage.cache_written_1h, write))
        tokens_by_rate.append((usage.cache_written_1h, prices.cache_write_1h or write))
    millionths = 0.0
    for tokens, rate in tokens_by_rate:
        if rate:
            millionths += tokens * rate.for_input(usage.input)
    return millionths / 1e6
