"""OpenAI's Responses API."""

from providers.formats.responses.answer import AnswerReader, decode
from providers.formats.responses.request import encode
from providers.formats.wire_format import WireFormat

RESPONSES = WireFormat(
    name="responses",
    reasoning_label="responses",
    plain_operation="responses",
    stream_operation="responses",
    encode=encode,
    decode=decode,
    reader=lambda _: AnswerReader(),
    system_turns=True,
)
