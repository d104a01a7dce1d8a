"""/v1/chat/completions."""

from msgspec import Raw
from msgspec.structs import replace

from providers.destination import Destination
from providers.errors import UntranslatableException
from providers.formats.chat import CHAT, choices, fitting, reply
from providers.formats.chat.parse import parse_request
from providers.formats.chat.soundness import split_if_sound
from providers.formats.chat.writer import ChatWriter
from providers.formats.conversation import ConversationEndpoint
from providers.formats.endpoint import Batch, ClientRequest, Plan, SplitBody, Upstream, json_call, own_draft
from providers.formats.responses import RESPONSES, from_chat
from providers.formats.responses.choice import Need, need_for_responses
from providers.formats.table import choose_format
from providers.formats.translate import translate
from providers.neutral.types import Conversation, Inspected
from providers.wire import MALFORMED_ERRORS, Json, dig, field


class ChatEndpoint(ConversationEndpoint):
    format_name = "chat"
    writer = ChatWriter
    cap_fields = ("max_tokens", "max_completion_tokens")

    def is_structured(self, request: ClientRequest) -> bool:
        return dig(field(request.fields, "response_format"), "type") not in (None, "text")

    def can_continue(self, request: ClientRequest) -> bool:
        single = field(request.fields, "n") in (None, 1)
        return single and not any(field(request.fields, name) for name in ("logprobs", "audio"))

    def _split(self, body: bytes) -> SplitBody:
        fields = split_if_sound(body)
        return SplitBody(fields, is_sound=True) if fields else super()._split(body)

    def plan(self, request: ClientRequest, upstream: Upstream) -> Plan | Inspected:
        if self._is_better_in_responses(request.fields, upstream.destination):
            try:
                return self._through_responses(request, upstream)
            except (UntranslatableException, *MALFORMED_ERRORS):
                # What Responses cannot express, such as `n` or audio, is for chat completions to judge.
                if not upstream.destination.profile.chat_api:
                    raise
        if not upstream.destination.profile.stop_strings and field(request.fields, "stop"):
            return self.translated(request, upstream)  # so that the gateway ends the answer at the stop string
        return super().plan(request, upstream)

    def translated(self, request: ClientRequest, upstream: Upstream) -> Plan | Inspected:
        count = field(request.fields, "n")
        is_few = type(count) is int and 1 < count <= choices.MAX_CHOICES and "n" not in upstream.destination.drop
        if not is_few or request.stream or field(request.fields, "seed") is not None:  # a seed would make them alike
            return super().translated(request, upstream)
        single = replace(request, fields=request.fields | {"n": 1}, conversation=None)
        first = super().translated(single, upstream)
        assert isinstance(first, Plan)
        conversation = self.conversation(single, upstream.destination)
        wire_format = choose_format(upstream.destination, conversation)
        # Each answer needs a writer of its own. The call is shared, so that an adjustment to it reaches them all.
        rest = [
            replace(self._translated_plan(single, conversation, wire_format, first.draft), call=first.call)
            for _ in range(count - 1)
        ]
        return replace(first, batch=Batch(rest, choices.join))

    def _is_better_in_responses(self, fields: Json, destination: Destination) -> bool:
        need = need_for_responses(
            destination,
            has_tools=_has_tools(fields),
            effort=None if "reasoning_effort" in destination.drop else field(fields, "reasoning_effort"),
            searches_web=field(fields, "web_search_options") is not None,
        )
        return need is Need.REQUIRED or (need is Need.KEEPS_MORE and from_chat.loses_nothing(fields))

    def _through_responses(self, request: ClientRequest, upstream: Upstream) -> Plan:
        destination = upstream.destination
        conversation = self.conversation(request, destination)
        draft = translate(conversation, destination, RESPONSES, upstream.reasoning_filter, stream=request.stream)
        from_chat.carry_settings(request.fields, draft)
        return self._translated_plan(request, conversation, RESPONSES, draft)

    def pass_through(self, request: ClientRequest, upstream: Upstream) -> Plan:
        draft = own_draft(request, upstream.destination)
        draft.keeps_history = upstream.keeps_history
        if request.stream:
            fitting.ask_for_usage(draft)
        fitting.fit(draft, upstream.reasoning_filter, is_sound=request.is_sound)
        call = json_call(draft, self.operation)
        return Plan(call=call, draft=draft, inspect=lambda got: reply.inspect(got.body), reader=CHAT.reader)

    def parse(self, body: Json) -> Conversation:
        return parse_request(body)


def _has_tools(fields: Json) -> bool:
    """Judged by length, since parsing an agent's tools would slow every request that passes as bytes."""
    tools = fields.get("tools", fields.get("functions"))
    return isinstance(tools, Raw) and len(tools) > len(b"null")
