"""Anthropic's Messages API."""

from providers.draft import Draft
from providers.formats.messages.invoke_stream import InvokeStreamReader
from providers.formats.messages.reply import MessagesReader, decode
from providers.formats.messages.request import encode
from providers.formats.wire_format import WireFormat


def _reader(draft: Draft) -> MessagesReader:
    is_wrapped = draft.destination.provider.vendor.uses_aws_event_stream
    return InvokeStreamReader(draft) if is_wrapped else MessagesReader(draft)


MESSAGES = WireFormat(
    name="messages",
    reasoning_label="messages",
    plain_operation="messages",
    stream_operation="messages",
    encode=encode,
    decode=decode,
    reader=_reader,
    headers={"anthropic-version": "2023-06-01"},  # the later version refuses every sampling setting
)
