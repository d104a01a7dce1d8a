"""What the client has seen of an answer, kept so that another provider can take it over."""

from msgspec.structs import replace

from gateway.admission.capacity import Lease
from providers.formats.writer import Writer
from providers.http.reader import Frame
from providers.neutral.types import Event, Media, Opaque, Text, Thought, ToolArguments, ToolCall, Usage

BYTES_PER_TOKEN = 4
LONGEST_RUN_BYTES = 16_384  # the most that is held before the lease hears of it


class Transcript:
    """Nearly every frame is one more piece of a run of text or reasoning, and costs only an append."""

    def __init__(self, lease: Lease) -> None:
        self.can_be_spliced = True  # not after part of a tool call, an image or a hosted tool's output
        self.usage = Usage()  # of the attempts that broke
        self._lease = lease
        self._said: list[str] = []
        self._pieces = 0  # of the present provider's output
        self._bytes = 0
        self._follower: Writer | None = None
        self._run = bytearray()
        self._run_kind: type[Text | Thought] | None = None
        self._run_end: Frame | None = None

    @property
    def said(self) -> str:
        """The text up to the last break."""
        return "".join(self._said)

    def take_back(self, characters: int) -> None:
        if characters:
            self._said = [self.said[:-characters]]

    def follow_with(self, writer: Writer) -> None:
        """Frames pass as the provider wrote them, so this writer has to be told of them."""
        self._follower = writer

    def add_frames(self, frames: list[Frame]) -> None:
        run = self._run
        for frame in frames:
            events = frame.events
            if len(events) == 1 and type(events[0]) is self._run_kind and len(run) < LONGEST_RUN_BYTES:
                run += events[0].text.encode()
                self._pieces += 1
                self._run_end = frame
            elif self.can_be_spliced:
                self._add_frame(frame)

    def add_events(self, events: list[Event]) -> None:
        for event in events:
            if isinstance(event, Text | Thought):
                self._pieces += 1
                self._keep(event)
            elif isinstance(event, Opaque | Media | ToolCall | ToolArguments):
                self.can_be_spliced = False

    def note_break(self, reported: Usage) -> None:
        """A broken stream rarely reports its tokens. Each piece is at least one, and so are every few bytes."""
        self._end_run()
        output = max(reported.output, self._pieces, -(-self._bytes // BYTES_PER_TOKEN))
        self.usage += replace(reported, output=output)
        self._pieces = self._bytes = 0

    def _add_frame(self, frame: Frame) -> None:
        self._end_run()
        self.add_events(frame.events)
        if not self.can_be_spliced:
            return
        if self._follower:
            self._follower.follow(frame)
        if frame.events and isinstance(frame.events[-1], Text | Thought):
            self._run_kind = type(frame.events[-1])

    def _end_run(self) -> None:
        if self._run_kind and self._run_end:
            text = self._run.decode()
            self._keep(self._run_kind(text))
            if self._follower:
                self._follower.follow_run(text, self._run_end)
        self._run.clear()
        self._run_kind = None
        self._run_end = None

    def _keep(self, piece: Text | Thought) -> None:
        size = len(piece.text.encode())
        self._bytes += size
        if not self._lease.has_room(size):
            self.can_be_spliced = False
        elif type(piece) is Text:
            self._lease.hold(size)
            self._said.append(piece.text)
