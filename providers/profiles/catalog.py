"""Context windows, deprecation and prices, from the data that `genai-prices` ships. Nothing here uses the network.

The library takes about 30 MB that a process never gives back, so a short-lived child reads it.
"""

import asyncio
import contextlib
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from datetime import UTC, date, datetime, time
from pathlib import Path

import msgspec
from msgspec import Struct

_READER = (sys.executable, "-P", str(Path(__file__).with_name("catalog_reader.py")))
_PUBLIC_URL = re.compile(r"https://[^/:]+\.[a-z]+(?:[:/]|$)")
_TIMEOUT = 30


class CatalogError(Exception):
    """The catalog could not be read. A caller can go on without it."""


class ModelAddress(Struct, frozen=True, kw_only=True):
    """The vendor is found by `base_url`. Behind an address that the catalog does not know, `vendor` names it."""

    base_url: str
    vendor: str | None
    model: str

    @property
    def may_be_listed(self) -> bool:
        """Without a vendor, the catalog knows only HTTPS addresses with a domain name."""
        return self.vendor is not None or _PUBLIC_URL.match(self.base_url) is not None


class Tier(Struct, frozen=True):
    above: int  # input tokens of the call, cached ones included
    price: float


class Rate(Struct, frozen=True):
    """US dollars for a million tokens. A call that reaches a tier pays its price for every token."""

    base: float
    tiers: tuple[Tier, ...] = ()  # ascending

    def for_input(self, input_tokens: int) -> float:
        if not self.tiers:
            return self.base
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

    def covers(self, wall: float) -> bool:
        if self.start_time is None or self.end_time is None:
            return self.start_date is None or datetime.fromtimestamp(wall, UTC).date() >= self.start_date
        time_of_day = datetime.fromtimestamp(wall, UTC).timetz()
        if self.end_time < self.start_time:  # over midnight
            return not self.end_time <= time_of_day < self.start_time
        return self.start_time <= time_of_day < self.end_time


class Listing(Struct, frozen=True, kw_only=True):
    context_window: int | None
    deprecated: bool
    periods: tuple[PricePeriod, ...]  # a later one overrides an earlier one

    def prices_at(self, wall: float) -> Prices | None:
        """None too for a model that is sold by the minute or the image, and so has no price for tokens."""
        for period in reversed(self.periods):
            if period.covers(wall):
                return period.prices if period.prices.input or period.prices.output else None
        return None


def look_up(addresses: Iterable[ModelAddress]) -> dict[ModelAddress, Listing]:
    """The listings of the models that the catalog knows.

    It blocks for a fraction of a second however many it is given: ask for many at once, and never on the event loop.
    """
    wanted = [address for address in set(addresses) if address.may_be_listed]
    if not wanted:
        return {}
    with _as_catalog_error():
        question = msgspec.json.encode(wanted)
        reader = subprocess.run(_READER, input=question, capture_output=True, timeout=_TIMEOUT, check=True)
        return _listings(wanted, reader.stdout)


async def look_up_async(addresses: Iterable[ModelAddress]) -> dict[ModelAddress, Listing]:
    """The same for the event loop. Cancelling it kills the child."""
    wanted = list(addresses)
    with _as_catalog_error():
        question = msgspec.json.encode(wanted)
        pipe = subprocess.PIPE
        reader = await asyncio.create_subprocess_exec(*_READER, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
        try:
            answer, _ = await asyncio.wait_for(reader.communicate(question), _TIMEOUT)
        finally:
            with contextlib.suppress(ProcessLookupError):
                reader.kill()
            await reader.wait()
        return _listings(wanted, answer)


def _listings(wanted: list[ModelAddress], answer: bytes) -> dict[ModelAddress, Listing]:
    listings = msgspec.json.decode(answer, type=list[Listing | None])
    return {address: listing for address, listing in zip(wanted, listings, strict=True) if listing}


@contextlib.contextmanager
def _as_catalog_error() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError, subprocess.SubprocessError, msgspec.DecodeError) as error:
        raise CatalogError(f"the catalog of models could not be read: {error}") from error
