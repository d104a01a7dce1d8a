"""Amazon Bedrock's Converse API."""

from providers.formats.converse.reply import BedrockReader, decode
from providers.formats.converse.request import encode
from providers.formats.wire_format import WireFormat

CONVERSE = WireFormat(
    name="converse",
    reasoning_label="bedrock",
    plain_operation="converse",
    stream_operation="converse-stream",
    encode=encode,
    decode=decode,
    reader=lambda _: BedrockReader(),
)
