"""Anthropic's Messages API."""

from providers.formats.messages.reply import MessagesReader, decode
from providers.formats.messages.request import encode
from providers.formats.wire_format import WireFormat

MESSAGES = WireFormat("messages", "messages", "messages", encode, decode, MessagesReader)
