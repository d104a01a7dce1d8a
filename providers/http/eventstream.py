"""AWS's binary event stream. It is decoded here so that an API key needs no extra."""

import struct
from collections.abc import Iterator
from zlib import crc32

from providers.errors.fault import ReportedError, parse_error_body
from providers.http.sse import MAX_EVENT_BYTES
from providers.wire import dig
from providers.wire.checked import MalformedError

_PRELUDE = struct.Struct(">III")
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by value type; 6 and 7 state their own


class EventStreamDecoder:
    def __init__(self) -> None:
        self._pending = bytearray()

    def feed(self, data: bytes) -> Iterator[tuple[dict[str, str], bytes]]:
        """Yield each message's text headers and payload. Damage raises MalformedError."""
        pending = self._pending
        pending += data
        while len(pending) >= _PRELUDE.size:
            total, header_size, checksum = _PRELUDE.unpack_from(pending)
            if crc32(pending[:8]) != checksum or not header_size + 16 <= total <= MAX_EVENT_BYTES:
                raise MalformedError("a damaged prelude")
            if len(pending) < total:
                return
            message = bytes(pending[:total])
            del pending[:total]
            if crc32(message[:-4]) != int.from_bytes(message[-4:]):
                raise MalformedError("a damaged message")
            yield _headers(message[12 : 12 + header_size]), message[12 + header_size : -4]


def raise_if_error(headers: dict[str, str], payload: bytes) -> None:
    if headers.get(":message-type", "event") != "event":
        code = headers.get(":exception-type") or headers.get(":error-code")
        message = headers.get(":error-message") or dig(parse_error_body(payload), "message")
        raise ReportedError({"code": code, "message": message})


def _headers(data: bytes) -> dict[str, str]:
    """Each header is a name's length, the name, a value's type, and the value."""
    headers = {}
    at = 0
    while at < len(data):
        type_at = at + 1 + data[at]
        if type_at >= len(data):
            raise MalformedError("a damaged header")
        name = data[at + 1 : type_at].decode(errors="replace")
        value_at = type_at + 1
        if data[type_at] in _FIXED_SIZES:
            at = value_at + _FIXED_SIZES[data[type_at]]
        else:
            text_at = value_at + 2
            at = text_at + int.from_bytes(data[value_at:text_at])
            headers[name] = data[text_at:at].decode(errors="replace")
    return headers
