"""Google's generateContent, on the Gemini API and on Vertex."""

from providers.formats.gemini.reply import GeminiReader, decode
from providers.formats.gemini.request import encode
from providers.formats.wire_format import WireFormat

GEMINI = WireFormat(
    name="gemini",
    reasoning_label="gemini",
    plain_operation="generateContent",
    stream_operation="streamGenerateContent?alt=sse",
    encode=encode,
    decode=decode,
    reader=lambda _: GeminiReader(),
    assistant_media=True,  # its models draw, and edit what they drew
)
