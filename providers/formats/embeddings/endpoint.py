"""/v1/embeddings."""

from functools import partial

from providers.destination import Destination
from providers.draft import Draft
from providers.errors import UntranslatableException
from providers.formats.chat import CHAT, fitting
from providers.formats.embeddings import clouds, compatible
from providers.formats.endpoint import Batch, ClientRequest, Endpoint, Plan, Upstream, json_call, own_draft
from providers.http.transport import Reply
from providers.neutral.types import Inspected, count
from providers.wire import field


class EmbeddingsEndpoint(Endpoint):
    is_sideline = True
    keeps_vector_space = True
    can_stream = False

    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan:
        destination = upstream.destination
        format_name = destination.provider.vendor.embeddings_format(destination.model)
        if format_name is None:
            raise UntranslatableException("this provider or model has no embeddings that the gateway knows")
        if format_name != "openai":
            return self._translated(request, destination, clouds.EMBEDDERS[format_name])
        draft = own_draft(request, destination)
        fitting.fit_fields(draft)
        call = json_call(draft, self.operation)
        return Plan(
            call=call, draft=draft, inspect=lambda got: compatible.inspect(got.body, request.fields), reader=CHAT.reader
        )

    def _translated(self, request: ClientRequest, destination: Destination, embedder: clouds.Embedder) -> Plan:
        texts = clouds.texts_of(field(request.fields, "input"))
        packed = field(request.fields, "encoding_format") == "base64"
        dimensions = None if "dimensions" in destination.drop else field(request.fields, "dimensions")
        if dimensions is not None and not count(dimensions):  # it is repeated for each input
            raise UntranslatableException("'dimensions' must be a positive whole number")
        ignored = [name for name in request.fields if name not in ("model", "input", "encoding_format", "dimensions")]

        def inspect(first: int, expected: int, got: Reply) -> Inspected:
            return embedder.rows(got, first, expected, packed=packed)

        plans = []
        for first in range(0, len(texts), embedder.batch_size):
            some = texts[first : first + embedder.batch_size]
            draft = Draft(destination, embedder.encode(some, destination.model, dimensions), dropped=list(ignored))
            call = json_call(draft, embedder.operation)
            plans.append(Plan(call=call, draft=draft, inspect=partial(inspect, first, len(some)), reader=CHAT.reader))
        plans[0].batch = Batch(rest=plans[1:], join=partial(clouds.join, model=destination.model))
        return plans[0]
