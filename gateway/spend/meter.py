"""What one attempt has used: as its provider reported it, and estimated where that falls short."""

from msgspec import Struct, field
from msgspec.structs import replace

from gateway.events import Bill, Purpose
from providers.errors import GatewayError, InvalidResponseException, ProviderConnectionException, StoppedException
from providers.formats.media import usage as media
from providers.formats.token_estimate import tokens_in_json, tokens_in_text
from providers.http.reader import StreamReader
from providers.neutral.types import Inspected, Usage

# With any other error, the provider has said that it did not serve the call.
CUT_SHORT = (ProviderConnectionException, InvalidResponseException, StoppedException)
REPLY_ENVELOPE_TOKENS = 60  # a plain reply's id, model, role and so on
# For output that nobody saw, which only the time that it took can tell of.
TOKENS_PER_SECOND = 50
SECONDS_BEFORE_WRITING = 1
USUAL_OUTPUT_CAP = 128_000

_WRITES_TEXT = ("chat/completions", "messages", "responses", "completions")
_NOT_SIZED_BY_TEXT = ("images/", "audio/")


class Meter(Struct):
    sent: list[bytes] = field(default_factory=list)  # request bodies, but for those refused or never delivered
    answer: Inspected | None = None
    stream: StreamReader | None = None
    seconds_to_headers: float = 0

    def bill(self, purpose: Purpose, operation: str, error: GatewayError | None, unseen: int = 0) -> Bill | None:
        """None if nothing was used. `unseen` is an estimate of the output that never reached us."""
        reported = self._reported()
        usage = self._with_estimates(reported, operation, error, unseen)
        return None if usage.is_blank else Bill(purpose, usage, is_estimate=usage != reported)

    def revise(self, estimate: Bill) -> Bill:
        """For a stream that was read on after the estimate was made."""
        reported = self._reported()
        if self.stream and self.stream.whole and reported.input and reported.output:
            return Bill(estimate.purpose, reported, is_estimate=False)
        output = max(estimate.usage.output, reported.output, self._output_seen())
        return Bill(estimate.purpose, replace(estimate.usage, output=output), is_estimate=True)

    def seconds_unseen(self, seconds: float) -> float:
        """How much of a call's time passed before any of its answer came. It is 0 if all of it came."""
        if self.answer or (self.stream and self.stream.whole):
            return 0
        if self.stream and self.stream.seconds_to_answer is not None:
            return self.seconds_to_headers + self.stream.seconds_to_answer
        return seconds

    def _reported(self) -> Usage:
        source = self.answer or self.stream
        usage = source.usage if source else Usage()
        from_cache = usage.cached + usage.cache_written
        if from_cache > usage.input:  # Grok on Azure leaves them out of the prompt's count
            return replace(usage, input=usage.input + from_cache)
        return usage

    def _with_estimates(self, usage: Usage, operation: str, error: GatewayError | None, unseen: int) -> Usage:
        if not self.sent:
            return usage
        is_whole = self.answer is not None or (self.stream is not None and self.stream.whole)
        if operation.startswith(_NOT_SIZED_BY_TEXT):
            was_served = is_whole or isinstance(error, CUT_SHORT)
            return media.estimated(operation, self.sent[-1]) if was_served and usage.is_blank else usage
        if operation in _WRITES_TEXT and not (is_whole and usage.output):
            usage = replace(usage, output=max(usage.output, self._output_seen() + unseen))
        if not usage.input and (is_whole or usage.output or isinstance(error, CUT_SHORT)):
            usage = replace(usage, input=sum(map(tokens_in_json, self.sent)))
        return usage

    def _output_seen(self) -> int:
        if self.stream:
            return max(self.stream.output_pieces, tokens_in_text(self.stream.output_characters))
        if self.answer and not (self.answer.is_empty or self.answer.is_refusal):
            return max(tokens_in_json(self.answer.body) - REPLY_ENVELOPE_TOKENS, 1)
        return 0


def tokens_written_in(seconds: float, cap: int) -> int:
    return min(round(max(seconds - SECONDS_BEFORE_WRITING, 0) * TOKENS_PER_SECOND), cap)
