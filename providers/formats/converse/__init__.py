"""Amazon Bedrock's Converse API."""

from providers.formats.converse.reply import BedrockReader, decode
from providers.formats.converse.request import encode
from providers.formats.wire_format import WireFormat

CONVERSE = WireFormat("bedrock", "converse", "converse-stream", encode, decode, lambda _: BedrockReader())
