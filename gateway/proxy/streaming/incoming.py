"""One provider's stream from its first output on, on its way to a delivery policy."""

from collections.abc import Awaitable, Callable

from providers.formats.endpoint import Plan
from providers.http.reader import Frame
from providers.http.stream import ProviderStream
from providers.neutral.types import Progress, Text, Thought, ToolArguments

FLOW_CHARACTERS = 200  # the time that so many take tells a drip from a flow, long before the stream ends
MAX_READ_AHEAD_FRAMES = 50_000


class Incoming:
    def __init__(self, stream: ProviderStream, plan: Plan, on_flow: Callable[[], None]) -> None:
        self.plan = plan
        self.reader = stream.reader
        self.redact = stream.redact
        self.close = stream.close
        self._stream = stream
        self._on_flow = on_flow
        self._characters_to_flow = FLOW_CHARACTERS
        self._read_ahead: list[Frame] = []

    @property
    def drained(self) -> bool:
        """Whether the stream is whole and all of it has been read."""
        return self._stream.drained and not self._read_ahead

    def read(self) -> Awaitable[list[Frame]]:
        if self._read_ahead:
            return self._take_read_ahead()
        return self._read_and_count() if self._characters_to_flow > 0 else self._stream.read()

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
        for frame in frames:
            for event in frame.events:
                if isinstance(event, Text | Thought | ToolArguments):
                    self._characters_to_flow -= len(event.text) or 4  # some formats give no text for a call's pieces
                elif type(event) is not Progress:
                    self._characters_to_flow -= 1
        if self._characters_to_flow <= 0:
            self._on_flow()
        return frames
