"""Signed reasoning is valid only at the provider that issued it.

In its own dialect it passes untouched. In another, it travels in an envelope that names its issuer and fits the
client's own signature field.
"""

import base64
from collections.abc import Callable
from typing import Protocol

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from providers.neutral.types import Part, Seal, ToolCall
from providers.wire import SHAPE_ERRORS, Json, dumps

# Stands in for the signature that Gemini demands of a tool call, where another model made the call.
FOREIGN_THOUGHT = base64.b64encode(b"skip_thought_signature_validator").decode()

SPLICED = "|"  # as an issuer: several providers. No provider can have this name.
ANOTHER_CLIENT = "/"  # as an issuer: it was given to another client, so it goes to no provider

_PREFIX = "gwseal1_"
_NOBODY = Seal("", "", {})


def wrap(seal: Seal, issuer: str) -> str:
    inside = replace(seal, signature="", issuer=issuer)  # the block holds the signature already
    return _PREFIX + base64.urlsafe_b64encode(dumps(inside)).decode()


def unsigned() -> str:
    """For a dialect that demands a signature where the provider gave none. It is sent to no provider."""
    return wrap(_NOBODY, "")


def read(dialect: str, signature: str, block: Json) -> Seal:
    """Return the seal that a client sent back, be it in an envelope or native to its dialect."""
    if not signature.startswith(_PREFIX):
        return Seal(dialect, signature, block) if signature else _NOBODY
    try:
        return msgspec.json.decode(base64.urlsafe_b64decode(signature.removeprefix(_PREFIX)), type=Seal)
    except SHAPE_ERRORS:
        return _NOBODY


class Ledger(Protocol):
    """What the gateway remembers of seals that it passed to clients."""

    def issuer_of(self, signature: str) -> str | None: ...

    def recall(self, provider: str, call: ToolCall, origin_of: Callable[[ToolCall], str]) -> list[Seal]: ...


class SealFilter(Struct):
    """Chooses the seals for one call: the provider's own, and those whose issuer nobody remembers."""

    provider: str
    ledger: Ledger
    withheld: frozenset[str] = frozenset()
    sent: set[str] = set()  # "own" and "unknown"

    def admits(self, seal: Seal, dialect: str) -> bool:
        if seal.dialect != dialect:
            return False
        issuer = seal.issuer or self.ledger.issuer_of(seal.signature)
        kind = "own" if issuer else "unknown"
        if (issuer and issuer != self.provider) or kind in self.withheld:
            return False
        self.sent.add(kind)
        return True

    def with_recalled(self, parts: list[Part], origin_of: Callable[[ToolCall], str]) -> list[Part]:
        """Many clients rebuild a tool-call turn without its reasoning. Put back what is still remembered."""
        first_call = None
        for part in parts:
            if type(part) is Seal and part.dialect:
                return parts
            if type(part) is ToolCall:
                first_call = first_call or part
        return [*self.ledger.recall(self.provider, first_call, origin_of), *parts] if first_call else parts

    def restore(self, dialect: str, signature: str, block: Json) -> Json | None:
        """Return the block to send in place of the client's, or None to leave it out."""
        seal = read(dialect, signature, block)
        return seal.block if self.admits(seal, dialect) else None

    def stricter(self) -> "SealFilter | None":
        """After the provider rejected a seal: withhold the doubtful ones first, then its own."""
        if not self.sent:
            return None
        return SealFilter(self.provider, self.ledger, self.withheld | {max(self.sent)})
