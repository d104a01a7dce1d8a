"""What the model catalog says of each target. It is looked up beside the requests, which never wait for it."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable

from gateway.state.bounded import BoundedDict
from providers.destination import Destination
from providers.profiles.catalog import CatalogError, Listing, ModelAddress, look_up_async

MAX_LISTINGS = 5000
PAUSE_SECONDS = 5.0  # clients can name new models, and each look-up starts a process
TRIES = 3
LAST_LOOK_UP_SECONDS = 2.0

_logger = logging.getLogger(__name__)


class Listings:
    def __init__(self) -> None:
        self._known: BoundedDict[ModelAddress, Listing | None] = BoundedDict(MAX_LISTINGS)
        self._wanted: set[ModelAddress] = set()
        self._configured: set[ModelAddress] = set()
        self._waiting: list[Callable[[], None]] = []
        self._task: asyncio.Task[None] | None = None
        self._closing = asyncio.Event()

    def configure(self, destinations: Iterable[Destination]) -> None:
        """These are looked up together, when the first of them is needed."""
        addresses = {destination.catalog_address for destination in destinations if destination.model}
        self._configured = {address for address in addresses if address.may_be_listed}

    def get(self, destination: Destination) -> Listing | None:
        """None if the catalog does not list it, or has not been read yet."""
        listing = self._known.get(destination.catalog_address)
        if listing is None:
            self.want(destination)
        return listing

    def want(self, destination: Destination) -> bool:
        """Have it looked up if need be. Return whether the answer is still to come."""
        address = destination.catalog_address
        if address in self._known or self._closing.is_set():
            return False
        if not address.may_be_listed:
            self._known[address] = None
            return False
        if len(self._wanted) < MAX_LISTINGS:
            self._wanted.add(address)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._keep_looking_up())
        return True

    def after_next_look_up(self, then: Callable[[], None]) -> None:
        """For whoever `want` has told to wait. It has to ask again then, since that look-up may be for others."""
        self._waiting.append(then)

    async def close(self) -> None:
        """The reader is killed, unless a call still waits for its price: that is worth a moment."""
        self._closing.set()
        if self._task:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._task, LAST_LOOK_UP_SECONDS if self._waiting else 0)
        self._wake_waiting()

    async def _keep_looking_up(self) -> None:
        failures = 0
        while addresses := (self._wanted | self._configured) - self._known.keys():
            try:
                self._learn(addresses, await look_up_async(addresses))
                failures = 0
            except CatalogError as error:
                _logger.warning("%s", error)
                failures += 1
                if failures >= TRIES:
                    self._learn(addresses, {})
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), PAUSE_SECONDS)

    def _learn(self, addresses: set[ModelAddress], found: dict[ModelAddress, Listing]) -> None:
        for address in addresses:
            self._known[address] = found.get(address)
        self._wanted -= addresses
        self._configured -= addresses
        self._wake_waiting()

    def _wake_waiting(self) -> None:
        waiting = self._waiting
        self._waiting = []
        for wake in waiting:
            wake()
