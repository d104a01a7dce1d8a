"""/v1/responses, with its compact and input_tokens."""

import re
from collections.abc import Callable

from msgspec.structs import replace

from providers.destination import Destination
from providers.draft import Draft
from providers.errors import BadRequestException, GatewayError
from providers.formats.chat.stream import DONE
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import ClientRequest, Pin, Plan, Sent, Upstream, json_call, own_draft, passed_headers
from providers.formats.heartbeat import Heartbeat
from providers.formats.responses import fitting, input_items, reply, stored, summary
from providers.formats.responses.heartbeat import ResponsesHeartbeat, next_sequence_number
from providers.formats.responses.ids import NO_OWNER, ResponseIds
from providers.formats.responses.parse import parse_request
from providers.formats.responses.response_object import new_response
from providers.formats.responses.retag import Retagger
from providers.formats.responses.writer import ResponsesWriter
from providers.formats.responses.written_out import Names, as_items, references_in
from providers.formats.token_estimate import estimate_tokens
from providers.formats.writer import Writer
from providers.http.sse import named_event
from providers.http.transport import Reply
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
        # An endpoint with a client's ids serves one request.
        self.has_archive = False  # whether the gateway keeps conversations
        self.names = Names(None, [])  # of its past, as the client sent them
        self._named: list[stored.NamedResponse] = []

    def keeps(self, request: ClientRequest) -> bool:
        """Whether the gateway keeps a copy of this turn."""
        return self.has_archive and self.operation == "responses" and field(request.fields, "store") is not False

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
        """Every name is looked at, since any of them may be another client's."""
        items = input_items.naming_items(request.fields, self._ids)
        previous = self._previous(request)
        if not any(self.names):
            self.names = Names(
                field(request.fields, "previous_response_id") if previous else None, references_in(items)
            )
        pins = [input_items.pin_of_item(item, self._ids, issuer_of) for item in items]
        if previous:
            self._named.append(previous)
            pins.insert(0, previous.pin(issuer_of))
        elif field(request.fields, "conversation") or field(request.fields, "prompt"):
            return Pin("The conversation or prompt that this request names")
        if len({pin.provider.lower() for pin in pins if pin.provider}) > 1:
            raise stored.never_stored("The history that this request names", "input")
        return pins[0] if pins else None

    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan | Inspected:
        fields = summary.with_summaries_in_words(request.fields)
        return super().plan(request if fields is request.fields else replace(request, fields=fields), upstream)

    def new_writer(self, request: ClientRequest, conversation: Conversation, draft: Draft) -> Writer:
        echoed = {"store": self.keeps(request), "previous_response_id": self.names.previous}
        return super().new_writer(replace(request, fields=request.fields | echoed), conversation, draft)

    def _previous(self, request: ClientRequest) -> stored.NamedResponse | None:
        given = field(request.fields, "previous_response_id")
        if given and isinstance(given, str):
            return stored.NamedResponse(given, self._ids, "previous_response_id")
        return None

    def pass_through(self, request: ClientRequest, upstream: Upstream) -> Plan:
        draft = own_draft(request, upstream.destination)
        previous = self._previous(request)
        retag = stored.retagger(self._ids, upstream, previous, self.names.previous)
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
        for named in self._named:
            named.hide_in(error)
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
        """A background request is answered at once, if the client can then fetch the gateway's copy."""
        can_be_fetched = self.has_archive and body.get("store") is not False
        was_background = can_be_fetched and body.pop("background", False)
        conversation = parse_request(body)
        conversation.ignored += ["background"] if was_background else []
        return conversation

    def _inspect(self, body: bytes, retag: Retagger) -> Inspected:
        return reply.inspect(body, retag)


class CompactEndpoint(ResponsesEndpoint):
    """Only its issuer can read what a provider's own endpoint makes. Any other target writes a summary for all."""

    can_stream = False
    is_sideline = True

    def __init__(self, operation: str, ids: ResponseIds = NO_OWNER) -> None:
        super().__init__(operation, ids)
        self._lacking: set[str] = set()  # the providers that serve Responses, but not this

    def finds_other_way(self, destination: Destination, error: GatewayError) -> bool:
        name = destination.provider.name
        was_asked = self.format_name in destination.wire_formats and name not in self._lacking
        is_unknown_path = error.provider_status == 404 and not isinstance(error, BadRequestException)
        if was_asked and (is_unknown_path or error.provider_status in (405, 501)):
            self._lacking.add(name)
            return True
        return False

    def pass_through(self, request: ClientRequest, upstream: Upstream) -> Plan:
        if upstream.destination.provider.name in self._lacking:
            return self.translated(request, upstream)
        return super().pass_through(request, upstream)

    def translated(self, request: ClientRequest, upstream: Upstream) -> Plan:
        items = as_items(field(request.fields, "input"))
        asking = replace(request, fields=summary.request_for_summary(request.fields, items), conversation=None)
        plan = super().translated(asking, upstream)
        assert isinstance(plan, Plan)
        kept = [item for item in items if not summary.is_in_words(item)]

        def inspect(got: Reply) -> Inspected:
            answer = plan.inspect(got)
            return replace(answer, body=dumps(summary.compacted(load_object(answer.body), kept)))

        return replace(plan, inspect=inspect)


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
