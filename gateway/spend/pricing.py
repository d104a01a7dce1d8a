"""What tokens cost at each target: by the file's `price`, or else by the catalog."""

from collections.abc import Iterable
from datetime import UTC, datetime

from gateway.routes import Target
from gateway.state.listings import Listings
from providers.neutral.types import Usage
from providers.profiles.catalog import Listing, Prices, Rate, look_up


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
        return _listed_prices(listings.get(address), now) is not None

    return [target for target in without_price if not is_listed(target)]


def cost_of(usage: Usage, target: Target, listings: Listings, when: float) -> float | None:
    """None where the target has no price."""
    prices = target.price or _listed_prices(listings.get(target.destination), when)
    if prices is None:
        return None

    def charge(tokens: int, rate: Rate | None) -> float:
        return tokens * rate.for_input(usage.input) if tokens and rate else 0.0

    millionths = (
        charge(usage.input - usage.cached - usage.cache_written, prices.input)
        + charge(usage.cached, prices.cache_read or prices.input)
        + charge(usage.cache_written - usage.cache_written_1h, prices.cache_write or prices.input)
        + charge(usage.cache_written_1h, prices.cache_write_1h or prices.cache_write or prices.input)
        + charge(usage.output, prices.output)
    )
    return millionths / 1e6


def _listed_prices(listing: Listing | None, when: float) -> Prices | None:
    """A model that is sold by the minute or the image is listed with no price for tokens."""
    prices = listing and listing.prices_at(datetime.fromtimestamp(when, UTC))
    return prices if prices and (prices.input or prices.output) else None
