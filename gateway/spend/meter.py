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

_WRITES_TEXT = ("chat/completions", "messages", "responses", "completions")
_NOT_SIZED_BY_TEXT = ("images/", "audio/")


class Meter(Struct):
    sent: list[bytes] = field(default_factory=list)  # request bodies, but for those refused or never delivered
    answer: Inspected | None = None
    stream: StreamReader | None = None

    def bill(self, purpose: Purpose, operation: str, error: GatewayError | None) -> Bill | None:
        """None if nothing was used."""
        reported = self._reported()
        usage = self._with_estimates(reported, operation, error)
        return None if usage.is_blank else Bill(purpose, usage, is_estimate=usage != reported)

    def _reported(self) -> Usage:
        source = self.answer or self.stream
        usage = source.usage if source else Usage()
        from_cache = usage.cached + usage.cache_written
        if from_cache > usage.input:  # Grok on Azure leaves them out of the prompt's count
            return replace(usage, input=usage.input + from_cache)
        return usage

    def _with_estimates(self, usage: Usage, operation: str, error: GatewayError | None) -> Usage:
        if not self.sent:
            return usage
        is_whole = self.answer is not None or (self.stream is not None and self.stream.whole)
        if operation.startswith(_NOT_SIZED_BY_TEXT):
            was_served = is_whole or isinstance(error, CUT_SHORT)
            return media.estimated(operation, self.sent[-1]) if was_served and usage.is_blank else usage
        if operation in _WRITES_TEXT and not (is_whole and usage.output):
            usage = replace(usage, output=max(usage.output, self._output_seen()))
        if not usage.input and (is_whole or usage.output or isinstance(error, CUT_SHORT)):
            usage = replace(usage, input=sum(map(tokens_in_json, self.sent)))
        return usage

    def _output_seen(self) -> int:
        if self.stream:
            return max(self.stream.output_pieces, tokens_in_text(self.stream.output_characters))
        if self.answer and not (self.answer.is_empty or self.answer.is_refusal):
            return max(tokens_in_json(self.answer.body) - REPLY_ENVELOPE_TOKENS, 1)
        return 0
