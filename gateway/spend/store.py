"""What a store of spend has to do."""

from collections.abc import Sequence
from datetime import date
from typing import Protocol

from gateway.spend.records import Record

BATCH = 5000  # records in one exchange, for which Redis serves nobody else


class SpendStore(Protocol):
    place: str  # for people to read, so it holds no secret

    async def exchange(self, records: Sequence[Record], days: Sequence[date]) -> list[Record]:
        """Save the records. Return the store's copies of them, and all that changed in these days since the last time.

        The first exchange, and the first after `close`, has no last time.
        Raise StoreError on any failure, and if the store has lost data meanwhile.
        """

    async def days(self) -> list[date]:
        """Those that have records, in order. Like `read`, it writes and creates nothing."""

    async def read(self, day: date) -> list[Record]: ...

    async def close(self) -> None: ...


async def copy_to(store: SpendStore, records: Sequence[Record]) -> int:
    """Return their number. Each record keeps its key, so a second copy changes nothing."""
    for batch in batches(records):
        await store.exchange(batch, [])
    return len(records)


def batches(records: Sequence[Record]) -> list[Sequence[Record]]:
    return [records[start : start + BATCH] for start in range(0, len(records), BATCH)]
