"""/v1/messages and its count_tokens."""

from providers.destination import Destination
from providers.errors import GatewayError
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import ClientRequest, Plan, Upstream, json_call, own_draft, passed_headers
from providers.formats.heartbeat import Heartbeat
from providers.formats.messages import MESSAGES, betas, billing_stamp, clouds, fitting, reply
from providers.formats.messages.errors import message_of
from providers.formats.messages.parse import parse_request
from providers.formats.messages.writer import MessagesWriter
from providers.formats.token_estimate import estimate_tokens
from providers.http.sse import named_event
from providers.http.transport import Reply
from providers.neutral.types import (
    Conversation,
    Inspected,
)
from providers.wire import Json, dig, dumps, field, loads
from providers.wire.checked import checked, required

_PING = named_event({"type": "ping"})
_ERROR_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
}


class MessagesEndpoint(ConversationEndpoint):
    format_name = "messages"
    writer = MessagesWriter

    def is_structured(self, request: ClientRequest) -> bool:
        return bool(dig(field(request.fields, "output_config"), "format") or field(request.fields, "output_format"))

    def heartbeat(self, request: ClientRequest, destinations: list[Destination]) -> Heartbeat:
        return Heartbeat(_PING)

    def capped(self, fields: Json, caps: dict[str, int]) -> Json:
        """A thinking budget must stay below the cap."""
        fields = fields | caps
        budget = dig(field(fields, "thinking"), "budget_tokens")
        if type(budget) is int and budget >= caps.get("max_tokens", budget + 1):
            del fields["thinking"]
        return fields

    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan | Inspected:
        if clouds.needs_missing_tool(request.fields, upstream.destination):
            return self.translated(request, upstream)  # which knows what to do for a target without them
        return super().plan(request, upstream)

    def pass_through(self, request: ClientRequest, upstream: Upstream) -> Plan:
        destination = upstream.destination
        draft = own_draft(request, destination)
        draft.keeps_history = upstream.keeps_history
        if not destination.profile.is_claude:
            billing_stamp.remove(draft.fields)
        if destination.provider.vendor.resells_claude:
            clouds.fit_to_cloud(draft)
        headers = {**MESSAGES.headers, **passed_headers(request, "anthropic-version", "anthropic-beta")}
        if flags := betas.fit_flags(draft, headers.pop("anthropic-beta", "")):
            headers["anthropic-beta"] = flags
        fitting.fit(draft, upstream.reasoning_filter)
        call = json_call(draft, self.operation, headers)
        return Plan(call=call, draft=draft, inspect=self._inspect, reader=MESSAGES.reader)

    def envelope(self, error: GatewayError, details: Json) -> Json:
        kind = _ERROR_TYPES.get(error.http_status, "invalid_request_error" if error.http_status < 500 else "api_error")
        inner = {"type": kind, "message": message_of(error), "param": error.param, "code": error.code}
        return {"type": "error", "error": inner | details, "request_id": details.get("run_id")}

    def parse(self, body: Json) -> Conversation:
        billing_stamp.remove(body)
        return parse_request(body)

    def _inspect(self, got: Reply) -> Inspected:
        return reply.inspect(got.body)


class CountTokensEndpoint(MessagesEndpoint):
    """Where the target cannot count, the count is estimated here, and a header says so."""

    runs_model = False
    can_stream = False

    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan | Inspected:
        destination = upstream.destination
        vendor = destination.provider.vendor
        is_override_for_messages = not destination.override or "messages" in destination.wire_formats
        can_count = vendor.counts_messages(destination.model) and is_override_for_messages
        if can_count and not clouds.needs_missing_tool(request.fields, destination):
            return self.pass_through(request, upstream)
        return self.translated(request, upstream)

    def _inspect(self, got: Reply) -> Inspected:
        counted = checked(loads(got.body), dict, "reply")
        if "inputTokens" in counted:  # Bedrock's spelling
            return Inspected(dumps({"input_tokens": required(counted, "inputTokens", int)}))
        required(counted, "input_tokens", int)
        return Inspected(got.body)

    def translated(self, request: ClientRequest, upstream: Upstream) -> Inspected:
        conversation = self.conversation(request, upstream.destination)
        return Inspected(dumps({"input_tokens": estimate_tokens(conversation)}), estimated=True)
