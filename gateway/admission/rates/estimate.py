"""How many tokens to reserve for a request. Its real usage replaces the estimate."""

from typing import NamedTuple

from providers.destination import Destination
from providers.formats.endpoint import ClientRequest
from providers.formats.token_estimate import TOKENS_PER_MEDIA, tokens_in_json
from providers.wire import field

USUAL_OUTPUT = 256
LARGEST_OUTPUT = 4096  # agents state caps of 64,000 and use a few hundred

_OUTPUT_CAPS = ("max_tokens", "max_completion_tokens", "max_output_tokens")


class Estimate(NamedTuple):
    input: int
    output_cap: int | None

    def tokens(self, per_minute: int) -> int:
        """At most the whole allowance, so that a larger request passes once that is unused."""
        output = min(USUAL_OUTPUT, per_minute // 10) if self.output_cap is None else self.output_cap
        return min(self.input + min(output, LARGEST_OUTPUT), per_minute)


def counts_cache_reads(destination: Destination) -> bool:
    """Claude's own API leaves them out of its rate, wherever it is hosted, and so does Bedrock."""
    return destination.server.rate_counts_cache_reads and destination.wire_formats[0] not in ("messages", "bedrock")


def counts_output_cap(destination: Destination) -> bool:
    return destination.server.rate_counts_output_cap and not destination.profile.is_claude


def input_tokens(request: ClientRequest, body: bytes) -> int:
    return TOKENS_PER_MEDIA if request.form else tokens_in_json(body)


def output_cap(request: ClientRequest) -> int | None:
    caps = (field(request.fields, name) for name in _OUTPUT_CAPS)
    return next((cap for cap in caps if isinstance(cap, int) and cap > 0), None)
