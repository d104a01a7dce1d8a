"""How many tokens to reserve for a request. The body is only sampled, as its real usage replaces the estimate."""

import re
from typing import NamedTuple

from providers.formats.endpoint import ClientRequest
from providers.formats.token_estimate import TOKENS_PER_MEDIA
from providers.wire import field

BYTES_PER_TOKEN = 4
USUAL_OUTPUT = 256
LARGEST_OUTPUT = 4096  # agents state caps of 64,000 and use a few hundred
SAMPLE_EVERY_BYTES = 8192  # smaller media can be missed, and then counts about as much as it would have

_OUTPUT_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_BASE64 = re.compile(rb"[A-Za-z0-9+/\\_=-]{128}")
_MEDIA_FIELD = re.compile(rb'(?:data|result|signature|encrypted_content)"\s*:\s*$')


class Estimate(NamedTuple):
    input: int
    output_cap: int | None

    def tokens(self, per_minute: int) -> int:
        """At most the whole allowance, so that a larger request passes once that is unused."""
        output = min(USUAL_OUTPUT, per_minute // 10) if self.output_cap is None else self.output_cap
        return min(self.input + min(output, LARGEST_OUTPUT), per_minute)


def input_tokens(request: ClientRequest, body: bytes) -> int:
    if request.form:
        return TOKENS_PER_MEDIA
    size = len(body)
    position = SAMPLE_EVERY_BYTES
    while position < len(body):
        if _BASE64.match(body, position):
            start = body.rfind(b'"', 0, position)
            position = max(body.find(b'"', position), position)
            if body.startswith(b'"data:', start) or _MEDIA_FIELD.search(body, max(start - 64, 0), start):
                size -= max(position - start - TOKENS_PER_MEDIA * BYTES_PER_TOKEN, 0)
        position += SAMPLE_EVERY_BYTES
    return size // BYTES_PER_TOKEN


def output_cap(request: ClientRequest) -> int | None:
    caps = (field(request.fields, name) for name in _OUTPUT_CAPS)
    return next((cap for cap in caps if isinstance(cap, int) and cap > 0), None)
