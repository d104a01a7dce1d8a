"""One package or module for each wire format, as a provider speaks it."""

from collections.abc import Callable
from dataclasses import dataclass

from providers.http.reader import StreamReader
from providers.neutral.types import Answer, Conversation
from providers.provider import Draft
from providers.wire import Json


@dataclass(frozen=True, slots=True)
class WireFormat:
    name: str
    plain_operation: str
    stream_operation: str
    encode: Callable[[Conversation, Draft, bool], None]
    decode: Callable[[Json], Answer]
    reader: Callable[[Draft], StreamReader]
