"""What a store of spend has to do."""

from collections.abc import Sequence
from datetime import date
from typing import Protocol

from gateway.spend.records import Record


class SpendStore(Protocol):
    async def exchange(self, records: Sequence[Record], days: Sequence[date]) -> list[Record]:
        """Save the records. Return the store's copies of them, and all that changed in these days since the last time.

        The first exchange, and the first after `close`, returns all of these days.
        Raise StoreError on any failure, and if the store has lost data meanwhile.
        """

    async def read(self, first: date, last: date) -> list[Record]:
        """Write and create nothing."""

    async def close(self) -> None: ...
