"""Anthropic's Messages API."""

from providers.dialects import Dialect
from providers.dialects.messages.reply import MessagesReader, decode
from providers.dialects.messages.request import encode

MESSAGES = Dialect("messages", "messages", "messages", encode, decode, MessagesReader)
