"""What the gateway needs of a format to translate a request into it, and its reply back."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from providers.draft import Draft
from providers.http.reader import StreamReader
from providers.neutral.types import Answer, Conversation
from providers.wire import Json


@dataclass(frozen=True, slots=True, kw_only=True)
class WireFormat:
    name: str  # as vendors name it
    reasoning_label: str  # marks its signed reasoning in envelopes that clients keep, so it can never change
    plain_operation: str
    stream_operation: str
    encode: Callable[[Conversation, Draft, bool], None]  # fills in the draft; the flag asks for a stream
    decode: Callable[[Json], Answer]
    reader: Callable[[Draft], StreamReader]
    headers: Mapping[str, str] = field(default_factory=dict)
    system_turns: bool = False  # whether its encoder gives a Text with `is_system` a message of its own
    assistant_media: bool = False  # whether an assistant's turn can hold images
