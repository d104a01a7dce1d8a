"""/v1/responses, with its compact and input_tokens."""

import re
from collections.abc import Callable

from providers.destination import Destination
from providers.errors import GatewayError, UntranslatableException
from providers.formats.chat.stream import DONE
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import ClientRequest, Pin, Plan, Sent, Upstream, json_call, own_draft, passed_headers
from providers.formats.heartbeat import Heartbeat
from providers.formats.responses import fitting, input_items, reply, stored
from providers.formats.responses.heartbeat import ResponsesHeartbeat, next_sequence_number
from providers.formats.responses.ids import NO_OWNER, ResponseIds
from providers.formats.responses.parse import parse_request
from providers.formats.responses.response_object import new_response
from providers.formats.responses.retag import Retagger
from providers.formats.responses.writer import ResponsesWriter
from providers.formats.token_estimate import estimate_tokens
from providers.http.sse import named_event
from providers.neutral.types import Conversation, Inspected
from providers.wire import Json, dig, dumps, field, load_object, loads
from providers.wire.checked import required

_IDENTITY = {
    "id": re.compile(rb'"id":\s*("resp[\w-]*")'),
    "model": re.compile(rb'"model":\s*("[\w./:@-]*")'),
    "created_at": re.compile(rb'"created_at":\s*([1-9]\d{0,11})'),
}


class ResponsesEndpoint(ConversationEndpoint):
    format_name = "responses"
    writer = ResponsesWriter
    history_field = "input"
    cap_fields = ("max_output_tokens",)
    least_cap = fitting.MIN_OUTPUT_TOKENS  # a lower one would be raised to this

    def __init__(self, operation: str, ids: ResponseIds = NO_OWNER) -> None:
        super().__init__(operation)
        self._ids = ids
        self._named: stored.NamedResponse | None = None  # an endpoint with a client's ids serves one request

    def is_structured(self, request: ClientRequest) -> bool:
        return dig(field(request.fields, "text"), "format", "type") not in (None, "text")

    def can_continue(self, request: ClientRequest) -> bool:
        return not field(request.fields, "top_logprobs") and "logprobs" not in str(field(request.fields, "include"))

    def heartbeat(self, request: ClientRequest, destinations: list[Destination]) -> Heartbeat:
        can_store = any(self.format_name in destination.wire_formats for destination in destinations)
        return ResponsesHeartbeat(request, may_be_stored=can_store and field(request.fields, "store") is not False)

    def _prefill(self, said: str) -> Json:
        return {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": said}]}

    def pin(self, request: ClientRequest, issuer_of: Callable[[str], str | None]) -> Pin | None:
        by_items = input_items.pin_of_items(request.fields, self._ids, issuer_of)
        self._named = self._previous(request)
        if self._named:
            return self._named.pin(issuer_of)
        if field(request.fields, "conversation") or field(request.fields, "prompt"):
            return Pin("The conversation or prompt that this request names")
        return by_items

    def _previous(self, request: ClientRequest) -> stored.NamedResponse | None:
        given = field(request.fields, "previous_response_id")
        if given and isinstance(given, str):
            return stored.NamedResponse(given, self._ids, "previous_response_id")
        return None

    def pass_through(self, request: ClientRequest, upstream: Upstream) -> Plan:
        draft = own_draft(request, upstream.destination)
        previous = self._previous(request)
        retag = stored.retagger(self._ids, upstream, previous)
        if previous and "previous_response_id" in draft.fields:
            draft.fields["previous_response_id"] = previous.own_id
        input_items.put_own_ids(draft.fields, self._ids, upstream)
        fitting.fit(draft, upstream.reasoning_filter)
        call = json_call(draft, self.operation, passed_headers(request, "openai-beta"))
        return Plan(
            call=call,
            draft=draft,
            inspect=lambda got: self._inspect(got.body, retag),
            reader=lambda _: reply.ResponsesReader(retag),
        )

    def reread(self, error: GatewayError) -> GatewayError:
        if self._named:
            self._named.hide_in(error)
        return super().reread(error)

    def error_frame(self, envelope: Json, sent: Sent) -> bytes:
        """The API documents flat fields, and some SDKs raise only on a nested error. Codex and the AI SDK heed
        neither, and wait for `response.failed`."""
        sequence = next_sequence_number(sent.last_sent)
        flat = {name: envelope["error"][name] for name in ("code", "message", "param")}
        response = new_response({}, model="", created=0) | _announced(sent.first_sent)
        response |= {
            "status": "failed",
            "error": {"code": flat["code"] or "server_error", "message": flat["message"]},
        }
        error = named_event({"type": "error", "sequence_number": sequence} | flat | envelope)
        failed = named_event({"type": "response.failed", "sequence_number": sequence + 1, "response": response})
        return error + failed + DONE

    def parse(self, body: Json) -> Conversation:
        return parse_request(body)

    def _inspect(self, body: bytes, retag: Retagger) -> Inspected:
        return reply.inspect(body, retag)


class CompactEndpoint(ResponsesEndpoint):
    """Only its issuer can read a compacted history, so a request that holds one is pinned there."""

    can_stream = False
    is_sideline = True

    def translated(self, request: ClientRequest, upstream: Upstream) -> Plan:
        raise UntranslatableException("only a provider that serves the Responses API can compact a history")


class InputTokensEndpoint(ResponsesEndpoint):
    """Where the target speaks another format, the count is estimated here, and a header says so."""

    can_stream = False
    runs_model = False

    def translated(self, request: ClientRequest, upstream: Upstream) -> Inspected:
        tokens = estimate_tokens(self.conversation(request, upstream.destination))
        return Inspected(dumps({"object": "response.input_tokens", "input_tokens": tokens}), estimated=True)

    def _inspect(self, body: bytes, retag: Retagger) -> Inspected:
        required(load_object(body), "input_tokens", int)
        return Inspected(body)


def _announced(first_sent: bytes) -> Json:
    """What identifies the response that the client has seen. Only its start is kept, so it can't be parsed whole."""
    found = {name: pattern.search(first_sent) for name, pattern in _IDENTITY.items()}
    return {name: loads(match[1]) for name, match in found.items() if match}
