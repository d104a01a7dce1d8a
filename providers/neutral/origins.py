"""Tells one conversation's tool call from another's, so that remembered reasoning goes back only to its own."""

import hashlib
from collections.abc import Iterable

import msgspec

from providers.neutral.history import arguments_object
from providers.neutral.types import Conversation, Media, Part, Text, ToolCall, ToolResult
from providers.wire import dumps

_RANDOM_LENGTH = 20
_RANDOM_DISTINCT_CHARACTERS = 12


def has_random_id(call: ToolCall) -> bool:
    """Some models count their calls (`call_0`, `functions.weather:0`), so their ids recur in every conversation."""
    is_varied = len(call.id) >= _RANDOM_LENGTH and len(set(call.id)) >= _RANDOM_DISTINCT_CHARACTERS
    return is_varied and call.name not in call.id


class Origins:
    """Fingerprints of a conversation's tool calls. Asked in the order of its turns, it reads each turn once.

    What clients rewrite between turns is left out: the assistant's words, cache marks and the layout of arguments.
    """

    def __init__(self, conversation: Conversation) -> None:
        self._conversation = conversation
        self._so_far = hashlib.sha256()
        self._turns_read: int | None = None

    def of(self, turns_before: int, call: ToolCall) -> str:
        if self._turns_read is None:
            self._read(self._conversation.system)
        for turn in self._conversation.turns[self._turns_read : turns_before]:
            if turn.role == "user":
                self._read(turn.parts)
        self._turns_read = turns_before
        fingerprint = self._so_far.copy()
        fingerprint.update(msgspec.json.encode([call.id, call.name, arguments_object(call)], order="sorted"))
        return fingerprint.hexdigest()

    def _read(self, parts: Iterable[Part]) -> None:
        for part in parts:
            if type(part) is Text:
                self._so_far.update(dumps(part.text))
            elif type(part) is Media:
                self._so_far.update(dumps([part.url, part.data]))
            elif type(part) is ToolResult:
                self._read(part.parts)
