"""What a store of conversations has to do. It sees only hashed names and encrypted values."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

VERSION = 1
NAME_LENGTH = 32
OVERHEAD_BYTES = 320  # roughly what a record costs a store besides its value
GONE = b""  # the value of a record that was deleted, or whose id was issued twice


class Record(NamedTuple):
    name: str
    value: bytes
    parent: str = ""  # the name of the turn before, so that a store can follow a chain without opening it
    replaces: bool = False


class Bounds(NamedTuple):
    seconds: float
    bytes: int


class HistoryStore(Protocol):
    """Any failure raises StoreError. `now` is the Unix time."""

    async def write(self, records: Sequence[Record], used: Sequence[str], bounds: Bounds, now: float) -> None:
        """Save `records`, renew those named in `used`, and remove what is too old or, oldest first, too much.

        Unless a record `replaces`, a name that already has another value becomes GONE. Some servers repeat their
        ids, and one conversation must never be taken for another.
        """

    async def read(self, names: Sequence[str], since: float, most_bytes: int) -> dict[str, bytes]:
        """The values of these records and of all their ancestors. It stops once it has more than `most_bytes`."""

    async def close(self) -> None:
        """The next use opens it anew."""
