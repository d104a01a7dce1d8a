"""What every format's stream reader has in common."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from msgspec import DecodeError, Struct

from providers.errors import InvalidResponseException
from providers.http.blanks import StreamedArguments
from providers.http.sse import SseDecoder
from providers.neutral.types import Event, Finish, SignedReasoning, Usage
from providers.wire import whole_characters

PINGS = ("ping", "keepalive", "keep-alive", "keep_alive", "heartbeat")

_PING_NAMES = frozenset(name.encode() for name in PINGS)
# Data that carries nothing: a comment, an empty value, or a word such as `ping`. Other text may be damage or an error.
_NOISE = re.compile(
    rb'(?::[^{]*|null|""|\[\s*\]|\{\s*\}|["\[]?(?:p[io]ng|keep[-_ ]?alive|heart[-_ ]?beat)["\]]?)\Z', re.IGNORECASE
)


class Frame(Struct, gc=False):
    """One provider event: its bytes for a client of the same format, and its meaning for any other."""

    raw: bytes
    events: list[Event]


class StreamReader(ABC):
    """A state machine from bytes to frames. It raises ReportedError where the provider reports one."""

    trailer_is_optional = False  # whether the finish reason alone completes the answer

    def __init__(self) -> None:
        self.finish: Finish | None = None
        self.usage = Usage()
        self.states_usage = False
        self.arguments = StreamedArguments()
        self.straightens = False  # whether a server's own ways of writing the format are put right
        # What has been seen, for an estimate where no usage comes.
        self.output_pieces = 0
        self.output_characters = 0
        self.seconds_to_answer: float | None = None  # from the reply's headers to the first output that is no thought
        # It is told the provider's id for a response that will go on even if this stream is closed.
        self.on_background: Callable[[str], None] | None = None
        # Kept by the formats that clients also speak, where signed reasoning passes unwrapped.
        self.signed_reasoning: list[SignedReasoning] = []
        self.whole = False
        # For chat servers, some of which end a whole stream with no finish reason.
        self.saw_finish_reason = False
        self.server_has_sent_reason: Callable[[], bool] = lambda: False

    @abstractmethod
    def feed(self, data: bytes) -> Iterator[Frame]: ...

    @property
    def lacks_only_trailer(self) -> bool:
        """Whether the answer is complete, though usage or an end marker has yet to come."""
        return self.trailer_is_optional and self.finish is not None

    def flush(self) -> Iterator[Frame]:
        """The provider closed the stream cleanly, so what is pending may be a last event."""
        return iter(())

    def end(self) -> Iterator[Frame]:
        """The provider has no more to send."""
        if not (self.whole or self.lacks_only_trailer):
            raise InvalidResponseException("the stream ended before the answer was complete")
        self.whole = True
        return iter(())


class SseReader(StreamReader):
    def __init__(self) -> None:
        super().__init__()
        self._decoder = SseDecoder()

    @abstractmethod
    def read(self, name: bytes, data: bytes, raw: bytes) -> Frame | None: ...

    def flush(self) -> Iterator[Frame]:
        return self.feed(b"\n\n")  # the last event may lack its blank line

    def feed(self, data: bytes) -> Iterator[Frame]:
        for name, payload, raw in self._decoder.feed(data):
            if name in _PING_NAMES or (payload[:2] != b'{"' and name != b"error" and _NOISE.match(payload)):
                continue
            try:
                frame = self.read(name, payload, raw)
            except DecodeError:
                frame = self.read(name, whole_characters(payload), whole_characters(raw))
            if frame:
                yield frame
            if self.whole:
                return
