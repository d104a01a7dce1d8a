"""Anthropic's Messages API."""

from providers.formats.messages.reply import MessagesReader, decode
from providers.formats.messages.request import encode
from providers.formats.wire_format import WireFormat

MESSAGES = WireFormat(
    name="messages",
    reasoning_label="messages",
    plain_operation="messages",
    stream_operation="messages",
    encode=encode,
    decode=decode,
    reader=MessagesReader,
    headers={"anthropic-version": "2023-06-01"},  # the later version refuses every sampling setting
)
