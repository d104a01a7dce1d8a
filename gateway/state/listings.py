"""What the model catalog says of each target. It is looked up beside the requests, which never wait for it."""

import asyncio
import logging
from collections.abc import Iterable

from gateway.state.bounded import BoundedDict
from providers.destination import Destination
from providers.profiles.catalog import CatalogError, Listing, ModelAddress, look_up

MAX_LISTINGS = 5000
PAUSE_SECONDS = 5.0  # clients can name new models, and each look-up starts a process

_logger = logging.getLogger(__name__)


class Listings:
    def __init__(self) -> None:
        self._known: BoundedDict[ModelAddress, Listing | None] = BoundedDict(MAX_LISTINGS)
        self._wanted: set[ModelAddress] = set()
        self._configured: set[ModelAddress] = set()
        self._task: asyncio.Task[None] | None = None

    def configure(self, destinations: Iterable[Destination]) -> None:
        """These are looked up together, when the first of them is needed."""
        self._configured = {destination.catalog_address for destination in destinations if destination.model}

    def get(self, destination: Destination) -> Listing | None:
        """None if the catalog does not list it, or has not been asked yet."""
        address = destination.catalog_address
        if address not in self._known and len(self._wanted) < MAX_LISTINGS:
            self._wanted.add(address)
            if self._task is None or self._task.done():
                self._task = asyncio.create_task(self._look_up_wanted())
        return self._known.get(address)

    async def _look_up_wanted(self) -> None:
        while addresses := (self._wanted | self._configured) - self._known.keys():
            try:
                found = await asyncio.to_thread(look_up, addresses)
            except CatalogError as error:
                _logger.warning("the model catalog cannot be read: %s", error)
                found = {}
            for address in addresses:
                self._known[address] = found.get(address)
            self._wanted -= addresses
            self._configured -= addresses
            await asyncio.sleep(PAUSE_SECONDS)
