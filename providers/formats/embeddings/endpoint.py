"""Text completions and embeddings."""

from functools import partial

from providers.errors import UntranslatableException
from providers.formats.chat import CHAT, quirks, reply
from providers.formats.embeddings import clouds, compatible
from providers.formats.endpoint import Batch, ClientRequest, Endpoint, Plan, Upstream, json_call, own_draft
from providers.formats.translate import WIRE_FORMATS
from providers.http.transport import Reply
from providers.neutral.types import Inspected, count
from providers.provider import Destination, Draft
from providers.wire import field


def compatible_draft(request: ClientRequest, destination: Destination, operation: str) -> Draft:
    if WIRE_FORMATS[destination.provider.type] is not CHAT:
        raise UntranslatableException(f"a provider of type {destination.provider.type} has no /{operation}")
    return own_draft(request, destination)


class CompletionsEndpoint(Endpoint):
    history_field = "prompt"
    is_sideline = True

    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan:
        draft = compatible_draft(request, upstream.destination, self.operation)
        if request.stream:
            quirks.ask_for_usage(draft)
        quirks.fit_fields(draft)
        return Plan(json_call(draft, self.operation), draft, lambda got: reply.inspect(got.body), CHAT.reader)


class EmbeddingsEndpoint(Endpoint):
    is_sideline = keeps_vector_space = True
    can_stream = False

    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan:
        if WIRE_FORMATS[upstream.destination.provider.type] is not CHAT:
            return self._translated(request, upstream.destination)
        draft = own_draft(request, upstream.destination)
        quirks.fit_fields(draft)
        call = json_call(draft, self.operation)
        return Plan(call, draft, lambda got: compatible.inspect(got.body, request.fields), CHAT.reader)

    def _translated(self, request: ClientRequest, destination: Destination) -> Plan:
        embedder, texts = clouds.embedder_for(destination), clouds.texts_of(field(request.fields, "input"))
        packed = field(request.fields, "encoding_format") == "base64"
        dimensions = None if "dimensions" in destination.drop else field(request.fields, "dimensions")
        if dimensions is not None and not count(dimensions):  # it is repeated for each input
            raise UntranslatableException("'dimensions' must be a positive whole number")
        ignored = [name for name in request.fields if name not in ("model", "input", "encoding_format", "dimensions")]

        def inspect(first: int, expected: int, got: Reply) -> Inspected:
            return embedder.rows(got.body, first, expected, packed=packed)

        plans = []
        for first in range(0, len(texts), embedder.batch_size):
            some = texts[first : first + embedder.batch_size]
            draft = Draft(destination, embedder.encode(some, destination.model, dimensions), list(ignored))
            plans.append(
                Plan(json_call(draft, embedder.operation), draft, partial(inspect, first, len(some)), CHAT.reader)
            )
        plans[0].batch = Batch(plans[1:], partial(clouds.join, model=destination.model))
        return plans[0]
