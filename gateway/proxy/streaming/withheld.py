"""The frames that must not reach the client while the stream can still change hands."""

from gateway.admission.capacity import Lease
from providers.errors import InvalidResponseException
from providers.http.reader import Frame
from providers.http.stream import MAX_HELD_BYTES
from providers.neutral.types import Progress, ToolArguments, ToolCall

_FRAME_OVERHEAD = 200


class Withheld:
    """Everything from the first tool call on waits for the stream's end, so that none is seen in part or twice.

    Frames that only open or close a block wait for the next output, so that a break leaves the text open to go on.
    """

    def __init__(self, lease: Lease) -> None:
        self._lease = lease
        self._frames: list[Frame] = []
        self._calling = False
        self._size = 0

    def release(self, frames: list[Frame], whole: bool) -> list[Frame]:
        free = 0
        for frame in frames:
            self._frames.append(frame)
            self._calling = self._calling or any(isinstance(event, ToolCall | ToolArguments) for event in frame.events)
            if not self._calling and any(type(event) is not Progress for event in frame.events):
                free = len(self._frames)
            else:
                self._weigh(frame)
        free = len(self._frames) if whole else free
        released = self._frames[:free]
        del self._frames[:free]
        if not self._frames:
            self._lease.let_go(self._size)
            self._size = 0
        return released

    def _weigh(self, frame: Frame) -> None:
        size = _FRAME_OVERHEAD + len(frame.raw)
        size += sum(len(event.text) for event in frame.events if type(event) is ToolArguments)
        self._lease.hold(size)
        self._size += size
        if self._size > MAX_HELD_BYTES:
            raise InvalidResponseException(
                f"the tool calls are larger than {MAX_HELD_BYTES // 2**20} MB", scope="request"
            )
