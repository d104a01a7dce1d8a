"""Context windows, deprecation and prices, from the data that `genai-prices` ships. Nothing here uses the network.

The library takes about 30 MB that a process never gives back, so a short-lived child reads it.
"""

import subprocess
import sys
from collections.abc import Iterable
from datetime import UTC, date, datetime, time
from pathlib import Path

import msgspec
from msgspec import Struct

_READER = Path(__file__).with_name("catalog_reader.py")
_TIMEOUT = 30


class CatalogError(Exception):
    """The catalog could not be read. A caller can go on without it."""


class ModelAddress(Struct, frozen=True, kw_only=True):
    """The vendor is found by `base_url`. Behind an address that the catalog does not know, `vendor` names it."""

    base_url: str
    vendor: str | None
    model: str


class Tier(Struct, frozen=True):
    above: int  # input tokens of the call, cached ones included
    price: float


class Rate(Struct, frozen=True):
    """US dollars for a million tokens. A call that reaches a tier pays its price for every token."""

    base: float
    tiers: tuple[Tier, ...] = ()  # ascending

    def for_input(self, input_tokens: int) -> float:
        reached = [tier.price for tier in self.tiers if input_tokens > tier.above]
        return reached[-1] if reached else self.base


class Prices(Struct, frozen=True, kw_only=True):
    """None means that no such price is listed."""

    input: Rate | None = None
    output: Rate | None = None
    cache_read: Rate | None = None
    cache_write: Rate | None = None
    cache_write_1h: Rate | None = None


class PricePeriod(Struct, frozen=True, kw_only=True):
    """Prices that hold from a day on, or in certain hours of each day, or always. Days and hours are UTC."""

    prices: Prices
    start_date: date | None = None
    start_time: time | None = None
    end_time: time | None = None

    def covers(self, moment: datetime) -> bool:
        utc = moment.astimezone(UTC)
        if self.start_time is None or self.end_time is None:
            return self.start_date is None or utc.date() >= self.start_date
        if self.end_time < self.start_time:  # over midnight
            return not self.end_time <= utc.timetz() < self.start_time
        return self.start_time <= utc.timetz() < self.end_time


class Listing(Struct, frozen=True, kw_only=True):
    context_window: int | None
    deprecated: bool
    periods: tuple[PricePeriod, ...]  # a later one overrides an earlier one

    def prices_at(self, moment: datetime) -> Prices:
        current = [period.prices for period in self.periods if period.covers(moment)]
        return current[-1] if current else Prices()


def look_up(addresses: Iterable[ModelAddress]) -> dict[ModelAddress, Listing]:
    """The listings of the models that the catalog knows.

    It blocks for a fraction of a second however many it is given: ask for many at once, and never on the event loop.
    """
    wanted = list(set(addresses))
    command = [sys.executable, "-P", str(_READER)]
    try:
        reader = subprocess.run(
            command, input=msgspec.json.encode(wanted), capture_output=True, timeout=_TIMEOUT, check=True
        )
        listings = msgspec.json.decode(reader.stdout, type=list[Listing | None])
    except (OSError, subprocess.SubprocessError, msgspec.DecodeError) as error:
        raise CatalogError(f"the catalog of models could not be read: {error}") from error
    return {address: listing for address, listing in zip(wanted, listings, strict=True) if listing}
