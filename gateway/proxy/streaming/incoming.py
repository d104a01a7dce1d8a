"""One provider's stream from its first output on, on its way to a delivery policy."""

from collections.abc import Awaitable, Callable

from providers.formats.endpoint import Plan
from providers.http.reader import Frame
from providers.http.stream import ProviderStream

FLOW_CHARACTERS = 200  # the time that so many take tells a drip from a flow, long before the stream ends
CHARACTERS_PER_PIECE = 4
MAX_READ_AHEAD_FRAMES = 50_000


class Incoming:
    def __init__(self, stream: ProviderStream, plan: Plan, on_flow: Callable[[], None]) -> None:
        self.plan = plan
        self.reader = stream.reader
        self.redact = stream.redact
        self.close = stream.close
        self._stream = stream
        self._on_flow = on_flow
        self._has_flowed = False
        self._read_ahead: list[Frame] = []

    @property
    def drained(self) -> bool:
        """Whether the stream is whole and all of it has been read."""
        return self._stream.drained and not self._read_ahead

    def read(self) -> Awaitable[list[Frame]]:
        if self._read_ahead:
            return self._take_read_ahead()
        return self._stream.read() if self._has_flowed else self._read_and_count()

    async def read_ahead(self, for_as_long_as: Callable[[], bool]) -> None:
        """Read towards the end unseen, so that a break or a drip costs the client nothing."""
        while for_as_long_as() and not self._stream.drained and len(self._read_ahead) < MAX_READ_AHEAD_FRAMES:
            self._read_ahead += await self._read_and_count()

    def render(self, frames: list[Frame]) -> bytes:
        """The frames in the client's format."""
        writer = self.plan.writer
        if writer is None:
            return self.redact(frames[0].raw if len(frames) == 1 else b"".join([frame.raw for frame in frames]))
        output = writer.write([event for frame in frames for event in frame.events])
        if self.drained:
            output += writer.end(self.reader.finish or "stop", self.reader.usage)
        return self.redact(output)

    async def _take_read_ahead(self) -> list[Frame]:
        frames = self._read_ahead
        self._read_ahead = []
        return frames

    async def _read_and_count(self) -> list[Frame]:
        frames = await self._stream.read()
        # Some formats give no text for the pieces of a call, and a piece is about a token.
        if max(self.reader.output_characters, CHARACTERS_PER_PIECE * self.reader.output_pieces) >= FLOW_CHARACTERS:
            self._has_flowed = True
            self._on_flow()
        return frames
