"""Endpoints that are never translated, and fail over between OpenAI-compatible targets."""

from gateway.doors.base import ClientRequest, Door, Plan, json_call, own_draft
from providers import embeddings
from providers.dialects.chat import quirks, reply
from providers.errors import UntranslatableException
from providers.provider import Destination, Draft
from providers.seals import SealFilter


def compatible_draft(request: ClientRequest, destination: Destination, operation: str) -> Draft:
    if destination.provider.type != "openai":
        raise UntranslatableException(f"a provider of type {destination.provider.type} has no /{operation}")
    return own_draft(request, destination)


class CompletionsDoor(Door):
    def plan(self, request: ClientRequest, destination: Destination, seals: SealFilter) -> Plan:
        draft = compatible_draft(request, destination, self.operation)
        if request.stream:
            quirks.ask_for_usage(draft)
        quirks.fit_fields(draft)
        return Plan(json_call(draft, self.operation), draft, lambda got: reply.inspect(got.body), reply.ChatReader)


class EmbeddingsDoor(Door):
    keeps_vector_space = True

    def plan(self, request: ClientRequest, destination: Destination, seals: SealFilter) -> Plan:
        if request.stream:
            raise UntranslatableException("embeddings cannot be streamed")
        draft = compatible_draft(request, destination, self.operation)
        quirks.fit_fields(draft)
        call = json_call(draft, self.operation)
        return Plan(call, draft, lambda got: embeddings.inspect(got.body, request.fields), reply.ChatReader)
