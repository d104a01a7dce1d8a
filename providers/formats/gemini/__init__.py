"""Google's generateContent, on the Gemini API and on Vertex."""

from providers.formats.gemini.reply import GeminiReader, decode
from providers.formats.gemini.request import encode
from providers.formats.wire_format import WireFormat

GEMINI = WireFormat(
    "gemini", "generateContent", "streamGenerateContent?alt=sse", encode, decode, lambda _: GeminiReader()
)
