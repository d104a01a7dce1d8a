"""One provider's stream from its first output on, on its way to a delivery policy."""

from providers.formats.endpoint import Plan
from providers.http.reader import Frame
from providers.http.stream import ProviderStream
from providers.neutral.types import Answer


class Incoming:
    def __init__(self, stream: ProviderStream, plan: Plan) -> None:
        self.plan = plan
        self.reader = stream.reader
        self.redact = stream.redact
        self.close = stream.close
        self.read = stream.read
        self.stream = stream

    @property
    def drained(self) -> bool:
        """Whether the stream is whole and all of it has been read."""
        return self.stream.drained

    @property
    def answer(self) -> Answer | None:
        return self.stream.answer

    def render(self, frames: list[Frame]) -> bytes:
        """The frames in the client's format."""
        writer = self.plan.writer
        if writer is None:
            return self.redact(frames[0].raw if len(frames) == 1 else b"".join([frame.raw for frame in frames]))
        output = writer.write([event for frame in frames for event in frame.events])
        if self.drained:
            output += writer.end(self.reader.finish or "stop", self.reader.usage)
        return self.redact(output)
