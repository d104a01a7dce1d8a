"""/v1/chat/completions."""

from providers.formats.chat import CHAT, fitting, reply
from providers.formats.chat.parse import parse_request
from providers.formats.chat.soundness import split_if_sound
from providers.formats.chat.writer import ChatWriter
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import ClientRequest, Plan, Upstream, json_call, own_draft
from providers.neutral.types import Conversation
from providers.wire import Json, dig, field


class ChatEndpoint(ConversationEndpoint):
    format_name = "chat"
    writer = ChatWriter
    cap_fields = ("max_tokens", "max_completion_tokens")

    def is_structured(self, request: ClientRequest) -> bool:
        return dig(field(request.fields, "response_format"), "type") not in (None, "text")

    def can_continue(self, request: ClientRequest) -> bool:
        single = field(request.fields, "n") in (None, 1)
        return single and not any(field(request.fields, name) for name in ("logprobs", "audio"))

    def _split(self, body: bytes) -> tuple[Json, bool]:
        fields = split_if_sound(body)
        return (fields, True) if fields else super()._split(body)

    def pass_through(self, request: ClientRequest, upstream: Upstream) -> Plan:
        draft = own_draft(request, upstream.destination)
        if request.stream:
            fitting.ask_for_usage(draft)
        fitting.fit(draft, upstream.reasoning_filter, is_sound=request.is_sound)
        return Plan(json_call(draft, self.operation), draft, lambda got: reply.inspect(got.body), CHAT.reader)

    def parse(self, body: Json) -> Conversation:
        return parse_request(body)
