"""OpenAI's chat completions, as OpenAI and the servers compatible with it speak them."""

from providers.dialects import Dialect
from providers.dialects.chat.reply import decode
from providers.dialects.chat.request import encode
from providers.dialects.chat.stream import ChatReader

CHAT = Dialect("chat", "chat/completions", "chat/completions", encode, decode, ChatReader)
