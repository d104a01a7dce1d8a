"""What the gateway remembers of signed reasoning and stored items that it passed to clients."""

import copy
import re
from collections.abc import Callable, Iterable

from gateway.clock import Clock
from gateway.routes import digest
from gateway.state.ttl_table import Entry, TtlTable
from providers.errors import BadRequestException, GatewayError
from providers.formats.writer import Writer
from providers.neutral import signed_reasoning
from providers.neutral.types import SignedReasoning, ToolCall

REMEMBERED_SECONDS = 86_400
KEPT_SECONDS, MAX_KEPT, MAX_KEPT_BYTES = 3600, 1000, 32_768

_REJECTION = re.compile(
    r"signature|thinking|encrypted|reasoning|item with id|id that begins|different conversation", re.IGNORECASE
)


class ReasoningMemory:
    """One client's view. Signed reasoning with no entry is tried and withdrawn if rejected, or done without."""

    def __init__(self, issuers: TtlTable, clock: Clock) -> None:
        self._issuers, self._clock = issuers, clock
        self._client = ""
        self._reasoning = TtlTable("reasoning", MAX_KEPT)  # never shared with other processes
        self._calls = TtlTable("calls", MAX_KEPT)  # their ids alone, so that most requests need no fingerprint

    def for_client(self, name: str) -> "ReasoningMemory":
        view = copy.copy(self)
        view._client = name
        return view

    def note_issuer(self, unwrapped: Iterable[SignedReasoning], provider: str) -> None:
        now = self._clock.now()
        for signed in unwrapped:
            if self._client and signed.wire_format == "responses":
                self._issuers.post(
                    _claim_key(signed.signature), signed_reasoning.ANOTHER_CLIENT, REMEMBERED_SECONDS, now
                )
            self._issuers.post(self._key(signed.signature), provider, REMEMBERED_SECONDS, now)

    def note_spliced(self, writer: Writer) -> None:
        """The client holds ids that name an answer, or reasoning, which no provider has stored whole."""
        for name in filter(None, (writer.stored_id, *writer.torn_ids)):
            self._issuers.post(self._key(name), signed_reasoning.SPLICED, REMEMBERED_SECONDS, self._clock.now())

    def issuer_of(self, signature: str) -> str | None:
        now = self._clock.now()
        note = _peek(self._issuers, self._key(signature), now) or _peek(self._issuers, _claim_key(signature), now)
        return note.value if note else None

    def keep(self, writer: Writer) -> None:
        call = writer.identifying_call
        if not (call and writer.signed_reasoning):
            return
        now, key = self._clock.now(), self._key(writer.issuer, writer.origin_of(call))
        kept = " ".join(signed_reasoning.wrap(signed, writer.issuer) for signed in writer.signed_reasoning)
        earlier = self._reasoning.get(key, now)
        is_ambiguous = earlier is not None and earlier.value != kept  # an id that looked random has recurred
        self._reasoning.post(key, "" if is_ambiguous or len(kept) > MAX_KEPT_BYTES else kept, KEPT_SECONDS, now)
        self._calls.post(call.id, "", KEPT_SECONDS, now)

    def recall(self, provider: str, call: ToolCall, origin_of: Callable[[ToolCall], str]) -> list[SignedReasoning]:
        now = self._clock.now()
        if not _peek(self._calls, call.id, now):
            return []
        note = _peek(self._reasoning, self._key(provider, origin_of(call)), now)
        return [signed_reasoning.read("", envelope, {}) for envelope in note.value.split()] if note else []

    def _key(self, *names: str) -> str:
        return digest(ascii((self._client, *names)), 24)


def _peek(table: TtlTable, key: str, now: float) -> Entry | None:
    """Leaves an expired entry where it is, because a heavy request asks from a thread."""
    entry = table.entries.get(key)
    return entry if entry and entry.until > now else None


def _claim_key(signature: str) -> str:
    """Of the note that says that some client was given this item."""
    return digest(f"claimed {signature}", 24)


def rejects_signed_reasoning(error: GatewayError) -> bool:
    return isinstance(error, BadRequestException) and bool(_REJECTION.search(f"{error.code} {error.said}"))
