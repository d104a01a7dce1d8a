"""Reads a Messages stream from Bedrock's InvokeModel, which wraps each event in AWS's event stream."""

import base64
from collections.abc import Iterator

from providers.draft import Draft
from providers.formats.messages.reply import MessagesReader
from providers.http.eventstream import EventStreamDecoder, raise_if_error
from providers.http.reader import Frame
from providers.http.sse import named_event
from providers.wire import Json, load_object, whole_characters
from providers.wire.checked import MalformedError, required


class InvokeStreamReader(MessagesReader):
    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        self._aws_decoder = EventStreamDecoder()

    def feed(self, data: bytes) -> Iterator[Frame]:
        for headers, payload in self._aws_decoder.feed(data):
            raise_if_error(headers, payload)
            if headers.get(":event-type") == "chunk":
                yield from super().feed(named_event(_unwrapped(payload)))
            if self.whole:
                return

    def flush(self) -> Iterator[Frame]:
        return iter(())  # a message states its length, so one that is pending was cut


def _unwrapped(payload: bytes) -> Json:
    encoded = required(load_object(payload), "bytes", str)
    try:
        decoded = base64.b64decode(encoded)
    except ValueError:
        raise MalformedError("'bytes' must be base64") from None
    event = load_object(whole_characters(decoded))
    if not required(event, "type", str).isidentifier():  # it becomes a line of the client's stream
        raise MalformedError("'type' must be an event's name")
    return event
