"""The stored form of a conversation, version 1.

A turn is one record, with its new input, its response and the id of the turn before. Each output item is one more.
A record's name and key both come from its client's name and its id, and no id is stored unencrypted.

A record is encrypted with AES-SIV, so the store shows only sizes, times and which record follows which. That rests on
ids being hard to guess. If a server issues one id twice, neither turn is kept. In Redis, the keys start with
`<prefix>:history:1:`.
"""

import hmac
from typing import Literal

import msgspec
from cryptography.hazmat.primitives.ciphers.aead import AESSIV
from msgspec import Raw, Struct

from gateway.history.store import GONE, NAME_LENGTH, VERSION, Record
from providers.formats.responses.seal import decrypt
from providers.wire import dumps, field, split_fields

Kind = Literal["turn", "item"]

_split_items = msgspec.json.Decoder(list[Raw]).decode


class Turn(Struct, frozen=True):
    previous: str | None
    input: Raw
    response: Raw  # as the client got it

    @property
    def id(self) -> str:
        return str(field(split_fields(self.response), "id") or "")

    @property
    def is_finished(self) -> bool:
        """A background response is not, when it is first kept."""
        return field(split_fields(self.response), "status") not in ("queued", "in_progress", "cancelled", "failed")

    @property
    def output(self) -> list[Raw]:
        return _split_items(split_fields(self.response).get("output", b"[]"))


_read_turn = msgspec.json.Decoder(Turn).decode


class Vault:
    """Seals and opens one client's records."""

    def __init__(self, client: str) -> None:
        self._client = client

    def name(self, kind: Kind, given_id: str) -> str:
        return self._derive("name", kind, given_id).hex()[:NAME_LENGTH]

    def turn_record(self, turn: Turn, *, replaces: bool) -> Record:
        response_id = turn.id
        sealed = self._cipher("turn", response_id).encrypt(dumps(turn), None)
        parent = self.name("turn", turn.previous) if turn.previous else ""
        return Record(self.name("turn", response_id), sealed, parent, replaces)

    def item_records(self, turn: Turn) -> list[Record]:
        return [
            Record(self.name("item", item_id), self._cipher("item", item_id).encrypt(bytes(item), None))
            for item_id, item in output_by_id(turn).items()
        ]

    def erasure(self, kind: Kind, given_id: str) -> Record:
        return Record(self.name(kind, given_id), GONE, replaces=True)

    def open_turn(self, response_id: str, found: dict[str, bytes]) -> Turn | None:
        plain = self.open("turn", response_id, found)
        return _read_turn(plain) if plain else None

    def open(self, kind: Kind, given_id: str, found: dict[str, bytes]) -> bytes | None:
        """None for a record that is missing or damaged."""
        sealed = found.get(self.name(kind, given_id))
        return decrypt(self._cipher(kind, given_id), sealed) if sealed and isinstance(sealed, bytes) else None

    def _cipher(self, kind: Kind, given_id: str) -> AESSIV:
        return AESSIV(self._derive("key", kind, given_id))

    def _derive(self, purpose: str, kind: Kind, given_id: str) -> bytes:
        return hmac.digest(
            given_id.encode(), f"history {VERSION} {kind} {purpose} of {self._client}".encode(), "sha256"
        )


def output_by_id(turn: Turn) -> dict[str, Raw]:
    items = turn.output if turn.is_finished else []
    return {item_id: item for item in items if isinstance(item_id := field(split_fields(item), "id"), str)}
