"""Signed reasoning is valid only at the provider that issued it.

In its own format it passes untouched. In another, it travels in an envelope that names its issuer and fits the
client's own signature field.

Clients keep envelopes, so the form is fixed: gwseal1_<a `SignedReasoning` as JSON, in URL-safe base 64>.
"""

import base64
from collections.abc import Callable
from typing import Protocol

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from providers.neutral.types import Part, SignedReasoning, ToolCall
from providers.wire import MALFORMED_ERRORS, Json, dumps

# Stands in for the signature that Gemini demands of a tool call, where another model made the call.
FOREIGN_THOUGHT = base64.b64encode(b"skip_thought_signature_validator").decode()

SPLICED = "|"  # as an issuer: several providers. No provider can have this name.
ANOTHER_CLIENT = "/"  # as an issuer: it was given to another client, so it goes to no provider

_PREFIX = "gwseal1_"
_UNSIGNED = SignedReasoning("", "", {})


def wrap(signed: SignedReasoning, issuer: str) -> str:
    inside = replace(signed, signature="", issuer=issuer)  # the block holds the signature already
    return _PREFIX + base64.urlsafe_b64encode(dumps(inside)).decode()


def unsigned() -> str:
    """For a format that demands a signature where the provider gave none. It is sent to no provider."""
    return wrap(_UNSIGNED, "")


def read(wire_format: str, signature: str, block: Json) -> SignedReasoning:
    """Return signed reasoning that a client sent back, be it in an envelope or native to its format."""
    if not signature.startswith(_PREFIX):
        return SignedReasoning(wire_format, signature, block) if signature else _UNSIGNED
    try:
        signed = msgspec.json.decode(base64.urlsafe_b64decode(signature.removeprefix(_PREFIX)), type=SignedReasoning)
    except (ValueError, *MALFORMED_ERRORS):  # not base 64, or not an envelope
        return _UNSIGNED
    # Anyone can write an envelope. A Responses item that is not whole would have the provider load what its id names.
    is_whole = signed.block.get("type") == "reasoning" and signed.block.get("encrypted_content")
    return signed if is_whole or signed.wire_format != "responses" else _UNSIGNED


class RememberedReasoning(Protocol):
    """What the gateway remembers of signed reasoning that it passed to clients."""

    def issuer_of(self, signature: str) -> str | None: ...

    def recall(self, provider: str, call: ToolCall, origin_of: Callable[[ToolCall], str]) -> list[SignedReasoning]: ...


class ReasoningFilter(Struct):
    """Lets into one call only the provider's own signed reasoning, and any whose issuer nobody remembers."""

    provider: str
    reasoning_memory: RememberedReasoning
    withheld: frozenset[str] = frozenset()
    sent: set[str] = set()  # the kinds that it has let in: "own" and "unknown"

    def admits(self, signed: SignedReasoning, wire_format: str) -> bool:
        if signed.wire_format != wire_format:
            return False
        issuer = signed.issuer or self.reasoning_memory.issuer_of(signed.signature)
        kind = "own" if issuer else "unknown"
        if (issuer and issuer != self.provider) or kind in self.withheld:
            return False
        self.sent.add(kind)
        return True

    def with_recalled(self, parts: list[Part], origin_of: Callable[[ToolCall], str]) -> list[Part]:
        """Many clients rebuild a tool-call turn without its reasoning. Put back what is still remembered."""
        first_call = None
        for part in parts:
            if type(part) is SignedReasoning and part.wire_format:
                return parts
            if type(part) is ToolCall:
                first_call = first_call or part
        return [*self.reasoning_memory.recall(self.provider, first_call, origin_of), *parts] if first_call else parts

    def restore(self, wire_format: str, signature: str, block: Json) -> Json | None:
        """Return the block to send in place of the client's, or None to leave it out."""
        signed = read(wire_format, signature, block)
        return signed.block if self.admits(signed, wire_format) else None

    def stricter(self) -> "ReasoningFilter | None":
        """The filter for another try after the provider rejected signed reasoning, or None if none was sent."""
        if not self.sent:
            return None
        suspect = "unknown" if "unknown" in self.sent else "own"
        return ReasoningFilter(self.provider, self.reasoning_memory, withheld=self.withheld | {suspect})
