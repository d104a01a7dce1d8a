"""Amazon Bedrock's Converse API."""

from providers.dialects import Dialect
from providers.dialects.bedrock.reply import BedrockReader, decode
from providers.dialects.bedrock.request import encode

BEDROCK = Dialect("bedrock", "converse", "converse-stream", encode, decode, lambda _: BedrockReader())
