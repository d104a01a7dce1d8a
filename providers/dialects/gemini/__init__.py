"""Google's generateContent, on the Gemini API and on Vertex."""

from providers.dialects import Dialect
from providers.dialects.gemini.reply import GeminiReader, decode
from providers.dialects.gemini.request import encode

GEMINI = Dialect("gemini", "generateContent", "streamGenerateContent?alt=sse", encode, decode, lambda _: GeminiReader())
