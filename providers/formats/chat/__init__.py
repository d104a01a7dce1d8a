"""OpenAI's chat completions, as OpenAI and the servers compatible with it speak them."""

from providers.formats.chat.reply import decode
from providers.formats.chat.request import encode
from providers.formats.chat.stream import ChatReader
from providers.formats.wire_format import WireFormat

CHAT = WireFormat(
    name="chat",
    reasoning_label="chat",
    plain_operation="chat/completions",
    stream_operation="chat/completions",
    encode=encode,
    decode=decode,
    reader=ChatReader,
    system_turns=True,
)
