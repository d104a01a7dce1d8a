"""Server-sent events: bytes in, events out, the same however the bytes were split."""

import re
from collections.abc import Iterator

from providers.errors import InvalidResponseException
from providers.wire import Json, dumps, loads

MAX_EVENT_BYTES = 32 * 2**20

# The event's name, its data, and its bytes as they can be sent on.
ServerEvent = tuple[bytes, bytes, bytes]

_CR, _LF = b"\r\n"  # as numbers: looking for bytes in bytes raises and catches an error inside CPython
_IGNORED_LINE = re.compile(rb":|(?:id|retry)\b|[\w-]+:[^{]*$")


class SseDecoder:
    __slots__ = ("_after_cr", "_limit", "_pending")

    def __init__(self, limit: int = MAX_EVENT_BYTES) -> None:
        self._limit = limit
        self._pending = bytearray()
        self._after_cr = False

    def feed(self, data: bytes) -> Iterator[ServerEvent]:
        """Yield each finished event that has data. Comments and empty events are keep-alives, and are dropped."""
        if self._after_cr or _CR in data:
            data = self._unify_line_ends(data)
        pending = self._pending
        if pending:
            searched = len(pending) - 1
            pending += data
            if pending.find(b"\n\n", searched) < 0:
                if len(pending) > self._limit:
                    raise self._too_large()
                return
            data = bytes(pending)
            pending.clear()
        blocks = data.split(b"\n\n")
        rest = blocks.pop()
        for block in blocks:
            if len(block) > self._limit:
                raise self._too_large()
            if block[:7] == b"data: {" and _LF not in block:
                yield b"", block[6:], block + b"\n\n"
                continue
            event = _read_block(block)
            if event:
                yield event
        if rest:
            pending += rest
            if len(rest) > self._limit:
                raise self._too_large()

    def _unify_line_ends(self, data: bytes) -> bytes:
        if not data:
            return data
        if self._after_cr:
            data = data.removeprefix(b"\n")
        self._after_cr = data.endswith(b"\r")
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _too_large(self) -> InvalidResponseException:
        return InvalidResponseException(f"a stream event is larger than {self._limit // 2**20} MB")


def _read_block(block: bytes) -> ServerEvent | None:
    name = b""
    lines = []
    for line in block.removeprefix(b"\xef\xbb\xbf").split(b"\n"):
        label, _, value = line.partition(b":")
        if label == b"data":
            lines.append(value.removeprefix(b" "))
        elif label == b"event":
            name = value.strip()
        elif label == b"error":  # old llama.cpp builds
            lines.append(b'{"error":%b}' % value)
        elif line and not _IGNORED_LINE.match(line):
            # Gemini sends errors as bare JSON. Anything else here is damage, which must not pass as a gap.
            lines.append(line)
    data = b"\n".join(lines).strip()
    if not data:
        return None
    head = b"event: %b\n" % name if name else b""
    return name, data, b"%bdata: %b\n\n" % (head, data.replace(b"\n", b"\ndata: "))


def payload_of(event: bytes) -> Json:
    """The data of one event that a decoder has passed."""
    _head, _, data = event.partition(b"data: ")
    payload: Json = loads(data.replace(b"\ndata: ", b"\n"))
    return payload


def data_event(payload: Json) -> bytes:
    return b"data: %b\n\n" % dumps(payload)


def named_event(payload: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (payload["type"].encode(), dumps(payload))
