"""What the gateway remembers of signed reasoning that it passed to clients."""

import re
from collections.abc import Iterable

from gateway.board import Board
from gateway.clock import Clock
from gateway.doors.writer import Writer
from gateway.targets import digest
from providers import seals
from providers.errors import BadRequestException, GatewayError
from providers.neutral import Seal

REMEMBERED_SECONDS = 86_400
KEPT_SECONDS, MAX_KEPT, MAX_KEPT_BYTES = 3600, 1000, 32_768
UNGUESSABLE_ID = 8  # characters; ids such as call_0 recur in other clients' conversations

_REJECTION = re.compile(
    r"signature|thinking|encrypted|reasoning|item with id|id that begins|different conversation", re.IGNORECASE
)


class SealLedger:
    """Both tables are aids. Without an entry, a seal is tried and withdrawn if rejected, or done without."""

    def __init__(self, issuers: Board, clock: Clock) -> None:
        self._issuers, self._clock = issuers, clock
        self._by_call = Board("seals", MAX_KEPT)  # never shared: it holds reasoning

    def note_issuer(self, unwrapped: Iterable[Seal], provider: str) -> None:
        for seal in unwrapped:
            self._issuers.post(digest(seal.signature, 24), provider, REMEMBERED_SECONDS, self._clock.now())

    def note_spliced(self, writer: Writer) -> None:
        """The client holds ids that name an answer, or reasoning, which no provider has stored whole."""
        for name in filter(None, (writer.stored_id, *writer.torn_ids)):
            self._issuers.post(digest(name, 24), seals.SPLICED, REMEMBERED_SECONDS, self._clock.now())

    def issuer_of(self, signature: str) -> str | None:
        note = self._issuers.get(digest(signature, 24), self._clock.now())
        return note.value if note else None

    def keep(self, writer: Writer) -> None:
        if writer.seals and writer.first_call and len(writer.first_call) >= UNGUESSABLE_ID:
            kept = " ".join(seals.wrap(seal, writer.issuer) for seal in writer.seals)
            if len(kept) <= MAX_KEPT_BYTES:
                self._by_call.post(f"{writer.issuer} {writer.first_call}", kept, KEPT_SECONDS, self._clock.now())

    def recall(self, provider: str, call_id: str) -> list[Seal]:
        note = self._by_call.get(f"{provider} {call_id}", self._clock.now())
        return [seals.read("", envelope, {}) for envelope in note.value.split()] if note else []


def rejects_seal(error: GatewayError) -> bool:
    return isinstance(error, BadRequestException) and bool(_REJECTION.search(f"{error.code} {error.said}"))
