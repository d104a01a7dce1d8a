"""What the durable store keeps of background responses: the open ones, and who has charged the others.

The format is version 1. A record holds the provider's id for the response, and no key or prompt. A response that the
store never took is charged by the process that began it, so `kill -9` loses that charge.
"""

import contextlib

import msgspec
from msgspec import Struct

from gateway.events import Purpose
from gateway.state.store import DurableStore

VERSION = 1
CLAIM_SECONDS = 24 * 3600
MAX_CLAIMS = 50_000

_OPEN = f"background:{VERSION}"
_CLAIMS = f"background_claims:{VERSION}"


class Record(Struct, frozen=True, kw_only=True):
    """Enough to ask after a response and to charge it. It holds no key and no prompt."""

    client: str
    team: str
    route: str
    purpose: Purpose
    provider: str
    account: str
    catalog_vendor: str | None
    model: str
    own_id: str
    began: float
    input_tokens: int  # estimated
    output_cap: int


class Records:
    """Each method can raise StoreError."""

    def __init__(self, store: DurableStore) -> None:
        self._store = store

    async def save(self, name: str, record: Record) -> None:
        await self._store.put(_OPEN, name, msgspec.json.encode(record).decode())

    async def read_open(self) -> dict[str, Record]:
        records = {}
        for name, value in (await self._store.read_all(_OPEN)).items():
            with contextlib.suppress(msgspec.DecodeError):
                records[name] = msgspec.json.decode(value, type=Record)
        return records

    async def claim(self, name: str, claimant: str, wall: float) -> bool:
        """Whether this claimant is the one to charge the response. After a failure it may ask again."""
        first = await self._store.set_default(_CLAIMS, name, f"{wall:012.0f} {claimant}")
        await self._store.remove(_OPEN, [name])
        return first.endswith(f" {claimant}")

    async def is_claimed(self, name: str) -> bool:
        return await self._store.get(_CLAIMS, name) is not None

    async def forget_old_claims(self, wall: float) -> None:
        claims = await self._store.read_all(_CLAIMS)
        oldest_kept = f"{wall - CLAIM_SECONDS:012.0f}"
        newest_first = sorted(claims, key=claims.__getitem__, reverse=True)
        old = [name for place, name in enumerate(newest_first) if place >= MAX_CLAIMS or claims[name] < oldest_kept]
        if old:
            await self._store.remove(_CLAIMS, old)
