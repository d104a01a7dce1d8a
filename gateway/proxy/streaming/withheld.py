"""The frames that must not reach the client while the stream can still change hands."""

from gateway.admission.capacity import Lease
from providers.http.reader import Frame
from providers.http.stream import MAX_HELD_BYTES
from providers.neutral.types import Progress, Text, ToolArguments, ToolCall

_FRAME_OVERHEAD = 200


class Withheld:
    """Everything from the first tool call on waits for the stream's end, so that none is seen in part or twice.

    Frames that only open or close a block wait for the next output, so that a break leaves the text open to go on.
    What there is no room to hold flows, as a long answer is no error.
    """

    def __init__(self, lease: Lease, *, holds_calls: bool = True) -> None:
        self.has_call = False
        self.text_came_with_call = False  # and so the text that leads up to the call is not all out
        self._lease = lease
        self._holds_calls = holds_calls
        self._frames: list[Frame] = []
        self._size = 0

    def release(self, frames: list[Frame], whole: bool) -> list[Frame]:
        if whole:
            return self.take_all() + frames
        released = []
        for frame in frames:
            is_text = len(frame.events) == 1 and type(frame.events[0]) is Text
            if is_text and not self._frames:
                released.append(frame)
            elif self._must_wait(frame) and self._reserve(frame):
                self._frames.append(frame)
            else:
                released += [*self.take_all(), frame] if self._frames else [frame]
        return released

    def take_all(self) -> list[Frame]:
        frames = self._frames
        self._frames = []
        self._lease.let_go(self._size)
        self._size = 0
        return frames

    def _must_wait(self, frame: Frame) -> bool:
        if not self.has_call:
            kinds = {type(event) for event in frame.events}
            if ToolCall not in kinds and ToolArguments not in kinds:
                return kinds <= {Progress}
            self.has_call = True
            self.text_came_with_call = Text in kinds
        return self._holds_calls

    def _reserve(self, frame: Frame) -> bool:
        size = _FRAME_OVERHEAD + len(frame.raw)
        for event in frame.events:
            if type(event) is ToolArguments:
                size += len(event.text)
        if self._size + size > MAX_HELD_BYTES or not self._lease.has_room(size):
            self._holds_calls = False
            return False
        self._lease.hold(size)
        self._size += size
        return True
