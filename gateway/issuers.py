"""Remembers which provider issued each piece of signed reasoning that passed through unwrapped."""

import hashlib
import re
from collections.abc import Iterable

from gateway.board import Board
from gateway.clock import Clock
from providers.errors import BadRequestException, GatewayError
from providers.neutral import Seal

REMEMBERED_SECONDS = 86_400

_REJECTION = re.compile(r"signature|thinking|encrypted|reasoning|item with id|different conversation", re.IGNORECASE)


class Issuers:
    def __init__(self, board: Board, clock: Clock) -> None:
        self._board, self._clock = board, clock

    def note(self, seals: Iterable[Seal], provider: str) -> None:
        for seal in seals:
            self._board.post(_digest(seal.signature), provider, REMEMBERED_SECONDS, self._clock.now())

    def of(self, signature: str) -> str | None:
        note = self._board.get(_digest(signature), self._clock.now())
        return note.value if note else None


def rejects_seal(error: GatewayError) -> bool:
    return isinstance(error, BadRequestException) and bool(_REJECTION.search(f"{error.code} {error.said}"))


def _digest(signature: str) -> str:
    return hashlib.sha256(signature.encode()).hexdigest()[:24]
